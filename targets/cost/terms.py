"""The cost terms. Each is one function here, named for its parameter, that gives a time at the data sheet's rates.

    kernel    = fixed + √(compute² + memory²)
    inference = Σ kernels + away + hold + wait

A parameter whose name ends in `efficiency` divides its term, and any other multiplies it. The decorator gives the
part that the term belongs to and, for each kind of unit that has it, the value assumed before any timing is seen.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from targets.cost.work import Amount, Work, padded
from targets.graph.nodes import Array

# Of each kernel: compute, memory, fixed. Of an inference: time on the fallback, time that holds the unit, and a wait
# that holds nothing. `room` is no time, but the share of a dataflow chip that the network takes up.
Part = Literal["compute", "memory", "fixed", "away", "hold", "wait", "room"]
OF_KERNELS: tuple[Part, ...] = ("compute", "memory", "fixed")
Formula = Callable[[Work], Amount]

_SPLIT_SHARE = 0.1  # of a concatenation's cost: most slices are read in place


@dataclass(frozen=True)
class Term:
    name: str
    part: Part
    priors: Mapping[str, float]  # by the kind of unit
    formula: Formula
    like: str = ""  # a term whose parameter this one's is expected to be near, and stands in for it in an older fit

    @property
    def is_product(self) -> bool:
        """`int8_efficiency` and its like scale these for one precision."""
        return "matrix_efficiency" in (self.name, self.like)

    @property
    def power(self) -> int:
        return -1 if self.name.endswith("efficiency") else 1


TERMS: list[Term] = []


def term(part: Part, like: str = "", **priors: float) -> Callable[[Formula], Formula]:
    def listed(formula: Formula) -> Formula:
        TERMS.append(Term(formula.__name__, part, priors, formula, like))
        return formula

    return listed


@cache
def terms_of(kind: str) -> tuple[Term, ...]:
    return tuple(found for found in TERMS if kind in found.priors)


def busy_ms(compute_ms: Amount, memory_ms: Amount) -> Array:
    """Between a sum, where nothing overlaps, and a maximum, where everything does."""
    result: Array = np.sqrt(compute_ms * compute_ms + memory_ms * memory_ms)
    return result


@term("compute", gpu=0.8, npu=0.5, dsp=0.75, cpu=0.75, dataflow=0.6)
def matrix_efficiency(work: Work) -> Amount:
    """Dense products, after padding to the unit's tiles."""
    return work.matrix_ms * ~work["slides"]


@term("compute", like="matrix_efficiency", gpu=0.8, npu=0.5, dsp=0.75, cpu=1.8, dataflow=0.6)
def window_efficiency(work: Work) -> Amount:
    """The same for 3×3 convolutions of stride 1, which reuse their input most and may take Winograd's short cut."""
    return work.matrix_ms * work["slides"]


@term("compute", cpu=0.7)
def transform_factor(work: Work) -> Amount:
    """That short cut transforms its input and output, which eats the gain where channels are few."""
    return work.matrix_ms * work["slides"] * (32 / work["depth"].clip(32) + 32 / work["columns"].clip(32))


@term("compute", gpu=0.2, npu=0.5, dsp=0.3, cpu=0.3, dataflow=0.1)
def depthwise_efficiency(work: Work) -> Amount:
    """Convolutions with one channel a group, on the vector lanes."""
    lanes = work["groups"]
    if work.unit.kind in ("dsp", "cpu"):  # whole vectors of channels; 8-bit products widen to 32-bit sums
        lanes = padded(lanes, work.structure["channel_align"]) * (4 if work.engine.precision == "int8" else 1)
    return work["depthwise"] * lanes * work["rows"] * work["columns"] * work["taps"] * work["bytes"] * work.lane_byte_ms


@term("compute", gpu=0.7, npu=0.8, dsp=0.7, cpu=0.7, dataflow=2)
def vector_efficiency(work: Work) -> Amount:
    """Activations, pooling and reductions. A MAC array applies a ReLU or a residual for nothing as it stores."""
    counted = work["smooth"] + ~work["is_conv"] if work.unit.kind in ("npu", "dataflow") else 1
    return counted * work["vector_ops"] * work["bytes"] * work.lane_byte_ms


@term("memory", gpu=0.8, npu=0.5, dsp=0.5, cpu=0.6)
def dram_efficiency(work: Work) -> Amount:
    """Activations that outgrow the cache."""
    return work.spilled_bytes * work.dram_byte_ms


@term("memory", like="dram_efficiency", gpu=0.8, npu=0.5, dsp=0.5, cpu=0.6)
def weights_efficiency(work: Work) -> Amount:
    """Weights fetched from DRAM."""
    return work.fetched_bytes * work.dram_byte_ms


@term("memory", npu=0.3)
def refetch_passes(work: Work) -> Amount:
    """Where neither a layer's weights nor its input fit the buffer, one is fetched again for each part of the other."""
    parts = work.fetched_bytes * work["read"] * work["bytes"] / (work.structure["cache_kib"] * 1024)
    return parts * work.dram_byte_ms


@term("memory", gpu=0.7, npu=0.7, dsp=0.7, cpu=0.7)
def cache_efficiency(work: Work) -> Amount:
    """Operands read, and read again, from the cache or SRAM."""
    read = np.where(work["dense"], work.products.operands * work["bytes"], work["streams"] * work.moved_bytes)
    return read * work.cache_byte_ms


@term("memory", gpu=0.5, npu=0.3, dsp=0.3, cpu=0.2)
def shuffle_efficiency(work: Work) -> Amount:
    """Transposes and gathers, against the DRAM's rate."""
    return work["shuffles"] * work.reordered_ms


@term("memory", gpu=2, npu=1, dsp=1, cpu=1)
def concat_passes(work: Work) -> Amount:
    """Trips through DRAM that a concatenation takes; under 1 where it is done in place."""
    return work["is_copy"] * np.where(work["concatenates"], 1, _SPLIT_SHARE) * work.reordered_ms


@term("memory", gpu=0.5)
def activation_passes(work: Work) -> Amount:
    """Trips through DRAM for a transcendental activation that is launched apart from its convolution."""
    return work["smooth"] * 2 * work["written"] * work["bytes"] * work.spilled_share * work.dram_byte_ms


@term("memory", gpu=0.7)
def padding_passes(work: Work) -> Amount:
    """Trips to lay out an input whose channels are no multiple of the unit's."""
    is_odd = work["dense"] & (work["depth"] > 4) & (work["depth"] % work.structure["channel_align"] > 0)
    return is_odd * work.reordered_ms


@term("memory", gpu=1, cpu=1)
def pool_passes(work: Work) -> Amount:
    """Further trips that pooling and resizing take, since their windows overlap."""
    return (work["is_pool"] | work["is_resize"]) * work.reordered_ms


@term("fixed", gpu=4000, npu=3000, dsp=30000, cpu=15000, dataflow=500)
def launch_cycles(work: Work) -> Amount:
    """To start a kernel."""
    return (~work["is_copy"] + work.passes - work["follows"] * (work.unit.kind == "gpu")) * work.cycle_ms


@term("fixed", like="launch_cycles", gpu=1000)
def follower_cycles(work: Work) -> Amount:
    """The same for a convolution that a GPU's compiler may merge with an earlier one on the same input."""
    return work["follows"] * work.cycle_ms


@term("fixed", gpu=2000)
def light_cycles(work: Work) -> Amount:
    """More for a pooling, a softmax or any other kernel that the library has not tuned as it has convolutions."""
    return ~(work["is_conv"] | work["is_copy"]) * work.cycle_ms


@term("fixed", gpu=1000)
def copy_cycles(work: Work) -> Amount:
    """To start a split or a concatenation that cannot be done in place."""
    return work["is_copy"] * work.cycle_ms


@term("fixed", gpu=2000, npu=100, dsp=100, cpu=100)
def activation_cycles(work: Work) -> Amount:
    """For a convolution with a transcendental activation, which is often launched apart."""
    return work["smooth"] * work.cycle_ms


@term("fixed", gpu=500, npu=100, dsp=100, cpu=100)
def wave_cycles(work: Work) -> Amount:
    """To fill and drain the unit, for each wave of tiles or block of filters."""
    return work["dense"] * work.products.waves * work.cycle_ms


@term("wait", gpu=30, npu=300, dsp=700, cpu=30, dataflow=100)
def call_us(work: Work) -> Amount:
    """From the caller to the unit and back."""
    return 1e-3


@term("away", gpu=1, npu=1, dsp=1, dataflow=1)
def fallback_factor(work: Work) -> Amount:
    """The network's layers that the unit lacks, as a multiple of their price on the fallback."""
    return work.away_ms


@term("hold", gpu=1, npu=1, dsp=1, dataflow=1)
def handover_factor(work: Work) -> Amount:
    """Each change of unit, and each tensor that is read in one unit's format and written in the other's."""
    if not work.plan.fallback:
        return 0.0
    copy_ms = work.plan.crossing_bytes / work.engine.on(work.plan.fallback).dram_bytes_per_ms
    return copy_ms + (len(work.plan.partitions) - 1) * work.unit.switch_us / 1e3


@term("hold", npu=0.8, dataflow=3)
def link_efficiency(work: Work) -> Amount:
    """A module's input and output, over its link. One context streams them while it computes."""
    return (work.split or work.unit.kind != "dataflow") * sum(work.copied_bytes) * work.link_byte_ms


@term("hold", npu=0.7)
def input_cycles(work: Work) -> Amount:
    """For each pixel of the image, whose few channels must be laid out as the array reads them."""
    pixels = math.prod(work.plan.size_wh) * work.plan.batch / work.unit.batch_align / work.unit.pixel_align
    return (not work.engine.copies_itself) * pixels * work.cycle_ms


@term("hold", npu=300)
def request_us(work: Work) -> Amount:
    """To hand a module one request over its link."""
    return work.engine.copies_itself * 1e-3


@term("compute", dataflow=0.3)
def split_factor(work: Work) -> Amount:
    """Arithmetic that is lost because contexts are balanced less well than one whole pipeline."""
    return work.split * work.matrix_ms


@term("hold", dataflow=3)
def reload_efficiency(work: Work) -> Amount:
    """With several contexts, every batch loads the weights again over the link."""
    return work.split * work["weight_bytes"].sum() * work.link_byte_ms


@term("hold", dataflow=10000)
def context_cycles(work: Work) -> Amount:
    """With several contexts, to set up, fill and drain each layer."""
    return work.split * (~work["is_copy"]).sum() * work.cycle_ms


@term("hold", dataflow=2)
def drain_factor(work: Work) -> Amount:
    """With several contexts, every batch fills and drains each layer's buffer of rows, at the link's pace."""
    return work.split * work.row_bytes * work.link_byte_ms


@term("hold", dataflow=0.3)
def boundary_factor(work: Work) -> Amount:
    """Activations wait in the host between contexts. The more buffers a network needs, the more cuts it has."""
    cuts = work.row_bytes / (work.structure["cache_kib"] * 1024)
    return work.split * cuts * work["written"].sum() * work.link_byte_ms


@term("compute", npu=2, dataflow=3)
def pixel_cycles(work: Work) -> Amount:
    """For a layer to pass on a pixel, however few its channels. Several contexts have room to hide this."""
    at_once = work.unit.pixel_align * work.unit.batch_align * work.engine.cycles_per_ms
    return (not work.split) * work["rows"] * work["dense" if work.unit.kind == "npu" else "is_conv"] / at_once


@term("hold", dataflow=50)
def stall_factor(work: Work) -> Amount:
    """Attention waits for whole maps, so a network that has any passes all its activations on more slowly."""
    return work["is_matmul"].any() * work["written"].sum() * work.lane_byte_ms


@term("compute", dataflow=0.05)
def wide_factor(work: Work) -> Amount:
    """A layer with many weights is spread over clusters, each of which reads its whole input."""
    return work.split * work["weight_bytes"] / 2**16 * work["read"] * work.lane_byte_ms


@term("compute", npu=3, dataflow=3)
def attention_factor(work: Work) -> Amount:
    """A product of two activations has no stored weights, so one of them must be laid out as weights first."""
    return work["is_matmul"] * work["activation_bytes"] * work.lane_byte_ms


@term("wait", dataflow=15000)
def fill_cycles(work: Work) -> Amount:
    """With one context, for an image to pass each layer of the pipeline."""
    return (not work.split) * (~work["is_copy"]).sum() * work.cycle_ms


@term("room", dataflow=0.7)
def weights_room(work: Work) -> Amount:
    """Every weight stays on the chip."""
    return float(work["weight_bytes"].sum()) / (work.structure["cache_kib"] * 1024)


@term("room", dataflow=3)
def rows_room(work: Work) -> Amount:
    """Every layer buffers a few rows of its input."""
    return work.row_bytes / (work.structure["cache_kib"] * 1024)


@term("room", dataflow=0.02)
def layers_room(work: Work) -> Amount:
    """Every layer takes control blocks of a cluster."""
    return len(work["rows"]) / work.engine.cores


@term("room", dataflow=0.5)
def attention_room(work: Work) -> Amount:
    """A product of two activations needs a whole map, so it cannot be streamed by rows."""
    return float(work["is_matmul"].sum())
