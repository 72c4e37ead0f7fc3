"""What a graph's last nodes show: the layers that end the network, and the score thresholds that follow them."""

from collections.abc import Iterator
from typing import TypeGuard

import numpy as np
import onnx
from onnx import numpy_helper

_LEARNED = ("Conv", "QLinearConv", "Gemm", "MatMul")
_PASSES_ON = ("Identity", "Cast", "Unsqueeze", "Reshape", "DequantizeLinear")
_SELECTS = (*_PASSES_ON, "Squeeze", "Transpose", "Gather", "Slice", "Trilu", "ReduceMax")


class Head:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._makers = {name: node for node in graph.node for name in node.output}
        self._stored = {tensor.name: tensor for tensor in graph.initializer}
        self.layers: list[onnx.NodeProto] = []  # the last ones that have weights
        self.after: list[onnx.NodeProto] = []  # the nodes between them and the outputs
        seen, waiting = set(), [output.name for output in graph.output]
        while waiting:
            node = self._makers.get(waiting.pop())
            if node is None or node.output[0] in seen or node.op_type == "Shape":
                continue
            seen.add(node.output[0])
            if self.width(node):
                self.layers.append(node)
            else:
                self.after.append(node)
                waiting += [name for inner in _with_inner(node) for name in inner.input]

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(sorted(map(self.width, self.layers)))

    @property
    def turns(self) -> bool:
        """Whether decoding takes the sine and cosine of an angle, as for oriented boxes."""
        return {"Sin", "Cos"} <= {node.op_type for node in self.after}

    @property
    def top_k(self) -> int:
        """The most values that one of the graph's top-k nodes always asks for; 0 if there is none."""
        counts = [self.constant(node.input[-1]) for node in self._makers.values() if node.op_type == "TopK"]
        return max((int(numpy_helper.to_array(count).max()) for count in counts if _has_values(count)), default=0)

    def position(self, name: str) -> int:
        """Of the node that makes this tensor, in the graph's order."""
        return list(self._makers).index(name)

    def width(self, node: onnx.NodeProto) -> int:
        """A learned layer's output channels; 0 for any other node."""
        if node.op_type not in _LEARNED:
            return 0
        weights = self.constant(node.input[3 if node.op_type == "QLinearConv" else 1])
        if weights is None or len(weights.dims) < 2 or self._follows_softmax(node.input[0]):
            return 0  # after a softmax it is the fixed mean of a distribution, which is part of box decoding
        turned = any(attribute.name == "transB" and attribute.i for attribute in node.attribute)
        return int(weights.dims[0 if turned or "Conv" in node.op_type else -1])

    def constant(self, name: str) -> onnx.TensorProto | None:
        """The stored tensor behind a name, through casts and views."""
        for _ in range(4):
            if name in self._stored or (node := self._makers.get(name)) is None:
                break
            if node.op_type == "Constant":
                return node.attribute[0].t if node.attribute[0].name == "value" else None
            name = node.input[0] if node.op_type in _PASSES_ON else ""
        return self._stored.get(name)

    def thresholds(self) -> list[tuple[onnx.NodeProto, int, onnx.TensorProto]]:
        """Each constant below which the graph drops a score, after the node and the input that read it."""
        found = []
        for node in self.after:
            if node.op_type == "NonMaxSuppression" and len(node.input) > 4:
                place = 4
            elif node.op_type in ("Greater", "GreaterOrEqual") and not self._is_geometry(node.input[0]):
                place = 1
            else:
                continue
            tensor = self.constant(node.input[place])
            if _has_values(tensor) and np.prod(tensor.dims) == 1 and 0 < numpy_helper.to_array(tensor).item() < 1:
                found.append((node, place, tensor))
        return found

    def _follows_softmax(self, name: str) -> bool:
        for _ in range(4):
            node = self._makers.get(name)
            if node is None or node.op_type not in (*_PASSES_ON, "Transpose", "QuantizeLinear"):
                break
            name = node.input[0]
        return node is not None and node.op_type == "Softmax"

    def _is_geometry(self, name: str, depth: int = 8) -> bool:
        """Tiny and overlapping boxes are dropped by the same comparison, made on a difference or on a ratio."""
        node = self._makers.get(name)
        if node is None or not depth or node.op_type in ("Sub", "Div"):
            return node is not None and node.op_type in ("Sub", "Div")
        sources = node.input if node.op_type in ("Mul", "Where") else node.input[: node.op_type in _SELECTS]
        return any(self._is_geometry(source, depth - 1) for source in sources)


def keeping_scores_above(model: onnx.ModelProto, confidence: float) -> onnx.ModelProto:
    """The model with its built-in thresholds lowered to `confidence`; the same object where none is higher."""

    def too_high(graph: onnx.GraphProto) -> list[tuple[onnx.NodeProto, int, onnx.TensorProto]]:
        # With a margin for the constant's rounding.
        return [row for row in Head(graph).thresholds() if numpy_helper.to_array(row[2]).item() > confidence * 1.001]

    if not too_high(model.graph):
        return model
    lowered = onnx.ModelProto()
    lowered.CopyFrom(model)
    for node, place, tensor in too_high(lowered.graph):
        old = numpy_helper.to_array(tensor)
        node.input[place] = f"{node.output[0]}.threshold"  # its own copy: the same constant may serve as an IoU too
        new = np.full_like(old, confidence, np.float32 if place == 4 else old.dtype)
        lowered.graph.initializer.append(numpy_helper.from_array(new, node.input[place]))
    return lowered


def _has_values(tensor: onnx.TensorProto | None) -> TypeGuard[onnx.TensorProto]:
    return tensor is not None and tensor.data_location != onnx.TensorProto.EXTERNAL


def _with_inner(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    """The node, and those of its branches, which read the outer graph's tensors by name."""
    yield node
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _with_inner(inner)
