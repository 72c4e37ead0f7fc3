"""From what `targets` and `workloads` found to the graded records of `reports`."""

from harness.chip_facts import sources_of
from harness.prediction import Prediction
from reports.record import Candidate, ChipSheet, Figure, Layer, StageTime
from targets.cost.inference import Inference
from targets.cost.ranges import Range


def figure(found: Range | None) -> Figure | None:
    return found and known(found)


def known(found: Range) -> Figure:
    return Figure(value=found.value, low=found.low, high=found.high, grade=found.basis)


def candidate_of(prediction: Prediction) -> Candidate:
    engine, spec = prediction.request.engine, prediction.request.scene
    planned, scene = prediction.inference.plan, prediction.scene
    stages = [
        StageTime(name=stage.name, unit=stage.unit, busy_ms=stage.busy_ms, grade=stage.evidence.basis)
        for stage in (scene.stages if scene else ())
    ]
    return Candidate(
        model=planned.name,
        target=engine.chip.name,
        based_on=engine.chip.fitted_from,
        unit=engine.unit_name,
        precision=engine.precision,
        power_mode=engine.power_mode,
        tile_limit_wh=spec.settings.tile_wh if spec else planned.size_wh,
        tile_wh=planned.size_wh,
        scene_wh=spec.size_wh if spec else None,
        tiles=prediction.work.tiles if prediction.work else 1,
        batch=planned.batch,
        instances=scene.instances if scene else 1,
        latency_ms=known(prediction.latency),
        network_ms=prediction.network_ms,
        binds=scene.binds if scene else "",
        stages=stages,
        extrapolates=list(prediction.extrapolates),
        power_w=figure(prediction.peak_power),
        mean_power_w=figure(prediction.power),
        idle_w=figure(prediction.idle),
        energy_mj=figure(prediction.energy),
        startup_ms=figure(prediction.startup),
        memory_mb=figure(prediction.memory),
        weight_bytes=planned.weight_bytes,
        capacity_mb=engine.chip.memory_mb,
        capacity_assumed=engine.chip.memory_is_assumed,
    )


def layers_of(inference: Inference) -> list[Layer]:
    work = inference.plan.columns
    moved = (work["read"] + work["written"] + work["weights"]) * work["bytes"]
    columns = zip(inference.plan.kernels, inference.kernel_ms, work["macs"], moved, inference.bounds(), strict=True)
    return [
        Layer(name=kernel.name, ms=float(f"{ms:.4g}"), macs=macs, bytes=size, bound=bound)
        for kernel, ms, macs, size, bound in columns
    ]


def chip_sheet(prediction: Prediction, example: Candidate) -> ChipSheet:
    engine = prediction.inference.engine
    chip = engine.chip
    return ChipSheet(
        name=chip.name,
        title=chip.title,
        heritage=chip.heritage,
        radiation=chip.radiation,
        example=example,
        peak_gmacs_per_s=engine.macs_per_ms / 1e6,
        dram_gb_per_s=engine.dram_bytes_per_ms / 1e6,
        layers=layers_of(prediction.inference),
        timeline=list(prediction.scene.timeline()) if prediction.scene else [],
        sources=sources_of(chip),
    )
