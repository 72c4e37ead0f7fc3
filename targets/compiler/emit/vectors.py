"""Arithmetic on vector expressions, under NumPy's names."""

import math
from collections.abc import Sequence
from typing import Any

from tvm import tirx
from tvm.tirx.script import builder as T

Expr = Any

# 2ᶠ on [−½, ½], by interpolation at Chebyshev nodes: within 3e-7.
_EXP2 = (1.00000007, 0.693147188, 0.240221075, 0.0555035711, 0.00967603192, 0.00133908634)
# Adding it leaves the nearest integer in the low nine bits. It survives OpenCL's printing to seven digits.
_ROUNDER = 512 * 25_000.0
_MOST_POWER = 115.0  # keeps clear of both overflow and slow denormals

sin, cos, sqrt, absolute, kept = tirx.sin, tirx.cos, tirx.sqrt, tirx.abs, T.Bind


def lanes_of(value: Expr) -> int:
    return int(str(value.ty).partition("x")[2] or 1)


def dtype_of(value: Expr) -> str:
    return str(value.ty).partition("x")[0]


def typed(dtype: str, lanes: int) -> str:
    return dtype if lanes == 1 else f"{dtype}x{lanes}"


def splat(value: Expr, lanes: int) -> Expr:
    return value if lanes == 1 else tirx.Broadcast(value, lanes)


def constant(value: float, dtype: str, lanes: int) -> Expr:
    return splat(tirx.const(value, dtype), lanes)


def like(value: Expr, other: Expr) -> Expr:
    return constant(value, dtype_of(other), lanes_of(other)) if isinstance(value, int | float) else value


def cast(value: Expr, dtype: str) -> Expr:
    wanted = typed(dtype, lanes_of(value))
    return value if str(value.ty) == wanted else tirx.Cast(wanted, value)


def maximum(a: Expr, b: Expr) -> Expr:
    return tirx.Max(like(a, b), like(b, a))


def minimum(a: Expr, b: Expr) -> Expr:
    return tirx.Min(like(a, b), like(b, a))


def clamped(value: Expr, low: Expr, high: Expr) -> Expr:
    return minimum(T.Bind(maximum(T.Bind(value), low)), high)


def bits(value: Expr) -> Expr:
    return tirx.reinterpret(typed("int32", lanes_of(value)), T.Bind(value))


def with_sign_of(signed: Expr, size: Expr) -> Expr:
    size = T.Bind(size)
    return tirx.Select(signed < like(0.0, signed), size * -1.0, size)


def exp(x: Expr, factor: float = 1.0) -> Expr:
    """Of `factor` × x. The C library's would be called once for each lane."""
    lanes = lanes_of(x)
    power = T.Bind(clamped(T.Bind(x * (factor * math.log2(math.e))), -_MOST_POWER, _MOST_POWER))
    rounded = T.Bind(power + _ROUNDER)
    fraction = T.Bind(power - T.Bind(rounded - _ROUNDER))
    *lower, highest = _EXP2
    series = like(highest, x)
    for coefficient in reversed(lower):
        series = series * fraction + coefficient
    exponent = bits(rounded) << constant(23, "int32", lanes)
    return T.Bind(tirx.reinterpret(typed("float32", lanes), T.Bind(bits(series) + exponent)))


def joined(parts: Sequence[Expr]) -> Expr:
    lanes = sum(map(lanes_of, parts))
    return parts[0] if len(parts) == 1 else tirx.Shuffle(list(parts), list(range(lanes)))


def parted(value: Expr, count: int) -> list[Expr]:
    lanes = lanes_of(value) // count
    starts = range(0, lanes * count, lanes)
    return [value] if count == 1 else [tirx.Shuffle([value], list(range(start, start + lanes))) for start in starts]


def across(value: Expr, combine: Any) -> Expr:
    """All the lanes combined, by halves."""
    while lanes_of(value) > 1:
        value = combine(*parted(T.Bind(value), 2))
    return value
