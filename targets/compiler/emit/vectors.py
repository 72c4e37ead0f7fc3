"""Arithmetic on vector expressions, under NumPy's names."""

import math
from typing import Any

from tvm import tirx
from tvm.tirx.script import builder as T

Expr = Any

# 2ᶠ on [−½, ½], by interpolation at Chebyshev nodes: within 3e-7.
_EXP2 = (1.00000007, 0.693147188, 0.240221075, 0.0555035711, 0.00967603192, 0.00133908634)
# Adding it leaves the nearest integer in the low nine bits. It survives OpenCL's printing to seven digits.
_ROUNDER = 512 * 25_000.0
_EXP_LIMIT = 80.0  # keeps clear of both overflow and slow denormals

sin, cos = tirx.sin, tirx.cos


def lanes_of(value: Expr) -> int:
    return int(str(value.ty).partition("x")[2] or 1)


def typed(dtype: str, lanes: int) -> str:
    return dtype if lanes == 1 else f"{dtype}x{lanes}"


def splat(value: Expr, lanes: int) -> Expr:
    return value if lanes == 1 else tirx.Broadcast(value, lanes)


def constant(value: float, dtype: str, lanes: int) -> Expr:
    return splat(tirx.const(value, dtype), lanes)


def like(value: Expr, other: Expr) -> Expr:
    return (
        constant(value, str(other.ty).partition("x")[0], lanes_of(other)) if isinstance(value, int | float) else value
    )


def cast(value: Expr, dtype: str) -> Expr:
    wanted = typed(dtype, lanes_of(value))
    return value if str(value.ty) == wanted else tirx.Cast(wanted, value)


def maximum(a: Expr, b: Expr) -> Expr:
    return tirx.Max(like(a, b), like(b, a))


def minimum(a: Expr, b: Expr) -> Expr:
    return tirx.Min(like(a, b), like(b, a))


def clamped(value: Expr, low: Expr, high: Expr) -> Expr:
    return minimum(T.Bind(maximum(value, low)), high)


def exp(x: Expr) -> Expr:
    """The C library's would be called once for each lane."""
    lanes = lanes_of(x)
    power = T.Bind(clamped(T.Bind(x), -_EXP_LIMIT, _EXP_LIMIT) * math.log2(math.e))
    rounded = T.Bind(power + _ROUNDER)
    fraction = T.Bind(power - T.Bind(rounded - _ROUNDER))
    series = like(_EXP2[-1], x)
    for coefficient in _EXP2[-2::-1]:
        series = series * fraction + coefficient
    bits = tirx.reinterpret(typed("int32", lanes), T.Bind(series))
    exponent = tirx.reinterpret(typed("int32", lanes), rounded) << constant(23, "int32", lanes)
    return tirx.reinterpret(typed("float32", lanes), T.Bind(bits + exponent))


def across(value: Expr, combine: Any) -> Expr:
    """All the lanes combined, by halves."""
    while (lanes := lanes_of(value)) > 1:
        value = T.Bind(value)
        value = combine(*(tirx.Shuffle([value], list(half)) for half in (range(lanes // 2), range(lanes // 2, lanes))))
    return value
