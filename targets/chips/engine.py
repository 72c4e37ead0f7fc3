"""One unit of a chip in one setting: everything that pricing a kernel needs."""

from dataclasses import dataclass
from typing import Self

from targets.chips.spec import BYTES, Chip, Parameters, Precision, Runtime, Unit, UnitKind, choose
from targets.errors import TargetError


def _priors(*values: float) -> Parameters:
    return Parameters.model_validate(dict(zip(Parameters.model_fields, values, strict=False)))


# Assumed, in the order of Parameters' fields: what a unit is taken to reach before any timing is seen.
PRIORS: dict[UnitKind, Parameters] = {
    "gpu": _priors(0.8, 0.2, 0.7, 0.8, 0.7, 0.5, 2.0, 4000, 2000, 500, 30),
    "npu": _priors(0.5, 0.3, 0.8, 0.5, 0.7, 0.3, 1.0, 3000, 100, 100, 300),
    "dataflow": _priors(0.5, 0.3, 0.8, 0.5, 0.7, 0.3, 1.0, 3000, 100, 100, 300),
    "dsp": _priors(0.75, 0.3, 0.7, 0.5, 0.7, 0.3, 1.0, 30000, 100, 100, 700),
    "cpu": _priors(0.75, 0.3, 0.7, 0.6, 0.7, 0.2, 1.0, 15000, 100, 100, 30),
}


@dataclass(frozen=True)
class Engine:
    chip: Chip
    unit_name: str
    precision: Precision
    power_mode: str
    runtime_name: str
    cores: int
    clock_mhz: float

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
        )

    @property
    def unit(self) -> Unit:
        return self.chip.units[self.unit_name]

    @property
    def runtime(self) -> Runtime:
        return self.unit.runtimes[self.runtime_name]

    @property
    def parameters(self) -> Parameters:
        return self.runtime.parameters or PRIORS[self.unit.kind]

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
        return (self.unit.dram_gb_per_s or self.chip.power_modes[self.power_mode].dram_gb_per_s) * 1e6

    def on(self, unit: str) -> "Engine":
        """Another unit in floating point, in the same power mode: boxes and scores share no integer scale."""
        floats = [precision for precision in self.chip.units[unit].macs_per_cycle if precision != "int8"]
        return Engine.of(self.chip, unit, next(iter(floats), None), self.power_mode)
