"""Average precision: by class and size, and with scenes counted more than once, as a bootstrap needs."""

from collections.abc import Sequence

import numpy as np

from workloads.boxes import Array, Boxes, area
from workloads.data.dataset import Dataset
from workloads.errors import WorkloadError
from workloads.scoring.matching import Matching
from workloads.scoring.scores import Protocol, Scores

THRESHOLDS = np.linspace(0.5, 0.95, 10)  # of IoU. DOTA itself uses only the first.
_COCO_RECALLS = np.linspace(0, 1, 101)
_DOTA_RECALLS = np.arange(0.0, 1.1, 0.1)  # the devkit's own, rounding and all: the fourth is a hair above 0.3


def score(dataset: Dataset, detections: Sequence[Boxes], protocol: Protocol = "coco", small_px: float = 32) -> Scores:
    return scores_of(Matching(dataset, detections, protocol), small_px)


def scores_of(matching: Matching, small_px: float = 32) -> Scores:
    if matching.ignored.all():
        raise WorkloadError(f"{matching.dataset.path}: has no labelled objects to score against")
    if not 1 <= small_px <= 1e6:
        raise WorkloadError(f"the side of a small object must be 1 to 1,000,000 px, not {small_px:g}")
    once, small = np.ones((1, len(matching.dataset.samples)), int), small_px**2

    def pair(table: Array) -> tuple[float, float]:
        return float(np.nanmean(table[..., 0])), float(np.nanmean(table))

    everything = average_precisions(matching, once)[0]
    sizes = {"small": (0, small), "medium": (small, 9 * small), "large": (9 * small, np.inf)}
    by_size = {name: average_precisions(matching, once, areas_px)[0] for name, areas_px in sizes.items()}
    by_class = dict(zip(matching.dataset.class_names, everything, strict=True))
    return Scores(
        matching.protocol,
        *pair(everything),
        *({name: pair(t) for name, t in tables.items() if not np.isnan(t).all()} for tables in (by_class, by_size)),
    )


def average_precisions(
    matching: Matching, weights: Array, areas_px: tuple[float, float] = (0, np.inf), thresholds: Array = THRESHOLDS
) -> Array:
    """Rows of `weights` × classes × IoU thresholds; NaN without objects. A row says how often each scene counts."""
    (low, high), found_area = areas_px, area(matching.found.xyxy)
    ignored = matching.ignored | (matching.true_area < low) | (matching.true_area > high)
    table = np.full((len(weights), len(matching.dataset.class_names), len(thresholds)), np.nan)
    if ignored.all():
        return table
    hit, false = np.array([matching.outcomes(threshold, ignored) for threshold in thresholds]).swapaxes(0, 1)
    false &= (found_area >= low) & (found_area <= high)
    recalls = _COCO_RECALLS if matching.protocol == "coco" else _DOTA_RECALLS
    for index in np.unique(matching.truth.classes[~ignored]):
        counted = matching.true_scene[(matching.truth.classes == index) & ~ignored]
        objects = weights @ np.bincount(counted, minlength=weights.shape[1])
        own = np.flatnonzero(matching.found.classes == index)
        own = own[: np.flatnonzero(hit[:, own].any(0)).max(initial=-1) + 1]  # nothing after the last hit matters
        scenes = matching.found_scene[own]
        places = [(np.flatnonzero(h), np.flatnonzero(~h & ~f)) for h, f in zip(hit[:, own], false[:, own], strict=True)]
        rows, at_once = np.flatnonzero(objects), max(1, 200_000 // (len(own) + 1))
        for some in np.array_split(rows, len(rows) // at_once + 1):
            counts = weights[some][:, scenes]
            ranked = counts.cumsum(1)
            for threshold, (hits, excused) in enumerate(places):
                skipped = np.pad(counts[:, excused].cumsum(1), [(0, 0), (1, 0)])[:, np.searchsorted(excused, hits)]
                found, claimed = counts[:, hits].cumsum(1), ranked[:, hits] - skipped
                table[some, index, threshold] = _mean_of_envelope(found, claimed, objects[some], recalls)
    return table


def _mean_of_envelope(found: Array, claimed: Array, objects: Array, recalls: Array) -> list[float]:
    """At each recall, the best precision reached there or beyond. It changes only at hits, so only they are given."""
    precision = np.pad(found / np.maximum(claimed, 1), [(0, 0), (0, 1)])
    envelope = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
    reached = found / objects[:, None]
    return [
        row[recall.searchsorted(recalls)].sum() / len(recalls) for row, recall in zip(envelope, reached, strict=True)
    ]
