"""From any bands and bit depth to 8-bit RGB, by one linear stretch for the whole scene."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from workloads.boxes import Array
from workloads.errors import WorkloadError

# Narrow tails: the usual 2% would saturate exactly the small bright objects being sought.
PERCENTILES = (0.1, 99.9)
_SAMPLED_PIXELS = 4_000_000


def choose_bands(count: int, bands: Sequence[int] | None, name: str) -> tuple[int, ...]:
    chosen = tuple(bands or ((1, 2, 3) if count >= 3 else (1,)))
    if len(chosen) not in (1, 3) or not all(1 <= band <= count for band in chosen):
        raise WorkloadError(f"{name}: choose one or three of its bands 1 to {count}, not {list(chosen)}")
    return chosen * (3 // len(chosen))


def sampling_step(width: int, height: int) -> int:
    return math.ceil(math.sqrt(width * height / _SAMPLED_PIXELS))


@dataclass(frozen=True)
class Stretch:
    limits: tuple[float, float] | None  # the values shown as black and white; None leaves 8 bits alone
    nodata: float | None = None

    @classmethod
    def over(cls, dtype: np.dtype[Any], sample: Callable[[], Array], nodata: float | None = None) -> Self:
        if dtype == np.uint8:
            return cls(None)
        values = sample()
        values = values[np.isfinite(values) & (values != nodata)].astype(np.float64)
        if not values.size:
            return cls((0.0, 1.0), nodata)
        low, high = np.percentile(values, PERCENTILES)
        if high <= low:  # an almost empty sky
            low, high = values.min(), values.max()
        return cls((float(low), float(high if high > low else low + 1)), nodata)

    def apply(self, pixels: Array) -> Array:
        if self.limits is None:
            return pixels
        low, high = self.limits
        result = np.empty(pixels.shape, np.uint8)
        for top in range(0, len(pixels), 256):  # in strips, so that no floating-point copy is scene-sized
            strip = pixels[top : top + 256]
            scaled = (strip.astype(np.float32) - low) * (255 / (high - low)) + 0.5
            result[top : top + 256] = np.where(np.isnan(scaled) | (strip == self.nodata), 0, scaled).clip(0, 255)
        return result

    def describe(self, bands: Sequence[int], count: int) -> str:
        parts = []
        if count > 1 and (count != 3 or tuple(bands) != (1, 2, 3)):
            parts.append(f"bands {', '.join(map(str, bands))} of {count} as red, green, blue")
        if self.limits:
            parts.append(f"values {self.limits[0]:g} to {self.limits[1]:g} stretched to 8 bits")
        return "; ".join(parts)
