"""90% intervals that are as wide as the number of scenes and objects leaves them.

Objects of one scene share its light, sea and sensor, so they are worth fewer independent trials than their number.
How many fewer is measured from the spread between scenes. Few scenes, or few mistakes, cannot show that spread, so
an assumed one is mixed in and fades as they grow. The interval is then the exact one for that many trials.
"""

import math
from dataclasses import dataclass

import numpy as np

from workloads.boxes import Array

Interval = tuple[float, float]
_TAIL = 0.05
_ASSUMED_WEIGHT = 3  # the assumed spread counts as this many scenes
_ASSUMED_CORRELATION = 0.2  # between the fates of two objects in one scene
_ASSUMED_VARIATION = 1.0  # of the false-alarm rate between scenes: its variance over its squared mean


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


def share(value: float, variance: float, objects_by_scene: Array, objects: float | None = None) -> Estimate:
    """Clopper and Pearson's interval of a share. `variance` is a bootstrap's over scenes, or its equivalent."""
    from scipy.special import betaincinv

    counts = objects_by_scene[objects_by_scene > 0]
    objects = objects or float(counts.sum())
    assumed = 1 + _ASSUMED_CORRELATION * ((counts**2).sum() / counts.sum() * objects / counts.sum() - 1)
    seen = variance * objects / max(value * (1 - value), 1e-12)
    trials = objects / _inflation(seen, assumed, len(counts), objects * min(value, 1 - value))
    hits, misses = value * trials, (1 - value) * trials
    low = betaincinv(hits, misses + 1, _TAIL) if hits > 1e-9 else 0
    high = betaincinv(hits + 1, misses, 1 - _TAIL) if misses > 1e-9 else 1
    return Estimate(value, min(round(float(low), 6), value), max(round(float(high), 6), value))


def ratio(hits: Array, trials: Array) -> Estimate:
    """Of two counts in each scene."""
    value = float(hits.sum() / trials.sum())
    return share(value, float(((hits - value * trials) ** 2).sum() / trials.sum() ** 2), trials)


def rate(events: Array, exposure: Array) -> Estimate:
    """Garwood's interval of events for each unit of exposure, from both in each scene."""
    from scipy.special import gammaincinv

    count, total = float(events.sum()), float(exposure.sum())
    assumed = 1 + _ASSUMED_VARIATION * count * ((exposure / total) ** 2).sum()
    seen = ((events - count * exposure / total) ** 2).sum() / max(count, 1)
    inflation = _inflation(seen, assumed, len(events), count)
    low = gammaincinv(count / inflation, _TAIL) if count else 0
    high = gammaincinv(count / inflation + 1, 1 - _TAIL)
    return Estimate(count / total, float(low * inflation / total), float(high * inflation / total))


def is_clear(difference: float, resampled: Array, scenes: int) -> bool:
    """Whether zero lies outside the 90% interval of a difference, by Student's t on its bootstrap."""
    from scipy.special import stdtrit

    if scenes < 2:
        return False
    error = float(np.nanstd(resampled)) * math.sqrt(scenes / (scenes - 1))
    return bool(abs(difference) > stdtrit(scenes - 1, 1 - _TAIL) * error + 1e-9)


def _inflation(seen: float, assumed: float, scenes: int, events: float) -> float:
    """The variance over that of independent trials, raised as Korn and Graubard do for being itself estimated."""
    from scipy.special import ndtri, stdtrit

    weight = min(scenes - 1, events)
    seen *= scenes / max(scenes - 1, 1)
    mixed = (weight * seen + _ASSUMED_WEIGHT * assumed) / (weight + _ASSUMED_WEIGHT)
    return float(max(mixed, 1) * (stdtrit(scenes - 1 + _ASSUMED_WEIGHT, 1 - _TAIL) / ndtri(1 - _TAIL)) ** 2)
