"""Maps, windows and softmax."""

import math
import operator
from collections.abc import Callable

from tvm import tirx
from tvm.tirx.script import builder as T

from targets.compiler.emit import vectors
from targets.compiler.emit.frame import Frame, only_if
from targets.compiler.emit.vectors import Expr, constant, splat
from targets.compiler.steps import Map, Softmax, Window

_BLOCK_COLUMNS, _BLOCK_ELEMENTS = 256, 4096  # small enough for a transposing copy to stay in the cache


def emit_map(frame: Frame, routine: Map) -> None:
    *outer, rows, columns = routine.shape
    raw = routine.terms[-1].op == "Identity" and all(operand.dtype == "int8" for operand in routine.operands)
    if frame.isa.kind != "llvm":
        with frame.tasks(routine.shape) as index:
            frame.finish(index, 1, raw=raw)
        return
    lanes, width = frame.isa.lanes, _BLOCK_COLUMNS if rows > 1 else _BLOCK_ELEMENTS
    height, blocks = min(rows, max(16, _BLOCK_ELEMENTS // columns)), math.ceil(columns / width)
    with (
        frame.tasks([*outer, blocks, math.ceil(rows / height)]) as (*index, block, band),
        frame.loop(tirx.Min(frame.index(height), rows - band * height), rolled=True) as row,
    ):
        index.append(T.Bind(band * height + row))
        if columns >= lanes:
            with frame.loop(
                tirx.Min(frame.index(width // lanes), columns // lanes - block * (width // lanes)), rolled=True
            ) as vector:
                frame.finish([*index, block * width + vector * lanes], lanes, raw=raw)
        if columns % lanes:
            with only_if(tirx.EQ(block, frame.index(blocks - 1))):
                frame.finish([*index, frame.index(columns - columns % lanes)], columns % lanes, raw=raw)


def emit_window(frame: Frame, routine: Window) -> None:
    *pixels, channels = routine.shape
    lanes, raw, sliding = frame.isa.lanes, routine.operands[1].dtype == "int8", routine.sliding
    dtype, is_max = "int32" if raw else "float32", routine.reduction == "max"
    with frame.tasks([*pixels, math.ceil(channels / lanes)], serial=2) as (image, y, x, vector):
        total, whole, channel = frame.local(lanes, dtype), frame.span(0, lanes), vector * lanes
        T.buffer_store(total, constant((-128 if raw else -3e38) if is_max else 0, dtype, lanes), [whole])
        with frame.loop(sliding.taps[0], rolled=raw) as row, frame.loop(sliding.taps[1], rolled=raw) as column:
            address = frame.tap_address(sliding, [image], (y, x), (row, column), pixels[1:], clamp=is_max)
            value = frame.load(1, address + channel, lanes, raw=raw)
            if routine.reduction == "filter":
                value *= frame.load(2, (row * sliding.taps[1] + column) * channels + channel, lanes, raw=raw)
            T.buffer_store(total, vectors.maximum(total[whole], value) if is_max else value + total[whole], [whole])
        frame.finish([image, y, x, channel], lanes, total[whole], raw)


def emit_softmax(frame: Frame, routine: Softmax) -> None:
    *outer, length = routine.shape
    lanes = min(frame.isa.lanes if frame.isa.kind == "llvm" else 1, 1 << int(math.log2(length)))
    out_stride, in_stride = (operand.strides[-1] for operand in routine.operands)
    with frame.tasks(outer, serial=int(math.prod(outer[:-1]) >= 64)) as index:
        target, source = (T.Bind(frame.address(operand, index)) for operand in (0, 1))

        def sweep(value_at: Callable[[Expr, int], Expr], combine: Callable[[Expr, Expr], Expr], start: float) -> Expr:
            """Whole vectors, then the rest one by one."""
            result = constant(start, "float32", 1)
            for first, count, width in ((0, length // lanes, lanes), (length - length % lanes, length % lanes, 1)):
                if count:
                    total, whole = frame.local(width, "float32"), frame.span(0, width)
                    T.buffer_store(total, constant(start, "float32", width), [whole])
                    with frame.loop(count, rolled=count > 1) as step:
                        T.buffer_store(total, combine(total[whole], value_at(step * width + first, width)), [whole])
                    result = combine(result, vectors.across(total[whole], combine))
            return T.Bind(result)

        def read(at: Expr, width: int) -> Expr:
            return frame.load(1, source + at * in_stride, width, in_stride)

        def write(at: Expr, value: Expr) -> Expr:
            frame.store(target + at * out_stride, value := T.Bind(value), out_stride)
            return value

        peak = sweep(read, vectors.maximum, -3e38)
        scale = T.Bind(
            1.0 / sweep(lambda at, width: write(at, vectors.exp(read(at, width) - splat(peak, width))), operator.add, 0)
        )
        sweep(
            lambda at, width: write(
                at, frame.load(0, target + at * out_stride, width, out_stride) * splat(scale, width)
            ),
            operator.add,
            0,
        )
