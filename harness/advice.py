"""`inspect MODEL --target`: how well a model suits a chip's accelerator."""

from harness.chips import chip_of
from harness.inputs import Size, Source
from harness.loading import Loaded
from harness.prediction import Request, engine_for, predict
from reports.advice import Advice, Swap, Unsupported
from targets.chips.engine import Engine
from targets.cost.advice import outgrown_mb, swaps, unsupported


def advice(model: Loaded, target: Source, size_wh: Size | None = None) -> Advice:
    engine = engine_for(model, Engine.of(chip_of(target)))
    inference = predict(Request(model, engine, size_wh, head="raw")).inference
    return Advice(
        target=engine.chip.name,
        unit=engine.unit_name,
        precision=engine.precision,
        size=inference.plan.size_wh,
        latency_ms=inference.estimate().latency_ms,
        fallback=inference.plan.fallback,
        fallback_ms=inference.fallback_ms + inference.transfer_ms,
        partitions=inference.partitions,
        unsupported=tuple(Unsupported(*found) for found in unsupported(inference)),
        swaps=tuple(sorted((Swap(*found) for found in swaps(inference)), key=lambda swap: swap.latency_ms)),
        single_cut=engine.unit.single_cut,
        outgrown_mb=outgrown_mb(inference),
        needs_quantising=list(engine.unit.macs_per_cycle) == ["int8"] and model.precision != "int8",
    )
