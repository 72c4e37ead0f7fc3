"""The two simple predictors that a cost model has to beat, left out by the same folds."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from targets.calibration.observations import Observation
from targets.graph.kernels import Array


def flops_plus_constant_ms(observations: Sequence[Observation], parts: Sequence[Array]) -> Array:
    """The time at the data sheet's peak times a factor, plus a constant, fitted for relative error."""
    peak_ms = np.array([found.kernels.macs / found.engine.macs_per_ms for found in observations])
    return _held_out_ms(np.column_stack([peak_ms, np.ones(len(peak_ms))]), observations, parts)


def roofline_ms(observations: Sequence[Observation], parts: Sequence[Array]) -> Array:
    """Each kernel at the slower of peak compute and peak bandwidth, times one fitted factor."""
    times = []
    for found in observations:
        work, engine = found.kernels.columns, found.engine
        moved = (work["read"] + work["written"] + work["weights"]) * engine.element_bytes
        times.append([np.maximum(work["macs"] / engine.macs_per_ms, moved / engine.dram_bytes_per_ms).sum()])
    return _held_out_ms(np.array(times), observations, parts)


def _held_out_ms(features: Array, observations: Sequence[Observation], parts: Sequence[Array]) -> Array:
    relative = features / np.array([[found.timing.latency_ms] for found in observations])
    result = np.full(len(features), np.nan)
    for part in parts if len(parts) > 1 else ():
        result[part] = features[part] @ nnls(relative[~part], np.ones((~part).sum()))[0]
    return result
