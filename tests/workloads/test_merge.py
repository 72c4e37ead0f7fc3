import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workloads.boxes import Boxes, iou
from workloads.detection.merge import merge_paper, merge_whole
from workloads.detection.nms import nms
from workloads.detection.tiling import TilePlan, plan_paper_split, plan_tiles

TWO_TILES = TilePlan((1152, 640), (640, 640), (0, 512), (0,))


def cut(boxes, plan):
    return [boxes.clipped(window) for window in plan.windows]


def listed(boxes):
    return sorted(np.column_stack([boxes.classes, boxes.xyxy]).round(6).tolist())


def scattered(rng, scene_wh, count, largest):
    """Objects of one class never overlap each other; those of different classes may."""
    sizes = np.minimum(np.exp(rng.uniform(np.log(3), np.log(largest), (count, 2))), scene_wh)
    corners = rng.uniform(0, 1, (count, 2)) * (scene_wh - sizes)
    boxes = Boxes.of(np.hstack([corners, corners + sizes]), rng.integers(0, 3, count), rng.uniform(0.3, 1, count))
    grown = boxes.xyxy + np.array([-1, -1, 1, 1])
    clash = (iou(grown[:, None], grown[None]) > 0) & (boxes.classes[:, None] == boxes.classes)
    return boxes[~np.tril(clash, -1).any(1)]


@settings(max_examples=150)
@given(
    st.integers(0, 2**32),
    st.integers(128, 1024),
    st.sampled_from([0, 1, 8, 32, 64, 100]),
    st.sampled_from([20, 150, 2500]),
)
def test_true_boxes_come_back_once_and_whole(seed, tile, overlap, largest):
    rng = np.random.default_rng(seed)
    scene_wh = rng.integers(100, 2600, 2)
    boxes, plan = (
        scattered(rng, scene_wh, 120, largest),
        plan_tiles(tuple(scene_wh.tolist()), (tile, tile + 32), overlap),
    )
    assert listed(merge_whole(cut(boxes, plan), plan)) == listed(boxes)


@given(st.integers(0, 2**32))
def test_the_papers_rule_loses_exactly_what_no_tile_holds_with_its_margin(seed):
    rng = np.random.default_rng(seed)
    boxes, plan = scattered(rng, np.array([4960, 2912]), 300, 700), plan_paper_split((4960, 2912), (2560, 1536))
    x1, y1, x2, y2 = boxes.xyxy.T
    lost = ((x1 <= 2410) & (x2 >= 2550)) | ((y1 <= 1386) & (y2 >= 1526))
    assert listed(merge_paper(cut(boxes, plan), plan, 0.5)) == listed(boxes[~lost])


def test_the_papers_rule_can_lose_its_own_largest_anchor():
    boxes, plan = Boxes.of([2408, 500, 2552, 635]), plan_paper_split((4960, 2912), (2560, 1536))
    assert len(merge_paper(cut(boxes, plan), plan, 0.5)) == 0
    assert listed(merge_whole(cut(boxes, plan), plan)) == listed(boxes)


def test_a_fragment_does_not_survive_even_if_it_scores_higher():
    tiles = [Boxes.of([630, 100, 640, 140], 0, 0.9), Boxes.of([630, 100, 670, 140], 0, 0.6)]
    assert merge_whole(tiles, TWO_TILES).xyxy.tolist() == [[630, 100, 670, 140]]


@pytest.mark.parametrize("gap", [0, 3, 6])
def test_a_whole_box_at_an_edge_is_kept_though_the_next_tile_misses_it(gap):
    box = Boxes.of([600, 100, 640 - gap, 140], 0, 0.99)
    assert listed(merge_whole([box, Boxes.of()], TWO_TILES)) == listed(box)
    assert listed(merge_whole([box, Boxes.of([590, 90, 700, 190], 1, 0.01)], TWO_TILES))[0] == listed(box)[0]


def test_a_piece_yields_to_the_tile_that_saw_what_it_is_a_piece_of():
    wing, aircraft = Boxes.of([610, 100, 640, 120], 0, 0.9), Boxes.of([608, 80, 700, 160], 1, 0.8)
    assert listed(merge_whole([wing, aircraft], TWO_TILES)) == listed(aircraft)
    assert len(merge_whole([Boxes.of(wing.xyxy, 0, 0.1), Boxes.of()], TWO_TILES)) == 0


@pytest.mark.parametrize("shift", [0, 440])
def test_a_neighbour_is_not_swallowed(shift):
    boxes = Boxes.of([[0, 0, 200, 200], [90, 50, 110, 70]]).moved((shift, 0))
    assert listed(merge_whole([nms(tile, 0.5) for tile in cut(boxes, TWO_TILES)], TWO_TILES)) == listed(boxes)


def test_an_object_larger_than_a_tile_is_one_box():
    boxes, plan = Boxes.of([300, 300, 1200, 1200]), plan_tiles((2000, 2000), (640, 640))
    assert listed(merge_whole(cut(boxes, plan), plan)) == listed(boxes)


def test_seventy_thousand_boxes_need_no_matrix_of_pairs():
    import tracemalloc

    corners = np.stack(np.meshgrid(np.arange(265), np.arange(265)), -1).reshape(-1, 2) * 30.0
    boxes, plan = Boxes.of(np.hstack([corners, corners + 20])), plan_tiles((7950, 7950), (640, 640))
    tiles = cut(boxes, plan)
    tracemalloc.start()
    merged = nms(merge_whole(tiles, plan), 0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert listed(merged) == listed(boxes)
    assert peak < 200e6  # the matrix alone would be 4.9 GB


@given(st.integers(0, 2**32), st.sampled_from([0.3, 0.5, 0.7]))
def test_nms_is_the_plain_greedy_rule(seed, threshold):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 150, (600, 2))
    boxes = Boxes.of(
        np.hstack([corners, corners + rng.uniform(10, 60, (600, 2))]), rng.integers(0, 2, 600), rng.random(600)
    )
    rivals = (iou(boxes.xyxy[:, None], boxes.xyxy[None]) > threshold) & (boxes.classes[:, None] == boxes.classes)
    kept = []
    for index in np.argsort(-boxes.scores):
        if not rivals[index, kept].any():
            kept.append(index)
    assert nms(boxes, threshold).scores.tolist() == boxes.scores[kept].tolist()


def test_classes_never_suppress_each_other():
    boxes = Boxes.of([[7700, 7700, 7740, 7740], [20, 20, 60, 60], [20, 20, 60, 60]], [0, 1, 2])
    assert len(nms(boxes, 0.5)) == 3
