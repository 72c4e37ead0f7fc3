"""Layouts of graphs that pick their own detections, by NMS, by a top-k or as a DETR's queries."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from workloads.boxes import Array, Boxes, from_centres
from workloads.detection.layouts.reading import (
    Outputs,
    Reader,
    are_scores,
    are_whole,
    boxes_of,
    corner_share,
    in_shares,
    sigmoid,
    strides_of,
    turned,
    used,
)
from workloads.models.card import ModelCard

Rows = Callable[[Outputs], Array]  # as four box values, score and class


def corners(card: ModelCard, outputs: Outputs) -> Reader | None:
    if not _is_table(outputs, 6 + card.oriented) or not _hold_detections(table := _table(outputs)):
        return None
    if _are_shares(table):
        return _reader(_table, "corner shares", False, len(table))
    from_ultralytics = card.selects and card.states_stride and not card.deformable
    could_be_scores = not card.selects and len(table) > 1000  # a table of one or two classes has six columns too
    shown = from_ultralytics or (not in_shares(table) and (card.oriented or corner_share(table) > 0.9))
    reader = _reader(_table, "oriented" if card.oriented else "corners", shown and not could_be_scores, len(table))
    return _with_nms_if_dense(reader, card, outputs, len(table))


def rt_detr(card: ModelCard, outputs: Outputs) -> Reader | None:
    if [one.ndim for one in outputs.arrays] != [3] or (table := _table(outputs)).shape[1] < 5 or not in_shares(table):
        return None
    shown = card.deformable or (_are_shares(table) and (card.states_stride or corner_share(table) < 0.9))
    if table.shape[1] == 6 and _hold_detections(table):
        return _reader(_table, "shares", shown and len(table) <= 1000, len(table))

    def best_class(given: Outputs) -> Array:  # ultralytics' exports before 8.4 hold every class's score
        rows = _table(given)
        return np.column_stack([rows[:, :4], rows[:, 4:].max(1), rows[:, 4:].argmax(1)])

    if are_scores(table[:, 4:]) and card.score_count in (0, table.shape[1] - 4):
        return _reader(best_class, "shares", card.deformable, len(table))
    return None


def yolov7(card: ModelCard, outputs: Outputs) -> Reader | None:
    return _rows_by_image(outputs, [1, 2, 3, 4, 6, 5])


def yolo_nas(card: ModelCard, outputs: Outputs) -> Reader | None:
    return _rows_by_image(outputs, [1, 2, 3, 4, 5, 6])


def _rows_by_image(outputs: Outputs, columns: list[int]) -> Reader | None:
    def rows(given: Outputs) -> Array:
        return _table(given)[:, columns]

    if not _is_table(outputs, 7) or outputs.arrays[0].ndim != 2 or not _hold_detections(table := rows(outputs)):
        return None
    return _reader(rows, "corners", are_whole(_table(outputs)[:, 0]) and _are_corners(table))


def paddle(card: ModelCard, outputs: Outputs) -> Reader | None:
    def rows(given: Outputs) -> Array:
        return _table(given)[:, [2, 3, 4, 5, 1, 0]]

    if [array.shape[1:] for array in outputs.arrays] != [(6,), ()] or not _hold_detections(table := rows(outputs)):
        return None
    return _reader(rows, "corners", _are_corners(table))


def torchvision(card: ModelCard, outputs: Outputs) -> Reader | None:
    """Boxes, scores and labels as separate outputs in any order, with or without a batch axis and a count."""
    arrays = outputs.arrays
    at_boxes = next((at for at, array in enumerate(arrays) if array.ndim in (2, 3) and array.shape[-1] in (4, 5)), None)
    if at_boxes is None or len(arrays) > 4:
        return None
    *each, width = arrays[at_boxes].shape
    columns = [at for at, array in enumerate(arrays) if at != at_boxes and list(array.shape) == each]
    # Labels are of a whole-number type, or at least whole numbers. MMDeploy keeps the score with the box.
    columns.sort(key=lambda at: (arrays[at].dtype.kind != "f", are_whole(arrays[at])))
    if len(columns) != 6 - width:
        return None

    def rows(given: Outputs) -> Array:
        return np.column_stack(
            [given.arrays[at_boxes].reshape(-1, width), *(given.arrays[at].ravel() for at in columns)]
        )

    if not _hold_detections(table := rows(outputs)) or _are_shares(table):  # TensorFlow's shares have y before x
        return None
    labels_differ = width == 5 or arrays[columns[1]].dtype.kind != "f" or not are_whole(table[:, 4])
    reader = _reader(rows, "corners", labels_differ and _are_corners(table), len(table) * (len(each) == 2))
    return _with_nms_if_dense(reader, card, outputs, len(table))


def detr(card: ModelCard, outputs: Outputs) -> Reader | None:
    return _queries(card, outputs, softmax=True)


def detr_sigmoid(card: ModelCard, outputs: Outputs) -> Reader | None:
    return _queries(card, outputs, softmax=False)


def _queries(card: ModelCard, outputs: Outputs, softmax: bool) -> Reader | None:
    """Logits and boxes. Under a softmax the last class means "no object"."""
    tables = {at: array[0] for at, array in enumerate(outputs.arrays) if array.ndim == 3}
    at_boxes = next((at for at, table in tables.items() if table.shape[1] == 4 and are_scores(table)), None)
    at_logits = next((at for at in tables if at != at_boxes), None)
    if at_boxes is None or at_logits is None or len(logits := tables[at_logits]) != len(tables[at_boxes]):
        return None
    count = logits.shape[1] - softmax
    if count < 1 or card.score_count not in (0, count) or are_scores(logits):
        return None

    def rows(given: Outputs) -> Array:
        values = given.arrays[at_logits][0].astype(np.float64)
        scores = np.exp(values - np.logaddexp.reduce(values, 1, keepdims=True))[:, :-1] if softmax else sigmoid(values)
        return np.column_stack([given.arrays[at_boxes][0], scores.max(1), scores.argmax(1)])

    # Most queries find nothing. They then choose the last class, or under a sigmoid have no positive logit.
    silent, declining = (logits.max(1) < 0).mean(), (logits.argmax(1) == count).mean()
    by_values = silent < 0.05 < declining and not card.deformable if softmax else silent > 0.5 or card.deformable
    by_names = bool(card.class_names) and not (softmax and silent > 0.5 > declining)
    return _reader(rows, "shares", bool(by_names or by_values), len(logits), count)


def _with_nms_if_dense(reader: Reader, card: ModelCard, outputs: Outputs, rows: int) -> Reader:
    """Exports for phones and NPUs often give every cell's best class, and leave NMS to the caller."""
    is_dense = not card.selects and (rows > 1000 or len(strides_of(outputs.size_wh, rows)) > 2)
    return replace(reader, selects=False, room=0) if is_dense else reader


def _reader(rows_of: Rows, form: str, shown: bool, room: int = 0, class_count: int = 0) -> Reader:
    def decode(outputs: Outputs, confidence: float) -> Boxes:
        rows = rows_of(outputs).astype(np.float64)
        rows = rows[rows[:, 5] >= 0]  # some graphs pad with a class of −1
        xyxy, outline = rows[:, :4], None
        if form == "oriented":
            xyxy, outline = turned(rows, rows[:, 6])
        elif form.endswith("shares"):
            xyxy = (from_centres(rows) if form == "shares" else xyxy) * np.tile(outputs.size_wh, 2)
        return boxes_of(xyxy, rows[:, 5], rows[:, 4], confidence, outline)

    return Reader(decode, shown, class_count, selects=True, room=room)


def _is_table(outputs: Outputs, columns: int) -> bool:
    return len(outputs.arrays) == 1 and outputs.arrays[0].ndim in (2, 3) and outputs.arrays[0].shape[-1] == columns


def _table(outputs: Outputs) -> Array:
    return outputs.arrays[0].reshape(-1, outputs.arrays[0].shape[-1])


def _hold_detections(rows: Array) -> bool:
    return are_scores(rows[rows[:, 5] >= 0, 4]) and are_whole(rows[:, 5])


def _are_shares(rows: Array) -> bool:
    return len(used(rows)) > 0 and in_shares(rows)


def _are_corners(rows: Array) -> bool:
    return corner_share(rows) > 0.9 and not in_shares(rows)
