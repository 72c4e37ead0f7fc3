"""A kernel list as steps over planned memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx

from targets.chips.spec import Precision
from targets.compiler import layers
from targets.compiler.fusion import Tail, fusable, terms_for
from targets.compiler.isa import Isa
from targets.compiler.movement import MOVES, plan_concatenations
from targets.compiler.steps import Product, Softmax, Step, UnsupportedError, Window, operands_of
from targets.compiler.tensors import Tensors
from targets.compiler.views import Storage, View, rounded_up
from targets.graph.kernels import Array, Kernel, KernelList, traced_kernels
from targets.graph.network import Node, is_quantised, read_network

_DTYPES = {"fp32": "float32", "fp16": "float16", "int8": "int8"}
_ALIGN = 128
_SLACK = 1024  # a kernel may read whole vectors past a tensor's end


@dataclass(frozen=True)
class Program:
    isa: Isa
    kernels: KernelList
    steps: tuple[Step, ...] = field(repr=False)
    image: View
    results: tuple[View, ...]
    arena_bytes: int  # it starts with zeros, which stand for a convolution's padding
    result_bytes: int
    constants: Array = field(repr=False)

    def unpacked(self, results: Array) -> list[Array]:
        return [
            results[view.start :].view(np.float32)[: view.storage.elements].reshape(view.shape) for view in self.results
        ]

    def by_kernel(self, step_ms: Array) -> list[tuple[str, str, float]]:
        """Name, operators and time of each kernel that has any steps."""
        names = [("input and output", "copy"), *((kernel.name, kernel.operators) for kernel in self.kernels.kernels)]
        totals = np.bincount([step.kernel + 1 for step in self.steps], step_ms, len(names))
        return [(*name, ms) for name, ms in zip(names, totals.tolist(), strict=True) if ms]


def lower(
    name: str, model: onnx.ModelProto, size_wh: tuple[int, int], batch: int, isa: Isa, precision: Precision = "fp32"
) -> Program:
    if is_quantised(model) or any(
        value.type.tensor_type.elem_type != onnx.TensorProto.FLOAT for value in model.graph.output
    ):
        raise UnsupportedError(f"{name}: only an FP32 graph can be compiled")
    network = read_network(name, model, weights=True)
    kernels, values = traced_kernels(network, size_wh, batch)
    tensors = Tensors(network, values, isa)
    results = {output: View.new("results", tensors.shape(output), "float32") for output in network.outputs}
    tensors.homes |= results
    dtypes = [_dtype_of(kernel, _DTYPES[precision]) for kernel in kernels.kernels]
    plan_concatenations(tensors, kernels, dtypes)
    for tensors.kernel, (kernel, tensors.dtype) in enumerate(zip(kernels.kernels, dtypes, strict=True)):
        nodes: Sequence[Node] = kernel.nodes
        while nodes:
            nodes = _lower_first(tensors, nodes)
    tensors.kernel = -1
    for output, view in results.items():
        tensors.copy(tensors.view(output), view)
    steps, image = tuple(tensors.steps), tensors.views[network.image]
    result_bytes = _in_a_row([view.storage for view in results.values()])
    return Program(
        isa, kernels, steps, image, tuple(results.values()), _plan_arena(steps), result_bytes, _gather_constants(steps)
    )


def _dtype_of(kernel: Kernel, dtype: str) -> str:
    """Box decoding is always in FP32, and so are attention and dense layers in an INT8 program."""
    needs_floats = kernel.kind == "reduce" or kernel.nodes[0].op in ("MatMul", "Gemm")
    return "float32" if kernel.decoding or (dtype == "int8" and needs_floats) else dtype


def _lower_first(tensors: Tensors, nodes: Sequence[Node]) -> Sequence[Node]:
    """Lower the first node and whatever fuses with it. Returns the others."""
    op = nodes[0].op
    if op in MOVES:
        MOVES[op](tensors, nodes[0])
        return nodes[1:]
    if op == "Conv":
        return layers.convolution(tensors, nodes)
    if op in ("MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool"):
        return layers.pooling(tensors, nodes)
    if op in ("MatMul", "Gemm"):
        return layers.matrix_product(tensors, nodes)
    if op == "Softmax" and tensors.network.opset >= 13:
        return _softmax(tensors, nodes)
    if op == "Softmax":  # before opset 13 it flattens the later axes, which matters unless there are none
        shape, axis = tensors.shape(nodes[0].inputs[0]), nodes[0].attributes.get("axis", 1)
        if axis % len(shape) == len(shape) - 1:
            return _softmax(tensors, nodes, 1)
    count = fusable(tensors, nodes, lambda _: True)
    tail = Tail(nodes[count - 1].outputs[0])
    terms_for(tensors, nodes[:count], tail, 1)
    fullest = max(tail.views, key=lambda view: (view.storage.space != "constants", sum(map(bool, view.strides))))
    tensors.map([tensors.output(tail.result, fullest.order, padded=False), *tail.views], tail.terms)
    return nodes[count:]


def _softmax(tensors: Tensors, nodes: Sequence[Node], usual_axis: int = -1) -> Sequence[Node]:
    source = tensors.view(nodes[0].inputs[0])
    axis = nodes[0].attributes.get("axis", usual_axis) % len(source.shape)
    order = [*(other for other in source.order if other != axis), axis]
    views = tuple(view.transposed(order) for view in (tensors.output(nodes[0].outputs[0], order, padded=False), source))
    tensors.steps.append(Step(tensors.kernel, Softmax(views[0].shape, operands_of(*views), ()), views))
    return nodes[1:]


def _bytes_of(storage: Storage) -> int:
    return rounded_up(storage.elements * storage.item_bytes, _ALIGN)


def _in_a_row(storages: Sequence[Storage]) -> int:
    end = 0
    for storage in storages:
        storage.start, end = end, end + _bytes_of(storage)
    return end + _SLACK


def aligned_bytes(count: int) -> Array:
    raw = np.zeros(count + _ALIGN, np.uint8)
    return raw[-raw.ctypes.data % _ALIGN :][:count]


def _gather_constants(steps: Sequence[Step]) -> Array:
    storages = list(
        dict.fromkeys(view.storage for step in steps for view in step.views if view.storage.space == "constants")
    )
    block = aligned_bytes(_in_a_row(storages))
    for storage in storages:
        block[storage.start :].view(storage.dtype)[: storage.elements] = np.ravel(storage.data)  # type: ignore[arg-type]
        storage.data = None
    return block


def _plan_arena(steps: Sequence[Step]) -> int:
    """Largest first, each into the lowest gap among the tensors that are alive with it."""
    lives: dict[Storage, range] = {}
    for index, step in enumerate(steps):
        for storage in (view.storage for view in step.views if view.storage.space == "arena"):
            lives[storage] = range(lives[storage].start if storage in lives else index, index + 1)
    widest = (math.prod(step.views[1].strides[-2:-1]) for step in steps if isinstance(step.routine, Window | Product))
    runs = (step.routine.depth for step in steps if isinstance(step.routine, Product))
    zeros = rounded_up(4 * max([0, *map(abs, widest), *runs]) + _SLACK, _ALIGN)
    placed: list[Storage] = []
    for storage in sorted(lives, key=_bytes_of, reverse=True):
        storage.start, life = zeros, lives[storage]
        for other in sorted(placed, key=lambda other: other.start):
            together = lives[other].start < life.stop and life.start < lives[other].stop
            if together and other.start < storage.start + _bytes_of(storage):
                storage.start = max(storage.start, other.start + _bytes_of(other))
        placed.append(storage)
    return max((storage.start + _bytes_of(storage) for storage in placed), default=zeros) + _SLACK
