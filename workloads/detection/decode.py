"""Recognising a detector's output layout, and turning that output into boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from workloads.boxes import Array, Boxes, Size, from_centres, hull
from workloads.errors import WorkloadError
from workloads.models.card import ModelCard

_STRIDE_SETS = ((8, 16, 32), (4, 8, 16, 32), (8, 16, 32, 64), (16, 32))


@dataclass(frozen=True)
class Layout:
    """`anchors`: x, y, w, h, objectness, classes (YOLOv5). `free`: x, y, w, h, classes (YOLOv8, YOLO11).

    `selected`: x1, y1, x2, y2, score, class, from a graph that picks its own detections.
    Oriented boxes are x, y, w, h in all of them, with the angle last.
    """

    kind: Literal["anchors", "free", "selected"]
    class_count: int  # 0 where the output does not show it
    channels_first: bool = False
    oriented: bool = False


def recognise(card: ModelCard, outputs: Sequence[Array], tile_wh: Size) -> Layout:
    """Find the layout from one real output. Anything doubtful is refused, never guessed at."""
    shapes = ", ".join(str(list(output.shape)) for output in outputs)
    output, count = outputs[0], len(card.class_names)
    if any(other.ndim == 4 and other.shape[1] == 32 for other in outputs[1:]):
        raise WorkloadError(f"{card.name}: this is a segmentation model (outputs {shapes}), not a detector")
    if output.ndim != 3:
        raise WorkloadError(f"{card.name}: outputs {shapes} are not decoded YOLOv5 or YOLOv8/YOLO11 detections")
    _, rows, columns = output.shape
    if card.selects:
        if columns != 6 + card.oriented or len(outputs) > 1:
            raise WorkloadError(
                f"{card.name}: selects its own boxes, but outputs {shapes} are not rows of box, score, class"
            )
        return Layout("selected", count, oriented=card.oriented)
    extra = 4 + card.oriented
    cells = {sum(-(-tile_wh[0] // s) * -(-tile_wh[1] // s) for s in strides) for strides in _STRIDE_SETS}
    if count and rows == count + extra and (columns != count + 5 or columns in cells):
        layout = Layout("free", count, True, card.oriented)
    elif count and columns == count + extra:
        layout = Layout("free", count, False, card.oriented)
    elif count and columns == count + 5 and not card.oriented:
        layout = Layout("anchors", count)
    elif count:
        raise WorkloadError(
            f"{card.name}: outputs {shapes} do not fit a detector of {count} classes; "
            "pose and segmentation exports are not detectors"
        )
    elif columns in cells or rows < columns:
        layout = Layout("free", rows - extra, True, card.oriented)
    elif rows in cells:
        layout = Layout("free", columns - extra, False, card.oriented)
    else:
        layout = Layout("anchors", columns - 5)
    _check_values(card, layout, output[0].T if layout.channels_first else output[0], shapes)
    return layout


def _check_values(card: ModelCard, layout: Layout, table: Array, shapes: str) -> None:
    scores = table[:, 4 : table.shape[1] - layout.oriented]
    if layout.class_count < 1 or scores.min() < -1e-3 or scores.max() > 1 + 1e-3:
        raise WorkloadError(
            f"{card.name}: outputs {shapes} hold values that are not class scores; "
            "pose, segmentation and undecoded exports are not read as detectors"
        )
    if np.abs(table[:, :2]).max() < 8 and np.count_nonzero(table[:, 0]) > 0.9 * len(table) > 50:
        raise WorkloadError(f"{card.name}: its boxes are not in pixels; export it with box decoding included")


def decode(output: Array, layout: Layout, confidence: float) -> Boxes:
    """One image's candidates above `confidence`, each with its best class."""
    table = output.T if layout.channels_first else output
    if layout.kind == "selected":
        rows = table[table[:, 4] > confidence].astype(np.float64)
        scores, classes = rows[:, 4], rows[:, 5].astype(np.int64)
    else:
        first = 5 if layout.kind == "anchors" else 4
        per_class = slice(first, first + layout.class_count)
        ceiling = table[:, 4] if layout.kind == "anchors" else table[:, per_class].max(1)
        rows = table[ceiling > confidence].astype(np.float64)
        classes = rows[:, per_class].argmax(1)
        scores = rows[:, per_class].max(1) * (rows[:, 4] if layout.kind == "anchors" else 1)
    corners = _corners(rows) if layout.oriented else None
    if corners is not None:
        xyxy = hull(corners)
    else:
        xyxy = rows[:, :4] if layout.kind == "selected" else from_centres(rows[:, :4])
    return Boxes(xyxy, classes, scores, corners)[(scores > confidence) & np.isfinite(xyxy).all(1)]


def _corners(rows: Array) -> Array:
    cos, sin = np.cos(rows[:, -1]), np.sin(rows[:, -1])
    along = np.stack([cos, sin], 1) * rows[:, 2:3] / 2
    across = np.stack([-sin, cos], 1) * rows[:, 3:4] / 2
    corners: Array = rows[:, None, :2] + np.stack([-along - across, along - across, along + across, across - along], 1)
    return corners
