"""What an operator gets at one confidence threshold: hits, misses, false alarms and confusions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workloads.boxes import Array, Boxes, iou
from workloads.data.dataset import Dataset, Sample
from workloads.imagery.scene import is_tiff
from workloads.scoring.dota import Matching
from workloads.scoring.scores import Protocol


@dataclass(frozen=True)
class OperatingPoint:
    confidence: float
    precision: float | None  # None with no detections
    recall: float
    false_alarms_per_scene: float
    false_alarms_per_km2: float | None  # None unless every scene's scale is known


def operating_point(
    dataset: Dataset,
    detections: Sequence[Boxes],
    protocol: Protocol,
    confidence: float,
    gsd_m: float | None = None,
) -> OperatingPoint:
    matching = Matching(dataset, [boxes[boxes.scores >= confidence] for boxes in detections], protocol)
    hits, false = (int(flags.sum()) for flags in matching.outcomes(0.5, matching.ignored))
    areas_km2 = []
    for sample in dataset.samples:
        if (scale_m := gsd_m or _scale_m(sample)) is None:
            break
        areas_km2.append(sample.size_wh[0] * sample.size_wh[1] * scale_m**2 / 1e6)
    return OperatingPoint(
        confidence,
        hits / (hits + false) if hits + false else None,
        hits / max(int((~matching.ignored).sum()), 1),
        false / len(dataset.samples),
        false / sum(areas_km2) if len(areas_km2) == len(dataset.samples) else None,
    )


def confusion_matrix(dataset: Dataset, detections: Sequence[Boxes], confidence: float = 0.25) -> Array:
    """Counts of true class × predicted class at IoU 0.5. The last row and column are the background."""
    matrix = np.zeros((len(dataset.class_names) + 1,) * 2, int)
    for sample, boxes in zip(dataset.samples, detections, strict=True):
        truth, free = sample.boxes, np.ones(len(sample.boxes), bool)
        for index in np.argsort(-boxes.scores)[: (boxes.scores >= confidence).sum()]:
            overlap = iou(truth.xyxy, boxes.xyxy[index]) * free
            if overlap.max(initial=0) > 0.5:
                free[overlap.argmax()] = False
                matrix[truth.classes[overlap.argmax()], boxes.classes[index]] += 1
            else:
                matrix[-1, boxes.classes[index]] += 1
        np.add.at(matrix[:, -1], truth.classes[free], 1)
    return matrix


def _scale_m(sample: Sample) -> float | None:
    if sample.gsd_m is None and sample.image.is_file() and is_tiff(sample.image):
        from workloads.imagery.geotiff import ground_sample_distance_m

        return ground_sample_distance_m(sample.image, (sample.size_wh[0] / 2, sample.size_wh[1] / 2))
    return sample.gsd_m
