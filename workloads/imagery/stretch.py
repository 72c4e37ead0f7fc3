"""From any bit depth to 8 bits, by one linear stretch for the whole scene that leaves its fill out."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from workloads.boxes import Array
from workloads.errors import WorkloadError

Pixels = tuple[Array, Array | None]  # rows × columns × bands, and which of them hold data (None: all)
Limits = tuple[float, float]  # the values shown as black and as white

# Narrow tails: the usual 2% would saturate exactly the small bright objects being sought.
PERCENTILES = (0.1, 99.9)
_LOW_FILLS = (-999, -9999, -32767, -32768, -99999, -(2**31))
_HIGH_FILLS = (9999, 32767, 65535, 99999, 2**31 - 1, 2**32 - 1)


@dataclass(frozen=True)
class Stretch:
    limits: Limits | None = None  # None leaves 8 bits alone
    fill: float | None = None  # a value that the file does not mark as fill

    def __post_init__(self) -> None:
        if self.limits and not -math.inf < self.limits[0] < self.limits[1] < math.inf:
            raise WorkloadError(f"a stretch runs from a lower value to a higher one, not {list(self.limits)}")

    @classmethod
    def over(cls, sample: Array, valid: Array | None) -> Self:
        """From a regular grid of the scene's pixels."""
        valid = np.isfinite(sample) if valid is None else np.isfinite(sample) & valid
        if valid.any() and (limits := _limits_of_bytes(sample[valid])):
            return cls(limits)
        fill = _unmarked_fill(sample, valid)
        values = sample[valid if fill is None else valid & (sample != fill).any(2, keepdims=True)].astype(np.float64)
        if not values.size:
            return cls((0.0, 1.0))
        if limits := _limits_of_bytes(values):
            return cls(limits, fill)
        low, high = np.percentile(values, PERCENTILES)
        if high <= low:  # an almost empty sky
            low, high = values.min(), values.max()
        return cls((float(low), float(high if high > low else low + max(1, abs(low)))), fill)

    def apply(self, values: Array, valid: Array | None = None) -> Array:
        """Fill becomes black."""
        if self.limits is None:
            return np.ascontiguousarray(values if valid is None else values * valid)
        result = np.empty(values.shape, np.uint8)
        for top in range(0, len(values), 64):  # in strips, so that no floating-point copy is scene-sized
            strip, levels = values[top : top + 64], result[top : top + 64]
            levels[:] = _table(self.limits)[strip] if values.dtype == np.uint16 else _levels(strip, self.limits)
            if self.fill is not None and self.fill > self.limits[0]:
                levels[(strip == self.fill).all(2)] = 0
        return result if valid is None else result * valid

    def __str__(self) -> str:
        fill = "" if self.fill is None else f", without the fill of {self.fill:g}"
        return f"values {self.limits[0]:g} to {self.limits[1]:g} stretched to 8 bits{fill}" if self.limits else ""


def _levels(values: Array, limits: Limits) -> Array:
    low, high = limits
    levels: Array = np.fmin(np.fmax(values, low, dtype=np.float64), high)  # NaN becomes `low`
    if values.dtype.kind == "f":
        levels[values == np.inf] = low
    levels -= low
    levels *= 255 / (high - low)
    return levels.round(out=levels)


@lru_cache(maxsize=8)
def _table(limits: Limits) -> Array:
    return _levels(np.arange(1 << 16), limits).astype(np.uint8)


def _limits_of_bytes(values: Array) -> Limits | None:
    """An 8-bit picture stored in a wider type, as it is or over the type's whole range, is still that picture."""
    low, high = float(values.min()), float(values.max())
    top = 1 if high <= 1 else 255 if high <= 255 else 65535
    if low < 0 or not top / 8 < high <= top:
        return None
    for some in (values[:: len(values) // 100 + 1], values):
        levels = some.astype(np.float32) * np.float32(255 / top)
        if np.abs(levels - levels.round()).max() > 1e-3:
            return None
    return 0.0, float(top)


def _unmarked_fill(sample: Array, valid: Array) -> float | None:
    """A value that pixels hold in every band, and that lies beyond all the other values.

    Zeros and high values may be shadow or glare, so they must hold a corner or much of the edge. No sensor gives -9999.
    """
    first, flat = sample[..., 0], (sample == sample[..., :1]).all(2) & valid.all(2)
    low_fills = first[flat & (np.isin(first, _LOW_FILLS) | (first < -1e30))][:1]
    corners = np.s_[[0, 0, -1, -1], [0, -1, 0, -1]]
    edges = (np.s_[0], np.s_[-1], np.s_[:, 0], np.s_[:, -1])
    on_edge, counts = np.unique(np.concatenate([first[edge][flat[edge]] for edge in edges]), return_counts=True)
    candidates = [*low_fills, *first[corners][flat[corners]], *on_edge[counts > sum(first.shape) / 10]]
    for fill in dict.fromkeys(candidates):
        rest = sample[valid & (sample != fill).any(2, keepdims=True)]
        if not rest.size or (low := float(rest.min())) == (high := float(rest.max())):
            continue
        # The sky around an object is zero too, but it fills most of the scene and the object fades into it.
        if fill == 0 and low >= 0 and (rest.size > sample.size / 4 or low > high / 50):
            return 0.0
        is_usual = fill < 0 or fill in _HIGH_FILLS
        if fill != 0 and max(low - float(fill), float(fill) - high) > (high - low) * (0.1 if is_usual else 2):
            return float(fill)  # saturation would leave no such gap
    return None
