"""Chips as tables: all of them, one chip's facts, error and sources, and how a user's board was fitted."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from reports.document import Block, Heading, Items, Table
from reports.wording import amount, number, percent, size
from targets.chips.engine import Engine
from targets.chips.spec import Chip, Runtime
from targets.cost import power
from targets.cost.memory import memory_table

if TYPE_CHECKING:  # it loads SciPy
    from targets.calibration.board import Calibration

CHIP_FILE = "chip file"  # its kind, for the writer of outputs


def listing(chips: Sequence[Chip]) -> Table:
    rows = [
        [
            chip.name,
            name,
            " ".join(unit.macs_per_cycle),
            " ".join(key for key, mode in chip.power_modes.items() if name in mode.clock_mhz),
            ", ".join(f"{key}: {runtime.fit.evidence}" for key, runtime in unit.runtimes.items() if runtime.fit)
            or ("calibrated on first use" if unit.isa == "native" else "datasheet"),
        ]
        for chip in chips
        for name, unit in chip.units.items()
    ]
    return Table(["Chip", "Unit", "Precisions", "Power modes", "Evidence for latency"], rows)


def facts(chip: Chip) -> Iterator[Block | str]:
    yield Heading(f"{chip.name}: {chip.title}" if chip.title else chip.name)
    lines = {
        "Based on": chip.based_on,
        "Calibrated from": chip.fitted_from,
        "Host": chip.host,
        "Memory": amount(chip.memory_mb / 1e3, "GB") + " (assumed)" * chip.memory_is_assumed,
        "Power": _power(chip),
        "Heritage": chip.heritage,
        "Radiation": chip.radiation,
    }
    yield Items([f"{name}: {text}" for name, text in lines.items() if text])
    units = [[name, unit.title, _peaks(chip, name), unit.fallback or ""] for name, unit in chip.units.items()]
    yield Table(["Unit", "What it is", "Dense peak of each engine, in TOPS", "Falls back to"], units)
    modes = [
        [
            name,
            amount(mode.power_w) if mode.power_w else "none",
            amount(mode.dram_gb_per_s),
            ", ".join(
                f"{unit} {mhz:g}" + (f" ({mode.cores[unit]} cores)" if unit in mode.cores else "")
                for unit, mhz in mode.clock_mhz.items()
            ),
        ]
        for name, mode in chip.power_modes.items()
    ]
    yield Table(["Power mode", "Cap (W)", "DRAM (GB/s)", "Clocks (MHz)"], modes)
    runtimes = [
        [name, key, *_fit(runtime), number(memory_table(_engine(chip, name, key)).runtime_mb)]
        for name, unit in chip.units.items()
        for key, runtime in unit.runtimes.items()
        if _mode(chip, name)
    ]
    headers = ["Unit", "Runtime", "Evidence", "Timings", "Error on a model left out", "90% interval", "Own memory (MB)"]
    yield Table(headers, runtimes)
    yield Heading("Sources")
    yield Items([f"{key}: {text}" for key, text in sources_of(chip).items()])


def fit_tables(found: Calibration) -> Iterator[Table]:
    rows = [
        [
            Path(row.timing.model).name + (f" ({row.timing.classes} classes)" if row.timing.classes else ""),
            size((row.timing.width, row.timing.height)),
            str(row.timing.batch),
            row.timing.precision,
            "ms between batches" if (row.column, row.timing.scope) == ("latency_ms", "throughput") else row.column,
            number(row.measured),
            number(row.fitted),
            *(f"{value / row.measured - 1:+.1%}" if value else "–" for value in (row.fitted, row.held_out)),
        ]
        for row in found.readings
    ]
    fits = [
        [o.unit, o.runtime, str(o.timings), *map(percent, (o.error_before, o.error_after, o.error_held_out))]
        for o in found.outcomes
    ]
    headers = ["Model", "Input", "Batch", "Precision", "Figure", "Measured", "Fitted", "Miss", "Miss if left out"]
    yield Table(headers, rows)
    yield Table(["Unit", "Runtime", "Timings", "Error before", "Error after", "On a model left out"], fits)


def sources_of(chip: Chip) -> dict[str, str]:
    found = dict(chip.sources) | ({"power": chip.power.source} if chip.power else {})
    for name, unit in chip.units.items():
        found |= {f"{name}: {key}": text for key, text in unit.sources.items()}
        found |= {f"{name}: memory of {key}": run.memory.source for key, run in unit.runtimes.items() if run.memory}
    return {key: text for key, text in found.items() if text}


def _mode(chip: Chip, unit: str) -> str | None:
    return next((name for name, mode in chip.power_modes.items() if unit in mode.clock_mhz), None)


def _engine(chip: Chip, unit: str, runtime: str | None = None, precision: str | None = None) -> Engine:
    return Engine.of(chip, unit, precision, _mode(chip, unit), runtime)


def _peaks(chip: Chip, unit: str) -> str:
    if not _mode(chip, unit):
        return "off in every mode"
    rate, each = _engine(chip, unit).cycles_per_ms * 2e-9, chip.units[unit].macs_per_cycle
    return ", ".join(f"{precision} {amount(macs * rate)}" for precision, macs in each.items())


def _fit(runtime: Runtime) -> list[str]:
    if (fit := runtime.fit) is None:
        return ["datasheet", "0", percent(None), "–"]
    evidence = fit.evidence + (f" ({other})" if (other := fit.sibling or runtime.timed_on) else "")
    return [evidence, str(fit.timings), percent(fit.mean_error), f"a factor of {math.exp(fit.interval):.2f}"]


def _power(chip: Chip) -> str:
    table, main = power.power_table(chip), next(iter(chip.units))
    if table is None or not _mode(chip, main):
        return "unknown"
    width, basis = power.trust(table, _engine(chip, main))
    idle = power.idle_of(table, chip)
    return f"{number(idle.value)} W idle ({idle.basis}); at work, within a factor of {math.exp(width):.2f} ({basis})"
