"""Every tensor's shape at one input size.

ONNX's own inference stops at shapes that the graph computes, so nodes are taken one at a time, and that
arithmetic is carried out. The commonest operators are done here directly, which is twenty times faster.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from targets.errors import TargetError
from targets.graph.network import Network, Node, Shape, Value, plain_type
from targets.graph.operators import POINTWISE

ASSUMED_SELECTED = 300  # the length of a dimension that depends on the picture, as after NMS

_KEEPS_TYPE = POINTWISE.keys() - {
    *"Cast CastLike Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual Where".split()
}
_ONE_SHAPE = ("BatchNormalization", "Identity", "QuantizeLinear", "DequantizeLinear")
_FOLDS: dict[str, Callable[..., Any]] = {
    "Add": lambda _, a, b: a + b,
    "Sub": lambda _, a, b: a - b,
    "Mul": lambda _, a, b: a * b,
    "Div": lambda _, a, b: (a / b).astype(a.dtype),
    "Cast": lambda given, a: a.astype(helper.tensor_dtype_to_np_dtype(given["to"])),
    "Concat": lambda given, *parts: np.concatenate(parts, given["axis"]),
    "ConstantOfShape": lambda given, shape: np.full(
        shape, numpy_helper.to_array(given["value"])[0] if given else np.float32(0)
    ),
    "Equal": lambda _, a, b: a == b,
    "Expand": lambda _, a, shape: np.broadcast_to(a, np.broadcast_shapes(a.shape, tuple(shape))),
    "Range": lambda _, start, stop, step: np.arange(start, stop, step, dtype=start.dtype),
    "Reshape": lambda given, a, shape: a.reshape(
        [size or (0 if given.get("allowzero") else a.shape[axis]) for axis, size in enumerate(shape)]
    ),
    "Transpose": lambda given, a: a.transpose(given.get("perm")),
    "Gather": lambda given, a, index: np.take(a, index, given.get("axis", 0)),
    "Identity": lambda _, a: a,
    "Unsqueeze": lambda given, a, axes=None: np.expand_dims(a, tuple(given.get("axes", axes))),
    "Where": lambda _, test, a, b: np.where(test, a, b),
}


def trace(network: Network, image_shape: Shape) -> dict[str, Value]:
    values = network.given | {network.image: Value(image_shape)}
    for node in network.nodes:
        try:
            inputs = [values[name] if name else None for name in node.inputs]
            known = [value for value in inputs if value is not None]
            if (
                node.is_constant
                and not network.needed.isdisjoint(node.outputs)
                and (folded := _fold(node, inputs, network.opset))
            ):
                outputs = folded
            else:
                outputs = _direct(node, known) or _inferred(node, inputs, network.opset)
            values.update(zip(node.outputs, outputs, strict=False))
        except (
            ArithmeticError,
            LookupError,
            RuntimeError,
            TypeError,
            ValueError,
            onnx.shape_inference.InferenceError,
            onnx.defs.SchemaError,
            onnx.checker.ValidationError,
        ) as error:
            cause = f"it reads {error}, which nothing provides" if isinstance(error, KeyError) else str(error)
            raise TargetError(
                f"{network.name}: {node} cannot take an input of {list(image_shape)}: {' '.join(cause.split())[:200]}"
            ) from None
    return values


def _fold(node: Node, inputs: Sequence[Value | None], opset: int) -> list[Value] | None:
    if node.op in ("Shape", "Size") and inputs[0]:
        dims = np.array(inputs[0].shape, np.int64)[node.attributes.get("start") : node.attributes.get("end")]
        results = [dims if node.op == "Shape" else dims.prod()]
    elif any(value and value.data is None for value in inputs):
        return None
    elif node.op in _FOLDS:
        results = [_FOLDS[node.op](node.attributes, *(value.data for value in inputs if value))]
    elif node.op == "Slice" and len(inputs) > 2 and inputs[0] and len(inputs[0].shape) == 1:
        data, start, stop, _, step = (*(value and value.data for value in inputs), None, None)[:5]
        results = [
            np.asarray(data)[slice(*(None if part is None else int(np.ravel(part)[0]) for part in (start, stop, step)))]
        ]
    else:
        from onnx.reference import ReferenceEvaluator

        feeds: Any = {name: value.data for name, value in zip(node.inputs, inputs, strict=True) if value}
        results = list(ReferenceEvaluator(_proto(node), opsets={"": opset}).run(None, feeds))
    arrays = [np.asarray(result) for result in results]
    return [Value(array.shape, plain_type(helper.np_dtype_to_tensor_dtype(array.dtype)), array) for array in arrays]


def _direct(node: Node, inputs: Sequence[Value]) -> list[Value] | None:
    op, given = node.op, node.attributes
    if op in _ONE_SHAPE:  # a dynamic quantiser also returns two scalars
        dtype = inputs[0].dtype if op == "Identity" else TensorProto.FLOAT
        return [Value(inputs[0].shape, dtype), Value(()), Value(())]
    if op in _KEEPS_TYPE:
        first = inputs[0]
        same = all(value.shape == first.shape for value in inputs)
        return [Value(first.shape if same else np.broadcast_shapes(*(value.shape for value in inputs)), first.dtype)]
    if op == "Conv" and given.get("auto_pad", b"NOTSET") == b"NOTSET":
        (batch, channels, *sides), (filters, depth, *taps) = inputs[0].shape, inputs[1].shape
        rank = len(taps)
        pads, strides, gaps = (
            given.get("pads", [0] * 2 * rank),
            given.get("strides", [1] * rank),
            given.get("dilations", [1] * rank),
        )
        out = [
            (sides[i] + pads[i] + pads[i + rank] - gaps[i] * (taps[i] - 1) - 1) // strides[i] + 1 for i in range(rank)
        ]
        if channels != depth * given.get("group", 1) or min(out) < 1:
            raise ValueError(f"filters of {list(inputs[1].shape)} do not fit {list(inputs[0].shape)}")
        return [Value((batch, filters, *out))]
    if op == "Concat":
        axis = given["axis"] % len(inputs[0].shape)
        (rest, *unlike) = {(value.shape[:axis], value.shape[axis + 1 :]) for value in inputs}
        if unlike:
            raise ValueError(f"it cannot join {[list(value.shape) for value in inputs]}; try multiples of 32 px")
        return [Value((*rest[0], sum(value.shape[axis] for value in inputs), *rest[1]), inputs[0].dtype)]
    if op == "EfficientNMS_TRT":
        rows = (inputs[0].shape[0], given.get("max_output_boxes", ASSUMED_SELECTED))
        return [
            Value((rows[0], 1), TensorProto.INT32),
            Value((*rows, 4)),
            Value(rows),
            Value(rows, TensorProto.INT32),
        ]
    return None


def _inferred(node: Node, inputs: Sequence[Value | None], opset: int) -> list[Value]:
    named = {name: value for name, value in zip(node.inputs, inputs, strict=True) if value}
    types = {name: helper.make_tensor_type_proto(value.dtype, value.shape) for name, value in named.items()}
    data = {name: numpy_helper.from_array(value.data) for name, value in named.items() if value.data is not None}
    found = onnx.shape_inference.infer_node_outputs(
        onnx.defs.get_schema(node.op, opset),
        _proto(node),
        types,
        data,
        opset_imports=[helper.make_opsetid("", opset)],
    )
    first = next(iter(named.values()), Value(()))
    outputs = []
    for name in node.outputs:
        tensor = found[name].tensor_type if name else None
        if tensor is None or not tensor.HasField("shape"):
            if name and node.op not in ("Slice", "TopK", "Pad"):
                raise ValueError("its output's shape depends on the picture")
            outputs.append(first._replace(data=None))  # an upper bound
            continue
        shape = tuple(
            dim.dim_value if dim.HasField("dim_value") else _assumed(node, first.shape, axis)
            for axis, dim in enumerate(tensor.shape.dim)
        )
        outputs.append(Value(shape, plain_type(tensor.elem_type)))
    if node.op == "Reshape" and math.prod(outputs[0].shape) != math.prod(first.shape):
        raise ValueError(f"it reshapes {list(first.shape)} to {list(outputs[0].shape)}")
    return outputs


def _assumed(node: Node, input_shape: Shape, axis: int) -> int:
    if node.op in ("Slice", "TopK", "Pad"):
        return input_shape[axis]  # an upper bound
    if node.op in ("NonMaxSuppression", "NonZero", "Compress"):
        return ASSUMED_SELECTED
    raise ValueError("its output's shape depends on the picture, or on a weight that is stored elsewhere")


def _proto(node: Node) -> onnx.NodeProto:
    return helper.make_node(
        node.op,
        node.inputs,
        node.outputs,
        **{key: value for key, value in node.attributes.items() if value != []},
    )
