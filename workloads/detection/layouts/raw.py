"""Raw heads, as NPU toolchains export them: the last convolutions' maps, with no box decoding.

Scores are compared with the threshold first, as logits, and only the cells that pass are decoded.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from workloads.boxes import Array, Boxes, from_centres
from workloads.detection.layouts.reading import (
    Outputs,
    Reader,
    are_scores,
    boxes_of,
    from_offsets,
    grid_wh,
    sigmoid,
    strides_of,
)
from workloads.models.card import ModelCard

Levels = dict[int, list[Array]]  # by stride, finest first: maps of channels × rows × columns
_STRIDES = (2, 4, 8, 16, 32, 64, 128)
_BINS = 64  # 16 for each side
_STOCK_ANCHORS = "[[10, 13, 16, 30, 33, 23], [30, 61, 62, 45, 59, 119], [116, 90, 156, 198, 373, 326]]"


def yolov8_raw(card: ModelCard, outputs: Outputs) -> Reader | None:
    """Distances from the cell to the four sides, plain or as bins, and class scores."""
    levels = _levels(outputs)
    if not levels:
        return None
    maps = next(iter(levels.values()))
    widths = [len(one) for one in maps]
    if len(maps) == 3 and widths[2] == 1 and (widths[0] != 4 or _is_sum(maps[2], maps[1])):
        widths.pop()  # Rockchip's exports add the sum of the scores
    if len(widths) == 1:
        at, box = 0, 4 if widths[0] == 4 + card.score_count or widths[0] <= _BINS else _BINS
    else:
        at = int(widths[0] not in (_BINS, _BINS + 4) and (widths[0] != 4 or widths[1] == _BINS != card.score_count))
        box = widths[at]
    count = sum(widths) - box
    if len(widths) > 2 or box not in (4, _BINS, _BINS + 4) or count < 1 or card.score_count not in (0, count):
        return None

    def parts(given: list[Array]) -> tuple[Array, Array]:
        return (given[0][:box], given[0][box:]) if len(given) == 1 else (given[at], given[1 - at])

    sides, scores = parts(maps)
    are_logits = not all(are_scores(parts(level)[1]) for level in levels.values())
    if outputs.arrays[0].ndim == 3 and not (are_logits or card.layout):  # flat, with probabilities: a decoded table
        return None

    def decode(stride: int, given: list[Array], confidence: float) -> Boxes:
        sides, scores = parts(given)
        cells, found, (values,) = _passing(scores, are_logits, confidence, sides)
        if box > 4:
            weights = values.reshape(len(values), 4, box // 4)
            weights = np.exp(weights - weights.max(2, keepdims=True))
            values = weights @ np.arange(box // 4) / weights.sum(2)
        xyxy = (np.tile(cells + 0.5, 2) + values * [-1, -1, 1, 1]) * stride
        return boxes_of(xyxy, found.argmax(1), found.max(1), confidence)

    if box == 4:  # other families have four box channels too, but put their scores first or count in pixels
        are_maps = len(maps) > 1 and at == 0 and len(levels) > 1
        shown = are_maps and 0 <= np.median(sides) < 16 and _are_faint(scores)
    else:
        # Joined in one map, it must not be one of YOLOv5 or YOLOX that happens to be as wide.
        shown = len(maps) > 1 or bool(card.class_names) or (_are_faint(scores) and not _ends_box(maps[0]))
    return Reader(_by_level(decode), bool(shown and not card.anchors), count)


def yolov5_raw(card: ModelCard, outputs: Outputs) -> Reader | None:
    """For each anchor: x, y, width, height, objectness and class scores."""
    levels = _levels(outputs)
    if not levels or outputs.arrays[0].ndim == 3 or len(maps := next(iter(levels.values()))) != 1:
        return None
    anchors = dict(zip(levels, card.anchors, strict=False))
    each = len(card.anchors[0]) // 2 if card.anchors else 3
    count, rest = divmod(len(maps[0]) - 5 * each, max(each, 1))
    if rest or count < 1 or card.score_count not in (0, count):
        return None
    are_logits = not are_scores(maps[0])

    def decode(stride: int, given: list[Array], confidence: float) -> Boxes:
        blocks = given[0].reshape(each, 5 + count, *given[0].shape[1:])
        # NumPy finds flat positions several times faster than indices on each axis.
        passing = np.flatnonzero(blocks[:, 4] > _threshold(confidence, are_logits))
        anchor, row, column = np.unravel_index(passing, blocks[:, 4].shape)
        values = blocks[anchor, :, row, column].astype(np.float64)
        values = sigmoid(values) if are_logits else values
        centres = (2 * values[:, :2] - 0.5 + np.column_stack([column, row])) * stride
        sizes = (2 * values[:, 2:4]) ** 2 * np.reshape(anchors[stride], (-1, 2))[anchor]
        xyxy = from_centres(np.hstack([centres, sizes]))
        return boxes_of(xyxy, values[:, 5:].argmax(1), values[:, 4] * values[:, 5:].max(1), confidence)

    needs = ""
    if [len(level) for level in card.anchors] != [2 * each] * len(levels):
        needs = f"anchors = {_STOCK_ANCHORS}  # YOLOv5's stock anchors; give your own, one list for each head"
    shown = _are_faint(maps[0][4 :: 5 + count]) and not _are_faint(maps[0][-5 - count : -4 - count], are_logits)
    return Reader(_by_level(decode), shown or bool(card.anchors), count, needs=needs)


def yolox_raw(card: ModelCard, outputs: Outputs) -> Reader | None:
    """Offsets and log sizes, objectness and class scores, as three maps or as one."""
    levels = _levels(outputs)
    if not levels or any(array.ndim != 4 for array in outputs.arrays):
        return None
    maps = next(iter(levels.values()))
    widths = [len(one) for one in maps]
    count = sum(widths) - 5
    if widths not in ([4, 1, count], [5 + count]) or count < 1 or card.score_count not in (0, count):
        return None

    def parts(given: list[Array]) -> Sequence[Array]:
        return given if len(given) == 3 else np.split(given[0], [4, 5])

    offsets, objectness, scores = parts(maps)
    are_logits = not (are_scores(objectness) and are_scores(scores))

    def decode(stride: int, given: list[Array], confidence: float) -> Boxes:
        offsets, objectness, scores = parts(given)
        cells, found, (values, per_class) = _passing(objectness, are_logits, confidence, offsets, scores)
        per_class = sigmoid(per_class) if are_logits else per_class
        xyxy = from_offsets(values, np.column_stack([cells, np.full(len(cells), stride)]))
        return boxes_of(xyxy, per_class.argmax(1), found[:, 0] * per_class.max(1), confidence)

    # YOLOX alone applies a sigmoid to its scores and not to its boxes, or keeps the three apart.
    shown = not _is_sum(objectness, scores) if len(maps) == 3 else not are_logits and not are_scores(offsets)
    is_sure = bool(shown and _are_faint(objectness) and abs(np.median(offsets[:2])) < 1)
    return Reader(_by_level(decode), is_sure, count)


def _by_level(decode: Callable[[int, list[Array], float], Boxes]) -> Callable[[Outputs, float], Boxes]:
    return lambda outputs, least: Boxes.joined([decode(*level, least) for level in _levels(outputs).items()])


def _levels(outputs: Outputs) -> Levels:
    """Empty unless every output is a head's map, channels first or last, and all heads are alike."""
    strides = {grid_wh(outputs.size_wh, stride)[::-1]: stride for stride in _STRIDES[::-1]}
    for channels_last in (False, True):
        maps = [one for array in outputs.arrays for one in _maps(array, outputs, channels_last)]
        levels = defaultdict(list)
        for one in maps:
            levels[strides.get(one.shape[1:], 0)].append(one)
        if 0 not in levels and len({tuple(map(len, level)) for level in levels.values()}) == 1:
            return dict(sorted(levels.items()))
    return {}


def _maps(array: Array, outputs: Outputs, channels_last: bool) -> list[Array]:
    if array.ndim not in (3, 4, 5) or not array.size:
        return [np.empty(0)]
    if array.ndim == 5:  # anchors × rows × columns × values
        return [array[0].transpose(0, 3, 1, 2).reshape(-1, *array.shape[2:4])]
    planes = np.moveaxis(array[0], -1, 0) if channels_last else array[0]
    if array.ndim == 4:
        return [planes]
    shapes = [grid_wh(outputs.size_wh, stride)[::-1] for stride in strides_of(outputs.size_wh, planes.shape[1])]
    if len(shapes) < 2:
        return [np.empty(0)]
    heads = np.split(planes, np.cumsum(np.prod(shapes, 1))[:-1], 1)  # they were flattened and joined
    return [head.reshape(-1, *shape) for head, shape in zip(heads, shapes, strict=True)]


def _passing(scores: Array, are_logits: bool, confidence: float, *others: Array) -> tuple[Array, Array, list[Array]]:
    """The column and row of each cell that has a score above the confidence, its scores, and its other values."""
    rows, columns = np.nonzero((scores > _threshold(confidence, are_logits)).any(0))
    found, *values = (one[:, rows, columns].T.astype(np.float64) for one in (scores, *others))
    return np.column_stack([columns, rows]), sigmoid(found) if are_logits else found, values


def _threshold(confidence: float, are_logits: bool) -> float:
    share = min(max(confidence, 1e-30), 1 - 1e-9)
    return float(np.log(share / (1 - share))) - 1e-3 if are_logits else confidence


def _are_faint(maps: Array, are_logits: bool | None = None) -> bool:
    """Whether each channel, read as a score, is low in most cells. A trained head's scores are."""
    are_logits = not are_scores(maps) if are_logits is None else are_logits
    return bool((np.median(maps.reshape(len(maps), -1), 1) < _threshold(0.1, are_logits)).all())


def _ends_box(joined: Array) -> bool:
    """Whether four channels that could be a box are followed by one that could be an objectness."""
    are_logits = not are_scores(joined[4:5])
    return _are_faint(joined[4:5]) and not any(_are_faint(one[None], are_logits) for one in joined[:2])


def _is_sum(total: Array, scores: Array) -> bool:
    return len(total) == 1 and np.allclose(total[0], scores.sum(0).clip(0, 1), atol=0.02)
