"""COCO scores over resampled scenes. The same seed draws the same scenes, so differences are paired."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from workloads.boxes import Array, Boxes
from workloads.data.dataset import Dataset
from workloads.scoring.coco import evaluated, size_limits_px

RESAMPLES = 1000
_RECALL_STEPS = np.linspace(0, 1, 101)


def resampled_scores(
    dataset: Dataset, detections: Sequence[Boxes], resamples: int = RESAMPLES, seed: int = 0
) -> Array:
    """(resamples, 2): mAP50 and mAP50-95. NaN where a draw holds no object."""
    count = len(dataset.samples)
    draws = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), resamples)
    return weighted_scores(dataset, detections, draws)


def weighted_scores(dataset: Dataset, detections: Sequence[Boxes], weights: Array) -> Array:
    """Scores with each image counted as often as a row of `weights` says. Boxes are matched only once."""
    by_class = defaultdict(list)
    for match in evaluated(dataset, detections).eval_imgs:
        if match and list(match["aRng"]) == size_limits_px(32)[0]:
            by_class[match["category_id"]].append(match)
    precision = np.array([_class_precision(matches, weights) for matches in by_class.values()])
    mean = np.ma.masked_invalid(precision).mean(0).filled(np.nan)
    return np.column_stack([mean[:, 0], mean.mean(1)])


def interval(values: Array) -> tuple[float, float]:
    """The central 90%."""
    low, high = np.nanpercentile(values, [5, 95])
    return float(low), float(high)


def _class_precision(matches: list[dict[str, Any]], weights: Array) -> Array:
    images = np.array([match["image_id"] - 1 for match in matches])
    objects = weights[:, images] @ np.array([match["gtIgnore"].count(False) for match in matches])
    order = np.argsort(-np.concatenate([match["dtScores"] for match in matches]), kind="stable")
    image_of = np.repeat(images, [len(match["dtScores"]) for match in matches])[order]
    matched, ignored = (
        np.hstack([np.array(match[key], bool).reshape(10, -1) for match in matches])[:, order]
        for key in ("dtMatched", "dtIgnore")
    )
    # The curve's envelope changes only at hits, so only they are looked at.
    places = [
        (np.flatnonzero(hit & ~skip), np.flatnonzero(skip))
        for hit, skip in zip(matched, ignored, strict=True)
    ]
    result = np.full((len(weights), 10), np.nan)
    for draw in np.flatnonzero(objects):
        counts = weights[draw, image_of]
        ranked = counts.cumsum()
        for threshold, (hits, skips) in enumerate(places):
            found = counts[hits].cumsum()
            skipped = np.append(0, counts[skips].cumsum())[np.searchsorted(skips, hits)]
            precision = np.append(found / np.maximum(ranked[hits] - skipped, 1), 0)
            envelope = np.maximum.accumulate(precision[::-1])[::-1]
            result[draw, threshold] = envelope[np.searchsorted(found / objects[draw], _RECALL_STEPS)].mean()
    return result
