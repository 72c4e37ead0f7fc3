"""Output shapes of the commonest operators, twenty times faster than by asking ONNX. A rule may decline with None."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from targets.graph.nodes import Node, Shape, Value, plain_type
from targets.graph.operators import ASSUMED_SELECTED, POINTWISE, SELECTION

Outputs = list[Value] | None


def broadcast(first: Shape, second: Shape) -> Shape:
    if first == second or not second:
        return first
    first, second = (1,) * (len(second) - len(first)) + first, (1,) * (len(first) - len(second)) + second
    if any(a != b and a != 1 != b for a, b in zip(first, second, strict=True)):
        raise ValueError(f"it cannot combine {list(first)} with {list(second)}; try multiples of 32 px")
    return tuple(a if b == 1 else b for a, b in zip(first, second, strict=True))


def _listed(node: Node, attribute: str, operand: Value | None) -> list[Any] | None:
    """What older opsets give as an attribute and newer ones as an input. None if it depends on the picture."""
    if operand is None:
        return list(node.attributes.get(attribute, ()))
    return None if operand.data is None else operand.data.ravel().tolist()


def _pointwise(node: Node, *inputs: Value | None) -> Outputs:
    given = [value for value in inputs if value]
    shape = given[0].shape
    for value in given[1:]:
        shape = broadcast(shape, value.shape)
    return [Value(shape, TensorProto.BOOL if node.op in _TESTS else given[node.op == "Where"].dtype)]


def _sides(node: Node, sides: Shape, taps: Shape) -> list[int]:
    given, rank, out = node.attributes, len(taps), []
    pads, strides, gaps = given.get("pads"), given.get("strides"), given.get("dilations")
    for axis, side in enumerate(sides):
        stride, reach = strides[axis] if strides else 1, (gaps[axis] if gaps else 1) * (taps[axis] - 1) + 1
        before, after = (pads[axis], pads[axis + rank]) if pads else (0, 0)
        if given.get("auto_pad", b"").startswith(b"SAME"):
            out.append(-(-side // stride))
        elif given.get("ceil_mode"):  # a window that would start in the padding is dropped
            out.append(min(-(-(side + before + after - reach) // stride), (side + before - 1) // stride) + 1)
        else:
            out.append((side + before + after - reach) // stride + 1)
    if min(out) < 1:
        raise ValueError(f"a window of {list(taps)} does not fit {list(sides)}")
    return out


def _convolution(node: Node, source: Value, filters: Value, *_: Value) -> Outputs:
    if source.shape[1] != filters.shape[1] * node.attributes.get("group", 1):
        raise ValueError(f"filters of {list(filters.shape)} do not fit {list(source.shape)}")
    return [Value((source.shape[0], filters.shape[0], *_sides(node, source.shape[2:], filters.shape[2:])))]


def _pooling(node: Node, source: Value) -> Outputs:
    shape = (*source.shape[:2], *_sides(node, source.shape[2:], node.attributes["kernel_shape"]))
    return [Value(shape), Value(shape, TensorProto.INT64)]


def _concatenation(node: Node, *parts: Value) -> Outputs:
    axis = node.attributes["axis"] % len(parts[0].shape)
    (rest, *unlike) = {(value.shape[:axis], value.shape[axis + 1 :]) for value in parts}
    if unlike:
        raise ValueError(f"it cannot join {[list(value.shape) for value in parts]}; try multiples of 32 px")
    return [Value((*rest[0], sum(value.shape[axis] for value in parts), *rest[1]), parts[0].dtype)]


def _split(node: Node, source: Value, lengths: Value | None = None) -> Outputs:
    shape, listed = source.shape, _listed(node, "split", lengths)
    axis = node.attributes.get("axis", 0) % len(shape)
    if not listed or sum(listed) != shape[axis]:
        return None
    return [Value((*shape[:axis], length, *shape[axis + 1 :]), source.dtype) for length in listed]


def slices_of(node: Node, source: Any, *bounds: Value | None) -> tuple[slice, ...] | None:
    names = ("starts", "ends", "axes", "steps")
    starts, ends, axes, steps = map(_listed, [node] * 4, names, (*bounds, None, None, None, None), strict=False)
    if starts is None or ends is None or axes is None or steps is None:
        return None
    slices = [slice(None)] * len(source.shape)
    for index, axis in enumerate(axes or range(len(starts))):
        slices[axis] = slice(starts[index], ends[index], steps[index] if steps else 1)
    return tuple(slices)


def _slice(node: Node, source: Value, *bounds: Value | None) -> Outputs:
    if (slices := slices_of(node, source, *bounds)) is None:
        return None
    return [Value(tuple(len(range(side)[part]) for side, part in zip(source.shape, slices, strict=True)), source.dtype)]


def _reshape(node: Node, source: Value, wanted: Value) -> Outputs:
    if wanted.data is None:
        return None
    keeps, count = not node.attributes.get("allowzero"), math.prod(source.shape)
    shape = [side or keeps * source.shape[axis] for axis, side in enumerate(wanted.data.tolist())]
    if -1 in shape:
        shape[shape.index(-1)] = count // -math.prod(shape)
    if math.prod(shape) != count:
        raise ValueError(f"it reshapes {list(source.shape)} to {wanted.data.tolist()}")
    return [Value(tuple(shape), source.dtype)]


def _unsqueeze(node: Node, source: Value, axes: Value | None = None) -> Outputs:
    if not (listed := _listed(node, "axes", axes)):
        return None
    rank, sides = len(source.shape) + len(listed), iter(source.shape)
    shape = [1 if axis in listed or axis - rank in listed else next(sides) for axis in range(rank)]
    return [Value(tuple(shape), source.dtype)]


def _resize(node: Node, source: Value, *rest: Value | None) -> Outputs:
    scales, sizes = (*rest[len(rest) > 1 :], None, None)[:2]  # from opset 11, a region comes first
    factors, sides = _listed(node, "scales", scales), _listed(node, "sizes", sizes)
    if "axes" in node.attributes or node.attributes.get("keep_aspect_ratio_policy", b"stretch") != b"stretch":
        return None
    if factors and not sides:
        sides = (np.array(source.shape, np.float32) * np.array(factors, np.float32)).astype(int).tolist()
    return [Value(tuple(sides), source.dtype)] if sides else None


def _transpose(node: Node, source: Value) -> Outputs:
    order = node.attributes.get("perm")
    return [Value(tuple(source.shape[axis] for axis in order) if order else source.shape[::-1], source.dtype)]


def _expand(_: Node, source: Value, wanted: Value) -> Outputs:
    return None if wanted.data is None else [Value(broadcast(source.shape, tuple(wanted.data.tolist())), source.dtype)]


def _filled(node: Node, wanted: Value) -> Outputs:
    dtype = plain_type(node.attributes["value"].data_type) if node.attributes else TensorProto.FLOAT
    return None if wanted.data is None else [Value(tuple(wanted.data.tolist()), dtype)]


def _plugin_nms(node: Node, boxes: Value, *_: Value) -> Outputs:
    rows = (boxes.shape[0], node.attributes.get("max_output_boxes", ASSUMED_SELECTED))
    return [Value((rows[0], 1), TensorProto.INT32), Value((*rows, 4)), Value(rows), Value(rows, TensorProto.INT32)]


_TESTS = frozenset("Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual".split())
_ONE_SHAPE = "BatchNormalization DequantizeLinear LayerNormalization QuantizeLinear Softmax"

RULES: dict[str, Callable[..., Outputs]] = {
    **dict.fromkeys(POINTWISE, _pointwise),
    # A dynamic quantiser also returns two scalars.
    **dict.fromkeys(_ONE_SHAPE.split(), lambda _, source, *__: [Value(source.shape), Value(()), Value(())]),
    **dict.fromkeys(("AveragePool", "MaxPool"), _pooling),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    "Cast": lambda node, source: [Value(source.shape, plain_type(node.attributes["to"]))],
    "CastLike": lambda _, source, like: [Value(source.shape, like.dtype)],
    "Concat": _concatenation,
    "ConstantOfShape": _filled,
    "Conv": _convolution,
    "EfficientNMS_TRT": _plugin_nms,
    "Expand": _expand,
    "GlobalAveragePool": lambda _, source: [Value(source.shape[:2] + (1,) * len(source.shape[2:]))],
    "Identity": lambda _, source: [Value(source.shape, source.dtype)],
    "Reshape": _reshape,
    "Slice": _slice,
    "Split": _split,
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
    SELECTION: lambda node, *_: [Value(shape) for shape in node.attributes["shapes"]],
}
