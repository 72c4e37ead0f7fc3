"""A prediction on one screen."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness.grading import candidate_of, known, layers_of
from harness.prediction import Prediction
from reports.document import Block, Cell, Table
from reports.wording import describe, number, ranged, size
from targets.cost.inference import Inference
from targets.cost.power import is_module
from targets.cost.ranges import Range
from targets.cost.scene import price_scene, steady
from targets.cost.schedule import Span

_BAR_WIDTH = 40
_OBJECT_COUNTS = (0, 100, 1000, 10_000, 100_000)


def summary(prediction: Prediction, every_layer: bool) -> Iterator[Block | str]:
    candidate, inference, scene = candidate_of(prediction), prediction.inference, prediction.scene
    planned = inference.plan
    whole = f", scene {size(candidate.scene_wh)}, instances {candidate.instances}" if scene else ""
    raw = ", without box decoding" * (prediction.request.head == "raw")
    yield f"{describe(candidate)}, batch {planned.batch}{whole}, runtime {inference.engine.runtime_name}{raw}"
    yield ""
    yield f"Latency  {_graded(prediction.latency, 'ms')}; each range is a 90% interval"
    yield from (f"         extrapolates to {reason}" for reason in prediction.extrapolates)
    if not scene and (period_ms := steady(inference).ms) < 0.95 * prediction.latency_ms:
        yield f"         batches overlap on this chip, so one can finish every {number(period_ms)} ms"
    yield from _resources(prediction)
    yield (
        f"Work     {number(prediction.macs / 1e9)} GMACs, {planned.weights / 1e6:.2f} M "
        f"weights, {len(planned.kernels)} kernels"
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
        layers = list(zip(layers_of(inference), planned.kernels, strict=True))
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


def _graded(found: Range, unit: str) -> str:
    return f"{ranged(known(found), unit=unit)}, {found.basis}"


def _resources(prediction: Prediction) -> Iterator[str]:
    chip, memory = prediction.request.engine.chip, prediction.memory
    if prediction.power and prediction.peak_power and prediction.idle and prediction.energy:
        host = ", with its host" * is_module(chip, next(iter(chip.units)))
        yield f"Power    {_graded(prediction.power, 'W')}; at the board's input{host}"
        yield f"         {number(prediction.peak_power.value)} W at its peak, {number(prediction.idle.value)} W idle"
        yield f"Energy   {_graded(prediction.energy, 'mJ')}"
    else:
        yield "Power    unknown: the chip file has no [power] table for this unit, and no power_w in its modes"
    room = f"{'an assumed ' * chip.memory_is_assumed}{chip.memory_mb:,.0f} MB"
    verdict = (
        "DOES NOT FIT" if memory.low > chip.memory_mb else "MAY NOT FIT" if memory.high > chip.memory_mb else "fits"
    )
    yield f"Memory   {_graded(memory, 'MB')}; with the runtime's own, it {verdict} in {room}"


def _placement(inference: Inference) -> Iterator[str]:
    spent: Counter[str] = Counter()
    for bound, ms in zip(inference.bounds(), inference.kernel_ms, strict=True):
        spent[bound] += ms
    spent.update({"transfers": inference.transfer_ms, "waiting for the call": inference.call_ms})
    yield "Network  " + ", ".join(f"{ms / spent.total():.0%} {name}" for name, ms in spent.most_common() if ms)
    if inference.fallback:
        operators = Counter(
            kernel.nodes[0].op for kernel, away in zip(inference.plan.kernels, inference.away, strict=True) if away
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
