"""One inference: each kernel placed and priced, with the transfers between units."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from targets.chips.engine import Engine
from targets.chips.spec import Parameters
from targets.cost.evidence import Estimate, Evidence, combined, evidence_for
from targets.cost.terms import COMPUTE, FIXED, MEMORY, TERMS, busy_ms, terms_ms, weights_of
from targets.errors import TargetError
from targets.graph.kernels import Array, KernelList

Bound = Literal["compute", "memory", "launch", "fallback"]


@dataclass(frozen=True, eq=False)
class Inference:
    kernels: KernelList
    engine: Engine
    fallback: Engine | None
    away: Array = field(repr=False)  # which kernels left the main unit
    compute_ms: Array = field(repr=False)  # per kernel
    memory_ms: Array = field(repr=False)
    fixed_ms: Array = field(repr=False)
    call_ms: float
    partitions: int
    transfer_ms: float
    dram_ms: float  # for which the main unit keeps the DRAM busy

    @cached_property
    def kernel_ms(self) -> Array:
        result: Array = self.fixed_ms + busy_ms(self.compute_ms, self.memory_ms)
        return result

    @cached_property
    def fallback_ms(self) -> float:
        return float(self.kernel_ms[self.away].sum())

    @cached_property
    def main_ms(self) -> float:
        return float(self.kernel_ms[~self.away].sum()) + self.call_ms + self.transfer_ms

    @property
    def memory_mb(self) -> float:
        """Weights, and the activations alive at the worst moment. The runtime's own memory is not counted."""
        return (self.kernels.weights + self.kernels.peak_live_elements) * self.engine.element_bytes / 1e6

    def bounds(self) -> list[Bound]:
        """What takes most of each kernel's time."""
        largest = np.argmax([self.compute_ms, self.memory_ms, self.fixed_ms], 0)
        return [get_args(Bound)[index] for index in np.where(self.away, 3, largest)]

    def shares(self) -> list[tuple[float, Evidence]]:
        shares = [(self.main_ms, evidence_for(self.engine, self.kernels))]
        if self.fallback and self.away.any():
            shares.append((self.fallback_ms, evidence_for(self.fallback, None)))
        return shares

    def estimate(self) -> Estimate:
        return combined(self.main_ms + self.fallback_ms, self.shares())


def placed_away(kernels: KernelList, engine: Engine) -> Array:
    """The kernels that the unit lacks, with box decoding and any copy that lies wholly among them."""
    work, unit = kernels.columns, engine.unit
    if unit.operators is None:
        return np.zeros(len(kernels.kernels), bool)
    listed = {*unit.operators, *(["MatMul"] if "Gemm" in unit.operators else [])}
    lacks = [k.nodes[0].op not in (unit.operators if k.kind == "matmul" else listed) for k in kernels.kernels]
    away: Array = np.array(lacks) | (work["decoding"] > 0)
    producer, consumer = kernels.edges[:, :2].T
    inner = (producer >= 0) & (consumer >= 0)
    producer, consumer = producer[inner], consumer[inner]
    fed_from_here = np.bincount(consumer, ~away[producer], len(away)) > 0
    feeds_away = np.bincount(producer, away[consumer], len(away)) > 0
    is_fed = np.bincount(consumer, minlength=len(away)) > 0
    return away | ((work["is_copy"] | work["is_pointwise"]) & is_fed & ~fed_from_here & feeds_away)


def price(
    kernels: KernelList, engine: Engine, parameters: Parameters | None = None, decoding: bool = True
) -> Inference:
    """`decoding=False` prices the network with raw heads, as vendors often time it."""
    unit, parameters = engine.unit, parameters or engine.parameters
    if unit.max_input_wh and not unit.takes(kernels.size_wh):
        raise TargetError(
            f"{engine.chip.name}'s {engine.unit_name} takes inputs of at most "
            f"{unit.max_input_wh[0]}x{unit.max_input_wh[1]}, "
            f"not {kernels.size_wh[0]}x{kernels.size_wh[1]}; cut the scene into tiles"
        )
    counted = decoding | (kernels.columns["decoding"] == 0)
    away = placed_away(kernels, engine) & counted
    terms = terms_ms(kernels, engine)
    times = terms * weights_of(parameters, engine.precision)
    dram_ms = float(np.minimum(terms, times)[counted & ~away, TERMS.index("dram_efficiency")].sum())
    fallback, partitions, transfer_ms = None, 1, 0.0
    if unit.fallback and away.any():
        fallback = engine.on(unit.fallback)
        times[away] = (terms_ms(kernels, fallback) * weights_of(fallback.parameters, fallback.precision))[away]
        partitions, transfer_ms = _transfers(kernels, away, counted, engine, fallback)
    times[~counted] = 0
    parts = (times[:, part].sum(1) for part in (COMPUTE, MEMORY, FIXED))
    compute_ms, memory_ms, fixed_ms = parts
    return Inference(
        kernels,
        engine,
        fallback,
        away,
        compute_ms,
        memory_ms,
        fixed_ms,
        parameters.call_us / 1e3,
        partitions,
        transfer_ms,
        dram_ms,
    )


def _transfers(kernels: KernelList, away: Array, counted: Array, engine: Engine, fallback: Engine) -> tuple[int, float]:
    producer, consumer, tensor, elements = kernels.edges.T
    inner = (producer >= 0) & (consumer >= 0) & counted[consumer]
    crossing = inner & (away[producer] != away[consumer])
    moved = elements[crossing][np.unique(tensor[crossing], return_index=True)[1]].sum()
    # A kernel joins the earliest partition that its inputs allow, whatever the order of the file.
    stage = away.astype(int).tolist()
    for source, target, crosses in zip(
        producer[inner].tolist(), consumer[inner].tolist(), crossing[inner].tolist(), strict=True
    ):
        stage[target] = max(stage[target], stage[source] + crosses)
    partitions = len(set(np.array(stage)[counted].tolist()))
    # Each crossing tensor is read in one unit's format and written in the other's.
    copy_ms = moved * (engine.element_bytes + fallback.element_bytes) / fallback.dram_bytes_per_ms
    return partitions, float(copy_ms + (partitions - 1) * engine.unit.switch_us / 1e3)
