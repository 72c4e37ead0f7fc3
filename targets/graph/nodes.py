"""A network in plain Python, before any size is chosen."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray
from onnx import TensorProto

from targets.errors import TargetError

Array = NDArray[Any]
Shape = tuple[int, ...]
# What following a node raises when it has the wrong operands or attributes.
MALFORMED = (ArithmeticError, AttributeError, LookupError, RuntimeError, StopIteration, TypeError, ValueError)
_EXACT_TYPES = (TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL)


class Value(NamedTuple):
    shape: Shape
    dtype: int = TensorProto.FLOAT
    data: Array | None = None  # only where some shape depends on it, unless the weights were asked for


class Scale(NamedTuple):
    """An INT8 tensor stands for step × (integer − zero), with integers from −128 to 127."""

    step: float
    zero: int

    @property
    def range(self) -> tuple[float, float]:
        return self.step * (-128 - self.zero), self.step * (127 - self.zero)


@dataclass(eq=False, slots=True)
class Node:
    name: str
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    is_constant: bool  # does not depend on the pixels, so a compiler folds it away
    decoding: bool = False  # comes after the last learned layer

    def __str__(self) -> str:
        return f"node {self.name!r} ({self.op})"


@dataclass(frozen=True, eq=False)
class Network:
    name: str
    opset: int
    image: str
    image_dims: Shape  # batch, channels, height, width; 0 where free
    outputs: tuple[str, ...]
    nodes: tuple[Node, ...] = field(repr=False)
    given: dict[str, Value] = field(repr=False)  # weights, constants and any further inputs
    variable: frozenset[str] = field(repr=False)  # tensors that depend on the inputs' values
    needed: frozenset[str] = field(repr=False)  # constants whose values are worked out
    stated_scales: dict[str, Scale] = field(repr=False)  # by the file's own Q/DQ pairs


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except TargetError:
        raise
    except MALFORMED as error:
        cause = " ".join(str(error.__cause__ or error).split())[:200]
        raise TargetError(f"{name}: its graph is damaged, so export it again ({cause})") from None


def plain_type(dtype: int) -> int:
    """Every type that holds activations is one type here, since the precision is chosen later."""
    return dtype if dtype in _EXACT_TYPES else TensorProto.FLOAT
