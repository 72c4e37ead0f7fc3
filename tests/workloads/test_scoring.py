import json
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import harness
from workloads.boxes import Boxes
from workloads.data.dataset import Dataset, Sample
from workloads.errors import WorkloadError
from workloads.scoring.bootstrap import weighted_scores
from workloads.scoring.classes import to_dataset_classes
from workloads.scoring.matching import Matching
from workloads.scoring.operating import confusion_matrix, operating_point
from workloads.scoring.precision import score

seeds = st.integers(0, 2**32)


def dataset(*labels, names=("a", "b", "c"), **flags):
    return Dataset(
        Path("set"),
        "test",
        names,
        tuple(Sample(Path(f"{n}.png"), (1000, 1000), boxes, **flags) for n, boxes in enumerate(labels)),
    )


def random_case(seed, count=40):
    rng, samples, detections = np.random.default_rng(seed), [], []
    for number in range(4):
        corners, sizes = rng.uniform(0, 500, (count, 2)), rng.uniform(5, 150, (count, 2))
        truth = Boxes.of(np.hstack([corners, corners + sizes]), rng.integers(0, 3, count))
        samples.append(
            Sample(Path(f"{number}.png"), (700, 700), truth, rng.random(count) < 0.2, rng.random(count) < 0.05)
        )
        picks = rng.integers(0, count, 2 * count)
        noisy = truth.xyxy[picks] + np.tile(sizes[picks], 2) * rng.uniform(-0.25, 0.25, (2 * count, 4))
        detections.append(
            Boxes.of(noisy, np.where(rng.random(2 * count) < 0.9, truth.classes[picks], 0), rng.random(2 * count))
        )
    return Dataset(Path("set"), "test", ("a", "b", "c"), tuple(samples)), detections


@settings(max_examples=4)
@given(seeds)
def test_coco_scores_equal_pycocotools_with_no_cap(tmp_path_factory, seed):
    data, detections = random_case(seed, 120)
    folder = tmp_path_factory.mktemp("coco")

    def entries(boxes, image, **columns):
        for k, (x1, y1, x2, y2) in enumerate(boxes.xyxy.tolist()):
            extra = {key: values[k].item() for key, values in columns.items()}
            yield {
                "image_id": 10 - image,
                "category_id": 2 * int(boxes.classes[k]) + 1,
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "area": (x2 - x1) * (y2 - y1),
                **extra,
            }

    labels = [row for n, s in enumerate(data.samples) for row in entries(s.boxes, n, iscrowd=s.crowd.astype(int))]
    truth = {
        "info": {},
        "images": [{"id": 10 - n, "file_name": f"{n}.png", "width": 700, "height": 700} for n in range(4)],
        "categories": [{"id": 2 * k + 1, "name": name} for k, name in enumerate("abc")],
        "annotations": [row | {"id": number} for number, row in enumerate(labels, 1)],
    }
    found = [
        row for n, boxes in enumerate(detections) for row in entries(boxes, n, score=boxes.scores.round(2))
    ]  # with ties
    for name, content in (("truth", truth), ("found", found)):
        (folder / f"{name}.json").write_text(json.dumps(content))
    coco = COCO(folder / "truth.json")
    oracle = COCOeval(coco, coco.loadRes(str(folder / "found.json")), "bbox")
    oracle.params.maxDets = [10_000]
    oracle.evaluate()
    oracle.accumulate()
    precision = np.ma.masked_less(oracle.eval["precision"][..., 0], 0)
    ours = harness.evaluate(folder / "truth.json", detections=folder / "found.json")
    assert (ours.map50, ours.map50_95) == pytest.approx(
        (precision[0, ..., 0].mean(), precision[..., 0].mean()), abs=1e-6
    )
    assert [pair[1] for pair in ours.by_size.values()] == pytest.approx(
        [precision[..., k].mean() for k in (1, 2, 3)], abs=1e-6
    )


def plain_dota_ap(data, detections, index, ignore_difficult):
    """Task 2's rule, one detection at a time."""
    ranked = sorted(
        (-s, n, box)
        for n, d in enumerate(detections)
        for s, box, c in zip(d.scores, d.xyxy.tolist(), d.classes, strict=True)
        if c == index
    )
    skips = [sample.difficult & ignore_difficult for sample in data.samples]
    objects = sum(
        ((sample.boxes.classes == index) & ~skip).sum() for sample, skip in zip(data.samples, skips, strict=True)
    )
    taken, hits = set(), []
    for _, n, (x1, y1, x2, y2) in ranked:
        truth = data.samples[n].boxes
        a1, b1, a2, b2 = truth.xyxy.T
        shared = (np.minimum(x2, a2) - np.maximum(x1, a1) + 1).clip(0) * (
            np.minimum(y2, b2) - np.maximum(y1, b1) + 1
        ).clip(0)
        overlap = (
            (truth.classes == index) * shared / ((x2 - x1 + 1) * (y2 - y1 + 1) + (a2 - a1 + 1) * (b2 - b1 + 1) - shared)
        )
        best = overlap.argmax()
        if overlap[best] <= 0.5:
            hits.append(False)
        elif not skips[n][best]:
            hits.append((n, best) not in taken)
            taken.add((n, best))
    recall, precision = np.cumsum(hits) / objects, np.cumsum(hits) / np.arange(1, len(hits) + 1)
    return np.mean([precision[recall >= level].max(initial=0) for level in np.arange(0.0, 1.1, 0.1)])


@settings(max_examples=15)
@given(seeds, st.sampled_from(["dota", "dota-1.5"]))
def test_dota_scores_follow_the_plain_rule(seed, protocol):
    data, detections = random_case(seed)
    data = replace(data, samples=tuple(replace(sample, crowd=None) for sample in data.samples))
    expected = np.mean([plain_dota_ap(data, detections, index, protocol == "dota") for index in range(3)])
    assert score(data, detections, protocol).map50 == pytest.approx(expected, abs=1e-9)


@settings(max_examples=10)
@given(seeds, st.sampled_from(["coco", "dota"]))
def test_a_bootstrap_draw_is_the_score_of_the_repeated_scenes(seed, protocol):
    data, detections = random_case(seed)
    chosen = [0, 0, 0, 2]
    scores = score(data.subset(chosen), [detections[n] for n in chosen], protocol)
    drawn = weighted_scores(Matching(data, detections, protocol), np.array([[3, 0, 1, 0]]))[0]
    assert drawn == pytest.approx([scores.map50, scores.map50_95], abs=1e-9)


@pytest.mark.parametrize("protocol", ["coco", "dota", "dota-1.5"])
def test_crowds_and_difficult_objects_are_neither_found_nor_missed(protocol):
    labels = Boxes.of([[0, 0, 20, 20], [100, 100, 500, 500], [600, 0, 620, 20], [700, 0, 720, 20]])
    data = dataset(labels, crowd=np.array([0, 1, 0, 0], bool), difficult=np.array([0, 0, 1, 1], bool))
    found = Boxes.of([[200, 200, 220, 220], [300, 300, 320, 320], [600, 0, 620, 20], [0, 0, 20, 20]], 0, [4, 3, 2, 1])
    point = operating_point(Matching(data, [found], protocol), 0.25)
    assert (point.false_alarms_per_scene, point.recall) == (0, 2 / 3 if protocol == "dota-1.5" else 1)
    assert score(data, [found], protocol).map50 == pytest.approx(7 / 11 if protocol == "dota-1.5" else 1)


def test_one_crowded_scene_needs_no_table_of_all_pairs():
    corners = np.indices((100, 100)).reshape(2, -1).T * 20.0
    labels = Boxes.of(np.hstack([corners, corners + 15]))
    huge = Boxes.of([[0, 0, 2000, 2000]] * 10_000, 0, 0.1)
    tracemalloc.start()
    at50 = score(dataset(labels), [Boxes.joined([labels, huge])]).map50
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (at50, peak < 50e6) == (1, True)


def test_the_protocols_differ_and_are_named():
    data, found = dataset(Boxes.of([[0, 0, 50, 50], [100, 100, 150, 150]])), [Boxes.of([0, 0, 50, 50])]
    coco, dota = score(data, found), score(data, found, "dota")
    assert (coco.protocol, coco.map50, dota.protocol, dota.map50) == (
        "coco",
        pytest.approx(51 / 101),
        "dota",
        pytest.approx(6 / 11),
    )


def test_many_objects_scored_against_themselves_give_one_and_none_gives_zero():
    corners = np.column_stack([np.arange(150) * 6.0, np.zeros(150)])
    boxes = Boxes.of(np.hstack([corners, corners + 5]))
    for protocol in ("coco", "dota"):
        assert score(dataset(boxes), [boxes], protocol).map50_95 == pytest.approx(1)
        assert score(dataset(boxes), [Boxes.of()], protocol).map50 == 0


def test_classes_are_matched_by_name():
    data = dataset(Boxes.of([0, 0, 9, 9], 0), names=("small-vehicle", "ship"))
    (found,), notes = to_dataset_classes(
        [Boxes.of([[0, 0, 9, 9]] * 2, [2, 1])], ["Ship", "plane", "Small Vehicle"], data, "m"
    )
    assert found.classes.tolist() == [0]
    assert "plane" in notes[0]
    with pytest.raises(WorkloadError, match="--rename"):
        to_dataset_classes([], ["dog"], data, "m")
    for rename in ({"bot": "ship"}, {"boat": "shp"}):
        with pytest.raises(WorkloadError, match=r"has no class '(bot|shp)'"):
            to_dataset_classes([], ["boat", "small-vehicle"], data, "m", rename)


def test_the_operating_point_and_confusions_by_hand():
    data = dataset(Boxes.of([[0, 0, 50, 50], [100, 100, 150, 150]]), gsd_m=0.5)
    found = [
        Boxes.of(
            [[0, 0, 50, 50], [100, 100, 150, 150], [500, 500, 550, 550], [700, 0, 750, 50]],
            [0, 1, 0, 0],
            [0.9, 0.8, 0.7, 0.1],
        )
    ]
    point = operating_point(Matching(data, found, "coco"), 0.25)
    assert (point.precision, point.recall, point.false_alarms_per_scene, point.false_alarms_per_km2) == (
        1 / 3,
        0.5,
        2,
        8,
    )
    assert np.argwhere(confusion_matrix(data, found)).tolist() == [[0, 0], [0, 1], [3, 0]]
