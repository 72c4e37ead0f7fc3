"""Pictures of detections."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from workloads.boxes import Array, Boxes, outlines
from workloads.imagery.scene import Scene, encoded
from workloads.outputs import mark

MAX_DRAWN_SIDE_PX = 8192
_COLOURS = ((255, 214, 0), (0, 229, 255), (255, 64, 129), (118, 255, 3), (255, 145, 0), (213, 128, 255))


def draw(scene: Scene, boxes: Boxes, names: Sequence[str], max_side_px: int = MAX_DRAWN_SIDE_PX) -> Array:
    """The scene with its boxes, shrunk by a whole factor if it is larger than `max_side_px`."""
    width, height = scene.size_wh
    step = math.ceil(max(width, height) / max_side_px)
    rows = 256 * step
    strips = (scene.window((0, top, width, min(top + rows, height))) for top in range(0, height, rows))
    picture = np.concatenate([_shrunk(strip, step) for strip in strips])
    shapes = (outlines(boxes) / step).round().astype(np.int32)
    for shape, index, score in zip(shapes, boxes.classes, boxes.scores, strict=True):
        colour = _COLOURS[index % len(_COLOURS)]
        cv2.polylines(picture, [shape], True, colour, 1 + max(picture.shape) // 2000, cv2.LINE_AA)
        if np.ptp(shape[:, 0]) >= 40:  # a caption would bury smaller objects
            origin = (int(shape[:, 0].min()), max(int(shape[:, 1].min()) - 3, 10))
            cv2.putText(picture, f"{names[index]} {score:.2f}", origin, cv2.FONT_HERSHEY_SIMPLEX, 0.4, colour)
    return picture


def drawing(scene: Scene, boxes: Boxes, names: Sequence[str], suffix: str) -> bytes:
    """A picture file. Its mark follows the pixels, where viewers ignore it and an editor drops it."""
    return encoded(draw(scene, boxes, names), suffix) + mark("drawing").encode()


def _shrunk(strip: Array, step: int) -> Array:
    size = (math.ceil(strip.shape[1] / step), math.ceil(strip.shape[0] / step))
    return cv2.resize(strip.take([0, 1, 2], 2, mode="clip"), size, interpolation=cv2.INTER_AREA)
