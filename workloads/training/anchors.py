"""Anchors by k-means under the tiled paper's distance, 1 − IoU (its equation 4)."""

import numpy as np

from workloads.boxes import Array, iou


def shape_iou(sizes_wh: Array, anchors_wh: Array) -> Array:
    """(boxes, anchors) IoU with the corners aligned."""
    boxes, anchors = (np.hstack([np.zeros_like(sizes), sizes]) for sizes in (sizes_wh, anchors_wh))
    return iou(boxes[:, None], anchors[None])


def kmeans_anchors(sizes_wh: Array, count: int, seed: int = 0, restarts: int = 5) -> Array:
    """The best of several k-means++ runs, smallest anchor first."""
    rng = np.random.default_rng(seed)
    sizes_wh = rng.permutation(sizes_wh)[:50_000]
    runs = [_one_run(sizes_wh, count, rng) for _ in range(restarts)]
    best = max(runs, key=lambda anchors: float(shape_iou(sizes_wh, anchors).max(1).mean()))
    ordered: Array = best[np.argsort(best.prod(1))]
    return ordered


def _one_run(sizes_wh: Array, count: int, rng: np.random.Generator) -> Array:
    anchors = sizes_wh[[rng.integers(len(sizes_wh))]]
    while len(anchors) < count:
        weights = (1 - shape_iou(sizes_wh, anchors).max(1)) ** 2 + 1e-12
        anchors = np.vstack([anchors, rng.choice(sizes_wh, p=weights / weights.sum())])
    for _ in range(100):
        nearest = shape_iou(sizes_wh, anchors).argmax(1)
        moved = np.array([sizes_wh[nearest == k].mean(0) if k in nearest else anchors[k] for k in range(count)])
        if np.allclose(moved, anchors):
            break
        anchors = moved
    return anchors
