"""A plan as steps over memory. The kernels, their units, precisions and scales are all the plan's."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from onnx import TensorProto

from targets.compiler import layers, memory, reductions, windows
from targets.compiler.isa import Isa
from targets.compiler.movement import MOVES, house_concatenations
from targets.compiler.order import Call, Order
from targets.compiler.steps import Product, Sliding, Step, UnsupportedError, Window
from targets.compiler.tensors import Tensors
from targets.compiler.terms import Terms
from targets.compiler.views import CHANNELS_LAST, FLOAT, Format, View, rounded_up
from targets.graph.nodes import Array, Node
from targets.graph.operators import POINTWISE
from targets.plan import Plan

Levels = tuple[Sequence[float], Sequence[float]]  # each channel's mean and spread: the input is (byte − mean) / spread

_LOWERINGS: dict[str, Callable[[Tensors, Sequence[Node]], None]] = {
    "Conv": layers.convolution,
    "ConvTranspose": layers.transposed_convolution,
    "Softmax": reductions.softmax,
    **dict.fromkeys(("MatMul", "Gemm"), layers.matrix_product),
    **dict.fromkeys(("MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool"), windows.pooling),
    **dict.fromkeys(("Resize", "Upsample"), windows.resize),
    **dict.fromkeys(("ReduceMean", "ReduceSum", "ReduceMax"), reductions.reduce),
    **dict.fromkeys(("LayerNormalization", "InstanceNormalization", "GroupNormalization"), reductions.normalisation),
}


@dataclass(frozen=True)
class Program:
    plan: Plan = field(repr=False)
    isas: Mapping[str, Isa]  # by unit
    steps: tuple[Step, ...] = field(repr=False)
    image: View
    results: tuple[View, ...]
    paddings: dict[Format, int] = field(repr=False)  # bytes into the arena of a run of zeros in each format
    arena_bytes: int
    result_bytes: int
    constants: Array = field(repr=False)

    def steps_on(self, unit: str | None) -> list[Step]:
        return [step for step in self.steps if unit in (None, self.plan.kernels[step.kernel].unit)]

    def order(self, unit: str | None = None) -> Order:
        """For one unit's steps, or for all where one processor stands for every unit."""
        steps = self.steps_on(unit)
        routines = {routine: index for index, routine in enumerate(dict.fromkeys(step.routine for step in steps))}

        def call(step: Step) -> Call:
            source = step.views[1]
            zeros = (self.paddings[_zeros_of(source)] - source.start) // source.storage.item_bytes if _pads(step) else 0
            return Call(routines[step.routine], tuple((view.storage.space, view.start) for view in step.views), zeros)

        return Order(self.isas[unit or self.plan.unit], tuple(routines), tuple(map(call, steps)))

    def unpacked(self, results: Array) -> list[Array]:
        return [
            np.ndarray(view.shape, np.float32, results, view.start, [4 * stride for stride in view.strides])
            for view in self.results
        ]

    def by_kernel(self, step_ms: Array) -> list[tuple[str, str, float]]:
        """Name, operators and time of each kernel that has any steps. The first and last include copying in and out."""
        totals = np.bincount([step.kernel for step in self.steps], step_ms).tolist()
        return [
            (kernel.name, kernel.operators, ms) for kernel, ms in zip(self.plan.kernels, totals, strict=False) if ms
        ]


def lower(plan: Plan, isas: Mapping[str, Isa], levels: Levels | None = None) -> Program:
    """The plan's graph must hold its weights, and an INT8 plan its scales.

    The image and the results are FP32 in ONNX's order. With `levels`, the image is bytes, and it and the feature maps
    among the results have their channels last.
    """
    tensors, outputs = Tensors(plan, isas), plan.graph.network.outputs if plan.head == "decoded" else plan.results
    results = {}
    for name in outputs:
        if plan.graph.values[name].dtype != TensorProto.FLOAT:
            raise UnsupportedError(f"{plan.name}: its output {name!r} is not floating point")
        is_map = levels and name in plan.cut.tensors and len(tensors.shape(name)) == 4
        results[name] = View.new("results", tensors.shape(name), FLOAT, CHANNELS_LAST if is_map else None)
    tensors.homes |= results
    house_concatenations(tensors)
    tensors.kernel = 0
    image = _image(tensors, levels)
    for tensors.kernel, kernel in enumerate(plan.kernels):
        for nodes in _of_one_shape(tensors, kernel.nodes):
            _lower(tensors, nodes)
    for name, view in results.items():
        tensors.copy(tensors.view(name), view)
    paddings, block = _write_paddings(tensors)
    steps, result_bytes = tuple(tensors.steps), memory.in_a_row(view.storage for view in results.values())
    sizes = memory.lay_out_arena(plan, tensors.views, steps, block.storage), result_bytes
    return Program(plan, isas, steps, image, (*results.values(),), paddings, *sizes, memory.gathered_constants(steps))


def _image(tensors: Tensors, levels: Levels | None) -> View:
    name, shape = tensors.plan.image, tensors.shape(tensors.plan.image)
    if levels is None:
        image = tensors.views[name] = View.new("image", shape, FLOAT)
        return image
    mean, spread = np.array(levels, float)
    if not np.ptp(mean) and not np.ptp(spread):  # the first kernel scales the bytes as it reads them
        image = tensors.views[name] = View.new("image", shape, Format("uint8", 1 / spread[0], mean[0]), CHANNELS_LAST)
        return image
    image = View.new("image", shape, Format("uint8"), CHANNELS_LAST)
    terms = Terms(View.new("arena", shape, FLOAT, CHANNELS_LAST))
    terms.apply("Affine", terms.operand(image), terms.constant(1 / spread, 1), terms.constant(-mean / spread, 1))
    tensors.map(terms)
    tensors.views[name] = terms.out
    return image


def _of_one_shape(tensors: Tensors, nodes: Sequence[Node]) -> Iterator[Sequence[Node]]:
    """A routine has one shape, so a kernel with a reshape inside it takes more than one."""
    start = 0
    for index, (before, node) in enumerate(pairwise(nodes), 1):
        if before.outputs[0] not in node.inputs or tensors.shape(before.outputs[0]) != tensors.shape(node.outputs[0]):
            yield nodes[start:index]
            start = index
    yield nodes[start:]


def _lower(tensors: Tensors, nodes: Sequence[Node]) -> None:
    if nodes[0].op in MOVES:
        MOVES[nodes[0].op](tensors, nodes[0])
    elif nodes[0].op in _LOWERINGS:
        _LOWERINGS[nodes[0].op](tensors, nodes)
    else:
        if nodes[0].op not in POINTWISE:
            raise UnsupportedError(f"{tensors.plan.name}: {nodes[0]} has no TVM kernel")
        name, variable = nodes[-1].outputs[0], tensors.graph.network.variable
        inputs = [tensors.view(given) for given in nodes[0].inputs if given in variable]
        fullest = max(inputs, key=lambda view: sum(size > 1 for size in view.shape))
        terms = Terms(tensors.output(name, fullest.broadcast(tensors.shape(name)).order, padded=False))
        terms.follow(tensors.graph, nodes, {}, tensors.view)
        tensors.map(terms)


def _pads(step: Step) -> bool:
    routine = step.routine
    return isinstance(routine, Window | Product) and routine.sliding != Sliding((routine.shape[-3], routine.shape[-2]))


def _zeros_of(view: View) -> Format:
    return Format(view.dtype, zero=view.format.zero)


def _write_paddings(tensors: Tensors) -> tuple[dict[Format, int], View]:
    """A tap past the edge reads a run of zeros at the arena's start. The first step writes one for each zero point."""
    lengths: dict[Format, int] = {}
    for source in (step.views[1] for step in tensors.steps if _pads(step)):
        lengths[_zeros_of(source)] = max(lengths.get(_zeros_of(source), 0), source.shape[-1])
    runs = [
        np.full(rounded_up(length, 128) + 128, form.zero, form.dtype).view(np.uint8) for form, length in lengths.items()
    ]
    content = View.constant(np.concatenate([*runs, np.zeros(0, np.uint8)]))
    block, later = View.new("arena", content.shape, content.format), tensors.steps
    tensors.kernel, tensors.steps = 0, []
    tensors.copy(content, block)
    tensors.steps += later
    return dict(zip(lengths, np.cumsum([0, *map(len, runs)]).tolist(), strict=False)), block
