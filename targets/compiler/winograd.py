"""Winograd's minimal filtering (Lavin and Gray, 2016). Where its coefficients are whole, it is exact on integers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Transform = Callable[[Sequence[Any]], list[Any]]


@dataclass(frozen=True)
class Form:
    """Along one axis of a 3×3 convolution: `gain` × outputs = out_of(into(inputs) × (`filters` · taps))."""

    stride: int
    outputs: int
    gain: int
    filters: tuple[tuple[int, int, int], ...]  # any further points reuse the last
    into: Transform
    out_of: Transform
    for_integers: bool = True  # inputs of ±255 and taps of ±127 stay within 16 bits through both axes

    @property
    def points(self) -> int:
        return (self.outputs - 1) * self.stride + 3

    @property
    def power_of_two(self) -> int:
        """The part of both axes' gain that 32-bit arithmetic cannot divide out, and that so costs headroom."""
        return self.gain**2 & -(self.gain**2)

    @property
    def inverse(self) -> int:
        """Multiplying by it, modulo 2³², divides by the rest of the gain."""
        return int(np.uint32(pow(self.gain**2 // self.power_of_two, -1, 2**32)).astype(np.int32))


def _into_4(d: Sequence[Any]) -> list[Any]:
    """At 0, ±1, ±2 and ∞."""
    a, b, c, e = d[2] * -4 + d[4], d[1] * -4 + d[3], d[4] - d[2], d[3] - d[1]
    return [(d[0] - d[2]) * 4 + c, a + b, a - b, e * 2 + c, e * -2 + c, e * -4 + (d[5] - d[3])]


def _out_of_4(m: Sequence[Any]) -> list[Any]:
    a, b, c, d = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    return [m[0] + a + c, d * 2 + b, c * 4 + a, d * 8 + (m[5] * 4 + b)]


def _into_6(d: Sequence[Any]) -> list[Any]:
    """At 0, ±1, ±2, ±½ and ∞."""
    even = d[4] * -4.25 + (d[2] + d[6]), d[4] * -1.25 + (d[2] * 0.25 + d[6]), d[4] * -5.0 + (d[2] * 4.0 + d[6])
    shared = d[3] * -2.5
    odd = d[3] * -4.25 + (d[1] + d[5]), d[1] * 0.5 + (d[5] * 2.0 + shared), d[1] * 2.0 + (d[5] * 0.5 + shared)
    pairs = (value for a, b in zip(even, odd, strict=True) for value in (a + b, a - b))
    return [(d[4] - d[2]) * 5.25 + (d[0] - d[6]), *pairs, (d[3] - d[5]) * 5.25 + (d[7] - d[1])]


def _out_of_6(m: Sequence[Any]) -> list[Any]:
    a, b, c, d, e, f = m[1] + m[2], m[3] + m[4], m[5] + m[6], m[1] - m[2], m[3] - m[4], m[5] - m[6]
    inner = e * 2 + (f * 16 + d), b * 4 + (c * 8 + a), e * 8 + (f * 4 + d), b * 16 + (c * 2 + a)
    return [c * 32 + (m[0] + a + b), *inner, e * 32 + (m[7] + d + f)]


def _into_strided(d: Sequence[Any]) -> list[Any]:
    """The even inputs meet the outer taps, at 0, ±1, 2 and ∞. The odd ones meet the middle tap as they are."""
    a, b, c, e, f = d[::2]
    outer = e - b
    return [(a - c) * 2 + outer, b * -2 + (e - c), (b - c) * 2 + (e - c), outer, outer * -2 + (f - c), *d[1::2]]


def _out_of_strided(m: Sequence[Any]) -> list[Any]:
    a, b = m[1] + m[2], m[1] - m[2]
    return [m[0] + m[5] + a + m[3], m[3] * 2 + (b + m[6]), m[3] * 4 + (a + m[7]), m[3] * 8 + (b + m[4] + m[8])]


_FILTERS_6 = ((180, 0, 0), (-40, -40, -40), (-40, 40, -40), (2, 4, 8), (2, -4, 8), (4, 2, 1), (4, -2, 1), (0, 0, 180))
FORMS = {
    # 16 products in place of 36, with fewer filters to fetch than the next: for small maps.
    "2x2": Form(
        1,
        2,
        2,
        ((2, 0, 0), (1, 1, 1), (1, -1, 1), (0, 0, 2)),
        lambda d: [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]],
        lambda m: [m[0] + m[1] + m[2], m[1] - m[2] + m[3]],
    ),
    # 36 in place of 144.
    "4x4": Form(1, 4, 24, ((6, 0, 0), (-4, -4, -4), (-4, 4, -4), (1, 2, 4), (1, -2, 4), (0, 0, 6)), _into_4, _out_of_4),
    # 64 in place of 324.
    "6x6": Form(1, 6, 180, _FILTERS_6, _into_6, _out_of_6, for_integers=False),
    # 81 in place of 144.
    "4x4, strided": Form(
        2, 4, 6, ((3, 0, 0), (-3, 0, -3), (-1, 0, 1), (1, 0, 2), (0, 0, 6), (0, 6, 0)), _into_strided, _out_of_strided
    ),
}
