"""A user's board: the chip that they started from, fitted to their timings, watts and megabytes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from targets.calibration import refusals
from targets.calibration.calibrate import Outcome, calibrate, ready_for_user
from targets.calibration.observations import Observation, Resolve, observe
from targets.calibration.resources.users import Reading, with_readings
from targets.calibration.timings import Timing
from targets.chips.spec import Chip
from targets.cost.evidence import pooled_errors
from targets.cost.inference import price
from targets.cost.power import is_module
from targets.graph.nodes import Array
from targets.plan import plan

_MATTERS = 1.1  # decoding that adds less to every row is not worth a doubt
_CLEARLY = 0.1  # by how much less, as a logarithm, the starting chip must miss without decoding
_COMMON_FACTOR = 0.25  # the weight of a miss that all rows share, which may only mean a faster board
_TAKEN_AS_RAW = "Your timings fit better without it, so they were taken to leave it out. If not, give --head decoded."
_TAKEN_AS_DECODED = "Your timings were taken to include it. A vendor's benchmark does not; for one, give --head raw."


@dataclass(frozen=True)
class Calibration:
    chip: Chip
    outcomes: list[Outcome]
    others: Sequence[Reading] = ()  # of watts and megabytes
    assumed: list[str] = field(default_factory=list)

    @property
    def readings(self) -> list[Reading]:
        """Every measured figure, beside what the fit makes of it."""
        timed = (Reading(row.timing, "latency_ms", *row[1:]) for outcome in self.outcomes for row in outcome.rows)
        return [*timed, *self.others]

    @property
    def notes(self) -> list[str]:
        odd = filter(refusals.is_odd, self.readings)
        return [*self.assumed, *(f"The fit cannot explain this row. {refusals.describe(row)}." for row in odd)]

    def as_json(self) -> dict[str, Any]:
        return {
            "fits": [{key: value for key, value in vars(found).items() if key != "rows"} for found in self.outcomes],
            "rows": [
                row.timing.model_dump(include={"where", "model", "width", "height", "batch", "precision", "head"})
                | {"column": row.column, "measured": row.measured, "fitted": row.fitted, "held_out": row.held_out}
                | {"miss": row.fitted / row.measured - 1, "explained": not refusals.is_odd(row)}
                for row in self.readings
            ],
            "notes": self.notes,
        }


def fit_board(start: Chip, timings: Sequence[Timing], resolve: Resolve, name: str | None = None) -> Calibration:
    timings, notes = with_heads(start, timings, resolve)
    groups = observe(ready_for_user(start, timings), timings, resolve)
    refusals.check_scale([found for group in groups.values() for found in group])
    if is_module(start) and start.power and any(0 < (row.power_w or 0) < start.power.idle_w for row in timings):
        notes.append(
            f"Some power_w is below the {start.power.idle_w:.2g} W that {start.name} draws at rest with its host. "
            "If you measured the module alone, add its host's watts, or every prediction will leave them out."
        )
    chip, outcomes = calibrate(start, timings, resolve, pooled_errors())
    chip = renamed(chip, name)
    chip, others = with_readings(chip, observe(chip, timings, resolve))
    found = Calibration(chip, outcomes, others, notes)
    refusals.check_fit(outcomes, found.readings)
    return found


def renamed(chip: Chip, name: str | None) -> Chip:
    title, origin = f"{name}, fitted from {chip.title or chip.name}", chip.fitted_from or chip.name
    return chip.model_copy(update={"name": name, "title": title, "fitted_from": origin}) if name else chip


def with_heads(chip: Chip, timings: Sequence[Timing], resolve: Resolve) -> tuple[list[Timing], list[str]]:
    """Where a unit leaves box decoding to the CPU, its vendor's tools do not time that, but a user's program may.

    Rows that do not say are taken to include it, unless the chip explains them clearly better without.
    """
    unsaid = [timing for timing in timings if "head" not in timing.model_fields_set and timing.scope != "whole"]
    raw: set[Timing] = set()
    notes = []
    for (unit, _), group in observe(ready_for_user(chip, timings), unsaid, resolve).items():
        if not any((found.plan.columns["away"] * found.plan.columns["decoding"]).any() for found in group):
            continue
        decoded = _misses(group)
        bare = _misses([replace(found, plan=plan(found.plan.graph, found.engine, "raw")) for found in group])
        if (bare - decoded).max() < np.log(_MATTERS):
            continue
        with_it, without = (misses.std() + _COMMON_FACTOR * abs(misses.mean()) for misses in (decoded, bare))
        is_raw = without < with_it - _CLEARLY
        raw |= {found.timing for found in group if is_raw}
        notes.append(f"The {unit} leaves box decoding to the CPU. {_TAKEN_AS_RAW if is_raw else _TAKEN_AS_DECODED}")
    return [timing.model_copy(update={"head": "raw"}) if timing in raw else timing for timing in timings], notes


def _misses(group: Sequence[Observation]) -> Array:
    return np.log([found.timing.latency_ms / found.timed_ms(price(found.plan, found.engine)) for found in group])
