"""Convolutions and matrix products, as tiles of sums held in registers. No patch of the input is ever copied."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from tvm import tirx
from tvm.tirx.script import builder as T

from targets.compiler.emit.frame import LINE_BYTES, Frame, Index, only_if
from targets.compiler.emit.vectors import Expr, cast, constant, dtype_of, splat, typed
from targets.compiler.steps import Product, Sliding
from targets.compiler.views import rounded_up

_UNROLLED = 4  # only in FP32: LLVM reorders unrolled integer sums until they leave their registers


class Sums:
    """`rows` pixels by one panel of channels."""

    def __init__(self, frame: Frame, routine: Product, rows: int) -> None:
        self.frame, self.routine, self.rows, self.lanes = frame, routine, rows, frame.isa.lanes
        self.dtype = "int32" if "int" in routine.operands[2].dtype else "float32"
        self.vectors = routine.schedule.columns // self.lanes
        self.values = frame.local(rows * routine.schedule.columns, self.dtype)
        for index in range(rows * self.vectors):
            T.buffer_store(self.values, constant(0, self.dtype, self.lanes), [self._span(index)])

    def _span(self, index: int) -> Expr:
        return self.frame.span(index * self.lanes, self.lanes)

    def add(
        self, source: Callable[[int, Expr], Expr], filters: Expr, beside: Callable[[Expr], None] | None = None
    ) -> None:
        """The inner loop.

        `source` gives the channels that a row takes at once, from a depth. `filters` is where the panel starts.
        `beside` emits more work for each step.
        """
        steps = math.ceil(self.routine.depth / self.routine.schedule.depth)
        unrolled = math.gcd(steps, _UNROLLED) if self.frame.isa.kind == "llvm" and self.dtype == "float32" else 1
        with self.frame.loop(steps // unrolled, rolled=True) as trip:
            for own in range(unrolled):
                self._step(trip * unrolled + own, source, filters)
                if beside:
                    beside(trip * unrolled + own)

    def _step(self, step: Expr, source: Callable[[int, Expr], Expr], filters: Expr) -> None:
        depth = self.routine.schedule.depth
        at, width = T.Bind(filters + step * (depth * self.routine.operands[2].strides[2])), self.lanes * depth
        weights = [T.Bind(self.frame.load(2, at + vector * width, width, 1, None)) for vector in range(self.vectors)]
        for row in range(self.rows):
            value = source(row, step * depth)
            value = T.Bind(splat(tirx.reinterpret("int32", value) if depth > 1 else value, self.lanes))
            for vector, weight in enumerate(weights):
                span = self._span(row * self.vectors + vector)
                T.buffer_store(self.values, self._plus(self.values[span], value, weight), [span])

    def _plus(self, total: Expr, value: Expr, weight: Expr) -> Expr:
        isa, depth, words = self.frame.isa, self.routine.schedule.depth, typed("int32", self.lanes)
        if depth == 1:
            return cast(value, self.dtype) * cast(weight, self.dtype) + total
        wanted = words if isa.is_hexagon else typed(dtype_of(weight), depth * self.lanes)
        factors = [tirx.reinterpret(wanted, factor) for factor in (value, weight)]
        if depth == 2:
            return total + tirx.call_llvm_pure_intrin(words, isa.pair, *factors)
        return tirx.call_llvm_pure_intrin(words, isa.dot, total, *factors)

    def spill(self, buffer: Any, first: Expr) -> None:
        for index in range(self.rows * self.vectors):
            span = self.frame.span(first + index * self.lanes, self.lanes)
            T.buffer_store(buffer, self.values[self._span(index)], [span])


def pixel_at(frame: Frame, routine: Product, flat: Expr, operands: list[int]) -> list[Expr]:
    """Image, row and column. Where these operands' pixels are evenly spaced, one long row saves the divisions."""
    _, images, height, width, _ = routine.shape
    even = all(
        (height == 1 or y == x * width) and (images == 1 or n == x * width * height)
        for _, n, y, x, _ in (routine.operands[index].strides for index in operands)
    )
    return [frame.index(0), frame.index(0), flat] if even else frame.unravel(flat, (images, height, width))


def source_pixel(frame: Frame, routine: Product, flat: Expr) -> list[Expr]:
    plain = routine.sliding == Sliding((routine.shape[2], routine.shape[3]))
    return pixel_at(frame, routine, flat, [1]) if plain else frame.unravel(flat, routine.shape[1:4])


def result_pixel(frame: Frame, routine: Product, flat: Expr) -> list[Expr]:
    return pixel_at(frame, routine, flat, [0, *range(3, len(routine.operands))])


def vectors_in(frame: Frame, routine: Product, panel: Expr) -> Expr:
    """The last panel may be partly padding."""
    each = routine.schedule.columns // frame.isa.lanes
    return tirx.Min(frame.index(each), math.ceil(routine.shape[4] / frame.isa.lanes) - panel * each)


def fetching(frame: Frame, routine: Product, filters: Expr, member: Expr, members: int) -> Callable[[Expr], None]:
    """For each step of a tile, its share of the `filters` that come next, so that memory is never waited for."""
    schedule = routine.schedule
    share = math.ceil(schedule.depth * schedule.columns / members)
    first = T.Bind(filters + member * (math.ceil(routine.depth / schedule.depth) * share))
    return lambda step: frame.prefetch(2, first + step * share)


def _fetch_ahead(
    frame: Frame,
    routine: Product,
    group: Expr,
    panel: Expr,
    sources: Sequence[Index],
    targets: Sequence[Index],
    block: int,
) -> None:
    """This tile's results and residuals, and this panel's share of the pixels one block on."""
    columns, line = routine.schedule.columns, LINE_BYTES // np.dtype(routine.operands[1].dtype).itemsize
    residuals = [index for index, found in enumerate(routine.operands[3:], 3) if any(found.strides[1:4])]
    for operand, pixel in itertools.product([0, *residuals], targets):
        frame.prefetch(operand, frame.address(operand, [group, *pixel, panel * columns]))
    share = math.ceil(routine.depth / line / math.ceil(routine.shape[4] / columns))
    if routine.sliding == Sliding((routine.shape[2], routine.shape[3])) and share <= 4:
        for (image, y, x), own in itertools.product(sources, range(share)):
            frame.prefetch(1, frame.address(1, [group, image, y, x + block, (panel * share + own) * line]))


def emit_product(frame: Frame, routine: Product) -> None:
    groups, images, height, width, channels = routine.shape
    schedule, sliding, lanes = routine.schedule, routine.sliding, frame.isa.lanes
    rows, depth_stride = min(schedule.rows, images * height * width), routine.operands[1].strides[4]
    # Tiles follow one another along a line: a row of a wide image, which saves divisions, or else all the pixels.
    by_row = sliding.taps != (1, 1) and rounded_up(width, rows) <= 1.04 * width
    lines, length = (images * height, width) if by_row else (1, images * height * width)
    tiles = lines * math.ceil(length / rows)
    blocks = math.ceil(tiles / schedule.block)
    each = math.ceil(tiles / blocks)
    words = frame.declare(1, "int32") if frame.isa.is_hexagon and schedule.depth > 1 else None
    extents = [groups, blocks, math.ceil(channels / schedule.columns), each]
    start = partial(frame.part_start, parts=blocks, total=tiles)  # evenly, so that the threads finish together
    with (
        frame.tasks(extents, serial=1) as (group, block, panel, member),
        only_if(start(block) + member < start(block + 1)),
    ):
        line, along = frame.unravel(start(block) + member, (lines, tiles // lines))
        # A line's last tile steps back to end on its last pixel, and repeats a few results.
        first = T.Bind(tirx.Min(along * rows, frame.index(length - rows)))
        if by_row:
            image, y = frame.unravel(line, (images, height))
            sources = targets = [[image, y, first + row] for row in range(rows)]
        else:
            sources = [source_pixel(frame, routine, first + row) for row in range(rows)]
            targets = [result_pixel(frame, routine, first + row) for row in range(rows)]
        _fetch_ahead(frame, routine, group, panel, sources, targets, each * rows)
        sums = Sums(frame, routine, rows)
        with frame.loop(math.prod(sliding.taps), rolled=sliding.taps != (1, 1)) as tap:
            offset = frame.unravel(tap, sliding.taps)
            starts = [frame.tap_address(sliding, [group, image], at, offset, (height, width)) for image, *at in sources]

            def source(row: int, depth: Expr) -> Expr:
                if words is not None:  # the lowering has aligned them
                    return words[tirx.truncdiv(starts[row], frame.index(4)) + tirx.truncdiv(depth, frame.index(4))]
                return frame.load(1, starts[row] + depth * depth_stride, schedule.depth, 1, None)

            own, later = (
                frame.address(2, [group, panel + on, tap * rounded_up(routine.depth, schedule.depth)]) for on in (0, 1)
            )
            sums.add(source, own, fetching(frame, routine, later, member, each) if schedule.block > 1 else None)
        # Through memory, so that the terms are compiled once and not for each vector of the panel.
        sums.spill(done := frame.local(rows * schedule.columns, sums.dtype), 0)
        with frame.loop(vectors_in(frame, routine, panel), rolled=True) as vector:
            places = [[group, *pixel, panel * schedule.columns + vector * lanes] for pixel in targets]
            results = [done[frame.span(row * schedule.columns + vector * lanes, lanes)] for row in range(rows)]
            frame.finish(places, lanes, results)
