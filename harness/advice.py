"""`inspect MODEL --target`: what will not run on a chip's accelerator, what that costs, and what to swap."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from harness.chips import chip_of
from harness.inputs import Size, Source
from harness.loading import Loaded
from harness.prediction import engine_for
from reports.wording import counted, number, size
from targets.chips.engine import Engine
from targets.cost.inference import Inference, price
from targets.graph.network import with_activation
from targets.graph.traced import Graph, graph_of
from targets.plan import plan
from targets.plan.placement import is_listed, operator_of

_NAMES = {"Swish": "SiLU", "HardSwish": "hard swish", "LeakyRelu": "leaky ReLU", "Relu": "ReLU"}
_WORTH_SAYING = 0.1  # of the time
_ATTENTION = "Use a model without attention, such as YOLOv8."
_SELECTION = "Export the model without NMS or top-k, and select the boxes on the CPU."
_HINTS = {
    **dict.fromkeys(("MatMul", "Softmax", "LayerNormalization"), _ATTENTION),
    **dict.fromkeys(("TopK", "NonMaxSuppression"), _SELECTION),
    **dict.fromkeys(("Slice", "SpaceToDepth"), "If this is a Focus stem, use a convolution of stride 2 instead."),
    "Sigmoid": "Use a hard sigmoid, or a network without squeeze-and-excitation.",
    "ConvTranspose": "Use nearest resizing and a convolution instead.",
    "InstanceNormalization": "Use batch normalisation, which folds into the convolutions.",
}


@dataclass(frozen=True)
class Unsupported:
    operator: str
    count: int
    ms: float  # of the kernels that hold it
    hint: str


@dataclass(frozen=True)
class Swap:
    activation: str
    latency_ms: float
    partitions: int


@dataclass(frozen=True)
class Advice:
    """Of the network alone, without box decoding."""

    target: str
    unit: str
    precision: str
    size: Size
    latency_ms: float
    fallback: str | None
    fallback_ms: float  # with the transfers to it and back
    partitions: int
    unsupported: tuple[Unsupported, ...]
    swaps: tuple[Swap, ...]  # the fastest first
    notes: tuple[str, ...]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def lines(self) -> list[str]:
        lines = [
            f"On {self.target} ({self.unit}, {self.precision}) at {size(self.size)}, the network takes about "
            f"{number(self.latency_ms)} ms without box decoding."
        ]
        if self.fallback:
            lines.append(
                f"Of that, {number(self.fallback_ms)} ms is for work that falls back to the {self.fallback}, "
                f"with the transfers between its {self.partitions} partitions."
            )
        else:
            lines.append(f"Every operator of the network runs on the {self.unit}.")
        lines += [
            f"{_NAMES.get(found.operator, found.operator)} does not run on the {self.unit}: "
            f"{counted(found.count, 'node')}, {number(found.ms)} ms. {found.hint}".rstrip()
            for found in self.unsupported
        ]
        lines += [
            f"Swap the activation for {_NAMES[swap.activation]} and retrain: about {number(swap.latency_ms)} ms, "
            f"in {counted(swap.partitions, 'partition')}."
            for swap in self.swaps
        ]
        return [*lines, *self.notes]


def advice(model: Loaded, target: Source, size_wh: Size | None = None, unit: str | None = None) -> Advice:
    engine, graph = engine_for(model, Engine.of(chip_of(target), unit)), model.graph(size_wh)
    inference = price(plan(graph, engine, "raw"), engine)
    latency_ms = inference.estimate().latency_ms
    swaps = [swap for swap in _swaps(graph, engine) if swap.latency_ms < (1 - _WORTH_SAYING) * latency_ms]
    return Advice(
        engine.chip.name,
        engine.unit_name,
        engine.precision,
        graph.size_wh,
        latency_ms,
        inference.plan.fallback,
        inference.fallback_ms + inference.transfer_ms,
        inference.partitions,
        tuple(sorted(_unsupported(inference), key=lambda found: -found.ms)),
        tuple(sorted(swaps, key=lambda swap: swap.latency_ms)),
        tuple(_notes(model, inference)),
    )


def _unsupported(inference: Inference) -> Iterator[Unsupported]:
    """Only the causes: light work that follows them to the fallback would run on the unit without them."""
    planned, listed = inference.plan, inference.engine.unit.operators
    names = {step.node: operator_of(step) for step in planned.graph.operations}
    counts: Counter[str] = Counter()
    times: dict[str, float] = defaultdict(float)
    for kernel, ms in zip(planned.kernels, inference.kernel_ms.tolist(), strict=True):
        if listed is not None and kernel.unit != planned.unit:
            lacking = [names[node] for node in kernel.nodes if not is_listed(names[node], set(listed))]
            counts.update(lacking)
            for name in lacking:
                times[name] += ms / len(lacking)
    return (Unsupported(name, count, times[name], _HINTS.get(name, "")) for name, count in counts.items())


def _swaps(graph: Graph, engine: Engine) -> Iterator[Swap]:
    offered = engine.unit.operators and {*engine.unit.operators, *(engine.unit.fused_activations or ())}
    for activation in ("Relu", "LeakyRelu", "HardSwish"):
        if is_listed(activation, offered or None):
            swapped = graph_of(with_activation(graph.network, activation), graph.size_wh, graph.batch)
            inference = price(plan(swapped, engine, "raw"), engine)
            yield Swap(activation, inference.estimate().latency_ms, inference.partitions)


def _notes(model: Loaded, inference: Inference) -> Iterator[str]:
    engine, planned = inference.engine, inference.plan
    unit, weights = engine.unit, float(planned.columns["weights"] @ ~inference.away)
    weights_mb = weights * engine.element_bytes / 1e6
    if unit.single_cut and planned.fallback:
        yield f"The {engine.unit_name} is left only once, so everything after the first such operator falls back too."
    if unit.weight_cache_kib and weights_mb > (room_mb := unit.weight_cache_kib * 1024 / 1e6):
        yield (
            f"Its {number(weights_mb)} MB of weights outgrow the {number(room_mb)} MB that stay on the chip, so the "
            "rest is sent again for every inference. A model that fits is much faster."
        )
    if list(unit.macs_per_cycle) == ["int8"] and model.precision != "int8":
        yield f"The {engine.unit_name} computes only in INT8, so quantising the model will cost some accuracy."
