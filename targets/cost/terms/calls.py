"""The terms of an inference as a whole: calls, hand-overs and copies."""

import math

from targets.cost.terms.table import term
from targets.cost.work import Amount, Work


@term("wait", gpu=30, npu=300, dsp=700, cpu=30, dataflow=100)
def call_us(work: Work) -> Amount:
    """From the caller to the unit and back."""
    return 1e-3


@term("away", gpu=1, npu=1, dsp=1, dataflow=1)
def fallback_factor(work: Work) -> Amount:
    """The network's layers that the unit lacks, as a multiple of their price on the fallback."""
    return work.away_ms


@term("handover", gpu=1, npu=1, dsp=1, dataflow=1)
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
