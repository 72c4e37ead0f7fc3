"""Timing a callable: the first call apart, then a warm-up, then the calls that count."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_MOST_RUNS = 2000


@dataclass(frozen=True)
class Timed:
    first_call_ms: float
    warm_up_runs: int
    samples_ms: tuple[float, ...]

    def percentile_ms(self, share: float) -> float:
        return float(np.percentile(self.samples_ms, share))


def time_calls(call: Callable[[], object], seconds: float = 2.0, least_runs: int = 10) -> Timed:
    return collect(lambda: once_ms(call), seconds, least_runs)


def once_ms(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return (time.perf_counter() - began) * 1e3


def collect(one_ms: Callable[[], float], seconds: float, least_runs: int) -> Timed:
    """From a callable that times itself, as a remote board does. A fifth as long again is warm-up."""

    def runs(budget_s: float, least: int) -> tuple[float, ...]:
        samples: list[float] = []
        deadline = time.perf_counter() + budget_s
        while len(samples) < least or (time.perf_counter() < deadline and len(samples) < _MOST_RUNS):
            samples.append(one_ms())
        return tuple(samples)

    return Timed(one_ms(), len(runs(seconds / 5, 1)), runs(seconds, least_runs))
