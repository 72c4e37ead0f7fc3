"""The fit that power, memory and the CPU's stages share: each measurement is a sum of positive terms."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares, nnls

DATA = Path(__file__).with_name("data")
Array = NDArray[np.float64]
Mask = NDArray[np.bool_]


LABELS = {
    "power": "Power",
    "power, in another mode": "Power in another mode",
    "power, of a sibling": "Power from a sibling chip",
    "power, from a label": "Power from a rating alone",
    "idle, from a label": "Idle power from a rating alone",
    "memory, by model": "Memory",
    "memory": "Memory in another program",
    "memory, of an unknown runtime": "Memory of an unmeasured runtime",
    "stages": "The CPU's stages",
    "stages on host": "Our own stages on this machine",
}


class Prior(NamedTuple):
    value: float
    # Standard deviations, as natural logarithms. Terms that name the same cause err together by that much.
    spreads: Mapping[Hashable, float]


class Sums[Key: Hashable]:
    """Log-normal priors on the terms, and a robust loss on the logarithm of each measurement."""

    def __init__(
        self,
        priors: Mapping[Key, Prior],
        rows: Sequence[Mapping[Key, float]],
        measured: Sequence[float],
        noise: float | Array,
    ) -> None:
        self._keys, self.measured = list(priors), np.array(measured, float)
        self._noise = np.broadcast_to(noise, len(measured))
        causes = list(dict.fromkeys(cause for prior in priors.values() for cause in prior.spreads))
        self._loading = np.array([[prior.spreads.get(cause, 0) for cause in causes] for prior in priors.values()])
        self._start = np.array([prior.value for prior in priors.values()])
        self._amounts = np.array([[row.get(key, 0) for key in priors] for row in rows])

    def solve(self, used: Mask | None = None) -> dict[Key, float]:
        return {key: float(f"{value:.4g}") for key, value in zip(self._keys, self._values(used), strict=True)}

    def predict(self, used: Mask | None = None) -> Array:
        predicted: Array = self._amounts @ self._values(used)
        return predicted

    def held_out(self, groups: Sequence[Hashable], wanted: Mask | None = None) -> Array:
        """Each wanted row, from a fit without its group. The others are NaN."""
        predicted = np.full(len(groups), np.nan)
        for part in parts_of(groups):
            if (asked := part if wanted is None else part & wanted).any():
                predicted[asked] = self.predict(~part)[asked]
        return predicted

    def _values(self, used: Mask | None) -> Array:
        used = np.ones(len(self.measured), bool) if used is None else used
        amounts, measured, noise = self._amounts[used], self.measured[used], self._noise[used]

        def values(causes: Array) -> Array:
            return np.asarray(self._start * np.exp((self._loading @ causes).clip(-12, 12)))

        def residuals(causes: Array) -> Array:
            return np.append(np.log(amounts @ values(causes) / measured) / noise, causes)

        def slopes(causes: Array) -> Array:
            parts = amounts * values(causes)
            return np.vstack([parts / (parts.sum(1) * noise)[:, None] @ self._loading, np.eye(len(causes))])

        start = np.zeros(self._loading.shape[1])
        return values(least_squares(residuals, start, slopes, loss="soft_l1", f_scale=2, ftol=1e-6).x)


def parts_of(groups: Sequence[Hashable]) -> list[Mask]:
    return [np.array([found == group for found in groups]) for group in dict.fromkeys(groups)]


def line_through(work: Array, measured: Array, groups: Sequence[Hashable], pools: Sequence[Hashable]) -> Array:
    """The baseline: a constant plus a multiple of `work`, fitted to the other groups of each row's pool."""
    predicted, columns = np.full(len(work), np.nan), np.column_stack([np.ones(len(work)), work / (work.max() or 1)])
    for pool in parts_of(pools):
        for part in parts_of(groups):
            if (rest := pool & ~part & np.isfinite(measured)).any() and (asked := pool & part).any():
                predicted[asked] = columns[asked] @ nnls(columns[rest] / measured[rest, None], np.ones(rest.sum()))[0]
    return predicted


def width_of(misses: Array) -> float:
    """What holds 90% of further misses: the 90th percentile, moved up as befits a small sample."""
    return float(np.quantile(misses, min(1, 0.9 * (len(misses) + 1) / len(misses))))


class Checked(NamedTuple):
    what: str
    source: str
    measured: float
    predicted: float
    baseline: float | None
    inside_interval: bool | None  # of the interval that the other groups' misses give


@dataclass(frozen=True)
class Check:
    name: str
    label: str
    left_out: str
    baseline: str
    error: float  # mean, as a share of the measurement
    baseline_error: float | None  # on the rows that the baseline can predict
    width: float
    inside_interval: float | None
    rows: tuple[Checked, ...]


def check_of(
    names: tuple[str, str, str],
    describe: Callable[[int], tuple[str, str]],
    groups: Sequence[Hashable],
    measured: Array,
    predicted: Array,
    baseline: Array | None = None,
    width: float | None = None,
) -> Check:
    """`names` are the check's, what it leaves out, and its baseline's. Rows that are NaN in `predicted` are skipped.

    Each row is held against `width`, or else against the width that the other groups' misses give.
    """
    misses, rows = np.abs(np.log(predicted / measured)), []
    known = np.isfinite(misses)
    for part in parts_of(groups):
        others = misses[known & ~part]
        for index in np.flatnonzero(known & part).tolist():
            plain = float(f"{baseline[index]:.4g}") if baseline is not None and math.isfinite(baseline[index]) else None
            inside = bool(misses[index] <= (width or width_of(others))) if len(others) else None
            rows.append(
                Checked(*describe(index), float(measured[index]), float(f"{predicted[index]:.4g}"), plain, inside)
            )

    def mean(values: Sequence[float]) -> float | None:
        return sum(values) / len(values) if values else None

    return Check(
        names[0],
        LABELS[names[0]],
        *names[1:],
        float(np.abs(predicted / measured - 1)[known].mean()),
        mean([abs(row.baseline / row.measured - 1) for row in rows if row.baseline is not None]),
        width_of(misses[known]),
        mean([row.inside_interval for row in rows if row.inside_interval is not None]),
        tuple(rows),
    )
