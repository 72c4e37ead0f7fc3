"""What treats each channel by itself: pooling, depthwise filters and resizing."""

import math

from tvm import tirx
from tvm.tirx.script import builder as T

from targets.compiler.emit import vectors
from targets.compiler.emit.frame import Frame
from targets.compiler.emit.vectors import cast, constant, splat
from targets.compiler.steps import Resample, Window

_STRIP, _MOST_UNROLLED = 4, 13  # neighbouring results share their loads, where a row of taps is short


def emit_window(frame: Frame, routine: Window) -> None:
    images, height, width, channels = routine.shape
    isa, sliding, stored, is_max = frame.isa, routine.sliding, routine.operands[1].dtype, routine.reduction == "max"
    lanes, (rows, columns) = isa.lanes, sliding.taps
    # FP32 holds a filter's sum of 8-bit products exactly, and multiplies faster than 32-bit integers do.
    dtype = "int32" if isa.is_hexagon and "int" in stored else stored if is_max and "int" in stored else "float32"
    unrolled = columns if columns <= _MOST_UNROLLED and isa.kind == "llvm" else 1
    strip = min(_STRIP, width) if unrolled == columns and isa.kind == "llvm" else 1
    lowest = {"float32": -3e38, "uint8": 0, "int8": -128}.get(dtype, -255)
    extents = [images, height, math.ceil(width / strip), math.ceil(channels / lanes)]
    with frame.tasks(extents, serial=2 * (height > 1)) as (image, y, part, vector):
        x, channel = T.Bind(tirx.Min(part * strip, frame.index(width - strip))), vector * lanes
        totals, whole = [frame.local(lanes, dtype) for _ in range(strip)], frame.span(0, lanes)
        for total in totals:
            T.buffer_store(total, constant(lowest if is_max else 0, dtype, lanes), [whole])
        with frame.loop(rows, rolled=rows > 3) as row, frame.loop(columns // unrolled) as first:
            loaded = {}  # by distance from the strip's first tap
            for tap in range(unrolled):
                if routine.reduction == "filter":
                    weight = T.Bind(frame.load(2, (row * columns + first + tap) * channels + channel, lanes, 1, dtype))
                for own, total in enumerate(totals):
                    distance = own * sliding.stride[1] + tap * sliding.dilation[1]
                    if distance not in loaded:
                        at = frame.tap_address(
                            sliding, [image], (y, x + own), (row, first + tap), (height, width), is_max
                        )
                        loaded[distance] = T.Bind(frame.load(1, at + channel, lanes, 1, dtype))
                    value = loaded[distance] * weight if routine.reduction == "filter" else loaded[distance]
                    combined = vectors.maximum(total[whole], value) if is_max else value + total[whole]
                    T.buffer_store(total, combined, [whole])
        frame.finish([[image, y, x + own, channel] for own in range(strip)], lanes, [total[whole] for total in totals])


def emit_resample(frame: Frame, routine: Resample) -> None:
    *pixels, channels = routine.shape
    lanes, taps = frame.isa.lanes, routine.taps
    with frame.tasks([*pixels, math.ceil(channels / lanes)], serial=2) as (image, y, x, vector):
        rows, columns = ([at * taps + tap for tap in range(taps)] for at in (y, x + pixels[1]))
        parts = []
        for entries in ((row, column) for row in rows for column in columns):
            place = [image, *(frame.load(2, entry, 1, 1, frame.isa.index_type) for entry in entries), vector * lanes]
            value = frame.load(1, frame.address(1, place), lanes, 1, None)
            if taps > 1:
                weight = frame.load(3, entries[0], 1) * frame.load(3, entries[1], 1)
                value = cast(value, "float32") * splat(weight, lanes)
            parts.append(value)
        frame.finish([[image, y, x, vector * lanes]], lanes, [sum(parts[1:], parts[0])])
