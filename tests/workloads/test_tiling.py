import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.workloads.pictures import write_rgb
from workloads.boxes import Boxes
from workloads.data.dataset import Dataset, Sample
from workloads.data.write import tiles_of
from workloads.detection.tiling import plan_paper_split, plan_tiles
from workloads.errors import WorkloadError

sides = st.integers(1, 9000)
tiles = st.integers(4, 64).map(lambda count: 32 * count)


@given(sides, sides, tiles, tiles, st.integers(0, 100), st.sampled_from([0, 32]))
def test_tiles_cover_the_scene_with_the_overlap(width, height, tile_width, tile_height, overlap, step):
    plan = plan_tiles((width, height), (tile_width, tile_height), overlap, step)
    for starts, side, limit, length in zip(
        (plan.xs, plan.ys), plan.tile_wh, (tile_width, tile_height), (width, height), strict=True
    ):
        assert side <= limit
        assert starts[0] == 0
        assert starts[-1] + side == max(length, side)
        assert (np.diff(starts) <= side - overlap).all()
        assert len(starts) == 1 or (len(starts) - 1) * (side - overlap) + overlap < length  # none is spare


@given(sides, tiles)
def test_no_allowed_tile_computes_fewer_pixels(length, limit):
    plan = plan_tiles((length, 32), (limit, 128), 24, 32)
    for side in range(limit // 2 // 32 * 32 + 32, limit + 1, 32):
        assert len(plan.xs) * plan.tile_wh[0] <= side * max(1, math.ceil((length - 24) / (side - 24)))


def test_the_papers_split_overlaps_by_160():
    assert plan_paper_split((4960, 2912), (2560, 1536)).windows.tolist() == [
        [0, 0, 2560, 1536],
        [2400, 0, 4960, 1536],
        [0, 1376, 2560, 2912],
        [2400, 1376, 4960, 2912],
    ]


@pytest.mark.parametrize(("scene", "overlap", "cause"), [((2000, 2000), 640, "overlap"), ((10**6, 10**6), 0, "limit")])
def test_impossible_plans_are_refused(scene, overlap, cause):
    with pytest.raises(WorkloadError, match=cause):
        plan_tiles(scene, (640, 640), overlap)


def test_a_cut_object_keeps_a_clipped_label_and_its_tile(tmp_path):
    write_rgb(tmp_path / "a.png", np.zeros((100, 300, 3), np.uint8))
    data = Dataset(tmp_path, "yolo", ("a",), (Sample(tmp_path / "a.png", (300, 100), Boxes.of([27, 10, 127, 30])),))
    labels = [boxes.xyxy.tolist() for _, _, boxes in tiles_of(data, (100, 100), 0)]
    assert labels == [[[27, 10, 100, 30]], [[0, 10, 27, 30]], []]
