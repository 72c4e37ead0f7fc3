"""A network at one size and batch: every tensor's shape and every node's work. No chip is involved yet."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from targets.errors import TargetError
from targets.graph.nodes import Network, Node, Shape, Value, refusing_damage
from targets.graph.operators import KIND_OF, POINTWISE, REDUCE, VIEWS, Kind
from targets.graph.shapes import trace
from targets.graph.work import MatrixWork, product_of, vector_ops

MAX_BATCH = 4096
_LAYOUT_CHANGES = ([0, 2, 3, 1], [0, 3, 1, 2])  # to and from channels-last
_NO_PRODUCT = MatrixWork()


class Operation(NamedTuple):
    """A node that does work. Tensors go by the name of their buffer, so views are not among them."""

    node: Node
    kind: Kind
    shape: Shape  # of its first output
    reads: dict[str, int]  # tensor → elements
    weights: dict[str, int]
    product: MatrixWork
    vector_ops: int


class Cut(NamedTuple):
    """Where the network ends and box decoding begins."""

    tensors: dict[str, int]  # the raw heads → elements
    elements: int
    cells: int  # positions in the heads' grids, over the whole batch
    decoding_ops: int  # to decode every one of them


@dataclass(frozen=True, eq=False)
class Graph:
    name: str
    size_wh: tuple[int, int]
    batch: int
    network: Network = field(repr=False)
    values: dict[str, Value] = field(repr=False)
    operations: tuple[Operation, ...] = field(repr=False)
    buffer_of: dict[str, str] = field(repr=False)  # a view → the tensor that it renames
    plans: dict[Any, Any] = field(default_factory=dict, repr=False)  # kept here, so that they go when it does

    def elements(self, name: str) -> int:
        return math.prod(self.values[name].shape)

    @property
    def image(self) -> str:
        return self.network.image

    @property
    def image_elements(self) -> int:
        return self.elements(self.image)

    @cached_property
    def results(self) -> dict[str, int]:
        return {self.buffer_of.get(name, name): self.elements(name) for name in self.network.outputs}

    @cached_property
    def macs(self) -> int:
        return sum(operation.product.macs for operation in self.operations if operation.product is not _NO_PRODUCT)

    @cached_property
    def stored(self) -> dict[str, int]:
        """The learned tensors → elements. One that several layers share is here once."""
        return {name: size for step in self.operations if not step.node.decoding for name, size in step.weights.items()}

    @cached_property
    def weights(self) -> int:
        return sum(self.stored.values())

    @cached_property
    def cut(self) -> Cut:
        decoding = [step for step in self.operations if step.node.decoding]
        read = {*self.results, *(name for step in decoding for name in step.reads)}
        made = (name for step in self.operations if not step.node.decoding for name in step.node.outputs)
        tensors = {name: self.elements(name) for name in made if name in read}
        shapes = [self.values[name].shape for name in tensors]
        grids = {(shape[0], *shape[2:]) if len(shape) == 4 else shape[:-1] for shape in shapes}
        operations = sum(step.vector_ops + step.product.macs for step in decoding)
        return Cut(tensors, sum(tensors.values()), sum(map(math.prod, grids)), operations)


@lru_cache(maxsize=256)
def graph_of(network: Network, size_wh: tuple[int, int], batch: int = 1) -> Graph:
    return traced(network, size_wh, batch)


def traced(network: Network, size_wh: tuple[int, int], batch: int = 1) -> Graph:
    """A network exported for one batch size is taken as if exported for `batch`."""
    if not 1 <= batch <= MAX_BATCH:
        raise TargetError(f"the batch must be 1 to {MAX_BATCH}, not {batch}")
    own_batch, channels = network.image_dims[:2]
    values = trace(network, (own_batch or batch, channels or 3, *size_wh[::-1]))
    if own_batch and own_batch != batch:
        for name in network.variable & values.keys():
            if shape := values[name].shape:
                values[name] = values[name]._replace(shape=(max(1, shape[0] * batch // own_batch), *shape[1:]))
    with refusing_damage(network.name):
        operations, buffer_of = _operations(network, values)
    if not operations:
        raise TargetError(f"{network.name}: the graph computes nothing from its input")
    return Graph(network.name, size_wh, batch, network, values, tuple(operations), buffer_of)


def _operations(network: Network, values: Mapping[str, Value]) -> tuple[list[Operation], dict[str, str]]:
    operations: list[Operation] = []
    buffer_of: dict[str, str] = {}
    stored_as: dict[str, str] = {}  # a matrix that is cast or turned for each use → the one in the file
    factors = {name for node in network.nodes if node.op == "MatMul" for name in node.inputs}
    for node in network.nodes:
        op, output = node.op, values[node.outputs[0]]
        if node.is_constant:
            if op in ("Identity", "Cast", "Transpose", "DequantizeLinear") and len(output.shape) > 1:
                stored_as[node.outputs[0]] = stored_as.get(node.inputs[0], node.inputs[0])
            continue
        if op in VIEWS or (op == "Cast" and output.dtype == values[node.inputs[0]].dtype):
            buffer_of[node.outputs[0]] = buffer_of.get(node.inputs[0], node.inputs[0])
            continue
        kind, written = KIND_OF[op], math.prod(output.shape)
        reads: dict[str, int] = {}
        weights: dict[str, int] = {}
        for name in filter(None, node.inputs):
            size = math.prod(values[name].shape)
            if name in network.variable:
                sparse = op == "Slice" or op.startswith("Gather")  # these read only what they keep
                reads[buffer_of.get(name, name)] = min(size, written) if sparse else size
            elif kind in ("conv", "matmul", "pointwise") or (op in REDUCE and not op.startswith("Reduce")):
                weights[stored_as.get(name, name)] = size
        product = product_of(network.name, node, values) if kind in ("conv", "matmul") else _NO_PRODUCT
        if kind == "matmul" and not network.variable.issuperset(node.inputs[:2]):
            kind = "conv"  # a dense layer is a 1×1 convolution to any unit
        elif op == "Transpose" and (node.outputs[0] in factors or node.attributes.get("perm") in _LAYOUT_CHANGES):
            kind = "copy"  # which a matrix product, or a compiler's own layout, mostly absorbs
        work = written * POINTWISE[op] if kind == "pointwise" else 0 if kind == "conv" else vector_ops(node, values)
        operations.append(Operation(node, kind, output.shape, reads, weights, product, work))
    return operations, buffer_of
