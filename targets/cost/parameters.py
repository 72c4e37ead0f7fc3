"""The values that a unit's terms are priced with: one set for each structure that it may have."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import get_args

import numpy as np

from targets.chips.engine import Engine
from targets.chips.rules import Precision
from targets.chips.spec import STRUCTURE, Possibility
from targets.cost.terms import Part, Term, terms_of
from targets.cost.work import Amount, Work
from targets.errors import TargetError
from targets.graph.nodes import Array

PRECISION_FACTORS = tuple(f"{precision}_efficiency" for precision in get_args(Precision))


@dataclass(frozen=True)
class Tariff:
    """A unit's parameters in one precision, laid out to price all its possible structures at once."""

    weights: Array
    structure: dict[str, Amount]
    factors: tuple[tuple[Term, Amount], ...]

    def charge(self, work: Work, wanted: Sequence[Part]) -> dict[Part, Amount]:
        parts: dict[Part, Amount] = dict.fromkeys(wanted, 0.0)
        for term, factor in self.factors:
            if term.part in parts:
                parts[term.part] = parts[term.part] + term.formula(work) * factor
        return parts

    def mean(self, values: Amount) -> float:
        """Of one value for each possibility, or one for all."""
        return float(values if isinstance(values, float) else (self.weights * values.ravel()).sum())


def priors_of(engine: Engine) -> dict[str, float]:
    return {found.name: found.priors[engine.unit.kind] for found in terms_of(engine.unit.kind)}


def unfitted_possibilities(engine: Engine) -> list[Possibility]:
    """Every structure that the chip file allows, equally likely, with the priors."""
    choices, priors = engine.unit.choices, priors_of(engine)
    return [
        Possibility.model_construct(structure=dict(zip(choices, values, strict=True)), parameters=priors)
        for values in itertools.product(*choices.values())
    ]


def possibilities_of(engine: Engine) -> list[Possibility]:
    """The fitted ones that the chip file still allows. A fit lacks any later term, whose cost its others took up."""
    runtime, unit = engine.runtime, engine.unit
    allowed = [found for found in runtime.possibilities if unit.allows(found.structure)]
    given = allowed[0].parameters if allowed else runtime.parameters
    known = [*(found.name for found in terms_of(unit.kind)), *PRECISION_FACTORS]
    if unknown := given.keys() - known:
        raise TargetError(
            f"{engine.chip.name}'s {engine.unit_name} has no parameter {min(unknown)!r}; it has {', '.join(known)}"
        )
    if allowed:
        return allowed
    if runtime.possibilities:  # the file's structure was changed after the fit
        given = runtime.possibilities[0].parameters
    values = given if runtime.fit and given else priors_of(engine) | given
    return [
        Possibility.model_construct(structure=found.structure, parameters=values)
        for found in unfitted_possibilities(engine)
    ]


def tariff_for(engine: Engine, possibilities: Sequence[Possibility]) -> Tariff:
    choices, first, own = engine.unit.choices, possibilities[0].parameters, f"{engine.precision}_efficiency"
    structure = {name: getattr(engine.unit, name) for name in STRUCTURE} | {
        name: _column([found.structure.get(name, values[0]) for found in possibilities])
        for name, values in choices.items()
    }
    factors = []
    for term in terms_of(engine.unit.kind):
        if (name := term.name if term.name in first else term.like) in first:
            values = [
                found.parameters.get(name, first[name]) ** term.power / found.parameters.get(own, 1) ** term.is_product
                for found in possibilities
            ]
            factors.append((term, _column(values)))
    weights = np.array([found.weight for found in possibilities])
    return Tariff(weights / weights.sum(), structure, tuple(factors))


@lru_cache(maxsize=1024)
def tariff_of(engine: Engine, fitted: bool = True) -> Tariff:
    """From the chip file, or else from the priors."""
    return tariff_for(engine, (possibilities_of if fitted else unfitted_possibilities)(engine))


def _column(values: Sequence[float]) -> Amount:
    """A row for each possibility, unless they agree."""
    return values[0] if len(set(values)) == 1 else np.array(values)[:, None]
