"""`simulate`: a model on a chip, for one inference or a whole scene."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, get_args

from harness.chips import chip_of
from harness.inputs import InputError, Size, SizeLike, Source, optional_size, size_of
from harness.loading import Loaded, model_of
from targets.chips.engine import Engine
from targets.chips.resources import Power
from targets.cost import power
from targets.cost.evidence import Basis, Estimate
from targets.cost.inference import Inference, price
from targets.cost.memory import memory_of, startup_of
from targets.cost.ranges import Range, product
from targets.cost.scene import SceneCost, alone, steady
from targets.cost.stages import SceneWork
from targets.graph.traced import Graph
from targets.plan import plan
from targets.plan.plans import Head
from workloads.detection.counts import candidates_per_object, count_work
from workloads.detection.plan import Settings
from workloads.imagery.enhance import Enhancement
from workloads.models.card import ModelCard

USUAL_OBJECTS = 200
MAX_OBJECTS = 1e9
_FIGURES = ("latency_ms", "power_w", "peak_power_w", "idle_w", "energy_mj", "memory_mb", "startup_ms")


@dataclass(frozen=True)
class SceneSpec:
    size_wh: Size
    settings: Settings
    objects: float = USUAL_OBJECTS
    compressed: bool = False
    enhancement: Enhancement | None = None  # default: the model's own


@dataclass(frozen=True)
class Request:
    """This model, on this engine, for one inference or for this scene."""

    model: Loaded
    engine: Engine
    size_wh: Size | None = None  # of one inference; a scene's settings hold its tile
    batch: int | None = None
    scene: SceneSpec | None = None
    instances: int = 1
    head: Head = "decoded"  # `raw` stops at the network's last layers


@dataclass(frozen=True)
class Prediction:
    """Figures of the whole batch, or of the whole scene. Those of power are None where the chip gives no hint of it."""

    request: Request = field(repr=False)
    estimate: Estimate
    inference: Inference = field(repr=False)
    work: SceneWork | None = field(default=None, repr=False)
    scene: SceneCost | None = field(default=None, repr=False)

    @property
    def latency(self) -> Range:
        return Range(self.estimate.latency_ms, self.estimate.low_ms, self.estimate.high_ms, self.estimate.basis)

    @cached_property
    def _table(self) -> Power | None:
        return power.power_table(self.request.engine.chip)

    @cached_property
    def power(self) -> Range | None:
        """The mean while it works, at the board's input."""
        activity = self.scene.mean if self.scene else alone(self.inference)
        return power.power_of(self._table, self.request.engine, activity) if self._table else None

    @cached_property
    def peak_power(self) -> Range | None:
        """While the accelerator runs without a pause, or the CPU filters on all its cores if that draws more."""
        if not (self._table and self.power):
            return None
        stretches = self.scene.peaks if self.scene else [steady(self.inference)]
        return max(
            self.power, *filter(None, (power.power_of(self._table, self.request.engine, at) for at in stretches))
        )

    @property
    def idle(self) -> Range | None:
        return power.idle_of(self._table, self.request.engine.chip) if self._table else None

    @property
    def energy(self) -> Range | None:
        return self.power and product(self.power, self.latency)

    @cached_property
    def memory(self) -> Range:
        instances, frames_mb = (self.scene.instances, self.scene.frames_mb) if self.scene else (1, 0)
        return memory_of(self.inference.plan, self.request.engine, instances, frames_mb)

    @property
    def startup(self) -> Range | None:
        frames_mb = self.scene.frames_mb if self.scene else 0
        return startup_of(self._table, self.memory.value - frames_mb) if self._table else None

    @property
    def network_ms(self) -> float:
        return self.scene.network_ms if self.scene else self.estimate.latency_ms

    @property
    def macs(self) -> int:
        planned = self.inference.plan
        return planned.macs * self.work.tiles // planned.batch if self.work else planned.macs

    @property
    def extrapolates(self) -> tuple[str, ...]:
        return self.estimate.extrapolates

    @property
    def evidence(self) -> Basis:
        return self.estimate.basis

    # The same figures as plain numbers, under the names of the JSON.
    latency_ms = property(lambda self: self.estimate.latency_ms)
    latency_low_ms = property(lambda self: self.estimate.low_ms)
    latency_high_ms = property(lambda self: self.estimate.high_ms)
    power_w = property(lambda self: self.power and self.power.value)
    power_low_w = property(lambda self: self.power and self.power.low)
    power_high_w = property(lambda self: self.power and self.power.high)
    idle_w = property(lambda self: self.idle and self.idle.value)
    energy_mj = property(lambda self: self.energy and self.energy.value)
    memory_mb = property(lambda self: self.memory.value)

    def as_json(self) -> dict[str, Any]:
        inference, engine, planned = self.inference, self.request.engine, self.inference.plan
        result: dict[str, Any] = {}
        for name, _, unit in (key.rpartition("_") for key in _FIGURES):
            keys = (f"{name}_{unit}", f"{name}_low_{unit}", f"{name}_high_{unit}", f"{name}_evidence")
            result |= zip(keys, getattr(self, name) or [None] * 4, strict=True)
        result |= {
            "evidence": result.pop("latency_evidence"),
            "extrapolates": self.extrapolates,
            "macs": self.macs,
            "network_ms": self.network_ms,
            "period_ms": steady(inference).ms,
            "model": planned.name,
            "target": engine.chip.name,
            "unit": engine.unit_name,
            "runtime": engine.runtime_name,
            "precision": engine.precision,
            "power_mode": engine.power_mode,
            "head": self.request.head,
            "size": planned.size_wh,
            "batch": planned.batch,
            "parameters": planned.weights,
            "kernels": len(planned.kernels),
            "capacity_mb": engine.chip.memory_mb,
            "capacity_assumed": engine.chip.memory_is_assumed,
            "fits_memory": self.memory.value <= engine.chip.memory_mb,
            "partitions": inference.partitions,
            "fallback_ms": inference.fallback_ms,
            "transfer_ms": inference.transfer_ms,
        }
        if self.scene and self.request.scene and self.work:
            result |= {
                "scene": self.request.scene.size_wh,
                "tiles": self.work.tiles,
                "instances": self.scene.instances,
                "objects": self.work.objects,
                "binds": self.scene.binds,
                "stages": [
                    {"name": stage.name, "unit": stage.unit, "busy_ms": stage.busy_ms, "evidence": stage.evidence.basis}
                    for stage in self.scene.stages
                ],
                "timeline": [span._asdict() for span in self.scene.timeline()],
            }
        return result


def simulate(
    model: Source,
    target: Source,
    *,
    size: SizeLike | None = None,
    batch: int | None = None,
    precision: str | None = None,
    unit: str | None = None,
    power_mode: str | None = None,
    runtime: str | None = None,
    classes: int | None = None,
    scene: SizeLike | SceneSpec | None = None,
    overlap: int | None = None,
    instances: int | None = None,
    head: Head = "decoded",
) -> Prediction:
    """Predict one inference, or with `scene` a whole scene in tiles of `size`, on all of the unit's engines."""
    if head not in get_args(Head):
        raise InputError(f"the head must be decoded or raw, not {head!r}")
    if scene is None and (overlap is not None or instances not in (None, 1)):
        raise InputError("an overlap or several instances need a scene")
    loaded, size_wh = model_of(model, classes), optional_size(size)
    engine = engine_for(loaded, Engine.of(chip_of(target), unit, precision, power_mode, runtime), precision)
    if scene is not None and not isinstance(scene, SceneSpec):
        scene = SceneSpec(size_of(scene), Settings(size_wh, overlap, shrink=False))
    instances = engine.unit.engines if instances is None else instances
    return predict(Request(loaded, engine, size_wh, batch, scene, instances, head))


def engine_for(model: Loaded, engine: Engine, precision: str | None = None) -> Engine:
    """A quantised file runs in INT8 unless another precision was asked for."""
    is_int8 = precision is None and model.precision == "int8" and "int8" in engine.unit.macs_per_cycle
    return replace(engine, precision="int8") if is_int8 else engine


def predict(request: Request) -> Prediction:
    return predict_each(request, [request.instances])[0]


def predict_each(request: Request, instances: Sequence[int]) -> list[Prediction]:
    """One prediction for each count of instances, for little more than the price of one."""
    model, engine, spec = request.model, request.engine, request.scene
    if spec is None:
        inference = price(plan(model.graph(request.size_wh, request.batch), engine, request.head), engine)
        return [Prediction(request, inference.estimate(), inference)]
    if not 0 <= spec.objects <= MAX_OBJECTS:
        raise InputError(f"a scene holds 0 to {MAX_OBJECTS:,.0f} objects, not {spec.objects:g}")
    card = replace(model.card, enhancement=spec.enhancement) if spec.enhancement else model.card
    counts = dict(vars(count_work(card, spec.size_wh, spec.settings)))
    graph = model.graph(counts.pop("tile_wh"), request.batch)
    # A deployment thresholds the scores first, and decodes on the CPU only the boxes that pass.
    inference = price(plan(graph, engine, "raw"), engine)
    after = _after_the_network(card, graph, spec.objects) if request.head == "decoded" else {}
    work = SceneWork(math.prod(spec.size_wh), **counts, compressed=spec.compressed, channels=card.channels, **after)
    scenes = [SceneCost(inference, work, count) for count in instances]
    return [Prediction(request, scene.estimate, inference, work, scene) for scene in scenes]


def _after_the_network(card: ModelCard, graph: Graph, objects: float) -> dict[str, Any]:
    values = graph.cut.elements // graph.batch
    if card.task == "classify":
        return {"scores": values}
    results, classes = sum(graph.results.values()) // graph.batch, len(card.class_names)
    # Where a prediction has a score for any object, its class scores are read only if that one passes.
    by_object = card.task == "detect" and all(graph.values[name].shape[-1:] == (classes + 5,) for name in graph.results)
    scores = results // (classes + 5) if by_object else min(values, graph.cut.cells // graph.batch * classes or values)
    each = candidates_per_object(card, results, graph.size_wh)
    return {"scores": scores, "objects": objects, "candidates": objects * each}
