"""Tensors as strided views of storage, so that splitting, transposing and most reshaping copy nothing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from targets.graph.nodes import Array, Shape

Space = Literal["arena", "constants", "image", "results"]
CHANNELS_LAST = (0, 2, 3, 1)


class Format(NamedTuple):
    """How numbers are stored. With a step, they are integers from `low` to `low` + 255: step × (integer − zero)."""

    dtype: str
    step: float = 0.0
    zero: float = 0.0
    low: int = 0


FLOAT = Format("float32")


@dataclass(eq=False)
class Storage:
    space: Space
    elements: int
    format: Format
    data: Array | None = field(default=None, repr=False)  # of a constant, until the program is laid out
    start: int = 0  # bytes into its space, once laid out

    @property
    def item_bytes(self) -> int:
        return np.dtype(self.format.dtype).itemsize


@dataclass(frozen=True)
class View:
    storage: Storage
    shape: Shape
    strides: Shape  # in elements
    offset: int = 0

    @classmethod
    def new(cls, space: Space, shape: Shape, form: Format, order: Sequence[int] | None = None, lanes: int = 1) -> Self:
        """`order` lists the axes from outermost to innermost, which is padded to whole vectors."""
        strides, step = [0] * len(shape), 1
        for position, axis in enumerate(reversed(order or range(len(shape)))):
            strides[axis] = step
            step *= shape[axis] if position else rounded_up(shape[axis], lanes)
        return cls(Storage(space, step, form), shape, tuple(strides))

    @classmethod
    def constant(cls, data: Array) -> Self:
        view = cls.new("constants", data.shape, Format(data.dtype.name))
        view.storage.data = data
        return view

    @property
    def format(self) -> Format:
        return self.storage.format

    @property
    def dtype(self) -> str:
        return self.storage.format.dtype

    @property
    def start(self) -> int:
        """Bytes into its space."""
        return self.storage.start + self.offset * self.storage.item_bytes

    @property
    def order(self) -> Shape:
        return tuple(sorted(range(len(self.shape)), key=lambda axis: (self.shape[axis] > 1, -self.strides[axis])))

    def is_dense_along(self, axis: int) -> bool:
        return self.strides[axis] == 1 or self.shape[axis] == 1

    def transposed(self, axes: Sequence[int]) -> Self:
        return replace(
            self, shape=tuple(self.shape[axis] for axis in axes), strides=tuple(self.strides[axis] for axis in axes)
        )

    def sliced(self, axis: int, start: int, count: int, step: int = 1) -> Self:
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = count, strides[axis] * step
        return replace(
            self, shape=tuple(shape), strides=tuple(strides), offset=self.offset + start * self.strides[axis]
        )

    def broadcast(self, shape: Shape) -> Self:
        own = (stride * (size > 1) for size, stride in zip(self.shape, self.strides, strict=True))
        return replace(self, shape=shape, strides=(0,) * (len(shape) - len(self.shape)) + tuple(own))

    def reshaped(self, shape: Shape) -> Self | None:
        """None where the elements would have to move. NumPy decides, on an array that is never read."""
        try:
            strides = (
                np.lib.stride_tricks.as_strided(np.zeros(1, np.int8), self.shape, self.strides)
                .reshape(shape, copy=False)
                .strides
            )
        except ValueError:
            return None
        return replace(self, shape=shape, strides=strides)


def rounded_up(count: int, step: int) -> int:
    return math.ceil(count / step) * step
