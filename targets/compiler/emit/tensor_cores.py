"""Products on tensor cores: four warps share a 64×64 tile, staged through shared memory."""

import math
from typing import Any

from tvm import tirx
from tvm.tirx.script import builder as T

from targets.compiler.emit.frame import Frame, only_if
from targets.compiler.emit.products import result_pixel, source_pixel
from targets.compiler.emit.vectors import Expr
from targets.compiler.order import GPU_BLOCK
from targets.compiler.steps import Product
from targets.compiler.views import rounded_up

_SIDE = 16  # of a fragment
_SHAPE = (_SIDE,) * 3


def _staged(row: Expr, column: Expr, width: int) -> Expr:
    """Whole fragments lie together, which keeps each one aligned even in INT8."""
    fragment = row // _SIDE * (width // _SIDE) + column // _SIDE
    return fragment * _SIDE**2 + row % _SIDE * _SIDE + column % _SIDE


def _fragments(frame: Frame, count: int, dtype: str, role: str) -> Any:
    return frame.local(count * _SIDE**2, dtype, f"wmma.{role}")


def emit_on_tensor_cores(frame: Frame, routine: Product) -> None:
    groups, _, height, width, channels = routine.shape
    tile, sliding, pixels, dtype = (
        routine.schedule,
        routine.sliding,
        math.prod(routine.shape[1:4]),
        routine.operands[2].dtype,
    )
    total, depth = "int32" if dtype == "int8" else "float32", rounded_up(routine.depth, tile.depth)
    grid = (groups, math.ceil(pixels / tile.rows), math.ceil(channels / tile.columns))
    with frame.launch(math.prod(grid)) as (block, thread):
        group, band, panel = frame.unravel(block, grid)
        left, right = (frame.local(side * tile.depth, dtype, "shared") for side in (tile.rows, tile.columns))
        done, sums = frame.local(tile.rows * tile.columns, total, "shared"), _fragments(frame, 4, total, "accumulator")
        a, b = (_fragments(frame, 2, dtype, role) for role in ("matrix_a", "matrix_b"))
        top, side = thread // 64 * 32, thread // 32 % 2 * 32  # this warp's quarter
        quarters = [(2 * i + j, i, j) for i in range(2) for j in range(2)]
        for index, _, _ in quarters:
            T.evaluate(tirx.tvm_fill_fragment(sums.data, *_SHAPE, index, tirx.const(0, total)))
        # Each thread fetches sixteen channels of one pixel.
        own_row, own_depth = thread // 2, thread % 2 * _SIDE
        image, *at = source_pixel(frame, routine, T.Bind(tirx.Min(band * tile.rows + own_row, pixels - 1)))
        with frame.loop(math.prod(sliding.taps)) as tap:
            start = frame.tap_address(sliding, [group, image], at, frame.unravel(tap, sliding.taps), (height, width))
            with frame.loop(depth // tile.depth) as step:
                filters = T.Bind(frame.address(2, [group, panel, tap * depth + step * tile.depth]))
                with frame.loop(_SIDE) as k:
                    channel = step * tile.depth + own_depth + k
                    value = frame.buffers[1][start + channel]
                    T.buffer_store(
                        left,
                        tirx.Select(channel < routine.depth, value, tirx.const(0, dtype)),
                        [_staged(own_row, own_depth + k, tile.depth)],
                    )
                    flat = k * GPU_BLOCK + thread
                    T.buffer_store(
                        right,
                        frame.buffers[2][filters + flat],
                        [_staged(flat // tile.columns, flat % tile.columns, tile.columns)],
                    )
                _barrier()
                for k in range(0, tile.depth, _SIDE):
                    for i in range(2):
                        _move(tirx.tvm_load_matrix_sync, a, i, left, _staged(top + i * _SIDE, k, tile.depth))
                        _move(tirx.tvm_load_matrix_sync, b, i, right, _staged(k, side + i * _SIDE, tile.columns))
                    for index, i, j in quarters:
                        T.evaluate(tirx.tvm_mma_sync(sums.data, index, a.data, i, b.data, j, sums.data, index))
                _barrier()
        for index, i, j in quarters:
            _move(
                tirx.tvm_store_matrix_sync, sums, index, done, _staged(top + i * _SIDE, side + j * _SIDE, tile.columns)
            )
        _barrier()
        with frame.loop(tile.rows * tile.columns // GPU_BLOCK) as turn:
            row, column = frame.unravel(turn * GPU_BLOCK + thread, (tile.rows, tile.columns))
            pixel, channel = band * tile.rows + row, panel * tile.columns + column
            with only_if(tirx.all(pixel < pixels, channel < channels)):
                place = [group, *result_pixel(frame, routine, pixel), channel]
                frame.finish([place], 1, [done[_staged(row, column, tile.columns)]])


def _move(instruction: Any, fragments: Any, index: int, shared: Any, offset: Expr) -> None:
    T.evaluate(instruction(fragments.data, *_SHAPE, index, tirx.address_of(shared[offset]), _SIDE, "row_major"))


def _barrier() -> None:
    T.evaluate(tirx.call_intrin("int32", "tirx.tvm_storage_sync", "shared"))
