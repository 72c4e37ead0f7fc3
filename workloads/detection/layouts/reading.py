"""What the layouts share: one image's outputs, a way of reading them, and the grids that detectors predict on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from workloads.boxes import Array, Boxes, Size, from_centres, hull

_STRIDE_SETS = ((8, 16, 32), (4, 8, 16, 32), (8, 16, 32, 64), (16, 32), (4, 8, 16), (8, 16), (8,), (4,), (16,), (32,))
SHARE_LIMIT = 2.0  # coordinates that never pass this are shares of the input, not pixels


@dataclass(frozen=True)
class Outputs:
    """Of one image. Arrays keep their batch axis, where the graph gives them one."""

    arrays: Sequence[Array]
    size_wh: Size

    def __str__(self) -> str:
        return ", ".join(str(list(array.shape)) for array in self.arrays)


@dataclass(frozen=True)
class Reader:
    """One way of reading outputs whose shapes and values allow it."""

    decode: Callable[[Outputs, float], Boxes]  # the candidates above a confidence, in the input's pixels
    shown: bool  # the evidence shows that this is the layout, rather than only allowing it
    class_count: int = 0  # 0 where the outputs do not show it
    selects: bool = False  # its boxes need no NMS
    room: int = 0  # the most boxes that it can give, where that is fixed
    needs: str = ""  # a line of the model file, without which it cannot decode


def grid_wh(size_wh: Size, stride: int) -> Size:
    return -(-size_wh[0] // stride), -(-size_wh[1] // stride)


def strides_of(size_wh: Size, cells: float) -> tuple[int, ...]:
    """The usual set of heads that has this many cells in all; empty if there is none."""
    return next((strides for strides in _STRIDE_SETS if len(cell_table(size_wh, strides)) == cells), ())


@lru_cache(maxsize=256)
def cell_table(size_wh: Size, strides: tuple[int, ...]) -> Array:
    """Each cell's column, row and stride, in the order in which detectors flatten their heads."""
    levels = []
    for stride in strides:
        rows, columns = np.indices(grid_wh(size_wh, stride)[::-1], np.int16).reshape(2, -1)
        levels.append(np.column_stack([columns, rows, np.full_like(rows, stride)]))
    return np.concatenate(levels)


def are_scores(values: Array) -> bool:
    return not ((values < -1e-3) | (values > 1 + 1e-3)).any()


def are_whole(values: Array) -> bool:
    return bool((values == np.round(values)).all())


def used(boxes: Array) -> Array:
    """Without the rows of zeros that pad a table."""
    rows: Array = boxes[boxes[:, :4].any(1), :4]
    return rows


def corner_share(boxes: Array) -> float:
    """How many of the rows could be x1, y1, x2, y2. Few rows of centre and size can."""
    rows = used(boxes)
    return float((rows[:, 2:] >= rows[:, :2]).all(1).mean()) if len(rows) else 0.0


def in_shares(boxes: Array) -> bool:
    return bool(np.abs(boxes[:, :4]).max(initial=0) <= SHARE_LIMIT)


def sigmoid(logits: Array) -> Array:
    result: Array = 0.5 + 0.5 * np.tanh(logits.astype(np.float64) / 2)
    return result


def boxes_of(xyxy: Array, classes: Array, scores: Array, confidence: float, corners: Array | None = None) -> Boxes:
    boxes = Boxes(xyxy.astype(np.float64), classes.astype(np.int64), scores.astype(np.float64), corners)
    return boxes[(boxes.scores > confidence) & np.isfinite(boxes.xyxy).all(1)]


def turned(cxcywh: Array, angles: Array) -> tuple[Array, Array]:
    """The upright hulls and the corners of oriented boxes."""
    cos, sin = np.cos(angles), np.sin(angles)
    along = np.stack([cos, sin], 1) * cxcywh[:, 2:3] / 2
    across = np.stack([-sin, cos], 1) * cxcywh[:, 3:4] / 2
    corners = cxcywh[:, None, :2] + np.stack([-along - across, along - across, along + across, across - along], 1)
    return hull(corners), corners


def from_offsets(rows: Array, cells: Array) -> Array:
    """YOLOX's boxes: the centre's offset from the cell, and the log of the size, both in strides."""
    sizes = np.exp(np.minimum(rows[:, 2:4], 20))
    return from_centres(np.hstack([rows[:, :2] + cells[:, :2], sizes]) * cells[:, 2:])
