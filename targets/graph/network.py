"""An ONNX graph read once into plain Python, ready to be traced at any size."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from targets.errors import TargetError
from targets.graph.operators import KIND_OF, QUANTISED, SHAPE_INPUTS, VIEWS

Shape = tuple[int, ...]
_EXACT_TYPES = (TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL)


class Value(NamedTuple):
    shape: Shape
    dtype: int = TensorProto.FLOAT
    data: NDArray[Any] | None = None  # only where some shape depends on it


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    is_constant: bool  # does not depend on the pixels, so a compiler folds it away

    def __str__(self) -> str:
        return f"node {self.name!r} ({self.op})"


@dataclass(frozen=True, eq=False)
class Network:
    name: str
    opset: int
    image: str
    image_dims: Shape  # 0 where free
    outputs: tuple[str, ...]
    nodes: tuple[Node, ...] = field(repr=False)
    given: dict[str, Value] = field(repr=False)  # weights, constants and any further inputs
    variable: frozenset[str] = field(repr=False)  # tensors that depend on the inputs' values
    needed: frozenset[str] = field(repr=False)  # tensors whose values decide a shape


def plain_type(dtype: int) -> int:
    """Every type that holds activations is one type here, since the precision is chosen later."""
    return dtype if dtype in _EXACT_TYPES else TensorProto.FLOAT


def is_quantised(model: onnx.ModelProto) -> bool:
    return any(node.op_type in QUANTISED or node.op_type == "DequantizeLinear" for node in model.graph.node)


def read_network(name: str, model: onnx.ModelProto, weights: bool = False) -> Network:
    """With `weights`, every constant's value is kept, as compiling needs."""
    if model.functions:
        from onnx import inliner

        model = inliner.inline_local_functions(model)
    graph = model.graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    image, *others = (value for value in graph.input if value.name not in stored)
    given = {
        value.name: Value(tuple(dim or 1 for dim in _dims(value)), plain_type(value.type.tensor_type.elem_type))
        for value in others
    }
    variable, nodes = {image.name, *given}, []
    for index, proto in enumerate(graph.node):
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in proto.attribute}
        if proto.op_type == "Constant":
            (content,) = attributes.values()
            stored[proto.output[0]] = (
                content if isinstance(content, TensorProto) else numpy_helper.from_array(np.array(content))
            )
            continue
        op, kept = QUANTISED.get(proto.op_type, (proto.op_type, slice(None)))
        if op != proto.op_type:
            attributes = {key: value for key, value in attributes.items() if key not in ("channels_last", "opset")}
        inputs = tuple(proto.input)[kept]
        is_constant = op in ("Shape", "Size") or variable.isdisjoint(inputs)
        node = Node(proto.name or f"#{index}", op, inputs, tuple(proto.output), attributes, is_constant)
        foreign = proto.domain not in ("", "ai.onnx") and op == proto.op_type and op not in (*VIEWS, "EfficientNMS_TRT")
        if foreign or op in ("If", "Loop", "Scan") or not (is_constant or op in KIND_OF or op in VIEWS):
            raise TargetError(f"{name}: {node} has no cost model, and nothing is priced at zero")
        if not is_constant:
            variable.update(node.outputs[:1] if op in VIEWS else node.outputs)
        nodes.append(node)
    needed = {name for node in nodes for name in node.inputs if weights and name and name not in variable}
    for node in reversed(nodes):
        needed.update(node.inputs[SHAPE_INPUTS.get(node.op, slice(0))])
        if node.is_constant and node.op not in ("Shape", "Size") and not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
    for key, tensor in stored.items():
        readable = key in needed and tensor.data_location != TensorProto.EXTERNAL
        given[key] = Value(
            tuple(tensor.dims),
            plain_type(tensor.data_type),
            numpy_helper.to_array(tensor) if readable else None,
        )
    return Network(
        name,
        next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), 17),
        image.name,
        _dims(image),
        tuple(output.name for output in graph.output),
        tuple(nodes),
        given,
        frozenset(variable),
        frozenset(needed),
    )


def _dims(value: onnx.ValueInfoProto) -> Shape:
    return tuple(max(dim.dim_value, 0) for dim in value.type.tensor_type.shape.dim)
