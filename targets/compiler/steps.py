"""What a program is made of. A routine is a computation at fixed shapes; a step applies one to storage."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from targets.compiler.views import View
from targets.errors import TargetError
from targets.graph.nodes import Shape

Pair = tuple[int, int]
ROUNDER = 1.5 * 2**23  # adding it to a float leaves the nearest integer in the low 22 bits


class UnsupportedError(TargetError):
    """The graph holds something that has no TVM kernel."""


class Operand(NamedTuple):
    dtype: str
    strides: Shape  # over the routine's axes


Argument = int | str | float  # an operand, an earlier term, or the number itself


class Term(NamedTuple):
    """One element-wise operation, in FP32."""

    name: str
    op: str
    arguments: tuple[Argument, ...]


SUM = "sum"  # what a routine's terms call its own result


def _mish(m: Any, a: Any) -> Any:
    """tanh(ln(1 + e)) = n / (n + 2), where n = e (e + 2)."""
    power = m.exp(m.minimum(a, 20.0))
    n = m.kept(power * (power + 2.0))
    return a * n / (n + 2.0)


def _rough_swish(m: Any, a: Any) -> Any:
    """max(a, 0) − t / (1 + eᵗ) at t = |a|, with a fitted cubic for the fourth root of eᵗ. It is within 0.0006,
    far less than a step of INT8, and takes half of the operations.
    """
    t = m.kept(m.absolute(a))
    root = m.kept(((t * 0.00477031 + 0.02487797) * t + 0.25499502) * t + 1.0)
    square = m.kept(root * root)
    return m.maximum(a, 0.0) - t / (square * square + 1.0)


def _erf(m: Any, a: Any) -> Any:
    """Abramowitz and Stegun's 7.1.26: within 1.5e-7."""
    t = m.kept(1.0 / (m.absolute(a) * 0.3275911 + 1.0))
    series = ((((t * 1.061405429 - 1.453152027) * t + 1.421413741) * t - 0.284496736) * t + 0.254829592) * t
    return m.with_sign_of(a, 1.0 - series * m.exp(a * a, -1.0))


# `m` is the module of vector arithmetic, which only the compiler's process loads.
FORMULAS: dict[str, Callable[..., Any]] = {
    "Add": lambda m, a, b: a + b,
    "Sub": lambda m, a, b: a - b,
    "Mul": lambda m, a, b: a * b,
    "Div": lambda m, a, b: a / b,
    "Max": lambda m, a, b: m.maximum(a, b),
    "Min": lambda m, a, b: m.minimum(a, b),
    "Identity": lambda m, a: a,
    "Neg": lambda m, a: a * -1.0,
    "Abs": lambda m, a: m.absolute(a),
    "Reciprocal": lambda m, a: 1.0 / a,
    "Sqrt": lambda m, a: m.sqrt(a),
    "Relu": lambda m, a: m.maximum(a, 0.0),
    "PRelu": lambda m, a, slope: m.minimum(a, 0.0) * slope + m.maximum(a, 0.0),
    "Clip": lambda m, a, low, high: m.clamped(a, low, high),
    "HardSigmoid": lambda m, a, alpha, beta: m.clamped(a * alpha + beta, 0.0, 1.0),
    "HardSwish": lambda m, a: a * m.clamped(a * (1 / 6) + 0.5, 0.0, 1.0),
    "Sigmoid": lambda m, a: 1.0 / (1.0 + m.exp(a, -1.0)),
    "Swish": lambda m, a: a / (1.0 + m.exp(a, -1.0)),
    "Tanh": lambda m, a: 2.0 / (1.0 + m.exp(a, -2.0)) - 1.0,
    "Mish": _mish,
    "Erf": _erf,
    "Gelu": lambda m, a: a * (_erf(m, m.kept(a * 0.5**0.5)) * 0.5 + 0.5),
    "Exp": lambda m, a: m.exp(a),
    "Sin": lambda m, a: m.sin(a),
    "Cos": lambda m, a: m.cos(a),
    # These are not ONNX's. `Quantise` comes last, and its shift and limits include ROUNDER.
    "Affine": lambda m, a, factor, shift: a * factor + shift,
    "Quantise": lambda m, a, factor, shift, low, high: m.bits(m.clamped(a * factor + shift, low, high)),
    "RoughSwish": _rough_swish,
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
class Schedule:
    """How a product is cut up. A tile of sums is `rows` pixels by a panel of `columns` channels."""

    rows: int
    columns: int
    depth: int = 1  # input channels taken at once
    block: int = 1  # tiles that share a panel of filters while it is in the cache
    winograd: str = ""  # the form, whose patches then stand in place of pixels
    shares: int = 1  # threads that divide a Winograd block's panels among them
    tensor_cores: bool = False


@dataclass(frozen=True)
class Routine:
    """Operand 0 is written. The terms are applied to each result before it is stored."""

    shape: Shape
    operands: tuple[Operand, ...]
    terms: tuple[Term, ...]

    @property
    def is_copy(self) -> bool:
        return all(term.op == "Identity" for term in self.terms)


@dataclass(frozen=True)
class Map(Routine):
    """The terms alone, at each element. The last axis is the innermost."""


@dataclass(frozen=True)
class Softmax(Routine):
    """Of operand 1, along the last axis."""


@dataclass(frozen=True)
class Fold(Routine):
    """Operand 1, reduced along the last axis."""

    reduction: str  # `max` or `sum`


@dataclass(frozen=True)
class Window(Routine):
    """Each channel by itself, over image, row, column and channel: operand 1 pooled, or filtered by operand 2."""

    sliding: Sliding
    reduction: str  # `max`, `sum` or `filter`


@dataclass(frozen=True)
class Resample(Routine):
    """Operand 1 resized, over image, row, column and channel.

    Operand 2 lists the `taps` source rows of each row, then the source columns of each column. Operand 3 weighs them.
    """

    taps: int


@dataclass(frozen=True)
class Product(Routine):
    """A convolution or matrix product, over group, image, row, column and channel, of operands 1 and 2.

    Operand 2's strides are by group, panel and channel of the reduction.
    """

    sliding: Sliding
    depth: int
    schedule: Schedule


@dataclass(frozen=True)
class Step:
    kernel: int  # in the plan
    routine: Routine
    views: tuple[View, ...]  # by operand


def operands_of(*views: View) -> tuple[Operand, ...]:
    return tuple(Operand(view.dtype, view.strides) for view in views)
