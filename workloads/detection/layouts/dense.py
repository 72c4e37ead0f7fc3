"""Layouts with a row for every cell or anchor of the network's heads: a box, perhaps an objectness, and scores."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from workloads.boxes import Array, Boxes, from_centres
from workloads.detection.layouts.reading import (
    Outputs,
    Reader,
    are_scores,
    boxes_of,
    cell_table,
    corner_share,
    from_offsets,
    in_shares,
    strides_of,
    turned,
    used,
)
from workloads.models.card import ModelCard

_BOX_WIDTHS = (4, 64, 68)  # plain distances, or 16 or 17 bins for each
_MOST_ANCHORS = 9


@dataclass(frozen=True)
class _Table:
    position: int  # among the outputs
    channels_first: bool
    objectness: bool
    oriented: bool
    boxes: str = "centres"  # or corners, shares (of the input), offsets (from the cell)

    def of(self, outputs: Outputs) -> Array:
        table: Array = outputs.arrays[self.position][0]
        return table.T if self.channels_first else table

    def decode(self, outputs: Outputs, confidence: float) -> Boxes:
        table = self.of(outputs)
        per_class = slice(4 + self.objectness, table.shape[1] - self.oriented)
        passing = np.flatnonzero(
            table[:, 4] > confidence if self.objectness else (table[:, per_class] > confidence).any(1)
        )
        rows, corners = table[passing].astype(np.float64), None
        if self.boxes == "shares":
            rows[:, :4] *= np.tile(outputs.size_wh, 2)
        if self.oriented:
            xyxy, corners = turned(rows, rows[:, -1])
        elif self.boxes == "offsets":
            xyxy = from_offsets(rows, cell_table(outputs.size_wh, strides_of(outputs.size_wh, len(table)))[passing])
        else:
            xyxy = rows[:, :4] if self.boxes == "corners" else from_centres(rows)
        scores = rows[:, per_class].max(1) * (rows[:, 4] if self.objectness else 1)
        return boxes_of(xyxy, rows[:, per_class].argmax(1), scores, confidence, corners)


def yolov8(card: ModelCard, outputs: Outputs) -> Reader | None:
    return _best(
        Reader(form.decode, _has_objectness(card, outputs, form) is False, count)
        for form, count in _tables(card, outputs, objectness=False)
        if form.boxes != "offsets"
    )


def yolov5(card: ModelCard, outputs: Outputs) -> Reader | None:
    return _best(
        Reader(form.decode, bool(_has_objectness(card, outputs, form)) and not _ends_in(card, 1, count), count)
        for form, count in _tables(card, outputs, objectness=True)
        if form.boxes != "offsets"
    )


def yolox(card: ModelCard, outputs: Outputs) -> Reader | None:
    """Decoded, it is YOLOv5's layout, and is told apart only because it takes other pixels."""
    return _best(
        Reader(form.decode, _ends_in(card, 1, count) or form.boxes == "offsets", count)
        for form, count in _tables(card, outputs, objectness=True)
        if form.boxes == "offsets" or card.layout or _ends_in(card, 1, count)
    )


def boxes_and_scores(card: ModelCard, outputs: Outputs) -> Reader | None:
    """Either output may come first, and either may hold its values for each cell along its rows or its columns."""
    if [array.ndim for array in outputs.arrays] != [3, 3]:
        return None
    first = int(4 not in outputs.arrays[0].shape[1:] or in_shares(outputs.arrays[0][0]))
    shapes = outputs.arrays[first].shape[1:], outputs.arrays[1 - first].shape[1:]
    cells = shapes[0][shapes[0][1] != 4]

    def joined(given: Outputs) -> Outputs:
        parts = [given.arrays[first], given.arrays[1 - first]]
        parts = [part if shape[0] == cells else part.swapaxes(1, 2) for part, shape in zip(parts, shapes, strict=True)]
        return replace(given, arrays=[np.concatenate(parts, 2)])

    if 4 not in shapes[0] or cells not in shapes[1] or not are_scores(outputs.arrays[1 - first]):
        return None
    table = joined(outputs).arrays[0][0]
    if in_shares(table) or card.score_count not in (0, count := table.shape[1] - 4):
        return None
    # Of boxes as centre and size, half or more have a centre beyond their size, which corners never do.
    share = corner_share(table)
    form = _Table(0, False, False, False, "corners" if share > 0.9 else "centres")
    return Reader(lambda given, least: form.decode(joined(given), least), not 0.5 < share <= 0.99, count)


def _best(readers: Iterator[Reader]) -> Reader | None:
    return max(readers, key=lambda reader: reader.shown, default=None)


def _tables(card: ModelCard, outputs: Outputs, objectness: bool) -> Iterator[tuple[_Table, int]]:
    """Each way round in which the output can be such a table, with its class count."""
    shapes = [array.shape for array in outputs.arrays if array.ndim < 4]  # some exports add their raw heads
    if len(set(shapes)) != 1 or len(shapes[0]) != 3 or 0 in shapes[0] or (objectness and card.oriented):
        return
    position = [array.ndim for array in outputs.arrays].index(3)
    for channels_first in (shapes[0][1] < shapes[0][2], shapes[0][1] >= shapes[0][2]):
        form = _Table(position, channels_first, objectness, card.oriented)
        table = form.of(outputs)
        count = table.shape[1] - 4 - objectness - card.oriented
        is_long = len(table) >= table.shape[1] or strides_of(outputs.size_wh, len(table))
        if count < 1 or not (count == card.score_count if card.class_names else is_long):
            continue
        if are_scores(table[:, 4 : table.shape[1] - card.oriented]) and (boxes := _box_form(card, outputs, table)):
            yield replace(form, boxes=boxes), count


def _box_form(card: ModelCard, outputs: Outputs, table: Array) -> str:
    """What the first four columns hold; empty if they are no boxes."""
    rows = used(table)
    if not len(rows) or np.abs(rows[:, :2]).max() >= 8:
        # Centres cover the whole input, so that half of them or more lie beyond their own size.
        return "corners" if len(rows) > 50 and corner_share(rows) > 0.99 else "centres"
    strides = strides_of(outputs.size_wh, len(table))
    if strides:
        # Decoded centres sweep the input as the cells do; offsets from the cells do not.
        cells = cell_table(outputs.size_wh, strides)
        places = (cells[:, :2] + 0.5) * cells[:, 2:] / outputs.size_wh
        follows = np.median(np.abs(table[:, :2] - places)) < 0.1
        if not follows and (card.layout == "yolox" or not are_scores(rows)):
            return "offsets"
    else:
        follows = np.ptp(rows[:, :2]) > 0.8 and (rows[:, 2:] >= 0).all()
    return "shares" if follows and in_shares(rows[:, :2]) else ""


def _has_objectness(card: ModelCard, outputs: Outputs, form: _Table) -> bool | None:
    """Whether the fifth column is an objectness or the first class's score. None if nothing shows which."""
    table = form.of(outputs)
    rows, columns = table.shape
    is_cells = bool(strides_of(outputs.size_wh, rows))
    is_anchors = any(strides_of(outputs.size_wh, rows / anchors) for anchors in range(2, _MOST_ANCHORS + 1))
    if card.selects and not is_cells:
        return None
    if card.class_names and form.objectness and (_ends_in(card, columns - 4) or (form.channels_first and is_cells)):
        return None  # more likely, one class's name is missing
    if card.class_names or card.oriented:
        return form.objectness
    if _ends_in(card, columns - 4) or (columns == 5 and is_cells):
        return False
    if _ends_in(card, columns - 5) or _ends_in(card, 1, columns - 5) or (table[:, 4] == 1).all():  # YOLOv6's is 1
        return True
    if form.channels_first:  # as only the layout without one is ever written
        return False
    if not is_cells:
        return is_anchors or None
    # Beside an objectness, class scores are trained on objects alone, and are large even on empty ground.
    others = table[:, 5:].max(1)
    confident = others > 0.25
    return False if confident.any() and np.median(others) < 0.01 and table[confident, 4].max() < 0.25 else None


def _ends_in(card: ModelCard, *widths: int) -> bool:
    """Whether every head of the graph ends in a layer for boxes and in layers of just these widths."""
    levels, rest = divmod(len(card.head_widths), 1 + len(widths))
    found = Counter(card.head_widths)
    return bool(levels) and not rest and any(found == Counter([box, *widths] * levels) for box in _BOX_WIDTHS)
