"""Timings joined to the plans that they timed, and what a timing may hold besides the network."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from targets.calibration.timings import Timing
from targets.chips.engine import Engine
from targets.chips.spec import Chip
from targets.cost.inference import Inference, price
from targets.errors import TargetError
from targets.graph.nodes import Array
from targets.graph.traced import Graph
from targets.plan import Plan, plan

Resolve = Callable[[Timing], Graph]


class Published(Timing):
    split: bool | None = None  # whether a dataflow chip took several contexts, where the source shows it
    plugins: bool = False  # its activations and shortcuts ran as the source's own FP32 layers


@dataclass(frozen=True, eq=False)
class Observation:
    timing: Timing
    engine: Engine
    plan: Plan

    @property
    def twin(self) -> str:
        return self.timing.twin or self.timing.model

    @property
    def family(self) -> str:
        return self.timing.family or re.sub(r"(?<=\d)[a-z]\b.*", "", self.timing.model)

    @property
    def split(self) -> bool | None:
        return self.timing.split if isinstance(self.timing, Published) else None

    @property
    def is_detector(self) -> bool:
        return self.plan.cut.cells > self.plan.batch

    @cached_property
    def extras_ms(self) -> Array:
        """First guesses at what a source timed along with the network. They are fitted, and enter no prediction."""
        timing, engine, made = self.timing, self.engine, self.plan
        cpu_cycle_ms = 1e-3 / engine.on(engine.chip.cpu).clock_mhz
        in_engine, on_cpu = timing.head == "nms", timing.scope == "whole"
        plugins = isinstance(timing, Published) and timing.plugins
        return np.array(
            [
                in_engine * 40 / engine.clock_mhz,  # NMS in the engine: ten launches,
                in_engine * sum(made.results.values()) * engine.element_bytes / engine.dram_bytes_per_ms,  # and a scan
                on_cpu * 10 * math.prod(made.size_wh) * made.batch * cpu_cycle_ms,  # a library scales the pixels,
                on_cpu * 2 * made.cut.elements * cpu_cycle_ms,  # reads the heads,
                on_cpu * 1e5 * made.batch * cpu_cycle_ms,  # and handles each image
                plugins * 16 * (made.columns["written"] @ made.columns["is_conv"]) / engine.dram_bytes_per_ms,
            ]
        )

    def timed_ms(self, inference: Inference) -> float:
        """The part of an inference that this row's clock saw."""
        return (inference.period_ms if self.timing.scope == "throughput" else inference.main_ms) + inference.fallback_ms


def observe(chip: Chip, timings: Sequence[Timing], resolve: Resolve) -> dict[tuple[str, str], list[Observation]]:
    """By unit and runtime, which are never pooled."""
    groups = defaultdict(list)
    for timing in timings:
        try:
            engine = Engine.of(chip, timing.unit, timing.precision, timing.power_mode, timing.runtime)
            engine = replace(
                engine,
                cores=timing.threads or engine.cores,
                clock_mhz=timing.clock_mhz or engine.clock_mhz,
                dram_gb_per_s=timing.dram_gb_per_s or engine.dram_gb_per_s,
            )
            made = plan(resolve(timing), engine, "raw" if timing.head == "raw" else "decoded")
            if not engine.unit.takes(made.size_wh):
                price(made, engine)  # which says why not
        except ValueError as error:  # the resolver's errors are another package's
            raise TargetError(f"{timing.where}: {error}") from None
        groups[engine.unit_name, engine.runtime_name].append(Observation(timing, engine, made))
    return groups
