"""Placement, fusion, order and precision, each decided once."""

from typing import get_args

from onnx import TensorProto

from targets.chips.engine import Engine
from targets.chips.rules import Precision
from targets.errors import TargetError
from targets.graph.traced import Graph
from targets.plan.fusion import fused
from targets.plan.kernels import Kernel
from targets.plan.placement import placed_away
from targets.plan.plans import Arithmetic, Head, Plan
from targets.plan.setting import Setting, setting_of


def plan(graph: Graph, target: Engine | Arithmetic | Precision, head: Head = "decoded") -> Plan:
    """For a chip's unit, for whichever unit an arithmetic came from, or for no chip. A raw head has no decoding."""
    key = (target.setting if isinstance(target, Arithmetic) else setting_of(target), head)
    made: Plan = graph.plans.get(key) or graph.plans.setdefault(key, _plan(graph, *key))
    return made


def _plan(graph: Graph, setting: Setting, head: Head) -> Plan:
    if head not in get_args(Head):
        raise TargetError(f"the head is {' or '.join(get_args(Head))}, not {head!r}")
    steps = [step for step in graph.operations if head == "decoded" or not step.node.decoding]
    if not steps:
        raise TargetError(f"{graph.name}: has no learned layer, so it has no raw head")
    results = graph.results if head == "decoded" else graph.cut.tensors
    kernels = _in_running_order(fused(graph, steps, placed_away(steps, setting), results, setting), setting)
    _choose_precisions(graph, kernels, setting)
    return Plan(graph, setting, head, tuple(kernels), results)


def _in_running_order(kernels: list[Kernel], setting: Setting) -> list[Kernel]:
    """Each kernel joins the earliest partition that its inputs allow, whatever the file's order. Decoding is last."""
    stage_of: dict[str, int] = {}  # even stages are on the main unit, and odd ones on the fallback
    places = []
    for kernel in kernels:
        stage = max((stage_of.get(name, 0) for name in kernel.inputs), default=0) if setting.fallback else 0
        stage += (stage + (kernel.unit != setting.main.name)) % 2
        stage_of |= dict.fromkeys(kernel.outputs, stage)
        places.append((kernel.decoding, 0 if kernel.decoding else stage))
    return [kernels[index] for index in sorted(range(len(kernels)), key=places.__getitem__)]


def _choose_precisions(graph: Graph, kernels: list[Kernel], setting: Setting) -> None:
    """In INT8 every learned layer is INT8, the head's last too, and the light work between them stays so."""
    small = {graph.image}
    for kernel in kernels:
        site = setting.fallback if setting.fallback and kernel.unit != setting.main.name else setting.main
        if kernel.decoding:
            kernel.precision = site.decoding
        elif site.usual == site.floating or kernel.kind == "conv":
            kernel.precision = site.usual
        else:
            is_light = kernel.kind in ("pool", "pointwise", "resize") or kernel.only_moves
            is_real = graph.values[kernel.nodes[-1].outputs[0]].dtype == TensorProto.FLOAT
            kernel.precision = "int8" if is_light and is_real and small.issuperset(kernel.inputs) else site.floating
        if kernel.precision == "int8":
            small.update(kernel.outputs)
