"""What a term is, and the list that the decorator adds each one to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from targets.cost.work import Amount, Work
from targets.graph.nodes import Array

# Of each kernel: compute, memory, fixed. Of an inference: time on the fallback, handing work over to it, other time
# that holds the unit, and a wait that holds nothing. `room` is no time, but the share of a dataflow chip that the
# network takes up.
Part = Literal["compute", "memory", "fixed", "away", "handover", "hold", "wait", "room"]
OF_KERNELS: tuple[Part, ...] = ("compute", "memory", "fixed")
Formula = Callable[[Work], Amount]


@dataclass(frozen=True)
class Term:
    name: str
    part: Part
    priors: Mapping[str, float]  # by the kind of unit
    formula: Formula
    like: str = ""  # a term whose parameter this one's is expected to be near, and stands in for it in an older fit

    @property
    def is_product(self) -> bool:
        """`int8_efficiency` and its like scale these for one precision."""
        return "matrix_efficiency" in (self.name, self.like)

    @property
    def power(self) -> int:
        return -1 if self.name.endswith("efficiency") else 1


TERMS: list[Term] = []


def term(part: Part, like: str = "", **priors: float) -> Callable[[Formula], Formula]:
    def listed(formula: Formula) -> Formula:
        TERMS.append(Term(formula.__name__, part, priors, formula, like))
        return formula

    return listed


@cache
def terms_of(kind: str) -> tuple[Term, ...]:
    return tuple(found for found in TERMS if kind in found.priors)


def busy_ms(compute_ms: Amount, memory_ms: Amount) -> Array:
    """Between a sum, where nothing overlaps, and a maximum, where everything does."""
    result: Array = np.sqrt(compute_ms * compute_ms + memory_ms * memory_ms)
    return result
