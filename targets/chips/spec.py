"""The chip file. Every field carries its unit in its name; `sources` tables say where the values are from."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator

from targets.errors import TargetError
from targets.graph.operators import Kind

Precision = Literal["fp32", "fp16", "int8"]
UnitKind = Literal["gpu", "npu", "dsp", "cpu"]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
BYTES: dict[Precision, int] = {"fp32": 4, "fp16": 2, "int8": 1}
T = TypeVar("T")


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Parameters(_Table):
    """What calibration fits. An efficiency is the share of the data sheet's rate that is reached."""

    matrix_efficiency: Positive  # dense products, after padding to the unit's tiles
    depthwise_efficiency: Positive  # one-channel groups, on the vector lanes
    vector_efficiency: Positive  # activations, pooling and reductions
    dram_efficiency: Positive
    cache_efficiency: Positive  # operands re-read from the cache or SRAM
    shuffle_efficiency: Positive  # transposes and gathers, against the DRAM's rate
    concat_passes: Positive  # trips through DRAM that a concatenation takes; under 1 where it is done in place
    launch_cycles: Positive  # per kernel
    activation_cycles: Positive  # per convolution with a transcendental activation, which is often launched apart
    wave_cycles: Positive  # to fill and drain the unit, for each wave of tiles or block of filters
    call_us: Positive  # per inference
    precision_efficiency: dict[Precision, Positive] = {}  # scales matrix_efficiency


class FitSummary(_Table):
    """What the parameters were fitted to, and how far they missed timings that were left out."""

    evidence: Literal["calibrated", "proxy"]
    origin: Literal["published", "user"]
    timings: PositiveInt
    settings: list[str]  # "precision/power mode" pairs that were timed
    mean_error: float | None = None  # None with too few models to leave one out
    interval: Positive  # half-width of the 90% interval, as a natural logarithm
    gmacs: tuple[float, float]  # the ranges that were timed
    megapixels: tuple[float, float]
    batch: tuple[int, int]


class Runtime(_Table):
    # What a convolution's kernel includes. `relu`: all but transcendental activations. `elementwise`: nothing,
    # but whatever follows it is one pass. `none`: every operator is a pass.
    fusion: Literal["full", "relu", "elementwise", "none"] = "full"
    timed_on: str = ""  # the sibling chip, where the published timings are not this chip's
    parameters: Parameters | None = None  # default: the priors for this kind of unit
    fit: FitSummary | None = None


class Unit(_Table):
    kind: UnitKind
    title: str = ""
    isa: str = ""  # what `compile` generates code for; empty where there is no public compiler
    cores: PositiveInt = 1  # that share one kernel: SMs, CPU cores or vector contexts
    engines: PositiveInt = 1  # separate copies, each running its own model instance
    macs_per_cycle: dict[Precision, Positive] = Field(min_length=1)  # per core; the first is the usual precision
    loop_macs_per_cycle: dict[Precision, Positive] = {}  # what a compiled inner loop reaches; replaces the peak
    vector_bytes_per_cycle: Positive  # per core
    channel_align: PositiveInt  # channels are padded to a multiple of this
    cache_kib: Positive  # the last cache or SRAM before DRAM
    dram_gb_per_s: Positive | None = None  # where the unit has other memory than the chip's, or a narrower port
    stripe_rows: PositiveInt | None = None  # where the compiler takes one image's rows through the layers in stripes
    max_input_wh: tuple[PositiveInt, PositiveInt] | None = None
    operators: list[Kind] | None = None  # default: all
    fallback: str | None = None  # the unit that runs the others, and box decoding
    switch_us: Positive = 100  # per hand-over to or from the fallback
    link_gb_per_s: Positive | None = None  # between the CPU and a card
    runtimes: dict[str, Runtime] = Field(default={"default": Runtime()}, min_length=1)  # the first is the usual one
    sources: dict[str, str] = {}

    def takes(self, size_wh: tuple[int, int]) -> bool:
        return all(side <= limit for side, limit in zip(size_wh, self.max_input_wh or size_wh, strict=True))


class PowerMode(_Table):
    power_w: Positive | None = None
    dram_gb_per_s: Positive
    clock_mhz: dict[str, Positive]  # by unit; a unit that is left out is off
    cores: dict[str, PositiveInt] = {}  # by unit, where the mode turns some off


class Chip(_Table):
    format: Literal[1] = 1
    name: str
    title: str = ""
    memory_gb: Positive | None = None
    heritage: str = ""  # qualification and radiation findings, as published
    sources: dict[str, str] = {}
    power_modes: dict[str, PowerMode] = Field(min_length=1)  # the first is the usual one
    units: dict[str, Unit] = Field(min_length=1)  # the first is the main accelerator

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not any(unit.kind == "cpu" for unit in self.units.values()):
            raise ValueError('units: one must have kind = "cpu", to price the stages around the network')
        for name, unit in self.units.items():
            fallback = self.units.get(unit.fallback or "")
            if (unit.operators is not None or unit.fallback) and (fallback is None or fallback.operators is not None):
                raise ValueError(f"units.{name}.fallback: must name a unit that runs every operator")
        for name, mode in self.power_modes.items():
            if unknown := (mode.clock_mhz.keys() | mode.cores.keys()) - self.units.keys():
                raise ValueError(f"power_modes.{name}: there is no unit {min(unknown)!r}")
            needed = {self.cpu, *(self.units[unit].fallback for unit in mode.clock_mhz)} - {None}
            if missing := needed - mode.clock_mhz.keys():
                raise ValueError(f"power_modes.{name}.clock_mhz: needs a clock for {missing.pop()!r}")
        return self

    @property
    def memory_mb(self) -> float | None:
        return self.memory_gb and self.memory_gb * 1e3

    @property
    def cpu(self) -> str:
        return next(name for name, unit in self.units.items() if unit.kind == "cpu")


def choose(options: Mapping[T, object], asked: str | None, what: str, owner: str) -> T:
    """The option of that name, whatever its letter case or spacing, or else the first."""
    if not asked:
        return next(iter(options))
    for option in options:
        if plain_name(str(option)) == plain_name(asked):
            return option
    raise TargetError(f"{owner} has no {what} {asked!r}; it has {', '.join(map(str, options))}")


def plain_name(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))
