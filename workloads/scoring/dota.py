"""DOTA's Task 2 rule: upright boxes, inclusive pixel widths, and the VOC 2007 11-point mean."""

from collections.abc import Sequence

import numpy as np
import shapely

from workloads.boxes import Array, Boxes, area, iou
from workloads.data.dataset import Dataset
from workloads.detection.nms import rectangles
from workloads.errors import WorkloadError
from workloads.scoring.coco import SIZES, size_limits_px
from workloads.scoring.scores import Protocol, Scores

THRESHOLDS = np.linspace(0.5, 0.95, 10)  # DOTA itself uses only the first
ELEVEN_STEPS = np.arange(0.0, 1.1, 0.1)  # the devkit's own, rounding and all: the fourth is a hair above 0.3


class Matching:
    """Every detection, best first, with the true box of its class that it overlaps most."""

    def __init__(self, dataset: Dataset, detections: Sequence[Boxes], protocol: Protocol) -> None:
        labels = [sample.boxes for sample in dataset.samples]
        self.truth = Boxes.joined(labels)
        self.ignored = np.concatenate(
            [
                sample.flags(sample.crowd) | (sample.flags(sample.difficult) & (protocol == "dota"))
                for sample in dataset.samples
            ]
        )
        found = Boxes.joined(detections)
        order = np.argsort(-found.scores, kind="stable")
        self.found = found[order]
        grow = np.array([0, 0, 1, 1]) * (protocol != "coco")
        true_xyxy, found_xyxy = self.truth.xyxy + grow, self.found.xyxy + grow
        # Scenes are laid side by side, so that one spatial index serves them all.
        pitch = np.array([1, 0, 1, 0]) * (2 * max(np.abs(np.vstack([true_xyxy, found_xyxy])).max(initial=0), 1) + 1)
        true_image, found_image = (
            np.repeat(np.arange(len(parts)), [len(p) for p in parts]) for parts in (labels, detections)
        )
        self.true_image, self.found_image = true_image, found_image[order]
        tree = shapely.STRtree(rectangles(true_xyxy + true_image[:, None] * pitch))
        which, label = tree.query(rectangles(found_xyxy + found_image[order, None] * pitch))
        same = self.found.classes[which] == self.truth.classes[label]
        which, label = which[same], label[same]
        overlap = iou(found_xyxy[which], true_xyxy[label])
        best = np.lexsort((label, -overlap, which))
        best = best[np.diff(which[best], prepend=-1) > 0]
        self.label, self.overlap = np.full(len(found), -1), np.zeros(len(found))
        self.label[which[best]], self.overlap[which[best]] = label[best], overlap[best]

    def outcomes(self, threshold: float, ignored: Array) -> tuple[Array, Array]:
        """Hits and false alarms. A detection of an ignored object is neither."""
        close = self.overlap > threshold
        neither = close & np.append(ignored, False)[self.label]
        claims = np.flatnonzero(close & ~neither)
        hit = np.zeros(len(close), bool)
        hit[claims[np.unique(self.label[claims], return_index=True)[1]]] = True
        return hit, ~hit & ~neither


def score_dota(
    dataset: Dataset, detections: Sequence[Boxes], protocol: Protocol = "dota", small_px: float = 32
) -> Scores:
    matching = Matching(dataset, detections, protocol)
    everything, *by_size = (_by_class(matching, low, high) for low, high in size_limits_px(small_px))
    if not everything:
        raise WorkloadError(f"{dataset.path}: has no labelled objects to score against")

    def mean(table: dict[int, tuple[float, float]]) -> tuple[float, float]:
        at50, over_all = np.mean(list(table.values()), 0)
        return float(at50), float(over_all)

    return Scores(
        protocol,
        *mean(everything),
        {dataset.class_names[index]: pair for index, pair in everything.items()},
        {name: mean(table) for name, table in zip(SIZES, by_size, strict=True) if table},
    )


def _by_class(matching: Matching, low_px: float, high_px: float) -> dict[int, tuple[float, float]]:
    true_area, found_area = area(matching.truth.xyxy), area(matching.found.xyxy)
    ignored = matching.ignored | (true_area < low_px) | (true_area > high_px)
    in_range = (found_area >= low_px) & (found_area <= high_px)
    outcomes = [matching.outcomes(threshold, ignored) for threshold in THRESHOLDS]
    table = {}
    for index, objects in zip(*np.unique(matching.truth.classes[~ignored], return_counts=True), strict=True):
        own = np.flatnonzero(matching.found.classes == index)
        values = [_eleven_points(hit[own], false[own] & in_range[own], objects) for hit, false in outcomes]
        table[int(index)] = (values[0], float(np.mean(values)))
    return table


def _eleven_points(hit: Array, false: Array, objects: int) -> float:
    found = np.arange(1, hit.sum() + 1)
    precision = np.append(found / (found + false.cumsum()[hit]), 0)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope[np.searchsorted(found / objects, ELEVEN_STEPS)].mean())
