"""Boxes in pixels, as labels or as detections, and the geometry they share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Size = tuple[int, int]  # width, height


@dataclass(frozen=True)
class Boxes:
    xyxy: Array  # (n, 4); for an oriented box, its upright hull
    classes: Array  # (n,)
    scores: Array  # (n,); 1 for labels
    corners: Array | None = None  # (n, 4, 2), for oriented detections

    @classmethod
    def of(cls, xyxy: ArrayLike = (), classes: ArrayLike = 0, scores: ArrayLike = 1.0) -> Self:
        boxes = np.asarray(xyxy, np.float64).reshape(-1, 4)
        return cls(boxes, np.full(len(boxes), classes, np.int64), np.full(len(boxes), scores, np.float64))

    @classmethod
    def joined(cls, parts: Sequence[Boxes]) -> Self:
        if not parts:
            return cls.of()
        corners = [part.corners for part in parts if part.corners is not None]
        return cls(
            np.concatenate([part.xyxy for part in parts]),
            np.concatenate([part.classes for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate(corners) if corners else None,
        )

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, index: Array | slice) -> Boxes:
        corners = None if self.corners is None else self.corners[index]
        return Boxes(self.xyxy[index], self.classes[index], self.scores[index], corners)

    def moved(self, offset_xy: ArrayLike = (0, 0), scale_xy: ArrayLike = (1, 1)) -> Self:
        """Scale about the origin, then shift."""
        corners = None if self.corners is None else self.corners * scale_xy + np.asarray(offset_xy)
        return replace(self, xyxy=self.xyxy * np.tile(scale_xy, 2) + np.tile(offset_xy, 2), corners=corners)

    def clipped(self, window_xyxy: ArrayLike, least_share: float = 0.0) -> Boxes:
        """The parts inside a window that make up more than `least_share` of their box, or of the window."""
        window = np.asarray(window_xyxy)
        inside = intersection(self.xyxy, window)
        return replace(self, xyxy=inside)[area(inside) > least_share * np.minimum(area(self.xyxy), area(window))]


def area(xyxy: Array) -> Array:
    sides = np.maximum(xyxy[..., 2:] - xyxy[..., :2], 0)
    result: Array = sides[..., 0] * sides[..., 1]
    return result


def intersection(a: Array, b: Array) -> Array:
    return np.concatenate([np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:])], -1)


def iou(a: Array, b: Array) -> Array:
    shared = area(intersection(a, b))
    result: Array = shared / np.maximum(area(a) + area(b) - shared, 1e-12)
    return result


def hull(points: Array) -> Array:
    """Upright boxes around (..., k, 2) points."""
    return np.concatenate([points.min(-2), points.max(-2)], -1)


def from_centres(cxcywh: Array) -> Array:
    centres, half = cxcywh[..., :2], cxcywh[..., 2:4] / 2
    return np.concatenate([centres - half, centres + half], -1)


def to_centres(xyxy: Array) -> Array:
    return np.concatenate([(xyxy[..., :2] + xyxy[..., 2:]) / 2, xyxy[..., 2:] - xyxy[..., :2]], -1)


def to_xywh(xyxy: Array) -> Array:
    return np.concatenate([xyxy[..., :2], xyxy[..., 2:] - xyxy[..., :2]], -1)


def outlines(boxes: Boxes) -> Array:
    """(n, 4, 2) corners, oriented where the boxes are."""
    return boxes.xyxy[:, [[0, 1], [2, 1], [2, 3], [0, 3]]] if boxes.corners is None else boxes.corners
