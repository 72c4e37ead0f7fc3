"""The most probable parameters for one structure: log-normal priors, and a robust loss on each timing's logarithm.

Besides the chip's parameters, a fit has two kinds that belong to a source of timings and never enter a prediction:
a scale for each source, and the cost of whatever it timed along with the network.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import get_args

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import OptimizeResult, least_squares

from targets.calibration.observations import Observation
from targets.chips.rules import Precision
from targets.chips.spec import Possibility
from targets.cost.inference import price, work_of
from targets.cost.parameters import PRECISION_FACTORS, priors_of, tariff_for
from targets.cost.terms import OF_KERNELS, Term, busy_ms, terms_of
from targets.graph.nodes import Array

# Standard deviations, as natural logarithms.
_EACH, _TOGETHER, _FIXED_TOGETHER, _PRECISION, _EXTRA, _SOURCE = 0.7, 1.0, 0.7, 0.25, 1.0, 0.15
_LIKE = 0.3
_FIRST_NOISE = 0.08

_SHARED_MISS = 0.5  # the variance of a miss that all of one model's timings share, over that of each one's own


@dataclass(frozen=True)
class Solution:
    parameters: dict[str, float]
    extras_ms: Array  # of each observation
    scales: Array  # of each observation's source, as a logarithm
    log_evidence: float  # how well this structure explains the timings, by Laplace's approximation


class Problem:
    """The unknowns are logarithms of factors on the starting values: terms, precisions, extras, then sources."""

    def __init__(self, observations: Sequence[Observation], start: Possibility, within_peaks: bool) -> None:
        """`within_peaks` keeps efficiencies under 1, for a chip file whose peaks are known to be the timed chip's."""
        engine = observations[0].engine
        given = priors_of(engine) | dict.fromkeys(PRECISION_FACTORS, 1.0) | start.parameters
        self._start = given | {t.name: given[t.like] for t in terms_of(engine.unit.kind) if t.like} | start.parameters
        listed = [term for term in terms_of(engine.unit.kind) if term.part != "room"]
        self._terms = sorted(listed, key=lambda term: term.part not in OF_KERNELS)
        self._measured_ms = np.array([found.timing.latency_ms for found in observations])
        kernels, whole, self._unfitted_ms = zip(*(self._amounts(found, start) for found in observations), strict=True)
        counts = [each.shape[1] for each in kernels]
        self._kernels, self._whole = np.hstack(kernels), np.array(whole)
        self._firsts = np.cumsum([0, *counts[:-1]])
        parts = np.array([term.part for term in self._terms[: len(self._kernels)]])
        self._compute, self._memory = parts == "compute", parts == "memory"
        self._products = np.flatnonzero([term.is_product for term in self._terms])
        self._precisions = np.equal.outer([found.engine.precision for found in observations], get_args(Precision))
        self._kernel_precision = np.repeat(self._precisions.argmax(1), counts)
        extras, families = np.array([found.extras_ms for found in observations]), [o.family for o in observations]
        # Each family is exported with its own NMS, so each adds to the common cost of launching it.
        by_family = extras[:, :1] * np.equal.outer(families, sorted(set(families))) / 2
        self._extras = np.hstack([extras, by_family[:, by_family.any(0)]])
        sources = [found.timing.source for found in observations]
        self._sources = np.equal.outer(sources, sorted(set(sources))).astype(float)
        models = [f"{found.twin} {found.timing.source}" for found in observations]
        self._same_model = np.equal.outer(models, models)
        sizes = (len(self._terms), len(PRECISION_FACTORS), self._extras.shape[1], self._sources.shape[1])
        self._splits = np.cumsum(sizes[:-1])
        rest = np.diag(np.repeat([_PRECISION, _EXTRA, _SOURCE], sizes[1:]) ** 2)
        self._whiten = np.linalg.inv(np.linalg.cholesky(block_diag(_covariance(self._terms), rest)))
        self._least, self._warm = np.full(sum(sizes), -np.inf), np.zeros(sum(sizes))
        for index, term in enumerate(self._terms):
            if within_peaks and _has_peak(term, engine.unit.kind):
                self._least[index] = math.log(self._start[term.name])
        if within_peaks and engine.unit.kind == "npu":  # nor by way of a precision's factor
            self._least[self._splits[0] : self._splits[1]] = -1e-6

    def solve(self, used: Array) -> Solution:
        """Fit to the observations marked in `used`."""
        # Scales are measured from their mean over these rows, so a prediction is for the average source.
        seen = self._sources * self._sources[used].any(0)
        centred = (seen - self._sources[used].mean(0)) * seen.any(1, keepdims=True)
        # One model's timings miss together, so many sizes of it count for less than as many models.
        same = self._same_model[used][:, used]
        count = same.sum(1, keepdims=True)
        apart = np.eye(len(same)) - same / count * (1 - 1 / np.sqrt(1 + count * _SHARED_MISS))
        logs, noise, rows = self._warm, _FIRST_NOISE / math.sqrt(1 + _SHARED_MISS), int(used.sum())
        first = noise
        for _ in range(2):  # the first pass tells how noisy these timings are
            result, at = self._minimise(logs, used, centred, apart / noise), noise
            logs, curvature = result.x, result.jac.T @ result.jac
            misses, data = result.fun[:rows] * noise, result.jac[:rows]
            freedom = rows - np.trace(np.linalg.solve(curvature, data.T @ data))
            noise = math.sqrt((misses @ misses + 2 * first**2) / (freedom + 2))
        if used.all():
            self._warm = logs  # only shortens the search for the folds' own optima
        terms, precisions, extras, scales = np.split(logs, self._splits)
        values = {term.name: log * term.power for term, log in zip(self._terms, terms, strict=True)}
        values |= {name: -log for name, log in zip(PRECISION_FACTORS, precisions, strict=True) if abs(log) > 1e-4}
        kept = {name: value for name, value in self._start.items() if name not in PRECISION_FACTORS or value != 1}
        return Solution(
            kept | {name: self._start[name] * math.exp(log) for name, log in values.items()},
            self._extras @ np.exp(extras),
            centred @ scales,
            -result.cost - rows * math.log(at) - np.linalg.slogdet(curvature)[1] / 2,
        )

    def _amounts(self, found: Observation, start: Possibility) -> tuple[Array, list[float], float]:
        """At the starting values: each kernel's terms, the whole inference's, and the decoding that no term scales."""
        work, away_ms = work_of(found.plan, found.engine, tariff_for(found.engine, [start]))
        if work.unit.kind == "dataflow":
            split = price(found.plan, found.engine, [start]).work.split if found.split is None else found.split
            work = replace(work, split=split)
        is_latency = found.timing.scope != "throughput"
        shares = {"wait": float(is_latency), "away": 1.0}
        held = work.unit.in_flight if is_latency else 1.0
        kernels, whole = [], []
        for term in self._terms:
            ms = term.formula(work) * self._start[term.name] ** term.power * shares.get(term.part, held)
            if term.part in OF_KERNELS:
                own = self._start[f"{found.engine.precision}_efficiency"] if term.is_product else 1
                kernels.append(np.append(ms / own, 0))  # so that a plan with no kernel on the unit still has a column
            else:
                whole.append(float(ms))
        return np.array(kernels), whole, away_ms.sum() - work.away_ms

    def _minimise(self, start: Array, used: Array, sources: Array, weights: Array) -> OptimizeResult:
        @lru_cache(1)
        def evaluate(point: bytes) -> tuple[Array, Array]:
            logs = np.frombuffer(point)
            predicted_ms, slopes = self._predict(logs)
            miss = weights @ (np.log(predicted_ms / self._measured_ms) + sources @ logs[self._splits[-1] :])[used]
            slopes = weights @ np.hstack([slopes / predicted_ms[:, None], sources])[used]
            # Pseudo-Huber, written as a residual: an odd timing pulls with a bounded force.
            root = np.sqrt(1 + (miss / 2) ** 2)
            shrink = np.sqrt(2 / (root + 1))
            jacobian = np.vstack([slopes / (root * shrink)[:, None], self._whiten])
            return np.append(miss * shrink, self._whiten @ logs), jacobian

        return least_squares(
            lambda x: evaluate(x.tobytes())[0],
            start,
            lambda x: evaluate(x.tobytes())[1],
            (self._least, np.inf),
            ftol=1e-5,
            xtol=1e-5,
        )

    def _predict(self, logs: Array) -> tuple[Array, Array]:
        """Milliseconds, and their derivatives by each logarithm but the sources'."""
        terms, precisions, extras, _ = np.split(np.exp(logs.clip(-12, 12)), self._splits)
        times = self._kernels * terms[: len(self._kernels), None]
        times[self._products] *= precisions[self._kernel_precision]
        compute, memory = self._compute @ times, self._memory @ times
        busy = busy_ms(compute, memory) + 1e-15
        times[self._compute] *= compute / busy
        times[self._memory] *= memory / busy
        by_term = np.hstack([np.add.reduceat(times, self._firsts, 1).T, self._whole * terms[len(times) :]])
        by_extra = self._extras * extras
        slopes = np.hstack([by_term, by_term[:, self._products].sum(1, keepdims=True) * self._precisions, by_extra])
        # The model is homogeneous, so its slopes add up to its value.
        return by_term.sum(1) + by_extra.sum(1) + self._unfitted_ms, slopes


def _has_peak(term: Term, kind: str) -> bool:
    """Whether its rate is a published limit. Winograd's short cut can pass a GPU's or a CPU's."""
    if kind == "gpu":
        return term.power < 0 and not (term.like and term.is_product)
    return term.is_product and kind != "cpu"


def _covariance(terms: Sequence[Term]) -> Array:
    """A unit that is slower than assumed tends to be so throughout, and likewise in its fixed costs."""
    rates = np.array([term.part in ("compute", "memory") for term in terms])
    fixed = np.array([term.part in ("fixed", "wait") for term in terms])
    shared: Array = np.outer(rates, rates) * _TOGETHER**2 + np.outer(fixed, fixed) * _FIXED_TOGETHER**2
    roots = [term.like or term.name for term in terms]
    own: Array = np.equal.outer(roots, roots) * _EACH**2 + np.diag([bool(term.like) for term in terms]) * _LIKE**2
    return shared + own


def significant(value: float) -> float:
    return float(f"{value:.4g}")
