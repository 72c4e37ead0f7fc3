"""What a program is made of. A routine is a computation at fixed shapes; a step applies one to storage."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from targets.compiler.isa import Tile
from targets.compiler.views import View
from targets.errors import TargetError
from targets.graph.network import Shape

Pair = tuple[int, int]
INT8_SCALE = 1 / 16  # of every activation. Real ones come from calibration, and change only constants.
REQUANTISE_BITS = 23


class UnsupportedError(TargetError):
    """The graph holds something that has no TVM kernel."""


class Operand(NamedTuple):
    dtype: str
    strides: Shape  # over the routine's axes


class Term(NamedTuple):
    """One element-wise operation. An `int` names an operand, a `str` an earlier term, a `float` itself."""

    name: str
    op: str
    arguments: tuple[int | str | float, ...]


SUM = "sum"  # what a routine's terms call its own result

# Each formula once, over `m`: TVM's vector expressions, or NumPy for INT8 tables.
FORMULAS: dict[str, Callable[..., Any]] = {
    "Add": lambda m, a, b: a + b,
    "Sub": lambda m, a, b: a - b,
    "Mul": lambda m, a, b: a * b,
    "Div": lambda m, a, b: a / b,
    "Max": lambda m, a, b: m.maximum(a, b),
    "Min": lambda m, a, b: m.minimum(a, b),
    "Identity": lambda m, a: a,
    "Relu": lambda m, a: m.maximum(a, 0.0),
    "LeakyRelu": lambda m, a, alpha: m.maximum(a, 0.0) + m.minimum(a, 0.0) * alpha,
    "Clip": lambda m, a, low, high: m.minimum(m.maximum(a, low), high),
    "HardSigmoid": lambda m, a, alpha, beta: m.minimum(m.maximum(a * alpha + beta, 0.0), 1.0),
    "HardSwish": lambda m, a: a * m.minimum(m.maximum(a * (1 / 6) + 0.5, 0.0), 1.0),
    "Sigmoid": lambda m, a: 1.0 / (1.0 + m.exp(a * -1.0)),
    "Swish": lambda m, a: a / (1.0 + m.exp(a * -1.0)),
    "Tanh": lambda m, a: 2.0 / (1.0 + m.exp(a * -2.0)) - 1.0,
    "Exp": lambda m, a: m.exp(a),
    "Sin": lambda m, a: m.sin(a),
    "Cos": lambda m, a: m.cos(a),
}


@dataclass(frozen=True)
class Sliding:
    """How a window moves over the source's rows and columns."""

    source_hw: Pair
    taps: Pair = (1, 1)
    stride: Pair = (1, 1)
    pad: Pair = (0, 0)
    dilation: Pair = (1, 1)


@dataclass(frozen=True)
class Routine:
    """Operand 0 is written. The terms are applied to each result before it is stored."""

    shape: Shape
    operands: tuple[Operand, ...]
    terms: tuple[Term, ...]


@dataclass(frozen=True)
class Map(Routine):
    """The terms alone, at each element. The last axis is the innermost."""


@dataclass(frozen=True)
class Softmax(Routine):
    """Of operand 1, along the last axis."""


@dataclass(frozen=True)
class Window(Routine):
    """Each channel by itself, over image, row, column and channel: operand 1 pooled, or filtered by operand 2."""

    sliding: Sliding
    reduction: str  # `max`, `sum` or `filter`


@dataclass(frozen=True)
class Product(Routine):
    """A convolution or matrix product, over group, image, row, column and channel, of operands 1 and 2.

    Operand 2's strides are by group, panel of `tile.columns` channels, and step of the reduction.
    """

    sliding: Sliding
    depth: int
    tile: Tile
    winograd: bool = False


@dataclass(frozen=True)
class Step:
    kernel: int  # in the kernel list; −1 for the copies in and out
    routine: Routine
    views: tuple[View, ...]  # by operand


def operands_of(*views: View) -> tuple[Operand, ...]:
    return tuple(Operand(view.dtype, view.strides) for view in views)
