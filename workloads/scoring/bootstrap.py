"""Scores over resampled scenes. The same seed draws the same scenes, so differences are paired."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from workloads.boxes import Array, Boxes
from workloads.data.dataset import Dataset
from workloads.scoring.intervals import Estimate, is_clear, share
from workloads.scoring.matching import Matching
from workloads.scoring.precision import THRESHOLDS, average_precisions
from workloads.scoring.scores import Protocol, Scores

RESAMPLES = 1000


@dataclass(frozen=True)
class Spread:
    """How sure a score is. It is small enough to cache, and holds all that `tied` needs."""

    map50: Estimate
    map50_95: Estimate
    scenes: int  # that hold objects
    draws: tuple[float, ...] = field(repr=False)  # mAP50 of each resampling; the same for every score of one set


def spread_of(matching: Matching, scores: Scores) -> Spread:
    counted = ~matching.ignored
    by_scene = np.bincount(matching.true_scene[counted], minlength=len(matching.dataset.samples))
    by_class = np.unique(matching.truth.classes[counted], return_counts=True)[1]
    objects = len(by_class) ** 2 / (1 / by_class).sum()  # a mean over classes is as unsure as its rare ones make it
    # 200 draws give a standard error to within 5%, and 40 to within 11%. The fewer serve for mAP50-95, which costs
    # ten times as much, and for a very large set, whose error is tiny.
    weights = _draws(len(by_scene), int(np.clip(3e6 / counted.sum(), 40, 200)), 0)
    weights = weights[weights @ by_scene > 0]
    draws = weighted_scores(matching, weights, THRESHOLDS[:1])[:, 0]
    at50 = share(scores.map50, float(draws.var()), by_scene, objects)
    over_all = share(scores.map50_95, float(weighted_scores(matching, weights[:40])[:, 1].var()), by_scene, objects)
    return Spread(at50, over_all, int((by_scene > 0).sum()), tuple(draws.round(5).tolist()))


def tied(first: Spread, second: Spread) -> bool:
    """Whether the paired bootstrap cannot tell two mAP50s of one set apart. Other sets go by their intervals."""
    a, b = first.map50, second.map50
    if not (a.low <= b.value <= a.high or b.low <= a.value <= b.high):  # this needs no second scene
        return False
    if (first.scenes, len(first.draws)) != (second.scenes, len(second.draws)):
        return True
    return not is_clear(a.value - b.value, np.subtract(first.draws, second.draws), first.scenes)


def resampled_scores(
    dataset: Dataset,
    detections: Sequence[Boxes],
    resamples: int = RESAMPLES,
    seed: int = 0,
    protocol: Protocol = "coco",
) -> Array:
    """(resamples, 2): mAP50 and mAP50-95. NaN where a draw holds no object."""
    return weighted_scores(Matching(dataset, detections, protocol), _draws(len(dataset.samples), resamples, seed))


def weighted_scores(matching: Matching, weights: Array, thresholds: Array = THRESHOLDS) -> Array:
    """mAP50 and mAP50-95 with each scene counted as often as a row of `weights` says."""
    distinct, row = np.unique(weights, axis=0, return_inverse=True) if weights.shape[1] < 8 else (weights, slice(None))
    mean = np.ma.masked_invalid(average_precisions(matching, distinct, thresholds=thresholds)).mean(1).filled(np.nan)
    scores: Array = np.column_stack([mean[:, 0], mean.mean(1)])[row]
    return scores.reshape(-1, 2)


def interval(values: Array) -> tuple[float, float]:
    """The central 90%."""
    low, high = np.nanpercentile(values, [5, 95])
    return float(low), float(high)


def _draws(scenes: int, resamples: int, seed: int) -> Array:
    return np.random.default_rng(seed).multinomial(scenes, np.full(scenes, 1 / scenes), resamples)
