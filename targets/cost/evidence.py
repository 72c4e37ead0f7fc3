"""How far a prediction can be trusted: what it was fitted to, and each step that leads from there to it."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, Self

from targets.chips.engine import Engine
from targets.chips.spec import FitSummary
from targets.chips.store import DATA
from targets.plan import Plan

Basis = Literal["calibrated", "proxy", "datasheet"]  # strongest first
Step = Literal["clock", "precision", "batch", "sibling"]
POOLED_PATH = DATA / "pooled-errors.json"
MATTERS_SHARE = 0.25  # a part with less of the time widens the interval but does not set the grade
_WIDENING_PER_DOUBLING = 0.06  # assumed, beyond the timed sizes
_LEAST_DOUBLINGS = 0.25  # another power mode is a step, even where its peak rates are the same


@dataclass(frozen=True)
class Pooled:
    """Half-widths of 90% intervals, as natural logarithms, over all the published timings."""

    held_out: float
    between_sources: float
    unfitted: float
    steps: dict[str, dict[Step, float]]  # for GPUs and for the rest; a clock's or batch's is for one doubling
    few: dict[str, list[tuple[int, float]]]  # by the number of a user's timings, from a fit and from the priors

    def step(self, engine: Engine, step: Step) -> float:
        return self.steps[family_of(engine)][step]


@dataclass(frozen=True)
class Evidence:
    basis: Basis
    interval: float
    extrapolates: tuple[str, ...] = ()
    skew: float = 0.0  # how much further the interval reaches on one side; below zero, on the fast one

    def widened(self, by: float) -> Self:
        return replace(self, interval=math.hypot(self.interval, by)) if by else self

    def reaching(self, ratio: float) -> Self:
        """For a network so near a dataflow chip's limit that it may take either number of contexts."""
        return replace(self, skew=math.log(ratio), extrapolates=(*self.extrapolates, "near the limit of one context"))


@dataclass(frozen=True)
class Estimate:
    latency_ms: float
    low_ms: float
    high_ms: float
    basis: Basis
    extrapolates: tuple[str, ...]


@cache
def pooled_errors() -> Pooled:
    return Pooled(**json.loads(POOLED_PATH.read_bytes()))


def family_of(engine: Engine) -> str:
    return "gpu" if engine.unit.kind == "gpu" else "other"


def unfitted() -> Evidence:
    return Evidence("datasheet", pooled_errors().unfitted)


def steps_from(fit: FitSummary, engine: Engine, batch: int) -> dict[Step, float]:
    """Each way in which this run differs from those that were timed, and by how many doublings."""
    steps: dict[Step, float] = {"sibling": 1.0} if fit.sibling else {}
    precisions, modes = zip(*(setting.split("/", 1) for setting in fit.settings), strict=True)
    if engine.precision not in precisions:
        steps["precision"] = 1.0
    timed = fit.rates or [  # format 1 did not store them
        Engine.of(engine.chip, engine.unit_name, None, name).rates
        for name, mode in engine.chip.power_modes.items()
        if name in modes and engine.unit_name in mode.clock_mhz
    ]
    tops, gb_per_s = engine.rates
    apart = min((max(abs(math.log2(tops / a)), abs(math.log2(gb_per_s / b))) for a, b in timed), default=1.0)
    if apart > 0.01 or engine.power_mode not in modes:
        # Siblings differ in their rates anyway, so that step's error covers the first doubling.
        steps["clock"] = max(apart - bool(fit.sibling), _LEAST_DOUBLINGS)
    if beyond := _doublings(math.ceil(batch / engine.unit.batch_align) * engine.unit.batch_align, fit.batch):
        steps["batch"] = beyond
    return steps


def stepped(fit: FitSummary, steps: dict[Step, float], engine: Engine, pooled: Pooled) -> float:
    """Errors of separate steps, and of each doubling within one, add as independent errors do."""
    widths = [pooled.step(engine, step) * math.sqrt(count) for step, count in steps.items()]
    if steps.keys() & {"clock", "sibling"}:  # no source has timed this, so agreement among them no longer helps
        widths.append(pooled.between_sources * math.sqrt(1 - 1 / fit.sources))
    return min(math.hypot(fit.interval, *widths), max(fit.interval, pooled.unfitted))  # never worse than no fit


def evidence_for(engine: Engine, plan: Plan) -> Evidence:
    fit, pooled = engine.runtime.fit, pooled_errors()
    if fit is None:
        return unfitted()
    steps = steps_from(fit, engine, plan.batch)
    sizes = {"GMACs": (plan.macs / 1e9, fit.gmacs), "megapixels": (math.prod(plan.size_wh) / 1e6, fit.megapixels)}
    doublings = max(_doublings(value, timed) for value, timed in sizes.values())
    if "batch" in steps:
        sizes["images a batch"] = (plan.batch, fit.batch)
    reasons = tuple(
        f"{_plain(value)} {name} (timed: {_plain(low)}{f' to {_plain(high)}' * (low != high)})"
        for name, (value, (low, high)) in sizes.items()
        if _doublings(value, (low, high))
    )
    interval = stepped(fit, steps, engine, pooled) + _WIDENING_PER_DOUBLING * min(doublings, 10)
    return Evidence("proxy" if steps.keys() - {"batch"} else fit.evidence, interval, reasons)


def fallback_evidence(engine: Engine, evidence: Evidence, fallback: Engine) -> Evidence:
    """Stray operators resemble no network that was timed on the fallback, but the main unit's may have had some."""
    fit, own = engine.runtime.fit, fallback.runtime.fit
    if fit and fit.fallback_interval:
        return Evidence("proxy", math.hypot(evidence.interval, fit.fallback_interval))
    return (
        Evidence("proxy", max(own.interval, pooled_errors().unfitted)) if own and not engine.chip.host else unfitted()
    )


def weakest(shares: Sequence[tuple[float, Evidence]]) -> Basis:
    total = sum(ms for ms, _ in shares)
    order: tuple[Basis, ...] = ("calibrated", "proxy", "datasheet")
    held = 0.0
    for basis in order[::-1]:
        held += sum(ms for ms, evidence in shares if evidence.basis == basis)
        if held >= MATTERS_SHARE * total:
            return basis
    return order[0]


def combined(latency_ms: float, shares: Sequence[tuple[float, Evidence]]) -> Estimate:
    """The parts' intervals are added in full, as if they all missed the same way."""
    scale = latency_ms / sum(ms for ms, _ in shares)
    low = scale * sum(ms * math.exp(min(e.skew, 0) - e.interval) for ms, e in shares)
    high = scale * sum(ms * math.exp(max(e.skew, 0) + e.interval) for ms, e in shares)
    reasons = tuple(dict.fromkeys(reason for _, evidence in shares for reason in evidence.extrapolates))
    return Estimate(latency_ms, low, high, weakest(shares), reasons)


def _plain(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _doublings(value: float, timed: tuple[float, float]) -> float:
    beyond = math.log2(max(value / max(timed[1], 1e-9), timed[0] / max(value, 1e-9), 1))
    return beyond if beyond > 0.01 else 0.0
