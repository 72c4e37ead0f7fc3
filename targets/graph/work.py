"""The arithmetic of one node."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from targets.errors import TargetError
from targets.graph.nodes import Node, Value
from targets.graph.operators import KIND_OF, REDUCE


class MatrixWork(NamedTuple):
    """A convolution or matrix product as `groups` products of (rows × depth·taps) by (depth·taps × columns)."""

    groups: int = 0
    rows: int = 0  # output pixels, over the whole batch
    columns: int = 0  # output channels of one group
    depth: int = 0  # input channels of one group
    taps: int = 0
    stride: int = 1

    @property
    def macs(self) -> int:
        return self.groups * self.rows * self.columns * self.depth * self.taps


def product_of(network: str, node: Node, values: Mapping[str, Value]) -> MatrixWork:
    if KIND_OF[node.op] not in ("conv", "matmul"):
        return MatrixWork()
    shapes, out = [values[name].shape for name in node.inputs if name], values[node.outputs[0]].shape
    if node.op == "Einsum":
        return _einsum(network, node, shapes)
    first, second = shapes[:2]
    groups = node.attributes.get("group", 1)
    if node.op == "Conv":
        stride = max(node.attributes.get("strides", [1]))
        return MatrixWork(groups, math.prod(out) // out[1], out[1] // groups, second[1], math.prod(second[2:]), stride)
    if node.op == "ConvTranspose":  # each input pixel is spread over every tap
        return MatrixWork(groups, math.prod(first) // first[1], math.prod(second[1:]), second[0] // groups, 1)
    if node.op == "Gemm":
        return MatrixWork(1, out[0], out[1], math.prod(first) // out[0], 1)
    if node.op == "Attention":  # both products: queries by keys, and weights by values
        return MatrixWork(math.prod(first[:-2]), first[-2], second[-2], first[-1] + out[-1], 1)
    columns = second[-1] if len(second) > 1 else 1
    groups = math.prod(out[:-2]) if math.prod(second[:-2]) > 1 else 1
    return MatrixWork(groups, math.prod(out) // max(columns * groups, 1), columns, first[-1], 1)


def vector_ops(node: Node, values: Mapping[str, Value]) -> int:
    """Operations outside the matrix product, for a node that is not element-wise."""
    kind = KIND_OF[node.op]
    read, written = (math.prod(values[name].shape) for name in (node.inputs[0], node.outputs[0]))
    if kind == "pool":
        return written * math.prod(node.attributes["kernel_shape"]) if "kernel_shape" in node.attributes else read
    if kind == "reduce":
        return read * REDUCE[node.op]
    if kind == "select":  # a partial sort of the scores
        return 8 * max(math.prod(values[name].shape) for name in node.inputs if name)
    if node.op in ("GridSample", "RoiAlign") or node.attributes.get("mode") in (b"linear", b"cubic"):
        return 8 * written
    if node.op == "Attention":
        heads = node.attributes.get("q_num_heads", 1)
        return (
            int(heads) * read // values[node.inputs[0]].shape[-1] * values[node.inputs[1]].shape[-2] * REDUCE["Softmax"]
        )
    return 0


def _einsum(network: str, node: Node, shapes: list[tuple[int, ...]]) -> MatrixWork:
    terms, arrow, result = node.attributes["equation"].decode().replace(" ", "").partition("->")
    if len(shapes) != 2 or not arrow or "." in terms:
        raise TargetError(f"{network}: {node} is priced only with two operands and every axis named")
    left, right = (dict(zip(term, shape, strict=True)) for term, shape in zip(terms.split(","), shapes, strict=True))
    sizes = left | right

    def extent(in_left: bool, in_right: bool) -> int:
        return math.prod(sizes[axis] for axis in result if (axis in left, axis in right) == (in_left, in_right))

    depth = math.prod(size for axis, size in sizes.items() if axis not in result)
    return MatrixWork(extent(True, True), extent(True, False), extent(False, True), depth, 1)
