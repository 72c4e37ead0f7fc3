"""3×3 convolutions by Winograd's forms, a block of patches at a time so that the transforms stay in the cache.

On integers the transforms are 16 bits wide and the sums wrap, which leaves the result exact.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from tvm import tirx
from tvm.tirx.script import builder as T

from targets.compiler.emit.frame import LINE_BYTES, Frame, only_if
from targets.compiler.emit.products import Sums, fetching, vectors_in
from targets.compiler.emit.vectors import Expr, constant, like
from targets.compiler.steps import Product
from targets.compiler.views import rounded_up
from targets.compiler.winograd import FORMS


class _Block:
    """One thread's patches: a plane of transformed inputs and one of products, for each point of the form."""

    def __init__(self, frame: Frame, routine: Product, first: Expr, strips: Expr) -> None:
        self.frame, self.routine, self.first, self.strips = frame, routine, first, strips
        self.form, schedule = FORMS[routine.schedule.winograd], routine.schedule
        self.dtype, self.sum_dtype, size = (
            ("float32", "float32", 4) if routine.operands[2].dtype == "float32" else ("int16", "int32", 2)
        )
        self.lanes = 4 * frame.isa.lanes // size
        self.grid, self.depth = _grid(routine), rounded_up(routine.depth, self.lanes)
        most, points = schedule.block * schedule.rows, self.form.points**2
        self.in_plane = _staggered(most * self.depth, size)
        self.out_plane = _staggered(most * schedule.columns, 4)
        self.inputs = frame.local(points * self.in_plane, self.dtype)
        self.products = frame.local(points * self.out_plane, self.sum_dtype)
        self.corners = [frame.local(most, frame.isa.index_type) for _ in range(2)]

    def transform_inputs(self) -> None:
        frame, form, side, lanes = self.frame, self.form, self.form.points, self.lanes
        sliding = replace(self.routine.sliding, taps=(side, side), stride=(form.outputs * form.stride,) * 2)
        starts, half = frame.local(side**2, frame.isa.index_type), frame.local(side**2 * lanes, self.dtype)
        # Bytes are stored about their zero point, which is what the padding holds.
        zero = (
            T.Bind(frame.load(1, frame.zeros, lanes, 0, self.dtype))
            if "8" in self.routine.operands[1].dtype
            else constant(0, self.dtype, lanes)
        )
        with frame.loop(self.strips * self.routine.schedule.rows) as member:
            patch = T.Bind(tirx.Min(self.first + member, frame.index(math.prod(self.grid) - 1)))
            image, *at = frame.unravel(patch, self.grid)
            with frame.loop(side) as y, frame.loop(side) as x:
                T.buffer_store(
                    starts, frame.tap_address(sliding, [0, image], at, (y, x), self.grid[1:]), [y * side + x]
                )
            with frame.loop(self.depth // lanes, rolled=True) as part:
                with frame.loop(side, rolled=True) as x:
                    places = [T.Bind(starts[x + side * y] + part * lanes) for y in range(side)]
                    column = [frame.load(1, place, lanes, 1, self.dtype) - zero for place in places]
                    for y, value in enumerate(form.into(list(map(T.Bind, column)))):
                        T.buffer_store(half, value, [frame.span((x + side * y) * lanes, lanes)])
                with frame.loop(side, rolled=True) as y:
                    row = [T.Bind(half[frame.span((y * side + x) * lanes, lanes)]) for x in range(side)]
                    for x, value in enumerate(form.into(row)):
                        start = (y * side + x) * self.in_plane + member * self.depth + part * lanes
                        T.buffer_store(self.inputs, value, [frame.span(start, lanes)])

    def multiply(self, panel: Expr) -> None:
        frame, routine, schedule, side = self.frame, self.routine, self.routine.schedule, self.form.points
        kinds, depth = len(self.form.filters), rounded_up(routine.depth, schedule.depth)
        with frame.loop(side**2, rolled=True) as point:
            place = frame.unravel(point, (side, side))
            y, x = (tirx.Min(at, frame.index(kinds - 1)) for at in place)
            filters = T.Bind(frame.address(2, [0, panel, (y * kinds + x) * depth]))
            with frame.loop(self.strips, rolled=True) as strip:
                start = T.Bind(point * self.in_plane + strip * (schedule.rows * self.depth))
                self._fetch_ahead(panel, strip, place)
                sums = Sums(frame, routine, schedule.rows)
                sums.add(
                    lambda row, at: self.inputs[frame.span(start + row * self.depth + at, schedule.depth)],
                    filters,
                    fetching(frame, routine, filters + depth * schedule.columns, strip, schedule.block),
                )
                sums.spill(self.products, point * self.out_plane + strip * (schedule.rows * schedule.columns))

    def note_corners(self) -> None:
        """Where this block's results and the next block's inputs lie, patch by patch."""
        frame, most, outputs = self.frame, self.strips * self.routine.schedule.rows, self.form.outputs
        with frame.loop(most, rolled=True) as member:
            for operand, later, step, pad in (
                (0, 0, outputs, (0, 0)),
                (1, most, outputs * self.form.stride, self.routine.sliding.pad),
            ):
                image, y, x = frame.unravel(T.Bind(self.first + later + member), self.grid)
                corner = frame.address(operand, [0, image, y * step - pad[0], x * step - pad[1]])
                T.buffer_store(self.corners[operand], corner, [member])

    def _fetch_ahead(self, panel: Expr, strip: Expr, place: Sequence[Expr]) -> None:
        """Each point's product fetches one pixel of each patch, so that the transforms never wait for memory."""
        frame, routine, rows, columns = (
            self.frame,
            self.routine,
            self.routine.schedule.rows,
            self.routine.schedule.columns,
        )
        line = LINE_BYTES // np.dtype(routine.operands[1].dtype).itemsize
        panels = math.ceil(routine.shape[4] / columns) // routine.schedule.shares
        share = min(math.ceil(routine.depth / line / panels), 4)
        inputs = [(tirx.truncmod(panel, frame.index(panels)) * share + own) * line for own in range(share)]
        for operand, channels, side in ((0, [panel * columns], self.form.outputs), (1, inputs, self.form.points)):
            with only_if(tirx.all(place[0] < side, place[1] < side)):
                for channel, row in itertools.product(channels, range(rows)):
                    frame.prefetch(
                        operand,
                        self.corners[operand][strip * rows + row] + frame.address(operand, [0, 0, *place, channel]),
                    )

    def transform_products(self, panel: Expr) -> None:
        frame, form, side, lanes = self.frame, self.form, self.form.points, self.frame.isa.lanes
        (_, _, height, width, _), columns = self.routine.shape, self.routine.schedule.columns
        half = frame.local(form.outputs * side * lanes, self.sum_dtype)
        with frame.loop(
            tirx.Min(self.strips * self.routine.schedule.rows, math.prod(self.grid) - self.first)
        ) as member:
            image, *corner = frame.unravel(T.Bind(self.first + member), self.grid)
            top, left = (at * form.outputs for at in corner)
            # Results past the right edge go to the last column, whose own result then replaces them.
            across = [
                T.Bind(tirx.Min(left + x, frame.index(width - 1))) if width % form.outputs else left + x
                for x in range(form.outputs)
            ]
            with frame.loop(vectors_in(frame, self.routine, panel), rolled=True) as part:
                with frame.loop(side, rolled=True) as x:
                    start = x * self.out_plane + member * columns + part * lanes
                    column = [
                        T.Bind(self.products[frame.span(start + side * y * self.out_plane, lanes)]) for y in range(side)
                    ]
                    for y, value in enumerate(form.out_of(column)):
                        T.buffer_store(half, value, [frame.span((x + side * y) * lanes, lanes)])
                with frame.loop(tirx.Min(frame.index(form.outputs), height - top), rolled=True) as y:
                    row = form.out_of([T.Bind(half[frame.span((y * side + x) * lanes, lanes)]) for x in range(side)])
                    if self.sum_dtype == "int32":
                        row = [value * like(form.inverse, value) for value in row]
                    frame.finish([[0, image, top + y, x, panel * columns + part * lanes] for x in across], lanes, row)


def _grid(routine: Product) -> tuple[int, int, int]:
    _, images, height, width, _ = routine.shape
    outputs = FORMS[routine.schedule.winograd].outputs
    return images, math.ceil(height / outputs), math.ceil(width / outputs)


def _staggered(elements: int, size: int) -> int:
    """An odd number of cache lines, so that the planes fall in different sets."""
    return (math.ceil(elements * size / LINE_BYTES) | 1) * LINE_BYTES // size


def emit_winograd(frame: Frame, routine: Product) -> None:
    schedule = routine.schedule
    strips = math.ceil(math.prod(_grid(routine)) / schedule.rows)
    blocks = min(strips, rounded_up(math.ceil(strips / schedule.block), frame.isa.cores // schedule.shares))
    panels = math.ceil(routine.shape[4] / schedule.columns) // schedule.shares
    with frame.tasks([schedule.shares, blocks]) as (share, index):
        first, stop = (T.Bind(frame.part_start(index + end, blocks, strips)) for end in (0, 1))
        block = _Block(frame, routine, T.Bind(first * schedule.rows), T.Bind(stop - first))
        block.transform_inputs()
        block.note_corners()
        with frame.loop(panels, rolled=True) as own:
            block.multiply(share * panels + own)
            block.transform_products(share * panels + own)
