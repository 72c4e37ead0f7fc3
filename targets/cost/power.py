"""Watts at the board's input: idle, plus what each unit and the DRAM draw for their work."""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from targets.chips.engine import Engine
from targets.chips.resources import Draw, Power
from targets.chips.spec import Chip
from targets.chips.store import BUILT_IN, shipped
from targets.cost.evidence import Basis
from targets.cost.inference import Inference
from targets.cost.ranges import Range, around, common
from targets.cost.terms import launch_cycles

Term = tuple[str, str]  # a unit's name, or "" for the board, and a field of its table
# The square of the voltage at a clock of zero, over that at the full clock. It matches an AGX Orin's GPU under a
# stress test in four power modes: forums.developer.nvidia.com, topic 323456.
_VOLTAGE_FLOOR = 0.4
_OUTSIDE_THE_CAP = 1.25  # assumed: a mode caps the module, and the carrier and its regulators can add a quarter
DESKTOP_W = 300.0  # assumed: the rating of a card's host
_SMALL_BOARD_W = 10.0  # assumed: that of a module's host, where it is not a built-in chip


class Load(NamedTuple):
    """What a unit does over some time."""

    engine: Engine
    busy_ms: float  # summed over its engines, with all the cores of each at work
    macs: float = 0


class Activity(NamedTuple):
    ms: float
    loads: tuple[Load, ...]
    dram_bytes: float = 0


def loads_of(inference: Inference, batches: float = 1) -> tuple[Load, ...]:
    loads = _one_batch(inference)
    return loads if batches == 1 else tuple(Load(engine, ms * batches, macs * batches) for engine, ms, macs in loads)


@lru_cache(maxsize=1)  # a prediction asks for its mean and for its peak
def _one_batch(inference: Inference) -> tuple[Load, ...]:
    """Between kernels, while the next is launched, a unit's cores are at rest."""
    busy_ms, macs, name = inference.busy_ms, inference.macs, inference.engine.unit_name
    tariff = inference.tariff
    cycles = sum(tariff.mean(factor) for term, factor in tariff.factors if term.formula is launch_cycles)
    launch_ms = cycles * float(np.sum(launch_cycles(inference.work)))
    busy_ms[name] = max(busy_ms[name] - launch_ms, 0)
    return tuple(
        Load(engine, busy_ms[engine.unit_name], macs[engine.unit_name])
        for engine in filter(None, [inference.engine, inference.fallback])
    )


def _at(speed: float) -> float:
    """Watts go with the clock and the square of the voltage."""
    return speed * (_VOLTAGE_FLOOR + (1 - _VOLTAGE_FLOOR) * speed**2)


def _core_size(draw: Draw, engine: Engine) -> float:
    """Over that of the core which the table describes, as in a file that gives a sibling other `tops`."""
    return max(engine.unit.macs_per_cycle.values()) / draw.macs_per_cycle if draw.macs_per_cycle else 1.0


def amounts(activity: Activity, table: Power) -> dict[Term, float]:
    """What multiplies each term of the table."""
    memory_speed = activity.loads[0].engine.dram_gb_per_s / (table.working_gb_per_s or 1e-9) if activity.loads else 0
    found = {
        ("", "idle_w"): 1.0,
        ("", "working_w"): _at(min(memory_speed, 1)),
        ("", "dram_w_per_gb_s"): activity.dram_bytes / activity.ms / 1e6,
    }
    for engine, busy_ms, macs in activity.loads:
        name = engine.unit_name
        draw = table.units[name]
        scale = engine.cores * _core_size(draw, engine) * _at(engine.clock_mhz / draw.clock_mhz) / activity.ms
        at_peak_ms = min(macs / engine.macs_per_ms, busy_ms)
        found[name, "busy_w"] = found.get((name, "busy_w"), 0) + scale * busy_ms
        found[name, "arithmetic_w"] = found.get((name, "arithmetic_w"), 0) + scale * at_peak_ms
    return found


def is_module(chip: Chip) -> bool:
    """Or a card: it names a host, or a link joins its main unit to one."""
    return bool(chip.host) or next(iter(chip.units.values())).link_gb_per_s is not None


def role_of(chip: Chip, unit: str) -> str:
    return "cpu" if chip.units[unit].kind == "cpu" else "main" if unit == next(iter(chip.units)) else "other"


def rated_power(chip: Chip, shares: Mapping[str, float], rated_w: float, host_w: float) -> Power:
    """From ratings alone. `host_w` is that of the board that holds the CPU: for a module or a card, its host's."""
    units = {}
    for name, unit in chip.units.items():
        role = role_of(chip, name)
        each_w = (host_w if role == "cpu" else rated_w) / unit.cores / unit.engines
        units[name] = Draw(
            clock_mhz=max(mode.clock_mhz.get(name, 1) for mode in chip.power_modes.values()),
            macs_per_cycle=max(unit.macs_per_cycle.values()),
            busy_w=shares[f"{role} busy_w"] * each_w,
            arithmetic_w=shares[f"{role} arithmetic_w"] * each_w,
        )
    return Power(
        idle_w=shares["idle_w"] * host_w + is_module(chip) * shares["module idle_w"] * rated_w,
        working_w=shares["working_w"] * host_w,
        working_gb_per_s=max(mode.dram_gb_per_s for mode in chip.power_modes.values()),
        dram_w_per_gb_s=shares["dram_w_per_gb_s"],
        units=units,
    )


def label_w(chip: Chip) -> float | None:
    return max((mode.power_w or 0 for mode in chip.power_modes.values()), default=0) or None


def power_table(chip: Chip) -> Power | None:
    """The chip's own, with whatever it leaves out taken from the largest label of its power modes."""
    own, rated_w = chip.power, label_w(chip)
    if (own and own.units.keys() >= chip.units.keys()) or rated_w is None:
        return own
    shares, host_w = common().power_shares, rated_w
    if is_module(chip):
        host = shipped(chip.host).power if chip.host in BUILT_IN else None
        usual_w = DESKTOP_W if next(iter(chip.units.values())).kind == "gpu" else _SMALL_BOARD_W
        host_w = host.idle_w / shares["idle_w"] if host else usual_w
    rated = rated_power(chip, shares, rated_w, host_w)
    return own.model_copy(update={"units": rated.units | own.units}) if own else rated


def watts(table: Power, found: Iterable[tuple[Term, float]]) -> float:
    return float(sum([getattr(table.units[unit] if unit else table, field) * times for (unit, field), times in found]))


def trust(table: Power, engine: Engine) -> tuple[float, Basis]:
    widths, draw = common().widths, table.units.get(engine.unit_name)
    if not table.measured_on:
        return table.interval or widths["power, from a label"], "datasheet"
    width = table.interval or widths["power"]
    if not (draw and draw.measured):
        return max(width, widths["power, from a label"]), "datasheet"
    if table.measured_on != engine.chip.name:
        # Assumed: a core of another size may be of another process too, so half of that step is in doubt.
        return math.hypot(max(width, widths["power, of a sibling"]), math.log(_core_size(draw, engine)) / 2), "proxy"
    if engine.power_mode not in table.modes:
        return max(width, widths["power, in another mode"]), "proxy"
    return width, "calibrated"


def power_of(table: Power, engine: Engine, activity: Activity) -> Range | None:
    """None where the table says nothing of a unit that works."""
    if any(load.engine.unit_name not in table.units for load in activity.loads):
        return None
    found = amounts(activity, table)
    total_w, cap_w = watts(table, found.items()), engine.chip.power_modes[engine.power_mode].power_w
    width, basis = trust(table, engine)
    if cap_w is None:
        return around(total_w, width, basis)
    # The label of a card or a module says nothing of its host.
    main = next(iter(engine.chip.units))
    host_w = watts(table, (term for term in found.items() if term[0][0] != main)) if is_module(engine.chip) else 0
    cap_w = max(cap_w, table.idle_w - host_w)
    capped = around(min(total_w, host_w + cap_w), width, basis)
    most_w = around(host_w, width, basis).high + cap_w * _OUTSIDE_THE_CAP
    return capped._replace(high=min(capped.high, most_w))


def idle_of(table: Power, chip: Chip) -> Range:
    widths = common().widths
    if table.idle_measured_on == chip.name:
        return around(table.idle_w, table.interval or widths["power"], "calibrated")
    if table.idle_measured_on:
        return around(table.idle_w, max(widths["power"], widths["power, of a sibling"]), "proxy")
    return around(table.idle_w, max(table.interval or 0, widths["idle, from a label"]), "datasheet")
