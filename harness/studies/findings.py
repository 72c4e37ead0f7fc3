"""The parts of a report that are not candidates: the papers' claims, ablations and held-out error."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

from harness.loading import model_of
from harness.prediction import Request, SceneSpec, predict
from harness.studies.subjects import measured
from reports.record import AblationSheet, Claim, Figure, Finding, Gain, HeldOutError, VariantScore
from reports.record.chips import ResourceError
from reports.wording import size
from targets.chips.engine import Engine
from targets.chips.spec import Chip, FitSummary
from targets.chips.store import VALIDATION_PATH, shipped
from targets.cost.evidence import pooled_errors
from targets.cost.gain import gain
from targets.cost.ranges import common
from workloads.detection.plan import Settings
from workloads.papers import published
from workloads.papers.ablation import Ablation


def claim_on(chips: Iterable[Chip]) -> Claim | None:
    gains = [_gain_on(engine) for engine in map(Engine.of, chips) if engine.unit.takes(published.TILE_WH)]
    scene = (
        f"a {size(published.SCENE_WH)} scene in four {size(published.TILE_WH)} tiles, on "
        f"two instances with a batch of two"
    )
    lighter_ms, gain_ms = (Figure(value=ms, grade="published") for ms in (published.LITE_SCENE_MS, published.GAIN_MS))
    return (
        Claim(paper=published.TILED_TITLE, scene=scene, lighter_ms=lighter_ms, gain_ms=gain_ms, gains=gains)
        if gains
        else None
    )


def _gain_on(engine: Engine) -> Gain:
    scene = SceneSpec(published.SCENE_WH, Settings(published.TILE_WH, fit="split"))
    original, lighter = (
        predict(Request(model_of(name), engine, batch=published.BATCH, scene=scene, instances=published.INSTANCES))
        for name in ("yolov5s", "yolov5s-lite")
    )
    found, saved_ms = gain(original.inference, lighter.inference), original.network_ms - lighter.network_ms
    low, high = sorted([saved_ms * found.low_share, saved_ms * found.high_share])
    batches = original.macs / original.inference.plan.macs
    return Gain(
        target=engine.chip.name,
        setting=f"{engine.unit_name} {engine.precision}",
        network_ms=(original.network_ms, lighter.network_ms),
        gain_ms=Figure(value=saved_ms, low=low, high=high, grade=original.inference.estimate().basis),
        by_block_ms={name: (old * batches, new * batches) for name, (old, new) in found.by_block.items()},
        structures=len(original.inference.weights),
    )


def ablation_sheet(ablation: Ablation) -> AblationSheet:
    recipe = ablation.recipe
    method = (
        f"From scratch, {ablation.profile} profile: {recipe['size_px']} px, "
        f"{recipe['epochs']} epochs, batch {recipe['batch']}, "
        f"{recipe['optimiser']} at {recipe['learning_rate']:g}. Checkpoints were chosen on "
        f"one of {recipe['folds']} folds of the "
        f"training set. All runs took {ablation.training_minutes:.0f} minutes ({ablation.device})."
    )
    if ablation.profile != "paper":
        method += (
            " That is far less training than the paper's, on other data, so a difference "
            "here does not settle the paper's."
        )
    variants = [
        VariantScore(
            **variant.model_dump(include=set(VariantScore.model_fields))
            | {"map50": measured(variant.map50), "map50_95": measured(variant.map50_95)}
        )
        for variant in ablation.variants
    ]
    findings = [
        Finding(
            comparison=f"{difference.variant} − {difference.against}",
            subset=difference.subset,
            metric={"map50": "mAP50", "map50_95": "mAP50-95"}[difference.metric],
            measured=measured(difference.measured),
            seed_noise=difference.seed_noise,
            published=None if difference.published is None else Figure(value=difference.published, grade="published"),
            finding=difference.finding,
        )
        for difference in ablation.differences
    ]
    return AblationSheet(
        paper=ablation.paper,
        dataset=ablation.dataset,
        notes=[method, *ablation.notes],
        variants=variants,
        findings=findings,
    )


def held_out_errors(validations: Iterable[dict[str, Any]]) -> list[HeldOutError]:
    """From what `validate` returns, as plain values."""
    errors = []
    for found in validations:
        inside = [row["inside_interval"] for row in found["rows"]]
        errors.append(
            HeldOutError(
                **{key: value for key, value in found.items() if key in HeldOutError.model_fields},
                timings=len(inside),
                inside_interval=None if None in inside else sum(inside),
                points_ms=[(row["measured_ms"], row["predicted_ms"]) for row in found["rows"]],
            )
        )
    return errors


def resource_errors() -> list[ResourceError]:
    return [ResourceError(**{key: found[key] for key in ResourceError.model_fields}) for found in common().errors]


def shipped_errors(chips: Sequence[Chip]) -> list[HeldOutError]:
    """Every chip has a row. The published timings vouch only for a fit that was made from them, of that chip."""
    known = {(e.chip, e.unit, e.runtime): e for e in held_out_errors(json.loads(VALIDATION_PATH.read_bytes()))}
    errors = []
    for chip in chips:
        usual = Engine.of(chip)
        for unit, name, runtime in ((u, n, r) for u in chip.units for n, r in chip.units[u].runtimes.items()):
            fit, key = runtime.fit, (chip.name, unit, name)
            if key in known and fit == shipped(chip.name).units[unit].runtimes[name].fit:
                errors.append(known[key])
            elif (unit, name) == (usual.unit_name, usual.runtime_name) or (fit and fit.origin == "user"):
                errors.append(_without_published_timings(key, fit))
    return errors


def _without_published_timings(key: tuple[str, str, str], fit: FitSummary | None) -> HeldOutError:
    if fit is None:
        note = f"Not fitted: it may be off by a factor of {math.exp(pooled_errors().unfitted):.1f}"
    elif fit.sibling:
        note = f"Not timed: it takes the fit of {fit.sibling}, with a wider interval"
    else:
        note = f"Fitted to its own timings: nine in ten are within a factor of {math.exp(fit.interval):.2f}"
    own = fit if fit and not fit.sibling else None
    chip, unit, runtime = key
    return HeldOutError(
        chip=chip,
        unit=unit,
        runtime=runtime,
        timings=own.timings if own else 0,
        model_out=own and own.mean_error,
        note=note,
    )
