"""One unit of a chip in one setting: everything that pricing a kernel needs."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

from targets.chips.spec import BYTES, Chip, Precision, Runtime, Unit, choose
from targets.errors import TargetError


@dataclass(frozen=True)
class Engine:
    chip: Chip
    unit_name: str
    precision: Precision
    power_mode: str
    runtime_name: str
    cores: int
    clock_mhz: float
    dram_gb_per_s: float  # the chip's

    @classmethod
    def of(
        cls,
        chip: Chip,
        unit: str | None = None,
        precision: str | None = None,
        power_mode: str | None = None,
        runtime: str | None = None,
    ) -> Self:
        """Whatever is not given takes the chip file's first choice."""
        name = choose(chip.units, unit, "unit", chip.name)
        found, owner = chip.units[name], f"{chip.name}'s {name}"
        mode_name = choose(chip.power_modes, power_mode, "power mode", chip.name)
        mode = chip.power_modes[mode_name]
        if name not in mode.clock_mhz:
            raise TargetError(f"{owner} has no clock in power mode {mode_name}")
        return cls(
            chip,
            name,
            choose(found.macs_per_cycle, precision, "precision", owner),
            mode_name,
            choose(found.runtimes, runtime, "runtime", owner),
            mode.cores.get(name, found.cores),
            mode.clock_mhz[name],
            mode.dram_gb_per_s,
        )

    @property
    def unit(self) -> Unit:
        return self.chip.units[self.unit_name]

    @property
    def runtime(self) -> Runtime:
        return self.unit.runtimes[self.runtime_name]

    @property
    def setting(self) -> str:
        return f"{self.precision}/{self.power_mode}"

    @property
    def element_bytes(self) -> int:
        return BYTES[self.precision]

    @property
    def cycles_per_ms(self) -> float:
        """Summed over the cores."""
        return self.cores * self.clock_mhz * 1e3

    @property
    def macs_per_ms(self) -> float:
        return (self.unit.macs_per_cycle | self.unit.loop_macs_per_cycle)[self.precision] * self.cycles_per_ms

    @property
    def dram_bytes_per_ms(self) -> float:
        return (self.unit.dram_gb_per_s or self.dram_gb_per_s) * 1e6

    @property
    def shared_bytes_per_ms(self) -> float:
        """Of the memory that all engines draw on."""
        return max(self.dram_gb_per_s * 1e6, self.dram_bytes_per_ms)

    @property
    def rates(self) -> tuple[float, float]:
        """Peak TOPS in the usual precision, and GB/s: what a power mode changes."""
        return next(iter(self.unit.macs_per_cycle.values())) * self.cycles_per_ms / 5e8, self.dram_bytes_per_ms / 1e6

    @property
    def copies_itself(self) -> bool:
        """A module's runtime sends the image and fetches the result within the call. A card's caller does."""
        return bool(self.unit.link_gb_per_s) and self.unit.kind != "gpu"

    def on(self, unit: str) -> Engine:
        """Another unit in floating point, in the same power mode: boxes and scores share no integer scale."""
        return _in_floats(self.chip, unit, self.power_mode)


@lru_cache(maxsize=1024)
def _in_floats(chip: Chip, unit: str, power_mode: str) -> Engine:
    floats = [precision for precision in chip.units[unit].macs_per_cycle if precision != "int8"]
    return Engine.of(chip, unit, next(iter(floats), None), power_mode)
