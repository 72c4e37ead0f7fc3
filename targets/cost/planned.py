"""A plan priced by the kernel model, with the totals that power and scenes need."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from targets.chips.engine import Engine
from targets.cost import inference


@dataclass(frozen=True, eq=False)
class Inference(inference.Inference):
    includes_copies = False

    @property
    def plan(self) -> Any:
        return self.kernels

    @property
    def period_ms(self) -> float:
        return self.main_ms - self.call_ms

    @property
    def dram_bytes(self) -> float:
        return self.dram_ms * self.engine.dram_bytes_per_ms

    @cached_property
    def busy_ms(self) -> dict[str, float]:
        away = {self.fallback.unit_name: self.fallback_ms} if self.fallback else {}
        return {self.engine.unit_name: self.period_ms} | away

    @cached_property
    def macs(self) -> dict[str, float]:
        away = float(self.kernels.columns["macs"][self.away].sum())
        return dict(zip(self.busy_ms, (self.kernels.macs - away, away), strict=False))


def price(plan: Any, engine: Engine) -> Inference:
    return Inference(**vars(inference.price(plan, engine)))
