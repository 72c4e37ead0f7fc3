"""One inference: a plan's kernels priced on their units, with everything between them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from targets.chips.engine import Engine
from targets.chips.spec import Possibility
from targets.cost.evidence import Estimate, Evidence, combined, evidence_for, fallback_evidence
from targets.cost.parameters import column, possibilities_of, structure_of
from targets.cost.terms import Part, busy_ms, terms_of
from targets.cost.work import Amount, Work
from targets.errors import TargetError
from targets.graph.nodes import Array
from targets.plan import Plan

Bound = Literal["compute", "memory", "launch", "fallback"]
Parts = dict[Part, Amount]

SPLIT_BLUR = 0.12  # assumed: how sharply the odds of several contexts rise with the logarithm of the room taken
_DOUBT = 0.1  # the other number of contexts enters the interval when it is likelier than this
_Z90 = 1.645


@dataclass(frozen=True, eq=False)
class Inference:
    """Each time is a weighted mean over the unit's possible structures."""

    work: Work = field(repr=False)
    weights: Array = field(repr=False)  # of the possibilities
    possible_ms: Array = field(repr=False)  # (possibilities, kernels)
    parts: Parts = field(repr=False)
    main_ms: float  # everything but the fallback's kernels
    fallback_ms: float
    call_ms: float  # of main_ms: a wait that holds no hardware
    transfer_ms: float  # of main_ms: hand-overs, copies over a link and the loading of contexts
    spread: float  # of the possibilities' times, as the half-width of an interval; the evidence includes it
    evidence: Evidence

    @property
    def plan(self) -> Plan:
        return self.work.plan

    @property
    def kernels(self) -> Plan:
        return self.plan

    @property
    def engine(self) -> Engine:
        return self.work.engine

    @property
    def fallback(self) -> Engine | None:
        return self.engine.on(self.plan.fallback) if self.plan.fallback else None

    @property
    def away(self) -> Array:
        return self.plan.columns["away"]

    @property
    def partitions(self) -> int:
        return len(self.plan.partitions)

    @property
    def period_ms(self) -> float:
        """For which a batch holds one engine of the unit: under full load, the interval between results."""
        return self.main_ms - self.call_ms

    @property
    def includes_copies(self) -> bool:
        return self.engine.copies_itself

    @cached_property
    def kernel_ms(self) -> Array:
        result: Array = self.weights @ self.possible_ms
        return result

    @cached_property
    def dram_bytes(self) -> float:
        """That the main unit moves."""
        work = self.work
        if work.unit.kind == "dataflow":  # its host's
            return float(sum(work.copied_bytes) + work.split * work["weight_bytes"].sum())
        return _mean(self.weights, (work.spilled_bytes + work.fetched_bytes).sum(-1, keepdims=True))

    @property
    def dram_ms(self) -> float:
        """For which the main unit keeps the chip's DRAM busy."""
        return min(self.dram_bytes / self.engine.shared_bytes_per_ms, self.period_ms)

    @property
    def busy_ms(self) -> dict[str, float]:
        return {self.plan.unit: self.period_ms} | ({self.plan.fallback: self.fallback_ms} if self.plan.fallback else {})

    @property
    def macs(self) -> dict[str, float]:
        away = float(self.plan.columns["macs"] @ self.away)
        return {self.plan.unit: self.plan.macs - away} | ({self.plan.fallback: away} if self.plan.fallback else {})

    def bounds(self) -> list[Bound]:
        """What takes most of each kernel's time."""
        shape, largest = (len(self.weights), len(self.work["rows"])), np.full(len(self.away), 3)
        times = [self.weights @ np.broadcast_to(self.parts[part], shape) for part in get_args(Part)[:3]]
        largest[~self.away] = np.argmax(times, 0)
        return [get_args(Bound)[index] for index in largest]

    def shares(self) -> list[tuple[float, Evidence]]:
        shares = [(self.main_ms, self.evidence)]
        if fallback := self.fallback:
            shares.append((self.fallback_ms, fallback_evidence(self.engine, self.evidence, fallback)))
        return shares

    def estimate(self) -> Estimate:
        return combined(self.main_ms + self.fallback_ms, self.shares())


def price(plan: Plan, engine: Engine, possibilities: Sequence[Possibility] | None = None) -> Inference:
    """With the chip file's parameters, unless a fit that is being checked gives others."""
    unit, possibilities = engine.unit, possibilities or possibilities_of(engine)
    if unit.max_input_wh and not unit.takes(plan.size_wh):
        raise TargetError(
            f"{engine.chip.name}'s {engine.unit_name} takes inputs of at most "
            f"{unit.max_input_wh[0]}x{unit.max_input_wh[1]}, "
            f"not {plan.size_wh[0]}x{plan.size_wh[1]}; cut the scene into tiles"
        )
    work, away_ms = work_of(plan, engine, possibilities)
    found = _priced(work, away_ms, possibilities)
    if unit.kind != "dataflow":
        return found
    room = _mean(found.weights, found.parts["room"])
    split = _priced(replace(work, split=True), away_ms, possibilities)
    likelier, other = (split, found) if room > 1 else (found, split)
    if abs(math.log(room)) / SPLIT_BLUR > math.log(1 / _DOUBT - 1):
        return likelier
    return replace(likelier, evidence=likelier.evidence.reaching(other.period_ms / likelier.period_ms))


def work_of(plan: Plan, engine: Engine, possibilities: Sequence[Possibility]) -> tuple[Work, Array]:
    """The main unit's work, and the time of each kernel on the fallback."""
    away_ms, inside_ms = np.zeros(0), 0.0
    if plan.fallback:
        fallback = engine.on(plan.fallback)
        likeliest = possibilities_of(fallback)[:1]
        work = Work(plan, fallback, structure_of(fallback, likeliest), away=True)
        away_ms = _kernel_ms(_parts(work, likeliest, get_args(Part)[:3]))
        inside_ms = float(away_ms @ (work["decoding"] == 0))
    return Work(plan, engine, structure_of(engine, possibilities), away_ms=inside_ms), away_ms


def _parts(work: Work, possibilities: Sequence[Possibility], wanted: Sequence[Part] = get_args(Part)) -> Parts:
    parts: Parts = dict.fromkeys(wanted, 0.0)
    first, own = possibilities[0].parameters, f"{work.engine.precision}_efficiency"
    for term in terms_of(work.unit.kind):
        if term.part in parts and (name := term.name if term.name in first else term.like) in first:
            values = [
                found.parameters[name] ** term.power / (found.parameters.get(own, 1) if term.is_product else 1)
                for found in possibilities
            ]
            parts[term.part] = parts[term.part] + term.formula(work) * column(values)
    return parts


def _kernel_ms(parts: Parts) -> Array:
    return parts["fixed"] + busy_ms(parts["compute"], parts["memory"])


def _priced(work: Work, away_ms: Array, possibilities: Sequence[Possibility]) -> Inference:
    parts, columns = _parts(work, possibilities), work.plan.columns
    weights = np.array([found.weight for found in possibilities])
    weights /= weights.sum()
    possible_ms, away = np.empty((len(weights), len(columns["away"]))), columns["away"]
    possible_ms[:, ~away] = here_ms = _kernel_ms(parts)
    factor = parts["away"] / work.away_ms if work.away_ms else 1.0
    possible_ms[:, away] = away_ms * np.where(columns["decoding"][away], 1, factor)
    # A pipeline's interval is at least the time that its link takes, each way at once.
    held_ms = np.maximum(here_ms.sum(-1, keepdims=True) + parts["hold"], max(work.copied_bytes) * work.link_byte_ms)
    main_ms = held_ms * work.unit.in_flight + parts["wait"]
    mean_ms, spread = _mean(weights, main_ms), 0.0
    if len(weights) > 1:
        logs = np.log(main_ms + possible_ms[:, away].sum(1, keepdims=True))
        spread = _Z90 * math.sqrt(_mean(weights, (logs - _mean(weights, logs)) ** 2))
    return Inference(
        work,
        weights,
        possible_ms,
        parts,
        mean_ms,
        float(weights @ possible_ms @ away),
        mean_ms - _mean(weights, held_ms),
        _mean(weights, parts["hold"]),
        spread,
        evidence_for(work.engine, work.plan).widened(spread),
    )


def _mean(weights: Array, values: Amount) -> float:
    """Of one value for each possibility, or one for all."""
    return float((weights * np.ravel(values)).sum())
