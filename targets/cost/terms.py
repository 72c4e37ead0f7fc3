"""The physical model. Each kernel's work becomes times at the data sheet's rates, one per parameter.

    kernel = fixed + ‖(compute, memory)‖

The norm lies between a sum (nothing overlaps) and a maximum (everything does).
"""

from collections.abc import Callable

import numpy as np

from targets.chips.engine import Engine
from targets.chips.spec import Parameters, Precision, UnitKind
from targets.graph.kernels import Array, KernelList

Columns = dict[str, Array]

TERMS = tuple(name for name in Parameters.model_fields if name not in ("call_us", "precision_efficiency"))
COMPUTE, MEMORY, FIXED = slice(0, 3), slice(3, 7), slice(7, 10)
POWERS = np.array([-1 if name.endswith("efficiency") else 1 for name in TERMS])  # an efficiency divides
NORM = 2.0

_GPU_TILES = np.array([(128, 128), (256, 64), (128, 64), (256, 32), (64, 64), (128, 32), (64, 32)], float)
_CACHE_BYTES_PER_CYCLE = 64  # per core of a GPU or CPU; an NPU's or DSP's SRAM is as wide as its vectors
_SPLIT_SHARE = 0.1  # of a concatenation's cost: most slices are read in place


def _padded(values: Array, step: float | Array) -> Array:
    result: Array = np.ceil(values / step) * step
    return result


# Each model of a unit gives a product's MACs after padding, the operands that it reads, and its waves.


def _gpu(work: Columns, engine: Engine) -> tuple[Array, Array, Array]:
    """Output tiles are dealt to the SMs in waves. The library's best tile is taken for each kernel."""
    align = engine.unit.channel_align * 2 / engine.element_bytes  # a fixed number of bytes
    depth = np.where(work["depth"] <= 4, 8, _padded(work["depth"], align)) * work["taps"]
    rows, columns = _GPU_TILES.T[..., None]
    tiles = work["groups"] * np.ceil(work["rows"] / rows) * np.ceil(work["columns"] / columns)
    slots = _padded(tiles, engine.cores)
    macs, operands = slots * rows * columns * depth, tiles * (rows + columns) * depth
    per_operand = engine.element_bytes * engine.unit.macs_per_cycle[engine.precision] / _CACHE_BYTES_PER_CYCLE
    best = (macs + slots * (rows + columns) * depth * per_operand).argmin(0), np.arange(len(depth))
    return macs[best], operands[best], slots[best] / engine.cores


def _array(work: Columns, engine: Engine) -> tuple[Array, Array, Array]:
    """A MAC array takes a fixed block of input and output channels a cycle. A thin first layer folds its taps."""
    align = engine.unit.channel_align
    thin = work["depth"] <= 4
    depth = np.where(thin, _padded(4 * work["taps"], align), _padded(work["depth"], align) * work["taps"])
    blocks = work["groups"] * np.ceil(work["columns"] / align)
    return blocks * align * work["rows"] * depth, blocks * work["rows"] * (depth / work["taps"].clip(1) + align), blocks


def _vector(work: Columns, engine: Engine) -> tuple[Array, Array, Array]:
    """Vector lanes hold output channels, and dot-product instructions take four input channels at once."""
    align = engine.unit.channel_align
    depth = _padded(work["depth"], 4 if engine.precision == "int8" else 1) * work["taps"]
    blocks = work["groups"] * np.ceil(work["columns"] / align)
    macs = blocks * align * _padded(work["rows"], 4 * engine.cores) * depth
    return macs, work["read"] + work["written"] + work["weights"], blocks


_UNIT_MODELS: dict[UnitKind, Callable[[Columns, Engine], tuple[Array, Array, Array]]] = {
    "gpu": _gpu,
    "npu": _array,
    "dataflow": _array,
    "dsp": _vector,
    "cpu": _vector,
}


def terms_ms(kernels: KernelList, engine: Engine) -> Array:
    """(kernels, terms), before the fitted parameters apply."""
    work, unit, size = kernels.columns, engine.unit, engine.element_bytes
    depthwise = work["is_conv"] & (work["depth"] == 1) & (work["groups"] > 1)
    dense = (work["macs"] > 0) & ~depthwise
    padded_macs, operands, waves = _UNIT_MODELS[unit.kind](work, engine)
    lanes = work["groups"]
    if unit.kind in ("dsp", "cpu"):  # whole vectors of channels; 8-bit products widen to 32-bit sums
        lanes = _padded(lanes, unit.channel_align) * (4 if engine.precision == "int8" else 1)
    lane_ops_per_ms = unit.vector_bytes_per_cycle / size * engine.cycles_per_ms
    cache_width = unit.vector_bytes_per_cycle if unit.kind in ("npu", "dsp") else _CACHE_BYTES_PER_CYCLE
    activations = (work["read"] + work["written"]) * size
    apart = {"relu": work["smooth"], "elementwise": work["passes"].clip(0, work["is_conv"]), "none": work["passes"]}
    passes = apart.get(engine.runtime.fusion, 0)
    moved = activations + 2 * passes * work["written"] * size
    # Activations go through DRAM as they outgrow the cache; weights always do.
    held = activations * (min(1, unit.stripe_rows / kernels.size_wh[1]) / kernels.batch if unit.stripe_rows else 1)
    spilled = moved * held**2 / (held**2 + (unit.cache_kib * 1024) ** 2)
    streams = ~(work["is_shuffle"] | work["is_select"] | work["is_copy"])
    dram_ms, cycle_ms = 1 / engine.dram_bytes_per_ms, 1e-3 / engine.clock_mhz
    return np.stack(
        [
            dense * padded_macs / engine.macs_per_ms,
            depthwise * lanes * work["rows"] * work["columns"] * work["taps"] / lane_ops_per_ms,
            work["vector_ops"] / lane_ops_per_ms,
            (streams * spilled + work["weights"] * size) * dram_ms,
            np.where(dense, operands * size, streams * moved) / (cache_width * engine.cycles_per_ms),
            work["shuffles"] * moved * dram_ms,
            work["is_copy"] * np.where(work["concatenates"], 1, _SPLIT_SHARE) * moved * dram_ms,
            (~work["is_copy"] + passes) * cycle_ms,
            work["smooth"] * cycle_ms,
            dense * waves * cycle_ms,
        ],
        1,
    )


def weights_of(parameters: Parameters, precision: Precision) -> Array:
    weights: Array = np.array([getattr(parameters, name) for name in TERMS], float) ** POWERS
    weights[0] /= parameters.precision_efficiency.get(precision, 1.0)
    return weights


def busy_ms(compute_ms: Array, memory_ms: Array) -> Array:
    result: Array = (compute_ms**NORM + memory_ms**NORM) ** (1 / NORM)
    return result
