"""Error on timings that were left out of the fit, beside the baselines."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from targets.calibration.baselines import flops_plus_constant_ms, roofline_ms
from targets.calibration.calibrate import problem_of, unfitted
from targets.calibration.fit import Problem
from targets.calibration.held_out import folds, half_width, leave_out, log_misses, mean_error
from targets.calibration.observations import Observation, Resolve, observe
from targets.calibration.timings import Timing
from targets.chips.spec import Chip
from targets.cost.evidence import Pooled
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
    chip: Chip, timings: Sequence[Timing], resolve: Resolve, pooled: Pooled | None = None
) -> list[Validation]:
    """With `pooled`, also checks the intervals, which takes several times as long."""
    results = []
    for (unit, runtime), observations in observe(unfitted(chip), timings, resolve).items():
        problem = problem_of(observations)
        by_model = folds([found.twin for found in observations])
        by_family = folds([found.family for found in observations])
        model_ms, family_ms = (leave_out(problem, parts).as_sourced_ms for parts in (by_model, by_family))
        flops_ms = flops_plus_constant_ms(observations, by_model)
        inside = (
            _inside_interval(problem, pooled) if pooled and len(by_model) > 1 else [None] * len(observations)
        )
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


def _row(found: Observation, predicted_ms: float, baseline_ms: float, inside: bool | None) -> Row:
    timing = found.timing
    predicted, baseline = (
        float(f"{ms:.5g}") if np.isfinite(ms) else None for ms in (predicted_ms, baseline_ms)
    )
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
