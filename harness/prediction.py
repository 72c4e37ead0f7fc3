"""`simulate`: a model on a chip, for one inference or a whole scene."""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from harness.chips import chip_of
from harness.inputs import InputError, Size, SizeLike, Source, optional_size, size_of
from harness.loading import Loaded, model_of
from targets.chips.engine import Engine
from targets.cost.evidence import Basis, Estimate, energy_mj
from targets.cost.inference import Inference, price
from targets.cost.scene import SceneCost, price_scene
from targets.cost.stages import SceneWork
from workloads.detection.counts import candidates_per_object, count_work
from workloads.detection.plan import Settings
from workloads.imagery.enhance import Enhancement

USUAL_OBJECTS = 200
MAX_OBJECTS = 1e9


@dataclass(frozen=True)
class SceneSpec:
    size_wh: Size
    settings: Settings
    objects: float = USUAL_OBJECTS
    compressed: bool = False
    enhancement: Enhancement | None = None  # default: the model's own


@dataclass(frozen=True)
class Prediction:
    latency_ms: float
    latency_low_ms: float
    latency_high_ms: float
    evidence: Basis
    extrapolates: tuple[str, ...]
    macs: int  # of the whole batch, or of the whole scene
    energy_mj: float | None
    memory_mb: float
    network_ms: float
    inference: Inference = field(repr=False)
    spec: SceneSpec | None = field(repr=False)
    work: SceneWork | None = field(repr=False)
    scene: SceneCost | None = field(repr=False)

    def as_json(self) -> dict[str, Any]:
        inference, engine, kernels = self.inference, self.inference.engine, self.inference.kernels
        capacity_mb = engine.chip.memory_mb
        result: dict[str, Any] = {
            name: value for name, value in vars(self).items() if isinstance(value, float | int | str | tuple)
        } | {
            "energy_mj": self.energy_mj,
            "energy_evidence": self.energy_mj and "datasheet",
            "model": kernels.name,
            "target": engine.chip.name,
            "unit": engine.unit_name,
            "runtime": engine.runtime_name,
            "precision": engine.precision,
            "power_mode": engine.power_mode,
            "size": kernels.size_wh,
            "batch": kernels.batch,
            "parameters": kernels.weights,
            "kernels": len(kernels.kernels),
            "capacity_mb": capacity_mb,
            "fits_memory": capacity_mb and self.memory_mb <= capacity_mb,
            "partitions": inference.partitions,
            "fallback_ms": inference.fallback_ms,
            "transfer_ms": inference.transfer_ms,
        }
        if self.scene and self.spec and self.work:
            stages = [
                {"name": s.name, "unit": s.unit, "busy_ms": s.busy_ms, "evidence": s.evidence.basis}
                for s in self.scene.stages
            ]
            result |= {
                "scene": self.spec.size_wh,
                "tiles": self.work.tiles,
                "instances": self.scene.instances,
            }
            result |= {"objects": self.work.objects, "binds": self.scene.binds, "stages": stages}
            result["timeline"] = [span._asdict() for span in self.scene.timeline()]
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
    instances: int = 1,
) -> Prediction:
    """Predict one inference, or with `scene` a whole scene in tiles of `size`."""
    loaded, chip = model_of(model, classes), chip_of(target)
    engine = Engine.of(chip, unit, precision, power_mode, runtime)
    if precision is None and loaded.precision == "int8" and "int8" in engine.unit.macs_per_cycle:
        engine = replace(engine, precision="int8")
    if scene is None:
        if overlap is not None or instances != 1:
            raise InputError("an overlap or several instances need a scene")
        inference = price(loaded.kernels(optional_size(size), batch), engine)
        estimate = inference.estimate()
        return _prediction(estimate, inference.kernels.macs, inference.memory_mb, estimate.latency_ms, inference)
    if not isinstance(scene, SceneSpec):
        scene = SceneSpec(size_of(scene), Settings(optional_size(size), overlap, shrink=False))
    return predict_scene(loaded, engine, scene, batch, [instances])[0]


def predict_scene(
    model: Loaded,
    engine: Engine,
    spec: SceneSpec,
    batch: int | None,
    instances: list[int],
    decoding: bool = True,
) -> list[Prediction]:
    """One prediction for each count of instances."""
    if not 0 <= spec.objects <= MAX_OBJECTS:
        raise InputError(f"a scene holds 0 to {MAX_OBJECTS:,.0f} objects, not {spec.objects:g}")
    card = replace(model.card, enhancement=spec.enhancement or model.card.enhancement)
    counts = asdict(count_work(card, spec.size_wh, spec.settings))
    kernels = model.kernels(counts.pop("tile_wh"), batch)
    inference = price(kernels, engine, decoding=decoding)
    each = candidates_per_object(card, sum(kernels.results.values()) // kernels.batch, kernels.size_wh)
    work = SceneWork(
        math.prod(spec.size_wh),
        **counts,
        compressed=spec.compressed,
        objects=spec.objects,
        candidates=spec.objects * each,
    )
    macs = kernels.macs * work.tiles // kernels.batch
    scenes = [price_scene(inference, work, count) for count in instances]
    return [
        _prediction(scene.estimate, macs, scene.memory_mb, scene.network_ms, inference, spec, work, scene)
        for scene in scenes
    ]


def _prediction(
    estimate: Estimate,
    macs: int,
    memory_mb: float,
    network_ms: float,
    inference: Inference,
    spec: SceneSpec | None = None,
    work: SceneWork | None = None,
    scene: SceneCost | None = None,
) -> Prediction:
    energy = energy_mj(inference.engine, estimate.latency_ms)
    latency = (estimate.latency_ms, estimate.low_ms, estimate.high_ms, estimate.basis, estimate.extrapolates)
    return Prediction(*latency, macs, energy, memory_mb, network_ms, inference, spec, work, scene)
