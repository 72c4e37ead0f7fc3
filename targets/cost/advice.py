"""What a unit cannot run of a network, what that costs, and what another activation would save."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from targets.cost.inference import Inference, price
from targets.graph.network import with_activation
from targets.graph.traced import Graph, graph_of
from targets.plan import plan
from targets.plan.placement import is_listed, operator_of

_WORTH_SAYING = 0.1  # of the time


def unsupported(inference: Inference) -> list[tuple[str, int, float]]:
    """Each operator, its nodes, and the time of the kernels that hold them, the slowest first.

    Only the causes are listed: light work that follows them to the fallback would run on the unit without them.
    """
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
    return sorted(((name, count, times[name]) for name, count in counts.items()), key=lambda found: -found[2])


def swaps(inference: Inference) -> Iterator[tuple[str, float, int]]:
    """Each activation that the unit offers and that saves time, with the network's time and partitions under it."""
    engine, planned = inference.engine, inference.plan
    offered = engine.unit.operators and {*engine.unit.operators, *(engine.unit.fused_activations or ())}
    for activation in ("Relu", "LeakyRelu", "HardSwish"):
        if is_listed(activation, offered or None):
            other = price(plan(swapped(planned.graph, activation), engine, planned.head), engine)
            if (ms := other.estimate().latency_ms) < (1 - _WORTH_SAYING) * inference.estimate().latency_ms:
                yield activation, ms, other.partitions


def swapped(graph: Graph, activation: str) -> Graph:
    return graph_of(with_activation(graph.network, activation), graph.size_wh, graph.batch)


def outgrown_mb(inference: Inference) -> tuple[float, float] | None:
    """The weights, and the room for them on the chip, where they do not all stay there."""
    weights_mb, room_kib = float(inference.work["weight_bytes"].sum()) / 1e6, inference.engine.unit.weight_cache_kib
    return (weights_mb, room_kib * 1024 / 1e6) if room_kib and weights_mb * 1e6 > room_kib * 1024 else None
