"""Timings joined to the kernels that they timed."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from targets.calibration.timings import Timing
from targets.chips.engine import Engine
from targets.chips.spec import Chip
from targets.cost.inference import price
from targets.cost.terms import terms_ms
from targets.errors import TargetError
from targets.graph.kernels import Array, KernelList

Resolve = Callable[[Timing], KernelList]


@dataclass(frozen=True, eq=False)
class Observation:
    timing: Timing
    engine: Engine
    kernels: KernelList
    terms_ms: Array = field(repr=False)  # of the kernels that ran on this unit
    elsewhere_ms: float  # fallback and transfers, which this fit does not move

    @property
    def twin(self) -> str:
        return self.timing.twin or self.timing.model

    @property
    def family(self) -> str:
        return self.timing.family or re.sub(r"(?<=\d)[a-z]\b.*", "", self.timing.model)


def observe(chip: Chip, timings: Sequence[Timing], resolve: Resolve) -> dict[tuple[str, str], list[Observation]]:
    """By unit and runtime, which are never pooled."""
    groups = defaultdict(list)
    for timing in timings:
        try:
            engine = Engine.of(chip, timing.unit, timing.precision, timing.power_mode, timing.runtime)
            engine = replace(
                engine, cores=timing.threads or engine.cores, clock_mhz=timing.clock_mhz or engine.clock_mhz
            )
            kernels = resolve(timing)
            inference = price(kernels, engine, decoding=timing.head != "raw")
        except ValueError as error:  # the resolver's errors are another package's
            raise TargetError(f"{timing.where}: {error}") from None
        here = ~inference.away & ((timing.head != "raw") | (kernels.columns["decoding"] == 0))
        elsewhere_ms = inference.fallback_ms + inference.transfer_ms
        groups[engine.unit_name, engine.runtime_name].append(
            Observation(timing, engine, kernels, terms_ms(kernels, engine)[here], elsewhere_ms)
        )
    return groups
