"""The terms of each kernel's time."""

import numpy as np

from targets.cost.terms.table import term
from targets.cost.work import Amount, Work, padded

_SPLIT_SHARE = 0.1  # of a concatenation's cost: most slices are read in place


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


@term("compute", npu=2, dataflow=3)
def pixel_cycles(work: Work) -> Amount:
    """For a layer to pass on a pixel, however few its channels. Several contexts have room to hide this."""
    at_once = work.unit.pixel_align * work.unit.batch_align * work.engine.cycles_per_ms
    return (not work.split) * work["rows"] * work["dense" if work.unit.kind == "npu" else "is_conv"] / at_once


@term("compute", npu=3, dataflow=3)
def attention_factor(work: Work) -> Amount:
    """A product of two activations has no stored weights, so one of them must be laid out as weights first."""
    return work["is_matmul"] * work["activation_bytes"] * work.lane_byte_ms
