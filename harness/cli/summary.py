"""A prediction on one screen."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness.grading import candidate_of, layers_of
from harness.prediction import Prediction
from reports.document import Block, Cell, Table
from reports.wording import describe, number, ranged, size
from targets.cost.inference import Inference
from targets.cost.scene import price_scene
from targets.cost.schedule import Span

_BAR_WIDTH = 40
_OBJECT_COUNTS = (0, 100, 1000, 10_000, 100_000)


def summary(prediction: Prediction, every_layer: bool) -> Iterator[Block | str]:
    candidate, inference, scene = candidate_of(prediction), prediction.inference, prediction.scene
    kernels, capacity_mb = inference.kernels, candidate.capacity_mb
    whole = f", scene {size(candidate.scene_wh)}, instances {candidate.instances}" if scene else ""
    yield f"{describe(candidate)}, batch {kernels.batch}{whole}, runtime {inference.engine.runtime_name}"
    yield ""
    yield f"Latency  {ranged(candidate.latency_ms, unit='ms')}, {prediction.evidence}; the range is a 90% interval"
    yield from (f"         extrapolates to {reason}" for reason in prediction.extrapolates)
    energy = (
        f"{number(prediction.energy_mj)} mJ, datasheet"
        if prediction.energy_mj
        else "unknown: the chip file gives no power"
    )
    yield f"Energy   {energy}"
    room = (
        "; capacity unknown"
        if not capacity_mb
        else f" of {capacity_mb:,.0f}" + ": DOES NOT FIT" * (prediction.memory_mb > capacity_mb)
    )
    yield f"Memory   {number(prediction.memory_mb)} MB{room}"
    yield (
        f"Work     {number(prediction.macs / 1e9)} GMACs, {kernels.weights / 1e6:.2f} M "
        f"weights, {len(kernels.kernels)} kernels"
    )
    yield from _placement(inference)
    if scene and prediction.work:
        yield f"Scene    bound by {scene.binds}; the network alone takes {number(scene.network_ms)} ms"
        spans = scene.timeline()
        bars = [
            _bar([span for span in spans if span.stage == stage.name], prediction.latency_ms) for stage in scene.stages
        ]
        rows = [
            [s.name, s.unit, Cell(number(s.busy_ms), tag=s.evidence.basis), bar]
            for s, bar in zip(scene.stages, bars, strict=True)
        ]
        yield Table(["Stage", "Unit", "Busy (ms)", "Timeline; a digit is an instance"], rows)
        each = prediction.work.candidates / prediction.work.objects if prediction.work.objects else 0
        works = [replace(prediction.work, objects=count, candidates=count * each) for count in _OBJECT_COUNTS]
        times = [number(price_scene(inference, work, scene.instances).estimate.latency_ms) for work in works]
        if each:
            yield Table(["Objects", *(f"{count:,}" for count in _OBJECT_COUNTS)], [["Latency (ms)", *times]])
    if every_layer or not scene:
        layers = list(zip(layers_of(inference), kernels.kernels, strict=True))
        shown = layers if every_layer else sorted(layers, key=lambda pair: -pair[0].ms)[:5]
        rows = [
            [
                layer.name,
                kernel.operators,
                "×".join(map(str, kernel.output_shape)),
                number(layer.ms),
                layer.bound,
            ]
            for layer, kernel in shown
        ]
        yield Table(["Kernel" if every_layer else "Slowest kernels", "Operators", "Output", "ms", "Bound by"], rows)


def _placement(inference: Inference) -> Iterator[str]:
    spent: Counter[str] = Counter()
    for bound, ms in zip(inference.bounds(), inference.kernel_ms, strict=True):
        spent[bound] += ms
    spent.update({"transfers": inference.transfer_ms, "the call": inference.call_ms})
    yield "Network  " + ", ".join(f"{ms / spent.total():.0%} {name}" for name, ms in spent.most_common() if ms)
    if inference.fallback:
        operators = Counter(
            kernel.nodes[0].op for kernel, away in zip(inference.kernels.kernels, inference.away, strict=True) if away
        )
        yield f"Fallback {operators.total()} kernels on the {inference.fallback.unit_name}: " + ", ".join(
            f"{count} {name}" for name, count in operators.most_common()
        )
        yield (
            f"         {number(inference.fallback_ms)} ms a batch ({inference.shares()[1][1].basis}), and "
            f"{number(inference.transfer_ms)} ms of transfers between {inference.partitions} partitions"
        )


def _bar(spans: Sequence[Span], total_ms: float) -> str:
    cells = ["."] * _BAR_WIDTH
    for span in spans:
        first = min(int(_BAR_WIDTH * span.start_ms / total_ms), _BAR_WIDTH - 1)
        for cell in range(first, max(first + 1, round(_BAR_WIDTH * span.end_ms / total_ms))):
            cells[cell] = str((span.instance + 1) % 10)
    return "".join(cells)
