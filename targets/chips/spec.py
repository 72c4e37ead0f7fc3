"""The chip file. Every field carries its unit in its name; `sources` tables say where the values are from."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Literal, Self, TypeVar

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from targets.chips.resources import Memory, Power
from targets.chips.rules import BYTES, Precision, Rules, Table
from targets.errors import TargetError

__all__ = ["BYTES", "Precision"]

UnitKind = Literal["gpu", "npu", "dsp", "cpu", "dataflow"]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
ASSUMED_MEMORY_GB = 4.0  # where a chip's capacity is not published
STRUCTURE = ("vector_bytes_per_cycle", "channel_align", "cache_kib", "stripe_rows")  # each may be a list of guesses
MAX_POSSIBILITIES = 64
T = TypeVar("T")


def _one_error(value: object, check: ValidatorFunctionWrapHandler) -> object:
    """Of the form that was given, where pydantic would report on both."""
    try:
        return check(value)
    except ValidationError as error:
        raise ValueError(error.errors()[-1 if isinstance(value, list) else 0]["msg"]) from None


Guessed = Annotated[T | Annotated[list[T], Field(min_length=1)], WrapValidator(_one_error)]


class Possibility(Table):
    """One structure that a unit may have, how well it explains the timings, and what was fitted with it."""

    weight: Positive = 1.0
    structure: dict[str, float]
    parameters: dict[str, Positive]


class FitSummary(Table):
    """What the parameters were fitted to, and how far they missed timings that were left out."""

    evidence: Literal["calibrated", "proxy"]
    origin: Literal["published", "user"]
    sibling: str = ""  # the chip that was fitted, where this one only inherits from it
    timings: PositiveInt
    sources: PositiveInt = 1  # that published them
    settings: list[Annotated[str, Field(pattern="/")]] = Field(min_length=1)  # the "precision/power mode" pairs timed
    rates: tuple[tuple[Positive, Positive], ...] = ()  # the peak TOPS and GB/s of each
    mean_error: float | None = None  # None with too few models to leave one out
    interval: Positive  # half-width of the 90% interval, as a natural logarithm
    fallback_interval: Positive | None = None  # likewise of the fallback's time, where timed networks had some
    gmacs: tuple[float, float]  # the ranges that were timed
    megapixels: tuple[float, float]
    batch: tuple[int, int]


class Runtime(Table):
    # What a convolution's kernel includes. `relu`: all but transcendental activations. `elementwise`: nothing,
    # but whatever follows it is one pass. `none`: every operator is a pass.
    fusion: Literal["full", "relu", "elementwise", "none"] = "full"
    timed_on: str = ""  # the sibling chip, where the published timings are not this chip's
    parameters: dict[str, Positive] = Field(default={})  # by the names in targets/cost/terms; default: the priors
    possibilities: tuple[Possibility, ...] = ()  # in their place, where the structure is a set; the likeliest first
    fit: FitSummary | None = None
    memory: Memory | None = None


class Unit(Rules):
    kind: UnitKind
    title: str = ""
    isa: str = ""  # what `compile` generates code for; empty where there is no public compiler
    cores: PositiveInt = 1  # that share one kernel: SMs, CPU cores or vector contexts
    engines: PositiveInt = 1  # separate copies, each running its own model instance
    macs_per_cycle: dict[Precision, Positive] = Field(min_length=1)  # per core; the first is the usual one
    loop_macs_per_cycle: dict[Precision, Positive] = Field(default={})  # of our compiled loop; replaces the peak
    vector_bytes_per_cycle: Guessed[Positive]  # per core
    channel_align: Guessed[PositiveInt]  # input channels are padded to a multiple of this
    output_align: PositiveInt | None = None  # likewise output channels; default: channel_align
    pixel_align: PositiveInt = 1  # likewise the width of each map
    batch_align: PositiveInt = 1  # likewise the batch
    cache_kib: Guessed[Positive]  # the last cache or SRAM before DRAM
    weight_cache_kib: Positive | None = None  # weights that stay on the chip between inferences
    dram_gb_per_s: Positive | None = None  # where the unit has other memory than the chip's, or a narrower port
    stripe_rows: Guessed[NonNegativeInt] = 0  # of an image, that the compiler takes through the layers together
    max_input_wh: tuple[PositiveInt, PositiveInt] | None = None
    in_flight: Annotated[float, Field(ge=1, le=64)] = 1  # latency, over the interval between results under load
    switch_us: Positive = 100  # per hand-over to or from the fallback
    link_gb_per_s: Positive | None = None  # between the CPU and a card
    runtimes: dict[str, Runtime] = Field(default={"default": Runtime()}, min_length=1)  # the first is the usual one
    sources: dict[str, str] = Field(default={})

    @property
    def choices(self) -> dict[str, list[float]]:
        """The structure that is not published."""
        return {name: values for name in STRUCTURE if isinstance(values := getattr(self, name), list)}

    def allows(self, structure: Mapping[str, float]) -> bool:
        choices = self.choices
        return all(value in choices.get(name, [getattr(self, name, None)]) for name, value in structure.items())

    def takes(self, size_wh: tuple[int, int]) -> bool:
        return all(side <= limit for side, limit in zip(size_wh, self.max_input_wh or size_wh, strict=True))


class PowerMode(Table):
    power_w: Positive | None = None  # the mode's cap, not what it draws
    dram_gb_per_s: Positive
    clock_mhz: dict[str, Positive]  # by unit; a unit that is left out is off
    cores: dict[str, PositiveInt] = Field(default={})  # by unit, where the mode turns some off


class Chip(Table):
    format: Literal[2] = 2
    name: str
    title: str = ""
    based_on: str = ""  # the sibling whose values stand wherever this file gives none
    host: str = ""  # for a module, the chip whose CPU and memory it uses
    fitted_from: str = ""  # the chip that `calibrate` started from
    memory_gb: Positive | None = None
    heritage: str = ""  # flights and qualification, as published
    radiation: str = ""  # beam tests, as published
    sources: dict[str, str] = Field(default={})
    power: Power | None = None
    power_modes: dict[str, PowerMode] = Field(min_length=1)  # the first is the usual one
    units: dict[str, Unit] = Field(min_length=1)  # the first is the main accelerator

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not any(unit.kind == "cpu" for unit in self.units.values()):
            raise ValueError('units: none has kind = "cpu"; add one, or name a `host` such as "pi-5"')
        for name, unit in self.units.items():
            if math.prod(map(len, unit.choices.values())) > MAX_POSSIBILITIES:
                raise ValueError(f"units.{name}: its lists give more than {MAX_POSSIBILITIES} possible structures")
            if unit.kind == "dataflow" and not unit.link_gb_per_s:
                raise ValueError(f"units.{name}.link_gb_per_s: a dataflow unit needs the rate of its link")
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

    def __hash__(self) -> int:
        return id(self)  # so that caches can be keyed by a chip; a copy only misses them

    @property
    def memory_mb(self) -> float:
        return (self.memory_gb or ASSUMED_MEMORY_GB) * 1e3

    @property
    def memory_is_assumed(self) -> bool:
        return self.memory_gb is None

    @property
    def cpu(self) -> str:
        return next(name for name, unit in self.units.items() if unit.kind == "cpu")


def choose[T](options: Mapping[T, object], asked: str | None, what: str, owner: str) -> T:
    """The option of that name, whatever its letter case or spacing, or else the first."""
    if not asked:
        return next(iter(options))
    for option in options:
        if plain_name(str(option)) == plain_name(asked):
            return option
    raise TargetError(f"{owner} has no {what} {asked!r}; it has {', '.join(map(str, options))}")


@lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    """Without case, spaces or punctuation, except a decimal mark: `2.5W` is not `25W`."""
    return "".join(re.findall(r"[^\W_]|(?<=\d)[.,](?=\d)", name.casefold())).replace(",", ".")
