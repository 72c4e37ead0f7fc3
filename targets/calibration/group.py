"""The timings of one unit and runtime: fitted over every possible structure, and predicted as a user would be."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from targets.calibration.fit import Problem, significant
from targets.calibration.observations import Observation
from targets.chips.spec import Possibility
from targets.cost.inference import SPLIT_BLUR, price, work_of
from targets.cost.parameters import possibilities_of, tariff_for, unfitted_possibilities
from targets.cost.terms import terms_of
from targets.graph.nodes import Array

MAX_FOLDS = 64
_LEAST_WEIGHT = 0.01  # of a possibility that is kept
_ROOM_SPREAD = 1.0  # of the prior on each room term, as a natural logarithm


@dataclass(frozen=True)
class Fitted:
    possibilities: list[Possibility]  # the likeliest first
    extras_ms: Array
    scales: Array


@dataclass(frozen=True)
class Predictions:
    """One for each observation; NaN where none was made."""

    plain_ms: Array  # as a user is told, plus whatever else the row timed
    as_sourced_ms: Array  # the same, on its source's scale
    spread: Array  # of the possible structures, as the half-width of an interval
    skew: Array  # as in `Evidence`

    @classmethod
    def empty(cls, count: int) -> Predictions:
        return cls(*np.full((4, count), np.nan))


class Group:
    def __init__(
        self, observations: Sequence[Observation], from_priors: bool, starts: Sequence[Possibility] = ()
    ) -> None:
        """A published fit starts from the priors, to be reproducible; a user's from the chip file's parameters."""
        engine = observations[0].engine
        self.observations = observations
        self.measured_ms = np.array([found.timing.latency_ms for found in observations])
        self.starts = [*starts] or (unfitted_possibilities if from_priors else possibilities_of)(engine)
        self._within_peaks = from_priors  # a user may start from a slower chip's file

    @cached_property
    def whole(self) -> Fitted:
        return self._fit(np.ones(len(self.observations), bool))

    @cached_property
    def by_model(self) -> list[Array]:
        return folds([found.twin for found in self.observations])

    @cached_property
    def model_out(self) -> Predictions:
        return self.left_out(self.by_model)

    @property
    def unfitted_ms(self) -> Array:
        extras_ms = np.array([found.extras_ms.sum() for found in self.observations])
        return self.predict(Fitted(self.starts, extras_ms, 0 * extras_ms)).plain_ms

    def fit(self, used: Array) -> Fitted:
        return self.whole if self.whole and used.all() else self._fit(used)

    def left_out(self, parts: Sequence[Array]) -> Predictions:
        """Each part is predicted by a fit to all other observations."""
        result = Predictions.empty(len(self.observations))
        for part in parts:
            if not part.all():
                self.predict(self.fit(~part), part, result)
        return result

    def predict(self, fitted: Fitted, wanted: Array | None = None, into: Predictions | None = None) -> Predictions:
        result = into or Predictions.empty(len(self.observations))
        for index, found in enumerate(self.observations):
            if wanted is None or wanted[index]:
                inference = price(found.plan, found.engine, fitted.possibilities)
                result.plain_ms[index] = ms = found.timed_ms(inference) + fitted.extras_ms[index]
                result.as_sourced_ms[index] = ms * math.exp(fitted.scales[index])
                result.spread[index], result.skew[index] = inference.spread, inference.evidence.skew
        return result

    @cached_property
    def _problems(self) -> list[Problem]:
        return [Problem(self.observations, start, self._within_peaks) for start in self.starts]

    def _fit(self, used: Array) -> Fitted:
        solutions, room = [problem.solve(used) for problem in self._problems], self._room(used)
        weights = softmax([s.log_evidence + math.log(p.weight) for s, p in zip(solutions, self.starts, strict=True)])
        kept = [at for at in np.argsort(-weights) if weights[at] >= _LEAST_WEIGHT]
        possibilities = [
            Possibility.model_construct(
                weight=significant(weights[at] / weights[kept].sum()),
                structure=self.starts[at].structure,
                parameters={name: significant(value) for name, value in (solutions[at].parameters | room).items()},
            )
            for at in kept
        ]
        return Fitted(
            possibilities, weights @ [s.extras_ms for s in solutions], weights @ [s.scales for s in solutions]
        )

    @cached_property
    def _room_taken(self) -> dict[str, Array]:
        """By each term, at its starting value."""
        start, kind = self.starts[0], self.observations[0].engine.unit.kind
        terms = [term for term in terms_of(kind) if term.part == "room"]
        works = [work_of(o.plan, o.engine, tariff_for(o.engine, [start]))[0] for o in self.observations if terms]
        return {t.name: np.array([t.formula(work) for work in works]) * start.parameters[t.name] for t in terms}

    def _room(self, used: Array) -> dict[str, float]:
        """What fills a dataflow chip: a logistic fit to the networks that are known to take one context or several."""
        known = {
            (o.plan.name, o.engine.cores): at
            for at, o in enumerate(self.observations)
            if used[at] and o.split is not None
        }
        if not known:
            return {}
        shares = np.array([*self._room_taken.values()]).T[[*known.values()]]
        signs = np.array([1 if self.observations[at].split else -1 for at in known.values()]) / SPLIT_BLUR

        def loss(logs: Array) -> tuple[float, Array]:
            taken = shares * np.exp(logs)
            odds = signs * np.log(taken.sum(1))
            slope = -(expit(-odds) * signs / taken.sum(1)) @ taken + logs / _ROOM_SPREAD**2
            return np.logaddexp(0, -odds).sum() + logs @ logs / (2 * _ROOM_SPREAD**2), slope

        factors = np.exp(minimize(loss, np.zeros(shares.shape[1]), jac=True).x)
        return {name: self.starts[0].parameters[name] * f for name, f in zip(self._room_taken, factors, strict=True)}


def folds(labels: Sequence[str]) -> list[Array]:
    """Masks that each hold whole labels: one apiece, or several where there are more than `MAX_FOLDS`."""
    numbers = np.unique(labels, return_inverse=True)[1] % MAX_FOLDS
    return [numbers == number for number in range(numbers.max() + 1)]
