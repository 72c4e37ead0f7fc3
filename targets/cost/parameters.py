"""The values that a unit's terms are priced with: one set for each structure that it may have."""

import itertools
from collections.abc import Sequence
from typing import get_args

import numpy as np

from targets.chips.engine import Engine
from targets.chips.rules import Precision
from targets.chips.spec import STRUCTURE, Possibility
from targets.cost.terms import terms_of
from targets.cost.work import Amount
from targets.errors import TargetError

PRECISION_FACTORS = tuple(f"{precision}_efficiency" for precision in get_args(Precision))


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


def structure_of(engine: Engine, possibilities: Sequence[Possibility]) -> dict[str, Amount]:
    choices = engine.unit.choices
    return {
        name: column([found.structure.get(name, choices[name][0]) for found in possibilities])
        if name in choices
        else getattr(engine.unit, name)
        for name in STRUCTURE
    }


def column(values: Sequence[float]) -> Amount:
    """A row for each possibility."""
    return values[0] if len(values) == 1 else np.array(values)[:, None]
