"""How each product is cut up, from its layer and the processor's registers, cache and cores."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from targets.compiler.isa import Isa
from targets.compiler.steps import Schedule, Sliding
from targets.compiler.views import rounded_up
from targets.compiler.winograd import FORMS

_STACK_BYTES = 3 << 20  # of the 8 MB that a thread has
# In cycles: one vector through each transform; one byte of filters from memory, and again from the last cache.
_INTO, _OUT_OF, _FETCH, _REFETCH = 6.0, 2.0, 0.16, 0.08
_LEAST_PATCHES, _LEAST_PIXELS = 30, 54  # that each fetch of a filter should serve


@dataclass(frozen=True)
class Layer:
    shape: tuple[int, int, int, int]  # of one group's result: images, rows, columns, channels
    depth: int
    sliding: Sliding
    dtype: str  # of what it reads


def schedule_for(isa: Isa, layer: Layer, forms: Collection[str] = ()) -> Schedule:
    """The direct product or one of Winograd's `forms`, whichever should take the fewest cycles."""
    if isa.kind != "llvm":
        on_tensor_cores = isa.tensor_cores and layer.dtype != "float32"
        return Schedule(64, 64, 32, tensor_cores=True) if on_tensor_cores else Schedule(4, 4)
    sliding = layer.sliding
    fitting = [
        name
        for name in forms
        if (sliding.taps, sliding.stride, sliding.dilation) == ((3, 3), (FORMS[name].stride,) * 2, (1, 1))
        and (layer.dtype in ("float32", "int16") or isa.pair)
    ]
    choices = [_direct(isa, layer), *(_winograd(isa, layer, name) for name in fitting)]
    return min(choices, key=lambda choice: choice[0])[1]


def _tile(isa: Isa, pixels: int, channels: int, dtype: str) -> tuple[float, Schedule]:
    """The tile of sums that wastes least, and the cycles that it takes for one channel of the whole reduction."""
    depth = 1 if dtype == "float32" else 4 if dtype != "int16" else 2 if isa.pair else 1

    def fits(rows: int, vectors: int) -> bool:
        # Beside sums and filters, LLVM keeps two rows' values in flight, or on Arm all of them. One register short, it
        # keeps a sum in memory, which halves the speed.
        values = rows if isa.lanes == 4 else 2
        return (rows + 1) * vectors + values + (depth == 2) <= isa.registers

    def cycles(rows: int, vectors: int) -> float:
        # Two products and two loads a cycle, and a sum is ready after four.
        step = max(rows * vectors / 2, (rows + vectors) / 2, 4 if depth != 2 else 1)
        # Filters come from a farther cache than pixels do. On Arm, spreading a pixel's value also takes a vector pipe.
        step += 0.3 * vectors + (0.5 if isa.lanes == 4 else 0.05) * rows
        return math.ceil(pixels / rows) * math.ceil(channels / (vectors * isa.lanes)) * step / depth

    shapes = [(rows, vectors) for rows in range(1, min(pixels, 8) + 1) for vectors in range(1, 6)]
    rows, vectors = min((shape for shape in shapes if fits(*shape)), key=lambda shape: cycles(*shape))
    return cycles(rows, vectors), Schedule(rows, vectors * isa.lanes, depth)


def _direct(isa: Isa, layer: Layer) -> tuple[float, Schedule]:
    pixels, channels, size = math.prod(layer.shape[:3]), layer.shape[3], np.dtype(layer.dtype).itemsize
    reduction = math.prod(layer.sliding.taps) * layer.depth
    each, tile = _tile(isa, pixels, channels, layer.dtype)
    pixel_bytes = size * (layer.depth * math.prod(layer.sliding.stride) + channels)
    block = max(isa.cache_bytes // 8 // pixel_bytes, _LEAST_PIXELS) // tile.rows
    if reduction * channels * size <= isa.cache_bytes // 2:  # all the filters stay, so results are written in order
        block = 1
    return reduction * (each + channels * size * _FETCH), replace(tile, block=block)


def _winograd(isa: Isa, layer: Layer, name: str) -> tuple[float, Schedule]:
    form, (images, height, width, channels) = FORMS[name], layer.shape
    dtype, size = ("float32", 4) if layer.dtype == "float32" else ("int16", 2)
    patches, points = images * math.ceil(height / form.outputs) * math.ceil(width / form.outputs), form.points**2
    each, tile = _tile(isa, patches, channels, dtype)
    depth, strips = rounded_up(layer.depth, 4 * isa.lanes // size), math.ceil(patches / tile.rows)
    filter_bytes = len(form.filters) ** 2 * layer.depth * channels * size
    strip_bytes = points * tile.rows * (depth * size + tile.columns * 4)
    if strip_bytes > _STACK_BYTES:
        return math.inf, tile
    # The transformed patches should stay in the cache, unless so few would not repay the fetching of the filters.
    least = math.ceil(_LEAST_PATCHES / tile.rows) if filter_bytes > isa.cache_bytes // 2 else 1
    most = min(max(isa.cache_bytes // 2 // strip_bytes, least), _STACK_BYTES // strip_bytes)
    panels = math.ceil(channels / tile.columns)

    def shared(shares: int) -> tuple[float, Schedule]:
        blocks = min(strips, rounded_up(math.ceil(strips / most), math.ceil(isa.cores / shares)))
        block = math.ceil(strips / blocks)
        transforms = patches * points * (shares * depth * size / 4 * _INTO + channels * _OUT_OF) / isa.lanes
        fetches = filter_bytes * (_FETCH + _REFETCH * (blocks - 1) * (filter_bytes > isa.cache_bytes // 2))
        busiest = math.ceil(strips / min(blocks, math.ceil(isa.cores / shares))) / strips * isa.cores / shares
        cycles = (points * layer.depth * each + transforms) * busiest + fetches
        return cycles, replace(tile, block=block, winograd=name, shares=shares)

    ways = [shared(shares) for shares in range(1, isa.cores + 1) if panels % shares == isa.cores % shares == 0]
    return min(ways, key=lambda way: way[0])
