"""How far a prediction can be trusted: what it was fitted to, its interval, and whether it extrapolates."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

from targets.chips.engine import Engine
from targets.chips.store import DATA
from targets.graph.kernels import KernelList

Basis = Literal["calibrated", "proxy", "datasheet"]  # strongest first
POOLED_PATH = DATA / "pooled-errors.json"
MATTERS_SHARE = 0.25  # a part with less of the time widens the interval but does not set the grade
_WIDENING_PER_DOUBLING = 0.06  # assumed


@dataclass(frozen=True)
class Pooled:
    """Half-widths of 90% intervals, as natural logarithms, over all the built-in chips."""

    held_out: float
    between_sources: float
    unfitted: float


@dataclass(frozen=True)
class Evidence:
    basis: Basis
    interval: float
    extrapolates: tuple[str, ...] = ()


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


def unfitted() -> Evidence:
    return Evidence("datasheet", pooled_errors().unfitted)


def evidence_for(engine: Engine, kernels: KernelList | None) -> Evidence:
    """Without `kernels`, for the stray operators of a fallback, which resemble no timed network."""
    fit = engine.runtime.fit
    if fit is None or engine.setting not in fit.settings:
        return unfitted()
    if kernels is None:
        return Evidence(fit.evidence, max(fit.interval, pooled_errors().unfitted))
    sizes = {
        "GMACs": (kernels.macs / 1e9, fit.gmacs),
        "megapixels": (math.prod(kernels.size_wh) / 1e6, fit.megapixels),
        "images a batch": (kernels.batch, fit.batch),
    }
    doublings, reasons = 0.0, []
    for name, (value, (low, high)) in sizes.items():
        beyond = math.log2(max(value / max(high, 1e-9), low / max(value, 1e-9)))
        if beyond > 0.01:
            doublings = max(doublings, beyond)
            timed = f"{low:.3g}" if low == high else f"{low:.3g} to {high:.3g}"
            reasons.append(f"{value:.3g} {name} (timed: {timed})")
    return Evidence(fit.evidence, fit.interval + _WIDENING_PER_DOUBLING * min(doublings, 10), tuple(reasons))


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
    total = sum(ms for ms, _ in shares)
    low, high = (latency_ms * sum(ms * math.exp(sign * e.interval) for ms, e in shares) / total for sign in (-1, 1))
    reasons = tuple(dict.fromkeys(reason for _, evidence in shares for reason in evidence.extrapolates))
    return Estimate(latency_ms, low, high, weakest(shares), reasons)


def energy_mj(engine: Engine, latency_ms: float) -> float | None:
    """The power mode's whole budget for the whole time: an upper figure from the data sheet."""
    power_w = engine.chip.power_modes[engine.power_mode].power_w
    return None if power_w is None else power_w * latency_ms
