"""A prediction on one screen."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness.grading import candidate_of, known, layers_of
from harness.prediction import Prediction
from reports.document import Block, Cell, Table
from reports.wording import counted, describe, number, ranged, size
from targets.cost.inference import Inference
from targets.cost.power import is_module
from targets.cost.ranges import Range
from targets.cost.scene import SceneCost, steady
from targets.cost.schedule import Span
from targets.cost.stages import SceneWork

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
        yield from _scene(scene, prediction.work, inference)
    if every_layer or not scene:
        layers = list(zip(layers_of(inference), planned.kernels, strict=True))
        shown = layers if every_layer else sorted(layers, key=lambda pair: -pair[0].ms)[:5]
        rows = [
            [layer.name, kernel.operators, "×".join(map(str, kernel.output_shape)), number(layer.ms), layer.bound]
            for layer, kernel in shown
        ]
        yield Table(["Kernel" if every_layer else "Slowest kernels", "Operators", "Output", "ms", "Bound by"], rows)


def _scene(scene: SceneCost, work: SceneWork, inference: Inference) -> Iterator[Block | str]:
    yield f"Scene    bound by {scene.binds}; the network alone takes {number(scene.network_ms)} ms"
    spans = scene.timeline()
    rows = [
        [stage.name, stage.unit, Cell(number(stage.busy_ms), tag=stage.evidence.basis), _bar(spans, stage.name)]
        for stage in scene.stages
    ]
    yield Table(["Stage", "Unit", "Busy (ms)", "Timeline; a digit is an instance"], rows)
    if work.objects:
        works = [replace(work, objects=n, candidates=n * work.candidates / work.objects) for n in _OBJECT_COUNTS]
        times = [number(SceneCost(inference, other, scene.instances).estimate.latency_ms) for other in works]
        yield Table(["Objects", *(f"{count:,}" for count in _OBJECT_COUNTS)], [["Latency (ms)", *times]])


def _graded(found: Range, unit: str) -> str:
    return f"{ranged(known(found), unit=unit)}, {found.basis}"


def _resources(prediction: Prediction) -> Iterator[str]:
    chip, memory = prediction.request.engine.chip, prediction.memory
    if prediction.power and prediction.peak_power and prediction.idle and prediction.energy:
        host = ", with its host" * is_module(chip)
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
    spent.update({"loading contexts" if inference.work.split else "loading the image": inference.loading_ms})
    shares = {name: ms / spent.total() for name, ms in spent.most_common()}
    yield "Network  " + ", ".join(f"{share:.0%} {name}" for name, share in shares.items() if share > 0.005)
    if inference.fallback:
        operators = Counter(
            kernel.nodes[0].op for kernel, away in zip(inference.plan.kernels, inference.away, strict=True) if away
        )
        yield f"Fallback {counted(operators.total(), 'kernel')} on the {inference.fallback.unit_name}: " + ", ".join(
            f"{count} {name}" for name, count in operators.most_common()
        )
        yield (
            f"         {number(inference.fallback_ms)} ms a batch ({inference.shares()[1][1].basis}), and "
            f"{number(inference.transfer_ms)} ms of transfers between {inference.partitions} partitions"
        )


def _bar(spans: Sequence[Span], stage: str) -> str:
    cells, total_ms = ["."] * _BAR_WIDTH, spans[-1].end_ms
    for span in (found for found in spans if found.stage == stage):
        first = min(int(_BAR_WIDTH * span.start_ms / total_ms), _BAR_WIDTH - 1)
        for cell in range(first, max(first + 1, round(_BAR_WIDTH * span.end_ms / total_ms))):
            cells[cell] = str((span.instance + 1) % 10)
    return "".join(cells)
