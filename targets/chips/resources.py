"""The chip file's tables of watts and megabytes. docs/power.md has the formulas."""

from typing import Annotated

from pydantic import Field

from targets.chips.rules import Table

Amount = Annotated[float, Field(ge=0, le=1e6, allow_inf_nan=False)]
Width = Annotated[float, Field(gt=0, le=5)]  # half of a 90% interval, as a natural logarithm


class Draw(Table):
    """What one core of one engine of a unit draws at `clock_mhz`."""

    clock_mhz: Annotated[float, Field(gt=0, allow_inf_nan=False)]
    macs_per_cycle: Annotated[float, Field(gt=0)] | None = None  # its most; a larger core draws more in proportion
    busy_w: Amount  # whenever it runs
    arithmetic_w: Amount = 0  # more, at its peak rate of multiplications
    measured: bool = False


class Power(Table):
    """At the board's input, the host included."""

    idle_w: Annotated[float, Field(gt=0, le=1e6)]
    working_w: Amount = 0  # while any unit works: the memory and buses, and the thread that drives the unit
    working_gb_per_s: Annotated[float, Field(gt=0)] | None = None  # the memory's rate at which working_w holds
    dram_w_per_gb_s: Amount = 0
    units: dict[str, Draw] = Field(default={})  # one that is left out takes a share of the board's rating
    boot_s: Amount = 30  # assumed: an embedded Linux, from power-on to a running program
    measured_on: str = ""  # the chip whose measurements were fitted; empty where the figures are assumed
    modes: tuple[str, ...] = ()  # the power modes of those measurements
    idle_measured_on: str = ""
    interval: Width | None = None  # default: the error found on measurements that were left out of the fit
    source: str = ""


class Memory(Table):
    """What a process holds while it runs a model through one runtime."""

    runtime_mb: Amount  # libraries and driver, before any model
    instance_mb: Amount = 0  # for each loaded model: its code and buffers
    weights_factor: Amount = 1  # on the weights' own size
    activations_factor: Amount = 1  # on the activations that are alive at the worst moment
    measured_on: str = ""
    interval: Width | None = None
    source: str = ""
