"""Thresholding before decoding: stop a graph at its raw heads, and decode only the cells that pass.

A YOLO export decodes a box for every cell, of which a few in a thousand are wanted. The graph is cut only where its
own decoding and ours give the same boxes for seeded random heads, so the shortcut never changes a result.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from workloads.boxes import Array, Boxes, Size, to_centres
from workloads.detection.layouts.reading import Outputs
from workloads.detection.layouts.table import readers_of
from workloads.models.card import ModelCard
from workloads.models.head import Head

Shapes = Mapping[str, Sequence[int]]
Evaluate = Callable[[onnx.ModelProto], Sequence[Array]]  # a graph's outputs for any image
_RAW_LAYOUTS = {"yolov8": "yolov8-raw", "yolov5": "yolov5-raw", "yolox": "yolox-raw"}
_CONFIDENCE = 0.3


def cut_at_heads(
    card: ModelCard, model: onnx.ModelProto, size_wh: Size, shapes: Shapes, evaluate: Evaluate
) -> tuple[ModelCard, onnx.ModelProto] | None:
    """The card and graph that give the same boxes from raw heads, if there are such. `shapes` are the tensors'."""
    head = Head(model.graph)
    names = [layer.output[0] for layer in head.layers]
    if not head.after or card.selects or card.oriented or card.decoder or (card.fixed_batch or 1) > 1:
        return None
    reads_pixels = any(model.graph.input[0].name in node.input for node in head.after)
    if reads_pixels or not names or any(len(shapes.get(name, ())) != 4 for name in names):
        return None
    rng = np.random.default_rng(0)
    heads = {name: rng.random(shapes[name], np.float32) * 6 - 4 for name in names}
    decoded = Outputs(evaluate(_tail(model, heads, shapes)), size_wh)
    readers = {name: reader for name, reader in readers_of(card, decoded).items() if reader.shown or card.layout}
    if len(readers) != 1 or (layout := next(iter(readers))) not in _RAW_LAYOUTS:
        return None
    names.sort(key=lambda name: -math.prod(shapes[name][2:]))
    levels = [sorted(same, key=head.position) for _, same in itertools.groupby(names, lambda name: shapes[name][2:])]
    raw = replace(card, layout=_RAW_LAYOUTS[layout])
    if layout == "yolov5":
        # At logits of 0 each box is its anchor.
        at_rest = Outputs(evaluate(_tail(model, {name: 0 * heads[name] for name in names}, shapes)), size_wh)
        sizes = to_centres(readers[layout].decode(at_rest, 0).xyxy)[:, 2:]
        raw = replace(raw, anchors=_anchors(sizes, [math.prod(shapes[name][2:]) for name in names]))
    expected = _listed(readers[layout].decode(decoded, _CONFIDENCE))
    for order in itertools.permutations(range(min(3, *map(len, levels)))):
        kept = [level[place] for level in levels for place in order]
        outputs = Outputs([heads[name] for name in kept], size_wh)
        reader = readers_of(raw, outputs).get(raw.layout)
        if reader and not reader.needs and _agree(_listed(reader.decode(outputs, _CONFIDENCE)), expected):
            return raw, _part(model, kept, {})
    return None


def _tail(model: onnx.ModelProto, heads: Mapping[str, Array], shapes: Shapes) -> onnx.ModelProto:
    """The decoding alone, applied to these heads."""
    known = {
        node.output[0]: np.array(shapes[node.input[0]], np.int64)
        for node in model.graph.node
        if node.op_type == "Shape" and not node.attribute and node.input[0] in shapes
    }
    return _part(model, [output.name for output in model.graph.output], {**known, **heads})


def _part(model: onnx.ModelProto, outputs: Sequence[str], known: Mapping[str, Array]) -> onnx.ModelProto:
    """The nodes and weights that lead to these outputs, from the image and from tensors whose values are known."""
    makers = {name: node for node in model.graph.node for name in node.output if name not in known}
    needed, waiting = set(), list(outputs)
    while waiting:
        if (name := waiting.pop()) not in needed:
            needed.add(name)
            waiting += makers[name].input if name in makers else ()
    graph = helper.make_graph(
        [node for node in model.graph.node if any(name in needed and name in makers for name in node.output)],
        model.graph.name,
        model.graph.input[:1],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [tensor for tensor in model.graph.initializer if tensor.name in needed]
        + [numpy_helper.from_array(values, name) for name, values in known.items() if name in needed],
    )
    return helper.make_model(
        graph, opset_imports=model.opset_import, ir_version=model.ir_version, functions=model.functions
    )


def _anchors(sizes: Array, cells: Sequence[int]) -> tuple[tuple[float, ...], ...]:
    """From the boxes' sizes in YOLOv5's order: head by head, and in each anchor by anchor."""
    each = len(sizes) // sum(cells)
    levels = np.split(sizes, each * np.cumsum(cells)[:-1])
    return tuple(tuple(level[::count].ravel().tolist()) for level, count in zip(levels, cells, strict=True))


def _listed(boxes: Boxes) -> Array:
    return np.column_stack([boxes.xyxy, boxes.classes, 100 * boxes.scores])


def _agree(ours: Array, theirs: Array) -> bool:
    return ours.shape == theirs.shape and len(ours) > 0 and np.allclose(ours, theirs, rtol=1e-4, atol=0.01)
