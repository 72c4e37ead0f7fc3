"""The kernel list: what a compiler would launch for a graph at one size, with each kernel's work."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from targets.errors import TargetError
from targets.graph.network import Network, Node, Shape, Value
from targets.graph.operators import KIND_OF, POINTWISE, REDUCE, VIEWS, Kind
from targets.graph.shapes import trace
from targets.graph.work import MatrixWork, product_of, vector_ops

Array = NDArray[Any]
MAX_BATCH = 4096
_LAYOUT_CHANGES = ([0, 2, 3, 1], [0, 3, 1, 2])  # to and from channels-last
_COUNTED = ("weights", "vector_ops", "passes", "decoding", "smooth", "concatenates", "shuffles")
_COUNTS = attrgetter(*_COUNTED)


@dataclass
class Kernel:
    kind: Kind
    nodes: list[Node]  # the first does the work; the rest are element-wise and fused behind it
    output_shape: Shape
    product: MatrixWork
    inputs: dict[str, int] = field(default_factory=dict)  # tensor → elements read
    outputs: dict[str, int] = field(default_factory=dict)
    weights: int = 0  # elements
    vector_ops: int = 0
    passes: int = 0  # further trips through the output that a runtime without fusion makes
    decoding: bool = False  # comes after the last learned layer

    @property
    def name(self) -> str:
        return self.nodes[0].name

    @property
    def operators(self) -> str:
        return "+".join(node.op for node in self.nodes)

    @property
    def smooth(self) -> bool:
        """A convolution with a transcendental activation, such as SiLU."""
        return self.kind == "conv" and any(POINTWISE[node.op] > 1 for node in self.nodes[1:])

    @property
    def shuffles(self) -> int:
        """Trips through its tensor out of order. A softmax along an inner axis is transposed there and back."""
        node = self.nodes[0]
        if node.op == "Softmax":
            return 2 * (math.prod(self.output_shape[node.attributes.get("axis", -1) :][1:]) > 1)
        return int(self.kind in ("shuffle", "select"))

    @property
    def concatenates(self) -> bool:
        return self.nodes[0].op == "Concat"


@dataclass(frozen=True, eq=False)
class KernelList:
    name: str
    size_wh: tuple[int, int]
    batch: int
    kernels: tuple[Kernel, ...] = field(repr=False)
    image: str
    image_elements: int
    results: dict[str, int]  # the graph's outputs → elements

    @cached_property
    def columns(self) -> dict[str, Array]:
        """One array per quantity, for pricing all kernels at once."""
        rows = [
            (*k.product, k.product.macs, sum(k.inputs.values()), sum(k.outputs.values()), *_COUNTS(k))
            for k in self.kernels
        ]
        names = (*MatrixWork._fields, "macs", "read", "written", *_COUNTED)
        kinds = np.array([kernel.kind for kernel in self.kernels])
        table = dict(zip(names, np.array(rows, float).T.copy(), strict=True))
        return table | {f"is_{kind}": kinds == kind for kind in set(KIND_OF.values())}

    @cached_property
    def macs(self) -> int:
        return sum(kernel.product.macs for kernel in self.kernels)

    @cached_property
    def weights(self) -> int:
        """The learned ones, with batch norm folded in."""
        return sum(kernel.weights for kernel in self.kernels if not kernel.decoding)

    @cached_property
    def edges(self) -> Array:
        """Rows of producer, consumer, tensor number, elements. −1 stands for the caller."""
        made = {
            name: (index, size) for index, kernel in enumerate(self.kernels) for name, size in kernel.outputs.items()
        }
        made[self.image] = (-1, self.image_elements)
        numbers = {name: number for number, name in enumerate(made)}
        uses = [(index, name) for index, kernel in enumerate(self.kernels) for name in kernel.inputs]
        uses += [(-1, name) for name in self.results]
        return np.array([(made[name][0], index, numbers[name], made[name][1]) for index, name in uses if name in made])

    @cached_property
    def peak_live_elements(self) -> int:
        """The most activation elements alive at once, in graph order."""
        count = len(self.kernels)
        producer, consumer, tensor, elements = self.edges.T
        last = np.zeros(tensor.max() + 1, int)
        np.maximum.at(last, tensor, np.where(consumer < 0, count - 1, consumer))
        first = np.unique(tensor, return_index=True)[1]
        change = np.bincount(producer[first].clip(0), elements[first], count + 1)
        change -= np.bincount(last[tensor[first]] + 1, elements[first], count + 1)
        return int(change.cumsum().max())


@lru_cache(maxsize=256)
def kernels_of(network: Network, size_wh: tuple[int, int], batch: int = 1) -> KernelList:
    return traced_kernels(network, size_wh, batch)[0]


def traced_kernels(network: Network, size_wh: tuple[int, int], batch: int) -> tuple[KernelList, dict[str, Value]]:
    """With every tensor's shape. A graph exported for one batch size is taken as if exported for `batch`."""
    if not 1 <= batch <= MAX_BATCH:
        raise TargetError(f"the batch must be 1 to {MAX_BATCH}, not {batch}")
    own_batch, second, _, last = network.image_dims
    channels_last = last in (1, 3) and second not in (1, 3)
    dims = (*size_wh[::-1], last) if channels_last else (second or 3, *size_wh[::-1])
    values = trace(network, (own_batch or batch, *dims))
    if own_batch and own_batch != batch:
        values = {
            name: _rebatched(value, own_batch, batch) if name in network.variable else value
            for name, value in values.items()
        }
    kernels, results = _fuse(network, values)
    if not kernels:
        raise TargetError(f"{network.name}: the graph computes nothing from its input")
    return KernelList(
        network.name, size_wh, batch, tuple(kernels), network.image, batch * math.prod(dims), results
    ), values


def _rebatched(value: Value, old: int, new: int) -> Value:
    shape = value.shape
    return value._replace(shape=(max(1, shape[0] * new // old), *shape[1:])) if shape else value


def _fuse(network: Network, values: Mapping[str, Value]) -> tuple[list[Kernel], dict[str, int]]:
    kernels: list[Kernel] = []
    buffer_of: dict[str, str] = {}  # a view → the tensor that it renames
    maker: dict[str, int] = {}
    activations: set[Node] = set()
    factors = {name for node in network.nodes if node.op == "MatMul" for name in node.inputs}

    def size(name: str) -> int:
        return math.prod(values[name].shape)

    for node in network.nodes:
        if node.is_constant:
            continue
        if node.op in VIEWS:
            buffer_of[node.outputs[0]] = buffer_of.get(node.inputs[0], node.inputs[0])
            continue
        reads = [buffer_of.get(name, name) for name in node.inputs if name in network.variable]
        kind, written = KIND_OF[node.op], size(node.outputs[0])
        if kind == "matmul" and len(reads) == 1:  # a fully connected layer is a 1×1 convolution to any unit
            kind = "conv"
        elif node.op == "Transpose" and (node.outputs[0] in factors or node.attributes.get("perm") in _LAYOUT_CHANGES):
            kind = "copy"  # which a matrix product, or a compiler's own layout, mostly absorbs
        # Only the latest producer can take the node: by then its other inputs exist.
        index = max(maker.get(name, -1) for name in reads)
        fuses = kind == "pointwise" and index >= 0 and kernels[index].kind in ("conv", "matmul", "pointwise")
        if fuses and math.prod(kernels[index].output_shape) == written:
            kernel = kernels[index]
            # A framework runs an activation as one pass, however many nodes it was exported as.
            is_activation = all(maker.get(name) == index or size(name) == 1 for name in node.inputs if name)
            kernel.passes += not (is_activation and kernel.nodes[-1] in activations)
            activations.update([node] * is_activation)
            kernel.nodes.append(node)
        else:
            kernel = Kernel(kind, [node], values[node.outputs[0]].shape, product_of(network.name, node, values))
            kernel.passes = int(kind == "conv" and len(node.inputs) > 2)  # the bias, or the batch norm it came from
            index = len(kernels)
            kernels.append(kernel)
        # Slicing and gathering read only what they keep.
        sparse = node.op == "Slice" or node.op.startswith("Gather")
        kernel.inputs |= {
            name: min(size(name), written) if sparse else size(name) for name in reads if maker.get(name) != index
        }
        if kind in ("conv", "matmul", "pointwise") or node.op in REDUCE:
            kernel.weights += sum(size(name) for name in node.inputs if name and name not in network.variable)
        kernel.vector_ops += written * POINTWISE[node.op] if kind == "pointwise" else vector_ops(node, values)
        maker |= dict.fromkeys(node.outputs, index)

    results = {buffer_of.get(name, name): size(name) for name in network.outputs}
    for name in {*results, *(name for kernel in kernels for name in kernel.inputs)} & maker.keys():
        kernels[maker[name]].outputs[name] = size(name)
    _mark_decoding(kernels)
    return kernels, results


def _mark_decoding(kernels: list[Kernel]) -> None:
    """Whatever feeds no learned layer. DFL's fixed 16 → 1 convolution is not one."""
    feeds: set[str] = set()
    softmaxes = {name for kernel in kernels if kernel.nodes[0].op == "Softmax" for name in kernel.outputs}
    softmaxes |= {
        name for k in kernels if k.kind == "shuffle" and not softmaxes.isdisjoint(k.inputs) for name in k.outputs
    }
    for kernel in reversed(kernels):
        is_dfl = kernel.product.columns == 1 and not softmaxes.isdisjoint(kernel.inputs)
        learned = kernel.product.macs and kernel.weights and not is_dfl
        if learned or not feeds.isdisjoint(kernel.outputs):
            feeds.update(kernel.inputs)
        else:
            kernel.decoding = True
