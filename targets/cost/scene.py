"""A whole scene: read, enhance, cut, copy, network, decode, NMS and merge."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from targets.cost import stages
from targets.cost.evidence import Estimate, Evidence, combined, unfitted
from targets.cost.inference import Inference
from targets.cost.schedule import Span, Task, schedule
from targets.cost.stages import SceneWork, stage_ms
from targets.errors import TargetError

MAX_INSTANCES = 64
_DRAWN_BATCHES = 128
_NETWORK_STAGES = ("network", "fallback")


@dataclass(frozen=True)
class Stage:
    name: str
    unit: str
    busy_ms: float  # over the whole scene
    evidence: Evidence


@dataclass(frozen=True)
class SceneCost:
    estimate: Estimate
    network_ms: float  # the graph alone, for every tile
    memory_mb: float
    instances: int
    stages: tuple[Stage, ...]
    binds: str  # the longest stage on the busiest hardware
    timeline: Callable[[], list[Span]] = field(repr=False)


def price_scene(inference: Inference, work: SceneWork, instances: int = 1) -> SceneCost:
    """A last batch that is not full costs as much as a full one, as it does in a compiled engine."""
    if not 1 <= instances <= MAX_INSTANCES:
        raise TargetError(f"the instances must be 1 to {MAX_INSTANCES}, not {instances}")
    engine = inference.engine
    batches = math.ceil(work.tiles / inference.kernels.batch)
    instances = min(instances, batches)
    before, steps, after = _steps(inference, work, batches)
    servers = {name: unit.engines for name, unit in engine.chip.units.items()}
    whole = schedule(steps, batches, instances, servers)
    alone = schedule([step for step in steps if step.stage in _NETWORK_STAGES], batches, instances, servers)
    total_ms = before.ms + whole.total_ms + after.ms

    def timeline() -> list[Span]:
        spans = schedule(steps, batches, instances, servers, max(8, _DRAWN_BATCHES // instances)).spans
        moved = (Span(stage, lane, start + before.ms, end + before.ms) for stage, lane, start, end in spans)
        return [Span(before.stage, 0, 0.0, before.ms), *moved, Span(after.stage, 0, total_ms - after.ms, total_ms)]

    evidence = dict(zip(_NETWORK_STAGES, (found for _, found in inference.shares()), strict=False))
    busy: dict[tuple[str, str], float] = defaultdict(float)
    load: dict[str, float] = defaultdict(float)
    for step, times in ((before, 1), *((step, batches) for step in steps), (after, 1)):
        unit = step.resource or engine.unit_name
        busy[step.stage, unit] += step.ms * times
        load[unit] += step.ms * times / min(servers.get(unit, 1), instances)
    listed = tuple(Stage(name, unit, ms, evidence.get(name) or unfitted()) for (name, unit), ms in busy.items())
    busiest = max(load, key=load.__getitem__)
    # A stage hidden behind the busiest hardware sets no grade; what shows of the others is shared among them.
    hidden_ms = sum(stage.busy_ms for stage in listed if stage.unit != busiest)
    showing = max(total_ms - load[busiest], 0) / hidden_ms if hidden_ms else 0
    own = load[busiest] / sum(stage.busy_ms for stage in listed if stage.unit == busiest)
    shares = [(stage.busy_ms * (own if stage.unit == busiest else showing), stage.evidence) for stage in listed]
    return SceneCost(
        combined(total_ms, shares),
        alone.total_ms,
        instances * inference.memory_mb + 3 * (work.scene_pixels + work.resized_pixels) / 1e6,
        instances,
        listed,
        max((stage for stage in listed if stage.unit == busiest), key=lambda stage: stage.busy_ms).name,
        timeline,
    )


def _steps(inference: Inference, work: SceneWork, batches: int) -> tuple[Task, list[Task], Task]:
    """What comes once before the batches, the steps of each batch, and what comes once after."""
    engine, kernels = inference.engine, inference.kernels
    cpu = engine.on(engine.chip.cpu)

    def on_cpu(stage: str, *counts: tuple[stages.Cost, float], cores: int | None = None) -> Task:
        return Task(stage, cpu.unit_name, *stage_ms(cpu, *counts, cores=cores))

    def copy(size_bytes: int) -> Task:
        rate = engine.unit.link_gb_per_s
        return Task("copy", "link", size_bytes / rate / 1e6 if rate else 0.0)

    pixels = math.prod(kernels.size_wh) * work.tiles / batches
    values, candidates = sum(kernels.results.values()), work.candidates / batches
    shares_dram = not engine.unit.link_gb_per_s
    steps = [
        on_cpu(
            "enhance",
            (stages.BILATERAL_TAP, work.bilateral_taps * pixels),
            (stages.CLAHE, work.clahe * pixels),
        ),
        on_cpu("cut", (stages.cut_cost(engine.element_bytes), pixels)),
        copy(kernels.image_elements * engine.element_bytes),
        Task("network", "", inference.call_ms),
        Task(
            "network",
            engine.unit_name,
            inference.main_ms - inference.call_ms,
            shares_dram * inference.dram_ms,
        ),
        Task("fallback", engine.unit.fallback or "", inference.fallback_ms),
        copy(values * max(engine.element_bytes, 2)),
        on_cpu("decode", (stages.SCAN, values)),
        on_cpu("nms", (stages.SUPPRESS, candidates), stages.sorting(candidates), cores=kernels.batch),
    ]
    source = (stages.DECOMPRESS if work.compressed else stages.READ, work.scene_pixels)
    resizing = (stages.RESIZE, max(work.scene_pixels, work.resized_pixels) if work.resized_pixels else 0)
    read = on_cpu("read", source, resizing, cores=1 if work.compressed else None)
    merge = on_cpu("merge", (stages.MERGE, work.objects), stages.sorting(work.objects), cores=1)
    return read, [step for step in steps if step.ms], merge
