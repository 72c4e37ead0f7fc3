"""A whole scene: read, enhance, cut, copy, network, decode, NMS and merge."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from targets.chips.engine import Engine
from targets.cost import stages
from targets.cost.evidence import Evidence, combined
from targets.cost.inference import Inference
from targets.cost.power import Activity, Load, loads_of
from targets.cost.schedule import Span, Task, gap_ms, least_ms, loads_ms, simulated, total_ms
from targets.cost.stages import SceneWork
from targets.errors import TargetError

MAX_INSTANCES = 64
_DRAWN_BATCHES = 128
_ON_THE_CPU = {"read", "enhance", "cut", "decode", "nms", "merge"}
_PIXELS_A_THREAD = 1024**2  # assumed
_MOST_IN_FLIGHT = 8  # assumed: batches that a pipelined accelerator's driver keeps queued for one instance


@dataclass(frozen=True)
class Stage:
    name: str
    unit: str
    busy_ms: float  # over the whole scene
    evidence: Evidence


class SceneCost:
    """A last batch that is not full costs as much as a full one, as it does in a compiled engine.

    A study compares many scenes by their time and memory, so the rest is worked out only when it is read.
    """

    def __init__(self, inference: Inference, work: SceneWork, instances: int = 1) -> None:
        if not 1 <= instances <= MAX_INSTANCES:
            raise TargetError(f"the instances must be 1 to {MAX_INSTANCES}, not {instances}")
        engine, self._inference, self._work = inference.engine, inference, work
        self._cpu, self._servers, self._network = engine.on(engine.chip.cpu), _servers(engine), _network(inference)
        self._batches = math.ceil(work.tiles / inference.plan.batch)
        self.instances = min(instances, self._batches)
        self._lanes = min(_lanes(inference, self.instances), self._batches)
        self._read, self._tasks, self._merge = self._priced()
        self._ms = self._read.ms + total_ms(self._tasks, self._batches, self._lanes, self._servers) + self._merge.ms
        self._evidence: dict[str, Evidence] = defaultdict(stages.stage_evidence)
        self._evidence |= zip(("network", "fallback"), (found for _, found in inference.shares()), strict=False)
        shown = self._shown_ms()
        self.binds = max(shown, key=shown.__getitem__)  # the longest stage on the busiest hardware
        self.estimate = combined(self._ms, [(ms, self._evidence[stage]) for stage, ms in shown.items()])

    @property
    def network_ms(self) -> float:
        """The graph alone, for every tile."""
        return least_ms(self._network, self._batches, self._lanes, self._servers)

    @property
    def frames_mb(self) -> float:
        """The scene itself, and the tiles that wait for the network."""
        work, inference = self._work, self._inference
        waiting = self._lanes * inference.plan.image_elements * inference.engine.element_bytes
        return ((work.scene_pixels + work.resized_pixels) * work.channels + waiting) / 1e6

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        busy: dict[tuple[str, str], float] = defaultdict(float)
        for task, times in self._counted():
            busy[task.stage, task.resource] += task.ms * times
        return tuple(Stage(name, unit, ms, self._evidence[name]) for (name, unit), ms in busy.items())

    @cached_property
    def mean(self) -> Activity:
        """Over the whole scene. Its last load is that of the stages around the network."""
        held_ms = sum(task.hold_ms * times for task, times in self._counted() if task.stage in _ON_THE_CPU)
        loads = (*loads_of(self._inference, self._batches), Load(self._cpu, held_ms))
        return Activity(self._ms, loads, self._batches * self._inference.dram_bytes)

    @property
    def peaks(self) -> list[Activity]:
        """Whatever may be the hungriest stretch of it."""
        network, work = steady(self._inference, self.instances), self._work
        if self._lanes > 1 and self._inference.engine.unit_name != self._cpu.unit_name:
            beside = Load(self._cpu, self.mean.loads[-1].busy_ms * network.ms / self._ms)
            network = network._replace(loads=(*network.loads, beside))
        return [network, *[Activity(1, (Load(self._cpu, 1),))] * bool(work.bilateral_taps or work.clahe)]

    def timeline(self) -> list[Span]:
        spans: list[Span] = []
        simulated(self._tasks, min(self._batches, _DRAWN_BATCHES), self._lanes, self._servers, spans)
        read_ms = self._read.ms
        moved = (
            Span(stage, lane % self.instances, start + read_ms, end + read_ms) for stage, lane, start, end in spans
        )
        return [Span("read", 0, 0.0, read_ms), *moved, Span("merge", 0, self._ms - self._merge.ms, self._ms)]

    def _counted(self) -> list[tuple[Task, int]]:
        return [(self._read, 1), *((task, self._batches) for task in self._tasks), (self._merge, 1)]

    def _shown_ms(self) -> dict[str, float]:
        """A task hidden behind the busiest hardware sets no grade; what shows of the others is shared among them."""
        load = loads_ms(self._tasks, self._servers)
        busiest = max(load, key=load.__getitem__)
        held = [task.hold_ms * (task.resource == busiest) for task in self._tasks]
        spare_ms = max(self._ms - self._read.ms - self._merge.ms - self._batches * load[busiest], 0)
        showing = spare_ms / (sum([task.ms for task in self._tasks]) - sum(held) or 1)
        shown, turns = {"read": self._read.ms, "merge": self._merge.ms}, self._batches / self._servers.get(busiest, 1)
        for task, held_ms in zip(self._tasks, held, strict=True):
            shown[task.stage] = shown.get(task.stage, 0) + turns * held_ms + showing * (task.ms - held_ms)
        return shown

    def _priced(self) -> tuple[Task, list[Task], Task]:
        """What comes once before the batches, the tasks of each batch, and what comes once after them."""
        engine, plan, work, cpu = self._inference.engine, self._inference.plan, self._work, self._cpu
        rate, link = stages.rate_of(cpu), None if engine.copies_itself else engine.unit.link_gb_per_s

        def on_cpu(stage: str, counts: stages.Counts, threads: float) -> Task:
            ms = stages.cycles(counts) / rate
            return Task(stage, cpu.unit_name, ms / min(threads, cpu.cores), ms / cpu.cores)

        def copy(size_bytes: int) -> Task:
            ms = size_bytes / link / 1e6 if link else 0.0
            return Task("copy", "link", ms, ms)

        # Filters spread one tile over every core; the other stages take a core for each tile, and more for a large one.
        tiles, tile_pixels, width = work.tiles / self._batches, math.prod(plan.size_wh), engine.element_bytes
        each = min(plan.batch, work.tiles) * max(1, tile_pixels / _PIXELS_A_THREAD)
        pixels, candidates = tile_pixels * tiles, work.candidates / self._batches
        tasks = [
            on_cpu("enhance", stages.enhancing(pixels, work.channels, work.bilateral_taps, work.clahe), cpu.cores),
            on_cpu("cut", stages.cutting(pixels, work.channels, width), each),
            copy(plan.image_elements * width),
            *self._network,
            copy(sum(plan.results.values()) * max(width, 2)),
            on_cpu("decode", {"score": work.scores * tiles, "candidate": candidates}, each),
            on_cpu("nms", {"suppress": candidates}, each),
        ]
        read = on_cpu("read", stages.reading(work), 1 if work.compressed else cpu.cores)
        return read, [task for task in tasks if task.ms], on_cpu("merge", {"merge": work.objects}, 1)


def alone(inference: Inference) -> Activity:
    """One batch, with nothing else under way."""
    return Activity(inference.main_ms + inference.fallback_ms, loads_of(inference), inference.dram_bytes)


def steady(inference: Inference, instances: int = 1) -> Activity:
    """The network alone, batch after batch."""
    each_ms = gap_ms(_network(inference), _lanes(inference, instances), _servers(inference.engine))
    return Activity(each_ms, loads_of(inference), inference.dram_bytes)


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
        *[Task("fallback", inference.plan.fallback or "", fallback_ms, fallback_ms)] * (fallback_ms > 0),
    ]
