"""One inference: a plan's kernels priced on their units, with everything between them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Literal, get_args

import numpy as np

from targets.chips.engine import Engine
from targets.chips.spec import Possibility
from targets.cost.evidence import Estimate, Evidence, combined, evidence_for, fallback_evidence
from targets.cost.parameters import Tariff, tariff_for, tariff_of
from targets.cost.terms import OF_KERNELS, Part, busy_ms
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
    tariff: Tariff = field(repr=False)
    possible_ms: Array = field(repr=False)  # (possibilities, kernels)
    parts: Parts = field(repr=False)
    spread: float  # of the possibilities' times, as the half-width of an interval; the evidence includes it
    evidence: Evidence
    main_ms: float  # everything but the fallback's kernels
    fallback_ms: float
    call_ms: float  # of main_ms: a wait that holds no hardware
    transfer_ms: float  # of main_ms: hand-overs to and from the fallback
    loading_ms: float  # of main_ms: bringing in the image, and a dataflow chip's contexts

    @property
    def weights(self) -> Array:
        return self.tariff.weights

    @property
    def plan(self) -> Plan:
        return self.work.plan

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
        return self.tariff.mean((work.spilled_bytes + work.fetched_bytes).sum(-1, keepdims=True))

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
        times = [self.weights @ np.broadcast_to(self.parts[part], shape) for part in OF_KERNELS]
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
    return _price(plan, engine, tariff_for(engine, possibilities)) if possibilities else _as_filed(plan, engine)


@lru_cache(maxsize=256)
def _as_filed(plan: Plan, engine: Engine) -> Inference:
    return _price(plan, engine, tariff_of(engine))


def _price(plan: Plan, engine: Engine, tariff: Tariff) -> Inference:
    unit = engine.unit
    if unit.max_input_wh and not unit.takes(plan.size_wh):
        raise TargetError(
            f"{engine.chip.name}'s {engine.unit_name} takes inputs of at most "
            f"{unit.max_input_wh[0]}x{unit.max_input_wh[1]}, "
            f"not {plan.size_wh[0]}x{plan.size_wh[1]}; cut the scene into tiles"
        )
    work, away_ms = work_of(plan, engine, tariff)
    if unit.kind != "dataflow":
        return _priced(work, away_ms, tariff)
    odds = math.log(tariff.mean(tariff.charge(work, ["room"])["room"]) + 1e-9) / SPLIT_BLUR
    work.split = odds > 0
    likelier = _priced(work, away_ms, tariff)
    if abs(odds) > math.log(1 / _DOUBT - 1):
        return likelier
    other = _priced(replace(work, split=not work.split), away_ms, tariff)
    return replace(likelier, evidence=likelier.evidence.reaching(other.period_ms / likelier.period_ms))


def work_of(plan: Plan, engine: Engine, tariff: Tariff) -> tuple[Work, Array]:
    """The main unit's work, and the time of each kernel on the fallback."""
    away_ms, inside_ms = np.zeros(0), 0.0
    if plan.fallback:
        fallback = engine.on(plan.fallback)
        # A host's fit is of its own runtime, which a module's library does not use.
        theirs = tariff_of(fallback, fitted=not (engine.chip.host and plan.fallback == engine.chip.cpu))
        work = Work(plan, fallback, theirs.structure, away=True)
        away_ms = (theirs.weights[:, None] * _kernel_ms(theirs.charge(work, OF_KERNELS))).sum(0)
        inside_ms = float(away_ms @ (work["decoding"] == 0))
    return Work(plan, engine, tariff.structure, away_ms=inside_ms), away_ms


def _kernel_ms(parts: Parts) -> Array:
    result: Array = parts["fixed"] + busy_ms(parts["compute"], parts["memory"])
    return result


def _priced(work: Work, away_ms: Array, tariff: Tariff) -> Inference:
    parts, away = tariff.charge(work, (*OF_KERNELS, "away", "handover", "hold", "wait")), work.plan.columns["away"]
    possible_ms = np.empty((len(tariff.weights), len(away)))
    possible_ms[:, ~away] = here_ms = _kernel_ms(parts)
    there_ms: Amount = 0.0
    if len(away_ms):
        factor = parts["away"] / work.away_ms if work.away_ms and np.any(parts["away"]) else 1.0
        possible_ms[:, away] = away_ms = away_ms * np.where(work.plan.columns["decoding"][away], 1, factor)
        there_ms = away_ms.sum(-1, keepdims=True)
    held_ms = here_ms.sum(-1, keepdims=True) + parts["handover"] + parts["hold"]
    if work.link_byte_ms:  # a pipeline's interval is at least the time that its link takes, each way at once
        held_ms = np.maximum(held_ms, max(work.copied_bytes) * work.link_byte_ms)
    main_ms, spread = held_ms * work.unit.in_flight + parts["wait"], 0.0
    if len(tariff.weights) > 1:
        logs = np.log(main_ms + there_ms)
        spread = _Z90 * math.sqrt(tariff.mean((logs - tariff.mean(logs)) ** 2))
    times = (tariff.mean(ms) for ms in (main_ms, there_ms, main_ms - held_ms, parts["handover"], parts["hold"]))
    evidence = evidence_for(work.engine, work.plan).widened(spread)
    return Inference(work, tariff, possible_ms, parts, spread, evidence, *times)
