"""Error on timings that were left out of the fit, beside the baselines."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from targets.calibration.baselines import flops_plus_constant_ms, roofline_ms
from targets.calibration.calibrate import calibrate, ready_for_user
from targets.calibration.errors import half_width, mean_error, needed_widths
from targets.calibration.group import Group, folds
from targets.calibration.observations import Observation, Resolve, observe
from targets.calibration.timings import Timing
from targets.chips.spec import Chip
from targets.cost.evidence import Pooled
from targets.cost.inference import price
from targets.graph.nodes import Array


@dataclass(frozen=True)
class Row:
    model: str
    size_wh: tuple[int, int]
    batch: int
    precision: str
    source: str
    measured_ms: float
    predicted_ms: float | None  # with this model left out
    baseline_ms: float | None  # FLOPs plus a constant, likewise
    inside_interval: bool | None
    scope: str
    detector: bool


@dataclass(frozen=True)
class Validation:
    """Mean absolute errors for one unit and runtime; None where nothing was left to fit to."""

    chip: str
    unit: str
    runtime: str
    models: int
    families: int
    model_out: float | None
    detectors_out: float | None  # the same, of the detectors alone
    family_out: float | None
    flops_plus_constant: float | None
    roofline: float | None
    rows: tuple[Row, ...]


def validate(chip: Chip, timings: Sequence[Timing], resolve: Resolve, pooled: Pooled) -> list[Validation]:
    """Of a user's board."""
    groups = observe(ready_for_user(chip, timings), timings, resolve).values()
    return [found for rows in groups for found in validations(Group(rows, from_priors=False), pooled, is_users=True)]


def validations(group: Group, pooled: Pooled, is_users: bool = False) -> list[Validation]:
    """One for each chip of the group. A model leaves all of them at once."""
    observations, model_ms = group.observations, group.model_out.as_sourced_ms
    family_ms = group.left_out(folds([found.family for found in observations])).as_sourced_ms
    needed, chips = (
        needed_widths(group.model_out, group.measured_ms),
        np.array([o.engine.chip.name for o in observations]),
    )
    results = []
    for chip in dict.fromkeys(chips.tolist()):
        own = chips == chip
        rows = [found for found, wanted in zip(observations, own, strict=True) if wanted]
        inside = np.full(len(own), None)
        for part in group.by_model:  # its interval comes from the other models' misses alone
            if (others := own & ~part).any():
                inside[part] = needed[part] <= half_width(group, pooled, is_users, others)
        parts = folds([found.twin for found in rows])
        results.append(_validation(rows, parts, model_ms[own], family_ms[own], inside[own].tolist()))
    return results


def validate_on_unseen(
    chip: Chip, seen: Sequence[Timing], unseen: Sequence[Timing], resolve: Resolve, pooled: Pooled
) -> Validation:
    """Fit to one set of timings of one unit, and predict another."""
    (observations,) = observe(calibrate(chip, seen, resolve, pooled)[0], [*seen, *unseen], resolve).values()
    later = np.arange(len(observations)) >= len(seen)
    estimates = [price(found.plan, found.engine).estimate() for found in observations]
    inside = [e.low_ms <= o.timing.latency_ms <= e.high_ms for e, o in zip(estimates, observations, strict=True)]
    predicted_ms = np.array([estimate.latency_ms for estimate in estimates])
    return _validation(observations, [later], predicted_ms, predicted_ms * np.nan, inside, later)


def _validation(
    observations: Sequence[Observation],
    parts: Sequence[Array],
    model_ms: Array,
    family_ms: Array,
    inside: Sequence[bool | None],
    shown: Array | None = None,
) -> Validation:
    at = [index for index in range(len(observations)) if shown is None or shown[index]]
    measured_ms, engine = np.array([found.timing.latency_ms for found in observations]), observations[0].engine
    flops_ms, roof_ms = (baseline(observations, parts) for baseline in (flops_plus_constant_ms, roofline_ms))
    detector_ms = np.where([found.is_detector for found in observations], model_ms, np.nan)
    models, families = (len({getattr(observations[index], key) for index in at}) for key in ("twin", "family"))
    model, detectors, family, flops, roofline = (
        mean_error(ms[at], measured_ms[at]) for ms in (model_ms, detector_ms, family_ms, flops_ms, roof_ms)
    )
    rows = tuple(_row(observations[index], model_ms[index], flops_ms[index], inside[index]) for index in at)
    names = (engine.chip.name, engine.unit_name, engine.runtime_name)
    return Validation(*names, models, families, model, detectors, family, flops, roofline, rows)


def _row(found: Observation, predicted_ms: float, baseline_ms: float, inside: bool | None) -> Row:
    timing = found.timing
    predicted, baseline = (float(f"{ms:.5g}") if np.isfinite(ms) else None for ms in (predicted_ms, baseline_ms))
    run = (timing.model, (timing.width, timing.height), timing.batch, timing.precision, timing.source)
    return Row(*run, timing.latency_ms, predicted, baseline, inside, timing.scope, found.is_detector)
