"""What a plan asks of one unit, in the quantities that the cost terms are made of.

An array has one entry for each kernel. Where the unit's structure is a set of possibilities, it has a row for each.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from targets.chips.engine import Engine
from targets.graph.nodes import Array
from targets.plan import Plan

Columns = dict[str, Array]
Amount = Any  # a number or an array, which the formulas mix freely

_GPU_TILES = np.array([(128, 128), (256, 64), (128, 64), (256, 32), (64, 64), (128, 32), (64, 32)], float)
_CACHE_BYTES_PER_CYCLE = 64  # per core of a GPU or CPU; any other unit's SRAM is as wide as its vectors


class Products(NamedTuple):
    """The dense products, as the unit does them."""

    macs: Array  # after padding
    operands: Array  # elements read from the cache
    waves: Array  # times that the unit is filled and drained


@lru_cache(maxsize=2048)
def columns_of(plan: Plan, away: bool, batch_align: int) -> Columns:
    """The kernels of the main unit, or of its fallback."""
    columns = plan.columns | {"follows": _followers(plan)}
    own = {name: column[columns["away"] == away] for name, column in columns.items()}
    filled = padded(plan.batch, batch_align) / plan.batch
    own |= {name: own[name] * filled for name in ("rows", "macs", "read", "written", "vector_ops")}
    depthwise = own["is_conv"] & (own["depth"] == 1) & (own["groups"] > 1)
    return own | {
        "depthwise": depthwise,
        "dense": (own["macs"] > 0) & ~depthwise,
        "slides": (own["taps"] == 9) & (own["stride"] == 1),
        "streams": ~(own["is_shuffle"] | own["is_select"] | own["is_copy"]),
        "activation_bytes": (own["read"] + own["written"]) * own["bytes"],
        "weight_bytes": own["weights"] * own["bytes"],
    }


def _followers(plan: Plan) -> Array:
    """Convolutions with the same input and window as an earlier one."""
    firsts: dict[object, int] = {}
    return np.array(
        [
            k.kind == "conv" and firsts.setdefault((next(iter(k.inputs)), k.product.taps, k.product.stride), at) != at
            for at, k in enumerate(plan.kernels)
        ]
    )


def padded(values: Amount, step: Amount) -> Array:
    result: Array = np.ceil(values / step) * step
    return result


@dataclass(eq=False)
class Work:
    plan: Plan
    engine: Engine
    structure: Mapping[str, Amount]  # by the unit's field
    away: bool = False  # of the fallback, and not of the main unit
    away_ms: float = 0.0  # that the fallback spends inside the network
    split: bool = False  # a dataflow chip cannot hold the whole network at once

    def __post_init__(self) -> None:
        engine, self.unit = self.engine, self.engine.unit
        self.columns = columns_of(self.plan, self.away, self.unit.batch_align)
        self.cycle_ms, self.dram_byte_ms = 1e-3 / engine.clock_mhz, 1 / engine.dram_bytes_per_ms
        self.link_byte_ms = 1e-6 / self.unit.link_gb_per_s if self.unit.link_gb_per_s and engine.copies_itself else 0.0
        self.lane_byte_ms = 1 / (self.structure["vector_bytes_per_cycle"] * engine.cycles_per_ms)
        is_wide = self.unit.kind in ("gpu", "cpu")
        self.cache_byte_ms = 1 / (_CACHE_BYTES_PER_CYCLE * engine.cycles_per_ms) if is_wide else self.lane_byte_ms

    def __getitem__(self, column: str) -> Array:
        return self.columns[column]

    @cached_property
    def products(self) -> Products:
        return {"gpu": _tiled, "npu": _arrayed, "dataflow": _arrayed}.get(self.unit.kind, _vectorised)(self)

    @cached_property
    def matrix_ms(self) -> Array:
        result: Array = self["dense"] * self.products.macs / self.engine.macs_per_ms
        return result

    @cached_property
    def passes(self) -> Amount:
        """Trips through a kernel's output, beyond its own, that a runtime with less fusion makes."""
        match self.engine.runtime.fusion:
            case "relu":
                return self["smooth"]
            case "elementwise":
                return self["passes"].clip(0, self["is_conv"])
            case "none":
                return self["passes"]
        return 0.0

    @cached_property
    def moved_bytes(self) -> Array:
        result: Array = self["activation_bytes"] + 2 * self.passes * self["written"] * self["bytes"]
        return result

    @cached_property
    def spilled_share(self) -> Array:
        """Activations go through DRAM as they outgrow the cache. With stripes, it holds only some rows of one image."""
        rows, held = self.structure["stripe_rows"], self["activation_bytes"]
        if self.unit.stripe_rows:
            held = held * np.where(rows, np.minimum(1, rows / self.plan.size_wh[1]) / self.plan.batch, 1)
        result: Array = 1 / (1 + (self.structure["cache_kib"] * 1024 / (held + 1)) ** 2)
        return result

    @cached_property
    def spilled_bytes(self) -> Array:
        result: Array = self["streams"] * self.moved_bytes * self.spilled_share
        return result

    @cached_property
    def reordered_ms(self) -> Array:
        """One trip through DRAM. A CPU, or a unit without DRAM, makes it in the cache with whatever fits there."""
        share = self.spilled_share if self.unit.weight_cache_kib or self.unit.kind == "cpu" else 1
        result: Array = self.moved_bytes * (share * self.dram_byte_ms + (1 - share) * self.cache_byte_ms)
        return result

    @cached_property
    def row_bytes(self) -> float:
        """What a pipeline of all the layers buffers: a few rows of each convolution's input."""
        return float((self["read"] * self["width"] / self["rows"].clip(1) * np.sqrt(self["taps"])) @ self["is_conv"])

    @cached_property
    def fetched_bytes(self) -> Array:
        """The weights that do not stay on the chip from one inference to the next."""
        if kept := self.unit.weight_cache_kib:
            return self["weight_bytes"] * max(0.0, 1 - kept * 1024 / max(float(self["weight_bytes"].sum()), 1))
        return self["weight_bytes"]

    @cached_property
    def copied_bytes(self) -> tuple[int, int]:
        """To the unit, and back."""
        back = sum((self.plan.crossing or self.plan.results).values())
        return self.plan.image_elements * self.engine.element_bytes, back * self.engine.element_bytes


def _tiled(work: Work) -> Products:
    """A GPU deals output tiles to its SMs in waves. The library's best tile is taken for each kernel."""
    engine = work.engine
    align = work.structure["channel_align"] * 2 / engine.element_bytes  # a fixed number of bytes
    depth = np.where(work["depth"] <= 4, 8, padded(work["depth"], align)) * work["taps"]
    rows, columns = _GPU_TILES.T[..., None]
    tiles = work["groups"] * np.ceil(work["rows"] / rows) * np.ceil(work["columns"] / columns)
    slots = padded(tiles, engine.cores)
    per_operand = engine.element_bytes * engine.unit.macs_per_cycle[engine.precision] / _CACHE_BYTES_PER_CYCLE
    best = (slots * (rows * columns + (rows + columns) * per_operand)).argmin(0)
    (rows, columns), at = _GPU_TILES[best].T, (best, np.arange(len(best)))
    rows = np.minimum(rows, padded(work["rows"], 8))  # a dense layer on one image takes a kernel made for vectors
    return Products(slots[at] * rows * columns * depth, tiles[at] * (rows + columns) * depth, slots[at] / engine.cores)


def _arrayed(work: Work) -> Products:
    """A MAC array takes a fixed block of pixels and channels a cycle. A thin first layer folds its taps."""
    inputs = work.structure["channel_align"]
    outputs = work.unit.output_align or inputs
    thin = padded(4 * work["taps"], inputs)
    depth = np.where(work["depth"] <= 4, thin, padded(work["depth"], inputs) * work["taps"])
    blocks = work["groups"] * np.ceil(work["columns"] / outputs)
    pixels = blocks * work["rows"] * padded(work["width"], work.unit.pixel_align) / work["width"]
    return Products(pixels * outputs * depth, pixels * (depth / work["taps"].clip(1) + outputs), blocks)


def _vectorised(work: Work) -> Products:
    """Vector lanes hold output channels, and dot-product instructions take four input channels at once."""
    align = work.structure["channel_align"]
    depth = padded(work["depth"], 4 if work.engine.precision == "int8" else 1) * work["taps"]
    blocks = work["groups"] * np.ceil(work["columns"] / align)
    macs = blocks * align * padded(work["rows"], 4 * work.engine.cores) * depth
    return Products(macs, work["read"] + work["written"] + work["weights"], blocks)
