"""From what `targets` and `workloads` found to the graded records of `reports`."""

from harness.prediction import Prediction
from reports.record import Candidate, ChipSheet, Figure, Layer, StageTime
from targets.cost.inference import Inference


def latency_of(prediction: Prediction) -> Figure:
    return Figure(
        value=prediction.latency_ms,
        low=prediction.latency_low_ms,
        high=prediction.latency_high_ms,
        grade=prediction.evidence,
    )


def candidate_of(prediction: Prediction) -> Candidate:
    engine, kernels, scene, spec = (
        prediction.inference.engine,
        prediction.inference.kernels,
        prediction.scene,
        prediction.spec,
    )
    latency, power_w = latency_of(prediction), engine.chip.power_modes[engine.power_mode].power_w
    stages = [
        StageTime(name=s.name, unit=s.unit, busy_ms=s.busy_ms, grade=s.evidence.basis)
        for s in (scene.stages if scene else ())
    ]
    return Candidate(
        model=kernels.name,
        target=engine.chip.name,
        unit=engine.unit_name,
        precision=engine.precision,
        power_mode=engine.power_mode,
        tile_limit_wh=spec.settings.tile_wh if spec else kernels.size_wh,
        tile_wh=kernels.size_wh,
        scene_wh=spec.size_wh if spec else None,
        tiles=prediction.work.tiles if prediction.work else 1,
        batch=kernels.batch,
        instances=scene.instances if scene else 1,
        latency_ms=latency,
        network_ms=prediction.network_ms,
        binds=scene.binds if scene else "",
        stages=stages,
        extrapolates=list(prediction.extrapolates),
        energy_mj=latency.times(power_w).model_copy(update={"grade": "datasheet"}) if power_w else None,
        power_w=Figure(value=power_w, grade="datasheet") if power_w else None,
        memory_mb=Figure(value=prediction.memory_mb, grade="datasheet"),
        capacity_mb=engine.chip.memory_mb,
    )


def layers_of(inference: Inference) -> list[Layer]:
    work = inference.kernels.columns
    moved = (work["read"] + work["written"] + work["weights"]) * inference.engine.element_bytes
    columns = zip(inference.kernels.kernels, inference.kernel_ms, work["macs"], moved, inference.bounds(), strict=True)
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
        example=example,
        peak_gmacs_per_s=engine.macs_per_ms / 1e6,
        dram_gb_per_s=engine.dram_bytes_per_ms / 1e6,
        layers=layers_of(prediction.inference),
        timeline=list(prediction.scene.timeline()) if prediction.scene else [],
        sources=chip.sources
        | {f"{name}: {key}": text for name, unit in chip.units.items() for key, text in unit.sources.items()},
    )
