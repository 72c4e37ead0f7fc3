"""A whole scene: read, enhance, cut, copy, network, decode, NMS and merge."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from targets.chips.engine import Engine
from targets.cost import stages
from targets.cost.evidence import Estimate, Evidence, combined
from targets.cost.inference import Inference
from targets.cost.power import Activity, Load, loads_of
from targets.cost.schedule import Span, Task, gap_ms, least_ms, loads_ms, simulated, total_ms
from targets.cost.stages import SceneWork
from targets.errors import TargetError

MAX_INSTANCES = 64
_DRAWN_BATCHES = 128
_NETWORK_STAGES = ("network", "fallback")
_PIXELS_A_THREAD = 1024**2  # assumed
_MOST_IN_FLIGHT = 8  # assumed: batches that a pipelined accelerator's driver keeps queued for one instance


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
    frames_mb: float  # the scene itself, and the tiles that wait for the network
    instances: int
    stages: tuple[Stage, ...]
    binds: str  # the longest stage on the busiest hardware
    mean: Activity  # over the whole scene
    peaks: tuple[Activity, ...]  # whatever may be the hungriest stretch of it
    timeline: Callable[[], list[Span]] = field(repr=False)


def alone(inference: Inference) -> Activity:
    """One batch, with nothing else under way."""
    return Activity(inference.main_ms + inference.fallback_ms, loads_of(inference, 1), inference.dram_bytes)


def steady(inference: Inference, instances: int = 1) -> Activity:
    """The network alone, batch after batch."""
    tasks, lanes = _network(inference), _lanes(inference, instances)
    each_ms = gap_ms(tasks, lanes, _servers(inference.engine))
    return Activity(each_ms, loads_of(inference, 1), inference.dram_bytes)


def price_scene(inference: Inference, work: SceneWork, instances: int = 1) -> SceneCost:
    """A last batch that is not full costs as much as a full one, as it does in a compiled engine."""
    if not 1 <= instances <= MAX_INSTANCES:
        raise TargetError(f"the instances must be 1 to {MAX_INSTANCES}, not {instances}")
    engine, plan = inference.engine, inference.plan
    batches, cpu, servers = math.ceil(work.tiles / plan.batch), engine.on(engine.chip.cpu), _servers(engine)
    instances = min(instances, batches)
    lanes = min(_lanes(inference, instances), batches)
    before, tasks, after, cpu_ms = _tasks(inference, cpu, work, batches)
    scene_ms = before.ms + total_ms(tasks, batches, lanes, servers) + after.ms

    def timeline() -> list[Span]:
        spans: list[Span] = []
        simulated(tasks, min(batches, _DRAWN_BATCHES), lanes, servers, spans)
        moved = (Span(stage, lane % instances, start + before.ms, end + before.ms) for stage, lane, start, end in spans)
        return [Span(before.stage, 0, 0.0, before.ms), *moved, Span(after.stage, 0, scene_ms - after.ms, scene_ms)]

    evidence = dict(zip(_NETWORK_STAGES, (found for _, found in inference.shares()), strict=False))
    around, load = stages.stage_evidence(), loads_ms(tasks, servers)
    busy: dict[tuple[str, str], float] = defaultdict(float)
    for task, times in ((before, 1), *((task, batches) for task in tasks), (after, 1)):
        busy[task.stage, task.resource] += task.ms * times
    listed = tuple(Stage(name, unit, ms, evidence.get(name, around)) for (name, unit), ms in busy.items())
    busiest = max(load, key=load.__getitem__)
    # A task hidden behind the busiest hardware sets no grade; what shows of the others is shared among them.
    held = [
        (task.stage, batches * task.hold_ms / servers.get(busiest, 1)) for task in tasks if task.resource == busiest
    ]
    rest = [(task.stage, task.ms - task.hold_ms * (task.resource == busiest)) for task in tasks]
    showing_ms = max(scene_ms - before.ms - after.ms - batches * load[busiest], 0) / (sum(ms for _, ms in rest) or 1)
    shown: dict[str, float] = defaultdict(float, {before.stage: before.ms, after.stage: after.ms})
    for stage, ms in (*held, *((stage, ms * showing_ms) for stage, ms in rest)):
        shown[stage] += ms

    network, on_cpu = steady(inference, instances), Load(cpu, cpu_ms / cpu.cores)
    overlapping = Load(cpu, on_cpu.busy_ms * network.ms / scene_ms * (lanes > 1 and engine.unit_name != cpu.unit_name))
    pixels = (work.scene_pixels + work.resized_pixels) * work.channels
    return SceneCost(
        combined(scene_ms, [(ms, evidence.get(stage, around)) for stage, ms in shown.items()]),
        least_ms(_network(inference), batches, lanes, servers),
        (pixels + lanes * plan.image_elements * engine.element_bytes) / 1e6,
        instances,
        listed,
        max(shown, key=shown.__getitem__),
        Activity(scene_ms, (*loads_of(inference, batches), on_cpu), batches * inference.dram_bytes),
        (
            network._replace(loads=(*network.loads, overlapping)),
            *[Activity(1, (Load(cpu, 1),))] * bool(work.bilateral_taps or work.clahe),
        ),
        timeline,
    )


def _servers(engine: Engine) -> dict[str, int]:
    return {name: unit.engines for name, unit in engine.chip.units.items()}


def _lanes(inference: Inference, instances: int) -> int:
    """One loaded model streams several batches through an accelerator that is a pipeline."""
    unit = inference.engine.unit
    if unit.kind != "dataflow" and unit.in_flight == 1:
        return instances
    # Enough to fill the pipeline, and one more with the CPU at each end of it.
    return instances * min(math.ceil(inference.main_ms / inference.period_ms) + 2, _MOST_IN_FLIGHT)


def _network(inference: Inference) -> list[Task]:
    engine, fallback_ms = inference.engine, inference.fallback_ms
    dram_ms = 0 if engine.unit.link_gb_per_s else inference.dram_ms  # a card has its own memory
    return [
        Task("network", engine.unit_name, inference.main_ms, min(inference.period_ms, inference.main_ms), dram_ms),
        *[Task("fallback", engine.unit.fallback or "", fallback_ms, fallback_ms)] * (fallback_ms > 0),
    ]


def _tasks(inference: Inference, cpu: Engine, work: SceneWork, batches: int) -> tuple[Task, list[Task], Task, float]:
    """What comes once before the batches, the tasks of each, what comes once after, and the CPU's core-milliseconds."""
    engine, plan, core_ms = inference.engine, inference.plan, []
    rate = stages.rate_of(cpu)

    def on_cpu(stage: str, counts: stages.Counts, threads: float, times: int = batches) -> Task:
        ms = stages.cycles(counts) / rate
        core_ms.append(ms * times)
        return Task(stage, cpu.unit_name, ms / min(threads, cpu.cores), ms / cpu.cores)

    def copy(size_bytes: int) -> Task:
        link = None if inference.includes_copies else engine.unit.link_gb_per_s
        ms = size_bytes / link / 1e6 if link else 0.0
        return Task("copy", "link", ms, ms)

    # Filters spread one tile over every core; the other stages take a core for each tile, and more for a large one.
    tiles = work.tiles / batches
    each = min(plan.batch, work.tiles) * max(1, math.prod(plan.size_wh) / _PIXELS_A_THREAD)
    pixels, candidates = math.prod(plan.size_wh) * tiles, work.candidates / batches
    decoding = {"score": work.scores * tiles, "candidate": candidates}
    tasks = [
        on_cpu("enhance", stages.enhancing(pixels, work.channels, work.bilateral_taps, work.clahe), cpu.cores),
        on_cpu("cut", stages.cutting(pixels, work.channels, engine.element_bytes), each),
        copy(plan.image_elements * engine.element_bytes),
        *_network(inference),
        copy(sum(plan.results.values()) * max(engine.element_bytes, 2)),
        on_cpu("decode", decoding, each),
        on_cpu("nms", {"suppress": candidates}, each),
    ]
    read = on_cpu("read", stages.reading(work), 1 if work.compressed else cpu.cores, 1)
    merge = on_cpu("merge", {"merge": work.objects}, 1, 1)
    return read, [task for task in tasks if task.ms], merge, sum(core_ms)
