"""The watts and megabytes that a user measured on their own board, fitted from the chip file's tables."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from targets.calibration.calibrate import with_runtimes
from targets.calibration.observations import Observation
from targets.calibration.resources.sums import Prior, Sums, width_of
from targets.calibration.resources.watts import activity_of
from targets.calibration.timings import Timing
from targets.chips.resources import Power
from targets.chips.spec import Chip
from targets.cost import memory, power
from targets.cost.inference import price
from targets.cost.power import Activity
from targets.cost.ranges import common

_SOURCE = "Fitted to the user's own measurements"
_POOLED_WEIGHT = 2  # the published measurements' error counts as this many of the user's models
_MOST_FOLDS = 16


class Reading(NamedTuple):
    timing: Timing
    column: str
    fitted: float
    held_out: float | None  # None with only one run

    @property
    def measured(self) -> float:
        return float(getattr(self.timing, self.column))


def with_readings(chip: Chip, groups: Mapping[tuple[str, str], list[Observation]]) -> tuple[Chip, list[Reading]]:
    chip, readings = _with_power(chip, [found for rows in groups.values() for found in rows])
    for (unit, name), observations in groups.items():
        if rows := [found for found in observations if found.timing.memory_mb]:
            table = memory.memory_table(rows[0].engine)
            values, width, found = _fit(
                [(row.timing, "memory_mb", memory.amounts(row.plan, 1)) for row in rows],
                lambda term, table=table: Prior(  # type: ignore[misc]
                    getattr(table, term) or 0.1, {term: 1.5 if term == "runtime_mb" else 0.3}
                ),
                common().widths["memory"],
            )
            table = table.model_copy(update=values | {"measured_on": chip.name, "interval": width, "source": _SOURCE})
            runtimes = chip.units[unit].runtimes
            chip = with_runtimes(chip, unit, runtimes | {name: runtimes[name].model_copy(update={"memory": table})})
            readings += found
    return chip, readings


def _with_power(chip: Chip, observations: Sequence[Observation]) -> tuple[Chip, list[Reading]]:
    running = [found for found in observations if found.timing.power_w]
    idle = list({found.timing.idle_w: found.timing for found in observations if found.timing.idle_w}.values())
    if not (running or idle):
        return chip, []
    most_w = max([found.timing.power_w or 0 for found in running] + [4 * (timing.idle_w or 0) for timing in idle])
    table = power.power_table(chip)
    rated = power.rated_power(chip, common().power_shares, most_w, most_w)
    table = table.model_copy(update={"units": rated.units | table.units}) if table else rated
    rows = [(timing, "idle_w", power.amounts(Activity(1, ()), table)) for timing in idle]
    for found in running:
        inference, timing = price(found.plan, found.engine), found.timing
        activity = activity_of(inference, timing.latency_ms, paced=timing.scope == "whole")
        rows.append((timing, "power_w", power.amounts(activity, table)))

    def prior(term: power.Term) -> Prior:
        return Prior(max(power.watts(table, [(term, 1)]), 1e-4), {"all": 0.3, term: 0.4})

    values, width, readings = _fit(rows, prior, common().widths["power"])
    fields: dict[str, Any] = table.model_dump()
    for (unit, name), value in values.items():
        (fields["units"][unit] if unit else fields)[name] = value
    if idle:
        fields["idle_measured_on"] = chip.name
    modes = dict(chip.power_modes)
    if running:
        timed = sorted({found.engine.power_mode for found in running})
        fields |= {"measured_on": chip.name, "modes": timed, "interval": width, "source": _SOURCE}
        for unit, draw in fields["units"].items():
            draw["measured"] = any(found.engine.unit_name == unit for found in running)
        # A label that the meter contradicts is no cap on this board.
        for found in running:
            if (found.timing.power_w or 0) > (modes[found.engine.power_mode].power_w or math.inf):
                modes[found.engine.power_mode] = modes[found.engine.power_mode].model_copy(update={"power_w": None})
    return chip.model_copy(update={"power": Power.model_validate(fields), "power_modes": modes}), readings


def _fit(
    rows: Sequence[tuple[Timing, str, Mapping[Any, float]]], prior: Callable[[Any], Prior], pooled_width: float
) -> tuple[dict[Any, float], float, list[Reading]]:
    """The terms, the width of their interval, and each row as fitted and as predicted without its model."""
    terms = dict.fromkeys(term for *_, amounts in rows for term in amounts)
    measured = [getattr(timing, column) for timing, column, _ in rows]
    problem = Sums({term: prior(term) for term in terms}, [amounts for *_, amounts in rows], measured, 0.04)
    # With one model, each of its sizes and batches is left out in turn.
    several = len({timing.model for timing, column, _ in rows if column != "idle_w"}) > 1
    runs = [column != "idle_w" and (t.model if several else (t.width, t.height, t.batch)) for t, column, _ in rows]
    models = [run for run in dict.fromkeys(runs) if run]
    groups: list[Hashable] = [models.index(run) % _MOST_FOLDS if run else -1 for run in runs]
    held_out = problem.held_out(groups, np.array([group != -1 and len(models) > 1 for group in groups]))
    fitted = problem.predict()
    misses = np.abs(np.log(np.where(np.isnan(held_out), fitted, held_out) / problem.measured))
    own, count = width_of(misses), len(models) * (len(models) > 1)
    width = max(own, math.sqrt((count * own**2 + _POOLED_WEIGHT * pooled_width**2) / (count + _POOLED_WEIGHT)))
    readings = [
        Reading(timing, column, float(value), None if math.isnan(out) else float(out))
        for (timing, column, _), value, out in zip(rows, fitted, held_out, strict=True)
    ]
    return problem.solve(), min(round(width, 3), 5), readings
