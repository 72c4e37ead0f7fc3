"""The most probable parameters: log-normal priors, and a robust loss on the logarithm of each timing.

Besides the chip's parameters, a fit has terms that belong to a source of timings and never enter a
prediction: a scale for each source but the largest, and the cost of NMS where an engine may include it.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.optimize import OptimizeResult, least_squares

from targets.calibration.observations import Observation
from targets.chips.spec import Parameters
from targets.cost.terms import COMPUTE, FIXED, MEMORY, NORM, POWERS, TERMS, busy_ms, weights_of
from targets.graph.kernels import Array

# Standard deviations, as natural logarithms.
_EACH, _TOGETHER, _FIXED_TOGETHER, _PRECISION, _SOURCE, _NMS = 0.7, 1.0, 0.7, 0.3, 0.2, 1.0
_FIRST_NOISE = 0.08
_CALL, _NMS_CALL, _NMS_BOXES = len(TERMS), len(TERMS) + 1, len(TERMS) + 2


@dataclass(frozen=True)
class Solution:
    parameters: Parameters
    source_scales: list[float]  # logarithms
    plain_ms: Array  # every observation, as a user would be told it, plus NMS
    as_sourced_ms: Array  # the same, on its source's scale


class Problem:
    def __init__(self, observations: Sequence[Observation], prior: Parameters, within_peaks: bool = False) -> None:
        """`within_peaks` keeps every efficiency under 1, where the peaks are known to be the timed chip's."""
        self.observations, self._prior = observations, prior
        self.measured_ms = np.array([found.timing.latency_ms for found in observations])
        self._row = np.repeat(np.arange(len(observations)), [len(found.terms_ms) for found in observations])
        self._terms = np.vstack([found.terms_ms * weights_of(prior, found.engine.precision) for found in observations])
        self._elsewhere_ms = np.array([found.elsewhere_ms for found in observations])
        # NMS is taken to start as ten launches and one more read of the scores.
        self._per_call = np.array(
            [
                [
                    prior.call_us / 1e3,
                    *(
                        (found.timing.head == "nms")
                        * np.array(
                            [
                                10 * prior.launch_cycles / found.engine.clock_mhz / 1e3,
                                sum(found.kernels.results.values())
                                * found.engine.element_bytes
                                / found.engine.dram_bytes_per_ms,
                            ]
                        )
                    ),
                ]
                for found in observations
            ]
        )
        self._precisions = [name for name, _ in Counter(found.engine.precision for found in observations).most_common()]
        self._precision_of = np.array([self._precisions.index(found.engine.precision) for found in observations])
        sources = [source for source, _ in Counter(found.timing.source for found in observations).most_common()]
        self._in_source = np.array(
            [[found.timing.source == source for source in sources[1:]] for found in observations], float
        )
        self._first_source = _NMS_BOXES + 1 + len(self._precisions)
        # A unit that is slower than assumed tends to be so throughout, hence the shared variances.
        spreads = [
            *[_EACH] * (_CALL + 1),
            _NMS,
            _NMS,
            *[_PRECISION] * len(self._precisions),
            *[_SOURCE] * (len(sources) - 1),
        ]
        spreads[_NMS_BOXES + 1] = 1e-4  # the commonest precision's would only repeat matrix_efficiency
        covariance = np.diag(np.square(spreads))
        covariance[: FIXED.start, : FIXED.start] += _TOGETHER**2
        covariance[FIXED.start : _CALL + 1, FIXED.start : _CALL + 1] += _FIXED_TOGETHER**2
        self._whiten = np.linalg.inv(np.linalg.cholesky(covariance))
        self._least = np.full(len(spreads), -np.inf)
        if within_peaks:
            self._least[: len(TERMS)] = np.where(POWERS < 0, np.log([getattr(prior, name) for name in TERMS]), -np.inf)

    @property
    def prior_ms(self) -> Array:
        return self._predict(np.zeros(len(self._whiten)))[0]

    def solve(self, used: Array | None = None) -> Solution:
        """Fit to the observations marked in `used`, and predict all of them."""
        used = np.ones(len(self.measured_ms), bool) if used is None else used
        logs, noise = np.zeros(len(self._whiten)), _FIRST_NOISE
        for _ in range(2):  # the first pass tells how noisy these timings are
            result = self._minimise(logs, used, noise)
            logs = result.x
            misses = (
                np.log(self._predict(logs)[0] / self.measured_ms)[used]
                + (self._in_source @ logs[self._first_source :])[used]
            )
            data = result.jac[: used.sum()]
            freedom = used.sum() - np.trace(np.linalg.solve(result.jac.T @ result.jac, data.T @ data))
            noise = math.sqrt((misses @ misses + 2 * _FIRST_NOISE**2) / (freedom + 2))
        plain_ms, scales = self._predict(logs)[0], logs[self._first_source :]
        seen = self._in_source[used].any(0)
        return Solution(
            self._parameters(logs),
            scales[seen].tolist(),
            plain_ms,
            plain_ms * np.exp(self._in_source @ scales),
        )

    def _minimise(self, start: Array, used: Array, noise: float) -> OptimizeResult:
        @lru_cache(1)
        def evaluate(point: bytes) -> tuple[Array, Array]:
            logs = np.frombuffer(point)
            predicted_ms, slopes = self._predict(logs)
            miss = ((np.log(predicted_ms / self.measured_ms) + self._in_source @ logs[self._first_source :]) / noise)[
                used
            ]
            slopes = np.hstack([slopes / predicted_ms[:, None], self._in_source])[used] / noise
            # Pseudo-Huber, written as a residual: an odd timing pulls with a bounded force.
            root = np.sqrt(1 + miss**2)
            shrink = np.sqrt(2 / (root + 1))
            return np.append(miss * shrink, self._whiten @ logs), np.vstack(
                [slopes / (root * shrink)[:, None], self._whiten]
            )

        return least_squares(
            lambda x: evaluate(x.tobytes())[0],
            start,
            lambda x: evaluate(x.tobytes())[1],
            (self._least, np.inf),
            ftol=1e-6,
            xtol=1e-6,
        )

    def _predict(self, logs: Array) -> tuple[Array, Array]:
        """Milliseconds, and their derivatives by each logarithm but the sources'."""
        factors, count = np.exp(logs.clip(-12, 12)), len(self.measured_ms)
        times = self._terms * factors[: len(TERMS)]
        times[:, 0] *= factors[_NMS_BOXES + 1 + self._precision_of[self._row]]
        compute, memory = times[:, COMPUTE].sum(1), times[:, MEMORY].sum(1)
        busy = np.maximum(busy_ms(compute, memory), 1e-15)
        times[:, COMPUTE] *= ((compute / busy) ** (NORM - 1))[:, None]
        times[:, MEMORY] *= ((memory / busy) ** (NORM - 1))[:, None]
        slopes = np.column_stack(
            [
                *(np.bincount(self._row, column, count) for column in times.T),
                self._per_call * factors[_CALL : _NMS_BOXES + 1],
            ]
        )
        by_precision = slopes[:, :1] * (self._precision_of[:, None] == np.arange(len(self._precisions)))
        # The model is homogeneous, so its slopes add up to its value.
        return slopes.sum(1) + self._elsewhere_ms, np.hstack([slopes, by_precision])

    def _parameters(self, logs: Array) -> Parameters:
        values = {
            name: getattr(self._prior, name) * math.exp(log * power)
            for name, log, power in zip(TERMS, logs, POWERS, strict=False)
        }
        values["call_us"] = self._prior.call_us * math.exp(logs[_CALL])
        efficiency = dict(self._prior.precision_efficiency)
        for precision, log in zip(self._precisions[1:], logs[_NMS_BOXES + 2 :], strict=False):
            efficiency[precision] = significant(efficiency.get(precision, 1.0) * math.exp(-log))
        return Parameters(
            **{name: significant(value) for name, value in values.items()}, precision_efficiency=efficiency
        )


def significant(value: float) -> float:
    return float(f"{value:.4g}")
