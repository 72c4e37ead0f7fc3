"""The two simple predictors that a cost model has to beat: left out by the same folds, with a scale for each source."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from targets.calibration.observations import Observation
from targets.graph.nodes import Array


def flops_plus_constant_ms(observations: Sequence[Observation], parts: Sequence[Array]) -> Array:
    """The time at the data sheet's peak times a factor, plus a constant, fitted for relative error."""
    peak_ms = np.array([found.plan.macs / found.engine.macs_per_ms for found in observations])
    return _held_out_ms(np.column_stack([peak_ms, np.ones(len(peak_ms))]), observations, parts)


def roofline_ms(observations: Sequence[Observation], parts: Sequence[Array]) -> Array:
    """Each kernel at the slower of peak compute and peak bandwidth, times one fitted factor."""
    times = []
    for found in observations:
        work, engine = found.plan.columns, found.engine
        moved = (work["read"] + work["written"] + work["weights"]) * engine.element_bytes
        times.append([np.maximum(work["macs"] / engine.macs_per_ms, moved / engine.dram_bytes_per_ms).sum()])
    return _held_out_ms(np.array(times), observations, parts)


def _held_out_ms(features: Array, observations: Sequence[Observation], parts: Sequence[Array]) -> Array:
    relative = features / np.array([[found.timing.latency_ms] for found in observations])
    source = np.unique([found.timing.source for found in observations], return_inverse=True)[1]
    result = np.full(len(features), np.nan)
    for part in (part for part in parts if not part.all()):
        scales, rows = np.ones(len(source)), np.bincount(source, ~part)
        for _ in range(4):  # the factors and the sources' scales in turn; each scale is drawn towards 1 by one row
            factors = nnls((relative * scales[:, None])[~part], np.ones((~part).sum()))[0]
            misses = np.log(relative @ factors)
            scales = np.exp(-np.bincount(source, ~part * (misses - misses[~part].mean())) / (rows + 1))[source]
        result[part] = (features @ factors * scales)[part]
    return result
