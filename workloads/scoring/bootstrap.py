"""Scores over resampled scenes. The same seed draws the same scenes, so differences are paired."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from workloads.boxes import Array, Boxes
from workloads.data.dataset import Dataset
from workloads.scoring.coco import evaluated, size_limits_px
from workloads.scoring.dota import ELEVEN_STEPS, THRESHOLDS, Matching
from workloads.scoring.scores import Protocol

# For one class: the objects in each image; each detection's image, best first; and for each IoU threshold,
# which detections matched and which are ignored.
Curve = tuple[Array, Array, Array, Array]
RESAMPLES = 1000
_RECALL_STEPS = np.linspace(0, 1, 101)


def resampled_scores(
    dataset: Dataset,
    detections: Sequence[Boxes],
    resamples: int = RESAMPLES,
    seed: int = 0,
    protocol: Protocol = "coco",
) -> Array:
    """(resamples, 2): mAP50 and mAP50-95. NaN where a draw holds no object."""
    count = len(dataset.samples)
    draws = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), resamples)
    return weighted_scores(dataset, detections, draws, protocol)


def score_intervals(
    dataset: Dataset, detections: Sequence[Boxes], protocol: Protocol
) -> list[tuple[float, float] | None]:
    """Of mAP50 and mAP50-95. One scene gives none. Large sets take fewer draws, to stay within seconds."""
    if len(dataset.samples) < 2:
        return [None, None]
    resamples = int(np.clip(5e7 / max(sum(map(len, detections)), 1), 100, RESAMPLES))
    return [interval(column) for column in resampled_scores(dataset, detections, resamples, protocol=protocol).T]


def weighted_scores(
    dataset: Dataset, detections: Sequence[Boxes], weights: Array, protocol: Protocol = "coco"
) -> Array:
    """Scores with each image counted as often as a row of `weights` says. Boxes are matched only once."""
    if protocol == "coco":
        curves, steps = _coco_curves(dataset, detections), _RECALL_STEPS
    else:
        curves, steps = (
            _dota_curves(Matching(dataset, detections, protocol), len(dataset.samples)),
            ELEVEN_STEPS,
        )
    precision = np.array([_class_precision(curve, weights, steps) for curve in curves])
    mean = np.ma.masked_invalid(precision).mean(0).filled(np.nan)
    return np.column_stack([mean[:, 0], mean.mean(1)])


def interval(values: Array) -> tuple[float, float]:
    """The central 90%."""
    low, high = np.nanpercentile(values, [5, 95])
    return float(low), float(high)


def _coco_curves(dataset: Dataset, detections: Sequence[Boxes]) -> Iterator[Curve]:
    by_class = defaultdict(list)
    for match in evaluated(dataset, detections).eval_imgs:
        if match and list(match["aRng"]) == size_limits_px(32)[0]:
            by_class[match["category_id"]].append(match)
    for matches in by_class.values():
        images = np.array([match["image_id"] - 1 for match in matches])
        objects = np.bincount(images, [match["gtIgnore"].count(False) for match in matches], len(dataset.samples))
        order = np.argsort(-np.concatenate([match["dtScores"] for match in matches]), kind="stable")
        matched, ignored = (
            np.hstack([np.array(match[key], bool).reshape(10, -1) for match in matches])[:, order]
            for key in ("dtMatched", "dtIgnore")
        )
        yield (
            objects,
            np.repeat(images, [len(match["dtScores"]) for match in matches])[order],
            matched,
            ignored,
        )


def _dota_curves(matching: Matching, image_count: int) -> Iterator[Curve]:
    hit, false = np.array([matching.outcomes(threshold, matching.ignored) for threshold in THRESHOLDS]).swapaxes(0, 1)
    for index in np.unique(matching.truth.classes):
        own, counted = matching.found.classes == index, (matching.truth.classes == index) & ~matching.ignored
        objects = np.bincount(matching.true_image[counted], minlength=image_count)
        yield objects, matching.found_image[own], hit[:, own], ~(hit | false)[:, own]


def _class_precision(curve: Curve, weights: Array, steps: Array) -> Array:
    per_image, image_of, matched, ignored = curve
    objects = weights @ per_image
    # The curve's envelope changes only at hits, so only they are looked at.
    places = [(np.flatnonzero(hit & ~skip), np.flatnonzero(skip)) for hit, skip in zip(matched, ignored, strict=True)]
    result = np.full((len(weights), 10), np.nan)
    for draw in np.flatnonzero(objects):
        counts = weights[draw, image_of]
        ranked = counts.cumsum()
        for threshold, (hits, skips) in enumerate(places):
            found = counts[hits].cumsum()
            skipped = np.append(0, counts[skips].cumsum())[np.searchsorted(skips, hits)]
            precision = np.append(found / np.maximum(ranked[hits] - skipped, 1), 0)
            envelope = np.maximum.accumulate(precision[::-1])[::-1]
            result[draw, threshold] = envelope[np.searchsorted(found / objects[draw], steps)].mean()
    return result
