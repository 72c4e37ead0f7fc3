"""From predictions and timings to errors and intervals."""

import math

import numpy as np

from targets.calibration.group import Group, Predictions
from targets.cost.evidence import Pooled, family_of
from targets.graph.nodes import Array

_POOLED_WEIGHT = 2  # the pooled error counts as this many models


def mean_error(predicted_ms: Array, measured_ms: Array) -> float | None:
    errors = np.abs(predicted_ms / measured_ms - 1)
    return float(np.nanmean(errors)) if np.isfinite(errors).any() else None


def needed_widths(predictions: Predictions, measured_ms: Array) -> Array:
    """The half-width that each prediction needed to hold its timing, beyond the doubts that it stated itself."""
    miss, skew = np.log(measured_ms / predictions.plain_ms), predictions.skew
    beyond = miss - miss.clip(skew.clip(max=0), skew.clip(min=0))
    widths: Array = np.sqrt((beyond**2 - predictions.spread**2).clip(0))
    return widths


def ninetieth(misses: Array) -> float:
    return float(np.nanquantile(misses, 0.9))


def half_width(group: Group, pooled: Pooled, is_users: bool, used: Array | None = None) -> float:
    """The 90th percentile of the held-out misses, drawn towards the pooled one where models are few."""
    used = np.ones(len(group.observations), bool) if used is None else used
    rows = [found for found, wanted in zip(group.observations, used, strict=True) if wanted]
    widths = needed_widths(group.model_out, group.measured_ms)[used]
    models = len({found.twin for found in rows}) * bool(np.isfinite(widths).any())
    own = models * ninetieth(widths) ** 2 if models else 0.0
    width = math.sqrt((own + _POOLED_WEIGHT * pooled.held_out**2) / (models + _POOLED_WEIGHT))
    if not is_users:  # the next board is another source, and the mean of few sources is itself unsure
        return math.hypot(width, pooled.between_sources / math.sqrt(len({found.timing.source for found in rows})))
    engine = rows[0].engine
    start = "fitted" if engine.runtime.parameters or engine.runtime.possibilities else "priors"
    counts, least = zip(*pooled.few[f"{family_of(engine)} {start}"], strict=True)
    return max(width, float(np.interp(len({(found.twin, found.plan.size_wh) for found in rows}), counts, least)))
