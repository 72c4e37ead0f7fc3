"""Maps, and sweeps along one axis."""

import math
import operator
from collections.abc import Callable

import numpy as np
from tvm import tirx
from tvm.tirx.script import builder as T

from targets.compiler.emit import vectors
from targets.compiler.emit.frame import Frame, only_if
from targets.compiler.emit.vectors import Expr, constant, splat
from targets.compiler.steps import Fold, Map, Softmax

_BLOCK_COLUMNS, _BLOCK_ELEMENTS = 256, 4096  # small enough for a transposing copy to stay in the cache
_COMBINE = {"sum": (operator.add, 0.0), "max": (vectors.maximum, -3e38)}


def emit_map(frame: Frame, routine: Map) -> None:
    *outer, rows, columns = routine.shape
    if frame.isa.kind != "llvm":
        with frame.tasks(routine.shape) as index:
            frame.finish([index], 1)
        return
    dense = all(operand.strides[-1] in (0, 1) for operand in routine.operands)
    lanes = frame.isa.lanes * (4 // np.dtype(routine.operands[0].dtype).itemsize if routine.is_copy else 2) ** dense
    width = _BLOCK_COLUMNS if rows > 1 else _BLOCK_ELEMENTS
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
                frame.finish([[*index, block * width + vector * lanes]], lanes)
        if columns % lanes:
            with only_if(tirx.EQ(block, frame.index(blocks - 1))):
                frame.finish([[*index, frame.index(columns - columns % lanes)]], columns % lanes)


def _sweep(frame: Frame, reduction: str, value_at: Callable[[Expr, int], Expr]) -> Expr:
    """Along the last axis: whole vectors, then the rest one by one."""
    length, (combine, start) = frame.routine.shape[-1], _COMBINE[reduction]
    lanes = min(frame.isa.lanes if frame.isa.kind == "llvm" else 1, 1 << int(math.log2(length)))
    result = constant(start, "float32", 1)
    for first, count, width in ((0, length // lanes, lanes), (length - length % lanes, length % lanes, 1)):
        if count:
            total, whole = frame.local(width, "float32"), frame.span(0, width)
            T.buffer_store(total, constant(start, "float32", width), [whole])
            with frame.loop(count, rolled=count > 2) as step:
                T.buffer_store(total, combine(total[whole], value_at(step * width + first, width)), [whole])
            result = combine(result, vectors.across(total[whole], combine))
    return T.Bind(result)


def emit_fold(frame: Frame, routine: Fold) -> None:
    stride = routine.operands[1].strides[-1]
    with frame.tasks(routine.shape[:-1]) as index:
        source = T.Bind(frame.address(1, index))
        total = _sweep(frame, routine.reduction, lambda at, width: frame.load(1, source + at * stride, width, stride))
        frame.finish([[*index, frame.index(0)]], 1, [total])


def emit_softmax(frame: Frame, routine: Softmax) -> None:
    outer = routine.shape[:-1]
    out_stride, in_stride = (operand.strides[-1] for operand in routine.operands)
    with frame.tasks(outer, serial=int(math.prod(outer[:-1]) >= 64)) as index:
        target, source = (T.Bind(frame.address(operand, index)) for operand in (0, 1))

        def read(at: Expr, width: int) -> Expr:
            return frame.load(1, source + at * in_stride, width, in_stride)

        def write(at: Expr, value: Expr) -> Expr:
            frame.store(target + at * out_stride, value := T.Bind(value), out_stride)
            return value

        def rescale(at: Expr, width: int) -> Expr:
            return write(at, frame.load(0, target + at * out_stride, width, out_stride) * splat(scale, width))

        peak = _sweep(frame, "max", read)
        total = _sweep(frame, "sum", lambda at, width: write(at, vectors.exp(read(at, width) - splat(peak, width))))
        scale = T.Bind(1.0 / total)
        _sweep(frame, "sum", rescale)
