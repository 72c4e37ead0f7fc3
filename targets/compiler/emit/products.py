"""Convolutions and matrix products, as tiles of sums held in registers. No patch of the input is ever copied."""

import math
from collections.abc import Callable
from typing import Any

from tvm import tirx
from tvm.tirx.script import builder as T

from targets.compiler.emit.frame import Frame, only_if
from targets.compiler.emit.vectors import Expr, constant, splat, typed
from targets.compiler.steps import Product, Sliding
from targets.compiler.views import rounded_up

_BLOCK_TILES = 16  # that share a panel of filters while it is in the cache


class Sums:
    """`rows` pixels by one panel of channels."""

    def __init__(self, frame: Frame, routine: Product, rows: int) -> None:
        self.frame, self.rows, self.tile, self.lanes = frame, rows, routine.tile, frame.isa.lanes
        self.raw = routine.operands[2].dtype == "int8"
        self.dtype = "int32" if self.raw else "float32"
        self.step_stride = routine.operands[2].strides[2]
        self.columns = range(0, self.tile.columns, self.lanes)
        self.values = frame.local(rows * self.tile.columns, self.dtype)
        for start in range(0, rows * self.tile.columns, self.lanes):
            T.buffer_store(self.values, constant(0, self.dtype, self.lanes), [frame.span(start, self.lanes)])

    def add(self, depth: int, source: Callable[[int, Expr], Expr], filters: Expr) -> None:
        """The inner loop.

        `source` gives a row's value at a step, and `filters` is where the panel's first step lies.
        """
        frame, lanes, dotted = self.frame, self.lanes, self.tile.depth > 1
        words = frame.declare(2, "int32") if dotted else None
        with frame.loop(math.ceil(depth / self.tile.depth), rolled=True) as step:
            at = T.Bind((tirx.truncdiv(filters, frame.index(4)) if dotted else filters) + step * self.step_stride)
            weights = [
                T.Bind(
                    words[frame.span(at + start, lanes)]
                    if words is not None
                    else frame.load(2, at + start, lanes, raw=self.raw)
                )
                for start in self.columns
            ]
            for row in range(self.rows):
                value = T.Bind(splat(source(row, step), lanes))
                for start, weight in zip(self.columns, weights, strict=True):
                    span = frame.span(row * self.tile.columns + start, lanes)
                    total = (
                        self._dot(self.values[span], value, weight) if dotted else value * weight + self.values[span]
                    )
                    T.buffer_store(self.values, total, [span])

    def _dot(self, total: Expr, *words: Expr) -> Expr:
        intrinsic = self.frame.isa.dot
        factors = (
            words
            if "hexagon" in intrinsic
            else [tirx.reinterpret(typed("int8", 4 * self.lanes), word) for word in words]
        )
        return tirx.call_llvm_pure_intrin(typed("int32", self.lanes), intrinsic, total, *factors)

    def spill(self, buffer: Any, first: Expr) -> None:
        for start in range(0, self.rows * self.tile.columns, self.lanes):
            T.buffer_store(
                buffer, self.values[self.frame.span(start, self.lanes)], [self.frame.span(first + start, self.lanes)]
            )


def pixel_at(frame: Frame, routine: Product, flat: Expr, operands: list[int]) -> list[Expr]:
    """Image, row and column. Where these operands' pixels are evenly spaced, one long row saves the divisions."""
    _, images, height, width, _ = routine.shape
    strides = [routine.operands[index].strides for index in operands if len(routine.operands[index].strides) == 5]
    even = all(
        (height == 1 or y == x * width) and (images == 1 or n == x * width * height) for _, n, y, x, _ in strides
    )
    return [frame.index(0), frame.index(0), flat] if even else frame.unravel(flat, (images, height, width))


def source_pixel(frame: Frame, routine: Product, flat: Expr) -> list[Expr]:
    plain = routine.sliding == Sliding((routine.shape[2], routine.shape[3]))
    return pixel_at(frame, routine, flat, [1]) if plain else frame.unravel(flat, routine.shape[1:4])


def result_pixel(frame: Frame, routine: Product, flat: Expr) -> list[Expr]:
    return pixel_at(frame, routine, flat, [0, *range(3, len(routine.operands))])


def vectors_in(frame: Frame, routine: Product, panel: Expr) -> Expr:
    """The last panel may be partly padding."""
    each = routine.tile.columns // frame.isa.lanes
    return tirx.Min(frame.index(each), math.ceil(routine.shape[4] / frame.isa.lanes) - panel * each)


def emit_product(frame: Frame, routine: Product) -> None:
    groups, _, height, width, channels = routine.shape
    tile, sliding, lanes, pixels = routine.tile, routine.sliding, frame.isa.lanes, math.prod(routine.shape[1:4])
    rows = min(tile.rows, pixels)
    tiles = math.ceil(pixels / rows)
    blocks = math.ceil(tiles / _BLOCK_TILES)
    each, depth_stride = math.ceil(tiles / blocks), routine.operands[1].strides[4]
    words = frame.declare(1, "int32") if tile.depth > 1 else None
    with (
        frame.tasks([groups, blocks, math.ceil(channels / tile.columns), each]) as (group, block, panel, member),
        only_if(block * each + member < tiles),
    ):
        # The last tile steps back to end on the last pixel, and repeats a few results.
        first = T.Bind(tirx.Min((block * each + member) * rows, frame.index(pixels - rows)))
        places, sums = [source_pixel(frame, routine, first + row) for row in range(rows)], Sums(frame, routine, rows)
        with frame.loop(math.prod(sliding.taps), rolled=sliding.taps != (1, 1)) as tap:
            offset = frame.unravel(tap, sliding.taps)
            starts = [frame.tap_address(sliding, [group, image], at, offset, (height, width)) for image, *at in places]

            def source(row: int, step: Expr) -> Expr:
                if words is not None:
                    return words[tirx.truncdiv(starts[row], frame.index(4)) + step]
                return frame.load(1, starts[row] + step * depth_stride, 1, raw=sums.raw)

            sums.add(
                routine.depth, source, frame.address(2, [group, panel, tap * rounded_up(routine.depth, tile.depth)])
            )
        # Through memory, so that the terms are compiled once and not for each register.
        sums.spill(done := frame.local(rows * tile.columns, sums.dtype), 0)
        with frame.loop(rows, rolled=True) as row:
            pixel = result_pixel(frame, routine, first + row)
            with frame.loop(vectors_in(frame, routine, panel), rolled=channels % tile.columns > 0) as vector:
                value = done[frame.span(row * tile.columns + vector * lanes, lanes)]
                frame.finish([group, *pixel, panel * tile.columns + vector * lanes], lanes, value, sums.raw)
