"""What an operator gets at one confidence threshold: hits, misses, false alarms and confusions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workloads.boxes import Array, Boxes
from workloads.data.dataset import Dataset
from workloads.data.resolution import area_km2, with_gsd
from workloads.errors import WorkloadError
from workloads.scoring.intervals import rate, ratio
from workloads.scoring.matching import Matching


@dataclass(frozen=True)
class OperatingPoint:
    """At IoU 0.5. `_low` and `_high` are the ends of 90% intervals."""

    confidence: float
    precision: float | None  # None with no detections
    recall: float
    recall_low: float
    recall_high: float
    false_alarms_per_scene: float
    false_alarms_per_scene_low: float
    false_alarms_per_scene_high: float
    false_alarms_per_km2: float | None = None  # None unless every scene's resolution is known
    false_alarms_per_km2_low: float | None = None
    false_alarms_per_km2_high: float | None = None


def operating_point(matching: Matching, confidence: float, gsd_m: float | None = None) -> OperatingPoint:
    if not 0 <= confidence <= 1:
        raise WorkloadError(f"the confidence must be 0 to 1, not {confidence}")
    samples = (with_gsd(matching.dataset, gsd_m) if gsd_m else matching.dataset).samples
    # Detections are matched from the best down, so those below the threshold change nothing above it.
    hits, false = (
        np.bincount(matching.found_scene[flags & (matching.found.scores >= confidence)], minlength=len(samples))
        for flags in matching.outcomes(0.5)
    )
    objects = np.bincount(matching.true_scene[~matching.ignored], minlength=len(samples))
    areas_km2 = [area_km2(sample) for sample in samples]
    estimates = [ratio(hits, objects), rate(false, np.ones(len(samples)))]
    estimates += [rate(false, np.array(areas_km2))] if all(areas_km2) else []
    claimed = int(hits.sum() + false.sum())
    figures = (figure for one in estimates for figure in (one.value, one.low, one.high))
    return OperatingPoint(confidence, int(hits.sum()) / claimed if claimed else None, *figures)


def confusion_matrix(dataset: Dataset, detections: Sequence[Boxes], confidence: float = 0.25) -> Array:
    """Counts of true class × predicted class at IoU 0.5. The last row and column are the background."""
    matching = Matching(dataset, [boxes[boxes.scores >= confidence] for boxes in detections], "coco", by_class=False)
    which, label = matching.matches(0.5, matching.ignored)
    truth, found, counted = matching.truth.classes, matching.found.classes, ~matching.ignored[label]
    matrix = np.zeros((len(dataset.class_names) + 1,) * 2, int)
    np.add.at(matrix, (truth[label[counted]], found[which[counted]]), 1)
    np.add.at(matrix[-1], np.delete(found, which), 1)
    np.add.at(matrix[:, -1], truth[np.setdiff1d(np.flatnonzero(~matching.ignored), label)], 1)
    return matrix
