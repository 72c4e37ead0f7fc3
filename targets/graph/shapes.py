"""Every tensor's shape at one input size.

ONNX's own inference stops at shapes that the graph computes, so nodes are taken one at a time, and that
arithmetic is carried out.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.checker import ValidationError
from onnx.defs import SchemaError
from onnx.shape_inference import InferenceError

from targets.errors import TargetError
from targets.graph.nodes import MALFORMED, Array, Network, Node, Shape, Value, plain_type
from targets.graph.operators import ASSUMED_SELECTED, OF_UNKNOWN_LENGTH
from targets.graph.shape_rules import RULES, broadcast, slices_of


def _dequantised(given: dict[str, Any], small: Array, step: Array, zero: Array | None = None) -> Array:
    along = [-1 if axis == given.get("axis", 1) % small.ndim else 1 for axis in range(small.ndim)]
    result: Array = (small.astype(np.float32) - (0 if zero is None else zero.reshape(along))) * step.reshape(along)
    return result.astype(np.float32)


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
    "DequantizeLinear": _dequantised,
    "Equal": lambda _, a, b: a == b,
    "Expand": lambda _, a, shape: np.broadcast_to(a, broadcast(a.shape, tuple(shape.tolist()))),
    "Range": lambda _, start, stop, step: np.arange(start, stop, step, dtype=start.dtype),
    "Reshape": lambda given, a, shape: a.reshape(
        [size or (0 if given.get("allowzero") else a.shape[axis]) for axis, size in enumerate(shape)]
    ),
    "Transpose": lambda given, a: a.transpose(given.get("perm")),
    "Gather": lambda given, a, index: np.take(a, index, given.get("axis", 0)),
    "Identity": lambda _, a: a,
    "Squeeze": lambda given, a, axes=(): a.squeeze(tuple(given.get("axes", axes)) or None),
    "Unsqueeze": lambda given, a, axes=None: np.expand_dims(a, tuple(given.get("axes", axes))),
    "Where": lambda _, test, a, b: np.where(test, a, b),
}


def trace(network: Network, image_shape: Shape) -> dict[str, Value]:
    values = network.given | {network.image: Value(image_shape)}
    for node in network.nodes:
        try:
            inputs = [values[name] if name else None for name in node.inputs]
            folds = node.is_constant and not network.needed.isdisjoint(node.outputs)
            outputs = (
                (folds and _fold(node, inputs, network.opset))
                or (node.op in RULES and RULES[node.op](node, *inputs))
                or _inferred(node, inputs, network.opset)
            )
            values.update(zip(node.outputs, outputs, strict=False))
        except (*MALFORMED, InferenceError, SchemaError, ValidationError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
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
    elif node.op == "Slice" and inputs[0] and (slices := slices_of(node, *inputs)):
        results = [np.asarray(inputs[0].data)[slices]]
    else:
        from onnx.reference import ReferenceEvaluator

        feeds: Any = {name: value.data for name, value in zip(node.inputs, inputs, strict=True) if value}
        results = list(ReferenceEvaluator(_proto(node), opsets={"": opset}).run(None, feeds))
    arrays = [np.asarray(result) for result in results]
    return [Value(array.shape, _type_of(array.dtype), array) for array in arrays]


@cache
def _type_of(dtype: np.dtype[Any]) -> int:
    return plain_type(helper.np_dtype_to_tensor_dtype(dtype))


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
    return outputs


def _assumed(node: Node, input_shape: Shape, axis: int) -> int:
    if node.op in ("Slice", "TopK", "Pad"):
        return input_shape[axis]  # an upper bound
    if node.op in OF_UNKNOWN_LENGTH:
        return ASSUMED_SELECTED
    raise ValueError("its output's shape depends on the picture, or on a weight that is stored elsewhere")


def _proto(node: Node) -> onnx.NodeProto:
    return helper.make_node(
        node.op,
        node.inputs,
        node.outputs,
        **{key: value for key, value in node.attributes.items() if value != []},
    )
