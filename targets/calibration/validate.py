"""Error on timings that were left out of the fit, beside the baselines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from targets.calibration.baselines import flops_plus_constant_ms, roofline_ms
from targets.calibration.calibrate import Origin, calibrate, problem_of, starting_point
from targets.calibration.fit import Problem
from targets.calibration.held_out import folds, half_width, leave_out, log_misses, mean_error
from targets.calibration.observations import Observation, Resolve, observe
from targets.calibration.timings import Timing
from targets.chips.spec import Chip
from targets.cost.evidence import Pooled
from targets.cost.inference import price
from targets.graph.kernels import Array

_OUTER_FOLDS = 8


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


@dataclass(frozen=True)
class Validation:
    """Mean absolute errors for one unit and runtime; None where nothing was left to fit to."""

    chip: str
    unit: str
    runtime: str
    models: int
    families: int
    model_out: float | None
    family_out: float | None
    flops_plus_constant: float | None
    roofline: float | None
    rows: tuple[Row, ...]


def validate(
    chip: Chip,
    timings: Sequence[Timing],
    resolve: Resolve,
    pooled: Pooled | None = None,
    origin: Origin = "published",
) -> list[Validation]:
    """With `pooled`, also checks the intervals, which takes several times as long."""
    results = []
    if pooled and origin == "user":
        pooled = replace(pooled, between_sources=0.0)
    for (unit, runtime), observations in observe(starting_point(chip, timings, origin), timings, resolve).items():
        problem = problem_of(observations, origin)
        by_model = folds([found.twin for found in observations])
        by_family = folds([found.family for found in observations])
        model_ms, family_ms = (leave_out(problem, parts).as_sourced_ms for parts in (by_model, by_family))
        flops_ms = flops_plus_constant_ms(observations, by_model)
        inside = _inside_interval(problem, pooled) if pooled and len(by_model) > 1 else [None] * len(observations)
        rows = (_row(*columns) for columns in zip(observations, model_ms, flops_ms, inside, strict=True))
        model_out, family_out, flops, roofline = (
            mean_error(ms, problem.measured_ms)
            for ms in (model_ms, family_ms, flops_ms, roofline_ms(observations, by_model))
        )
        results.append(
            Validation(
                chip.name,
                unit,
                runtime,
                len(by_model),
                len(by_family),
                model_out,
                family_out,
                flops,
                roofline,
                tuple(rows),
            )
        )
    return results


def validate_on_unseen(
    chip: Chip, seen: Sequence[Timing], unseen: Sequence[Timing], resolve: Resolve, pooled: Pooled
) -> Validation:
    """Fit to one set of timings of one unit, and predict another."""
    fitted = calibrate(chip, seen, resolve, pooled)[0]
    (((unit, runtime), observations),) = observe(fitted, [*seen, *unseen], resolve).items()
    later = np.arange(len(observations)) >= len(seen)
    flops_ms, roof_ms = (
        baseline(observations, [later, ~later])[later] for baseline in (flops_plus_constant_ms, roofline_ms)
    )
    observations = observations[len(seen) :]
    estimates = [price(found.kernels, found.engine).estimate() for found in observations]
    rows = (
        _row(
            found,
            estimate.latency_ms,
            baseline_ms,
            estimate.low_ms <= found.timing.latency_ms <= estimate.high_ms,
        )
        for found, estimate, baseline_ms in zip(observations, estimates, flops_ms, strict=True)
    )
    measured_ms = np.array([timing.latency_ms for timing in unseen])
    error, flops, roofline = (
        mean_error(ms, measured_ms) for ms in (np.array([e.latency_ms for e in estimates]), flops_ms, roof_ms)
    )
    models, families = (len({getattr(found, key) for found in observations}) for key in ("twin", "family"))
    return Validation(chip.name, unit, runtime, models, families, error, None, flops, roofline, tuple(rows))


def _row(found: Observation, predicted_ms: float, baseline_ms: float, inside: bool | None) -> Row:
    timing = found.timing
    predicted, baseline = (float(f"{ms:.5g}") if np.isfinite(ms) else None for ms in (predicted_ms, baseline_ms))
    size_wh = (timing.width, timing.height)
    return Row(
        timing.model,
        size_wh,
        timing.batch,
        timing.precision,
        timing.source,
        timing.latency_ms,
        predicted,
        baseline,
        inside,
    )


def _inside_interval(problem: Problem, pooled: Pooled) -> list[bool]:
    """Nested: the fit, and the errors that set its interval, both come from the other models alone."""
    twins = [found.twin for found in problem.observations]
    inside: Array = np.zeros(len(twins), bool)
    for outer in folds(twins, most=_OUTER_FOLDS):
        inner = folds(twins, ~outer, _OUTER_FOLDS)
        misses = log_misses(leave_out(problem, inner).as_sourced_ms, problem.measured_ms)
        width = half_width(misses, len(set(np.array(twins)[~outer])), pooled.held_out, pooled.between_sources)
        inside[outer] = log_misses(problem.solve(~outer).plain_ms, problem.measured_ms)[outer] <= width
    return [bool(flag) for flag in inside]
