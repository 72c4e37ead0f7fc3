"""3×3 convolutions by Winograd's F(4×4, 3×3), a few tiles at a time so that the transforms stay in the cache."""

import math
from collections.abc import Sequence
from dataclasses import replace

from tvm import tirx
from tvm.tirx.script import builder as T

from targets.compiler.emit.frame import Frame, only_if
from targets.compiler.emit.products import Sums, vectors_in
from targets.compiler.emit.vectors import Expr
from targets.compiler.steps import Product
from targets.compiler.views import rounded_up

_SCRATCH_FLOATS = 100_000  # about half of a second-level cache
_LEAST_TASKS = 8


def _into(d: Sequence[Expr]) -> list[Expr]:
    """Bᵀd."""
    a, b, c, e = (T.Bind(value) for value in (d[2] * -4.0 + d[4], d[1] * -4.0 + d[3], d[4] - d[2], d[3] - d[1]))
    return [
        d[0] * 4.0 + (d[2] * -5.0 + d[4]),
        a + b,
        a - b,
        e * 2.0 + c,
        e * -2.0 + c,
        d[1] * 4.0 + (d[3] * -5.0 + d[5]),
    ]


def _out_of(m: Sequence[Expr]) -> list[Expr]:
    """Aᵀm."""
    a, b, c, d = (T.Bind(value) for value in (m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]))
    return [m[0] + a + c, d * 2.0 + b, c * 4.0 + a, d * 8.0 + (b + m[5])]


def emit_winograd(frame: Frame, routine: Product) -> None:
    _, images, height, width, channels = routine.shape
    lanes, columns, depth = frame.isa.lanes, routine.tile.columns, rounded_up(routine.depth, frame.isa.lanes)
    grid = (images, math.ceil(height / 4), math.ceil(width / 4))
    tiles, panels = math.prod(grid), math.ceil(channels / columns)
    # Small maps have few tiles, so a lower block of sums may fit them better.
    rows = min(
        range(routine.tile.rows, routine.tile.rows * 2 // 3 - 1, -1), key=lambda n: rounded_up(tiles, n) * (1 + 0.5 / n)
    )
    strips = math.ceil(tiles / rows)
    chunks = math.ceil(strips / max(_SCRATCH_FLOATS // (36 * rows * (depth + columns)), math.ceil(18 / rows)))
    chunks = min(strips, rounded_up(chunks, 2) if chunks > 1 or panels == 1 else 1)
    shares = max(
        share for share in range(1, panels + 1) if panels % share == 0 and (share == 1 or (chunks == 1 and share <= 2))
    )
    most = math.ceil(strips / chunks) * rows
    in_plane, out_plane = most * depth + lanes, most * columns + lanes  # the extra vector staggers the cache sets
    sliding = replace(routine.sliding, taps=(6, 6), stride=(4, 4))

    def vector(start: Expr) -> Expr:
        return frame.span(start, lanes)

    with frame.tasks([chunks, shares]) as (chunk, share):
        inputs, products, half = (
            frame.local(36 * in_plane, "float32"),
            frame.local(36 * out_plane, "float32"),
            frame.local(36 * lanes, "float32"),
        )
        first, stop = (T.Bind(tirx.truncdiv((chunk + end) * strips, frame.index(chunks))) for end in (0, 1))
        with frame.loop((stop - first) * rows) as member:
            image, *at = frame.unravel(T.Bind(tirx.Min(first * rows + member, frame.index(tiles - 1))), grid)
            starts = frame.local(36, frame.isa.index_type)
            with frame.loop(6) as y, frame.loop(6) as x:
                T.buffer_store(starts, frame.tap_address(sliding, [0, image], at, (y, x), grid[1:]), [y * 6 + x])
            with frame.loop(depth // lanes, rolled=True) as part:
                with frame.loop(6, rolled=True) as x:
                    for y, value in enumerate(
                        _into([T.Bind(frame.load(1, starts[x + 6 * y] + part * lanes, lanes)) for y in range(6)])
                    ):
                        T.buffer_store(half, value, [vector((x + 6 * y) * lanes)])
                with frame.loop(6, rolled=True) as y:
                    for x, value in enumerate(_into([T.Bind(half[vector((y * 6 + x) * lanes)]) for x in range(6)])):
                        T.buffer_store(inputs, value, [vector((y * 6 + x) * in_plane + member * depth + part * lanes)])
        with frame.loop(panels // shares, rolled=True) as own:
            panel = T.Bind(share * (panels // shares) + own)
            with frame.loop(36, rolled=True) as point, frame.loop(stop - first, rolled=True) as strip:
                sums, start = Sums(frame, routine, rows), T.Bind(point * in_plane + strip * (rows * depth))
                filters = frame.address(2, [0, panel, point * routine.depth])
                sums.add(routine.depth, lambda row, step: inputs[start + row * depth + step], filters)
                sums.spill(products, point * out_plane + strip * (rows * columns))
            with frame.loop(tirx.Min(stop * rows, frame.index(tiles)) - first * rows) as member:
                image, top, left = frame.unravel(T.Bind(first * rows + member), grid)
                with frame.loop(vectors_in(frame, routine, panel), rolled=True) as part:
                    with frame.loop(6, rolled=True) as x:
                        column = [
                            T.Bind(products[vector((x + 6 * y) * out_plane + member * columns + part * lanes)])
                            for y in range(6)
                        ]
                        for y, value in enumerate(_out_of(column)):
                            T.buffer_store(half, value, [vector((x + 6 * y) * lanes)])
                    with frame.loop(tirx.Min(frame.index(4), height - top * 4), rolled=True) as y:
                        for x, value in enumerate(
                            _out_of([T.Bind(half[vector((y * 6 + x) * lanes)]) for x in range(6)])
                        ):
                            with only_if(left * 4 + x < width if x >= width % 4 > 0 else True):
                                frame.finish(
                                    [0, image, top * 4 + y, left * 4 + x, panel * columns + part * lanes], lanes, value
                                )
