"""An ONNX file read once, ready to be traced at any size."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from targets.errors import TargetError
from targets.graph.decoding import mark_decoding, without_control_flow
from targets.graph.nodes import Array, Network, Node, Scale, Shape, Value, plain_type, refusing_damage
from targets.graph.operators import ASSUMED_SELECTED, CONTROL_FLOW, KIND_OF, QUANTISED, SAME_TENSOR, SHAPE_INPUTS, VIEWS
from targets.graph.spelling import live, respelt

__all__ = ["Array", "Network", "Node", "Shape", "Value", "is_quantised", "read_network", "with_activation"]

_DOMAINS = ("", "ai.onnx")
_SMALL_ELEMENTS = 8


def is_quantised(model: onnx.ModelProto) -> bool:
    return any(node.op_type in QUANTISED or node.op_type == "DequantizeLinear" for node in model.graph.node)


def read_network(name: str, model: onnx.ModelProto, weights: bool = False) -> Network:
    """The first input is the image, channels first. With `weights`, every constant's value is kept."""
    with refusing_damage(name):
        return _network(name, model, weights)


def _network(name: str, model: onnx.ModelProto, weights: bool) -> Network:
    reader = _Reader(model)
    if model.functions or not reader.read():
        from targets.graph.surgery import Surgery

        reader = _Reader(Surgery(name, model).finished())
        if not reader.read():
            raise TargetError(f"{name}: {reader.stuck}, which nothing provides")
    opset = next((entry.version for entry in model.opset_import if entry.domain in _DOMAINS), 17)
    outputs = {value.name: tuple(dim or ASSUMED_SELECTED for dim in _dims(value)) for value in model.graph.output}
    shapes = {key: tuple(tensor.dims) for key, tensor in reader.stored.items()}
    nodes = live(respelt(reader.nodes, reader.small, opset), outputs)
    variable = reader.variable.union(*(node.outputs for node in nodes if not node.is_constant)) - reader.scalars
    mark_decoding(nodes, variable, shapes)
    if (simpler := without_control_flow(nodes, variable, outputs)) is not nodes:
        nodes = live(simpler, outputs)
    needed = {key for node in nodes for key in node.inputs if key and key not in variable} if weights else set()
    for node in reversed(nodes):
        if not (node.op in KIND_OF or node.op in VIEWS or (node.is_constant and "." not in node.op)):
            raise TargetError(f"{name}: {node} has no cost model, and nothing is priced at zero")
        if node.op in SHAPE_INPUTS:
            needed.update(node.inputs[SHAPE_INPUTS[node.op]])
        if node.is_constant and node.op not in ("Shape", "Size") and not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
    image, *others = reader.inputs
    given = {
        value.name: Value(tuple(dim or 1 for dim in _dims(value)), plain_type(value.type.tensor_type.elem_type))
        for value in others
    }
    for key, tensor in reader.stored.items():
        given[key] = Value(shapes[key], plain_type(tensor.data_type), _data(tensor) if key in needed else None)
    parts = (tuple(outputs), tuple(nodes), given, frozenset(variable), frozenset(needed), reader.scales)
    return Network(name, opset, image.name, _dims(image), *parts)


@lru_cache(maxsize=256)
def with_activation(network: Network, op: str) -> Network:
    """The network as if trained with `op` in place of every SiLU, Mish and hard swish."""
    swapped = ("Swish", "Mish", "HardSwish")
    return replace(network, nodes=tuple(replace(node, op=op) if node.op in swapped else node for node in network.nodes))


class _Reader:
    """Takes the nodes out of their protobuf. One that only renames a tensor, as Q and DQ do, is dropped."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.graph, self.stuck = model.graph, ""
        self.stored = {tensor.name: tensor for tensor in self.graph.initializer}
        self.inputs = [value for value in self.graph.input if value.name not in self.stored]
        self.variable = {value.name for value in self.inputs}
        self.outputs = {value.name for value in self.graph.output}
        self.scalars: set[str] = set()  # a dynamic quantiser's scale and zero point
        self.nodes: list[Node] = []
        self.scales: dict[str, Scale] = {}
        self.names = {key: key for key in ("", *self.stored, *self.variable)}  # → the tensor that it is
        self.made_by: dict[str, str] = {}

    def read(self) -> bool:
        """False at the first node that reads what has not been made yet."""
        for index, proto in enumerate(self.graph.node):
            op, outputs, inputs = proto.op_type, tuple(proto.output), proto.input[:]
            attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in proto.attribute}
            self.names.update(zip(outputs, outputs, strict=True))
            if op == "Constant":
                (value,) = attributes.values()
                is_tensor = isinstance(value, TensorProto)
                self.stored[outputs[0]] = value if is_tensor else numpy_helper.from_array(_plain(value))
                continue
            if op in QUANTISED:
                op, kept = QUANTISED[op]
                inputs = inputs[kept]
                attributes = {key: value for key, value in attributes.items() if key not in ("channels_last", "opset")}
            elif proto.domain not in _DOMAINS and op not in (*SAME_TENSOR, "EfficientNMS_TRT", "Gelu"):
                op = f"{proto.domain}.{op}"
            elif op in CONTROL_FLOW:
                inner = list(_inner_nodes(proto))
                inputs += sorted({key for node in inner for key in node.input} & self.names.keys() - {*outputs})
                attributes = {"learned": any(KIND_OF.get(node.op_type) in ("conv", "matmul") for node in inner)}
            try:
                reads = tuple(map(self.names.__getitem__, inputs))
            except KeyError as missing:
                self.stuck = f"node {proto.name!r} ({op}) reads {missing}"
                return False
            is_constant = op in ("Shape", "Size") or (self.variable.isdisjoint(reads) and op not in CONTROL_FLOW)
            self.add(Node(proto.name or f"#{index}", op, reads, outputs, attributes, is_constant))
        return True

    def add(self, node: Node) -> None:
        if not node.is_constant and node.op in SAME_TENSOR:
            self.scalars.update(node.outputs[1:])
            if node.op == "QuantizeLinear" and (scale := self.scale_of(node)):
                # Quantisers drop a ReLU whose work the rounding does. It returns, since the rounding may not.
                if scale.zero == -128 and self.made_by.get(node.inputs[0]) in ("Conv", "ConvTranspose", "Gemm", "Add"):
                    six = math.isclose(scale.range[1], 6, rel_tol=1e-3)
                    node.op, node.attributes = ("Clip", {"min": 0.0, "max": 6.0}) if six else ("Relu", {})
                    node.inputs = node.inputs[:1]
                self.scales.setdefault(node.inputs[0] if node.op in SAME_TENSOR else node.outputs[0], scale)
            if node.op in SAME_TENSOR and len(node.outputs) == 1 and node.outputs[0] not in self.outputs:
                self.names[node.outputs[0]] = node.inputs[0]
                return
        if not node.is_constant:
            self.variable.update(node.outputs[:1] if node.op in SAME_TENSOR else node.outputs)
            self.made_by[node.outputs[0]] = node.op
        self.nodes.append(node)

    def scale_of(self, node: Node) -> Scale | None:
        step, zero = (*map(self.small, node.inputs[1:]), np.zeros((), np.uint8), None)[:2]
        if step is None or zero is None or step.size != 1 or zero.dtype not in (np.int8, np.uint8):
            return None
        return Scale(float(step.item()), int(zero.item()) - 128 * (zero.dtype == np.uint8))

    def small(self, name: str) -> Array | None:
        tensor = self.stored.get(name)
        return _data(tensor) if tensor is not None and math.prod(tensor.dims) <= _SMALL_ELEMENTS else None


def _plain(value: object) -> Array:
    array = np.array(value)
    return array.astype(np.float32) if array.dtype == float else array


def _data(tensor: TensorProto) -> Array | None:
    return None if tensor.data_location == TensorProto.EXTERNAL else numpy_helper.to_array(tensor)


def _inner_nodes(proto: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    for attribute in proto.attribute:
        for node in attribute.g.node:
            yield node
            yield from _inner_nodes(node)


def _dims(value: onnx.ValueInfoProto) -> Shape:
    return tuple(max(dim.dim_value, 0) for dim in value.type.tensor_type.shape.dim)
