"""COCO's rule, by hotcoco, with no cap on detections."""

from collections.abc import Sequence

import hotcoco
import numpy as np

from workloads.boxes import Array, Boxes, area, to_xywh
from workloads.data.dataset import Dataset
from workloads.errors import WorkloadError
from workloads.scoring.scores import Scores

SIZES = ("small", "medium", "large")


def size_limits_px(small_px: float) -> list[list[float]]:
    """Area ranges: everything, then COCO's three (32² and 96² by default)."""
    return [[0, 1e12], [0, small_px**2], [small_px**2, 9 * small_px**2], [9 * small_px**2, 1e12]]


def evaluated(dataset: Dataset, detections: Sequence[Boxes], small_px: float = 32) -> hotcoco.COCOeval:
    """Images count from 1, in the order of their COCO ids where they have them: that order breaks ties."""
    labels: list[dict[str, object]] = []
    numbers = image_numbers(dataset)
    for number, sample in zip(numbers.tolist(), dataset.samples, strict=True):
        boxes = sample.boxes
        areas = area(boxes.xyxy) if sample.areas_px is None else sample.areas_px
        columns = (to_xywh(boxes.xyxy), boxes.classes + 1, areas, sample.flags(sample.crowd).astype(int))
        for box, category, size, crowd in zip(*(column.tolist() for column in columns), strict=True):
            labels.append(
                {
                    "id": len(labels) + 1,
                    "image_id": number,
                    "category_id": category,
                    "bbox": box,
                    "area": size,
                    "iscrowd": crowd,
                }
            )
    if all(label["iscrowd"] for label in labels):
        raise WorkloadError(f"{dataset.path}: has no labelled objects to score against")
    truth = hotcoco.COCO(
        {
            "images": [{"id": number, "width": 1, "height": 1} for number in range(1, len(numbers) + 1)],
            "categories": [{"id": index + 1, "name": str(index)} for index in range(len(dataset.class_names))],
            "annotations": labels,
        }
    )
    found, counts = Boxes.joined(detections), [len(boxes) for boxes in detections]
    table = np.column_stack([np.repeat(numbers, counts), to_xywh(found.xyxy), found.scores, found.classes + 1])
    evaluation = hotcoco.COCOeval(truth, truth.load_res(table), "bbox")
    evaluation.params.max_dets = [max(*counts, 1)]
    evaluation.params.area_rng = size_limits_px(small_px)
    evaluation.evaluate()
    return evaluation


def image_numbers(dataset: Dataset) -> Array:
    ids = [sample.image_id for sample in dataset.samples]
    if all(isinstance(value, int) for value in ids):
        return np.argsort(np.argsort(np.array(ids), kind="stable")) + 1
    return np.arange(1, len(ids) + 1)


def score_coco(dataset: Dataset, detections: Sequence[Boxes], small_px: float = 32) -> Scores:
    evaluation = evaluated(dataset, detections, small_px)
    evaluation.accumulate()
    tables = evaluation.eval or {}
    # Thresholds × recall steps × classes × sizes; −1 where a class has no objects of that size.
    average = np.asarray(tables["precision"]).reshape(tables["counts"])[..., 0].mean(1)
    present = average[0] >= 0

    def pair(values: Array) -> tuple[float, float]:
        return float(values[0].mean()), float(values.mean())

    return Scores(
        "coco",
        *pair(average[:, present[:, 0], 0]),
        {name: pair(average[:, k, 0]) for k, name in enumerate(dataset.class_names) if present[k, 0]},
        {name: pair(average[:, present[:, k], k]) for k, name in enumerate(SIZES, 1) if present[:, k].any()},
    )
