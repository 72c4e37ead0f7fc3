"""Predictions for timings that a fit never saw, and the interval that follows from their errors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from targets.calibration.fit import Problem
from targets.graph.kernels import Array

MAX_FOLDS = 64
_POOLED_WEIGHT = 2  # the pooled error counts as this many models


@dataclass(frozen=True)
class HeldOut:
    plain_ms: Array  # NaN where nothing was left to fit to
    as_sourced_ms: Array


def folds(labels: Sequence[str], used: Array | None = None, most: int = MAX_FOLDS) -> list[Array]:
    """Masks that each hold whole labels: one apiece, or several where there are more than `most`."""
    used = np.ones(len(labels), bool) if used is None else used
    numbers = np.full(len(labels), -1)
    numbers[used] = np.unique(np.array(labels)[used], return_inverse=True)[1] % most
    return [numbers == number for number in range(numbers.max() + 1)]


def leave_out(problem: Problem, parts: Sequence[Array]) -> HeldOut:
    result = HeldOut(*np.full((2, len(problem.measured_ms)), np.nan))
    used = np.any(parts, 0)
    for part in parts if len(parts) > 1 else ():
        solution = problem.solve(used & ~part)
        result.plain_ms[part], result.as_sourced_ms[part] = (
            solution.plain_ms[part],
            solution.as_sourced_ms[part],
        )
    return result


def log_misses(predicted_ms: Array, measured_ms: Array) -> Array:
    misses: Array = np.abs(np.log(predicted_ms / measured_ms))
    return misses[np.isfinite(misses)]


def mean_error(predicted_ms: Array, measured_ms: Array) -> float | None:
    errors = np.abs(predicted_ms / measured_ms - 1)
    return float(np.nanmean(errors)) if np.isfinite(errors).any() else None


def ninetieth(misses: Array) -> float:
    return float(np.quantile(misses, 0.9))


def half_width(misses: Array, models: int, pooled: float, between_sources: float) -> float:
    """The held-out misses' 90th percentile, drawn towards the pooled one where models are few."""
    own = models * ninetieth(misses) ** 2 if len(misses) else 0.0
    weight = (models if len(misses) else 0) + _POOLED_WEIGHT
    return math.sqrt((own + _POOLED_WEIGHT * pooled**2) / weight + between_sources**2)
