"""Measurements that no fit should be trusted to explain."""

import math
from collections.abc import Sequence

from targets.calibration.calibrate import Outcome
from targets.calibration.observations import Observation
from targets.calibration.resources.users import Reading
from targets.cost.inference import price
from targets.cost.memory import memory_of
from targets.cost.power import power_table
from targets.errors import TargetError

ODD = 1.3  # a row that its own fit misses by this factor is named
_OTHER_UNIT = 50  # assumed: so far from the starting chip, a figure is in another unit, such as seconds or milliwatts
_USUAL_MB = 400  # a lean runtime may sit inside a program that holds gigabytes
_UNITS = {"latency_ms": "milliseconds", "power_w": "watts", "idle_w": "watts", "memory_mb": "megabytes"}
_MOST_ERROR = 0.25
_MOST_NAMED = 5


def check_scale(observations: Sequence[Observation]) -> None:
    """Before the fit, which would otherwise follow a wrong unit all the way."""
    far: dict[str, list[str]] = {column: [] for column in _UNITS}
    for found in observations:
        timing, table = found.timing, power_table(found.engine.chip)
        if timing.idle_w and timing.idle_w > (timing.power_w or math.inf):
            raise TargetError(f"{timing.where}: idle_w is above power_w, which must be all that the board draws")
        usual = {
            "latency_ms": found.timed_ms(price(found.plan, found.engine)),
            "power_w": table and 2 * table.idle_w,
            "idle_w": table and table.idle_w,
            "memory_mb": max(memory_of(found.plan, found.engine).value, _USUAL_MB),
        }
        for column, expected in usual.items():
            if (value := getattr(timing, column)) and expected and not 1 / _OTHER_UNIT < value / expected < _OTHER_UNIT:
                far[column].append(f"{timing.where}: {timing.model} has {value:.4g}, against about {expected:.3g}")
    for column, lines in far.items():
        if lines:
            raise TargetError(
                f"these values of {column} are over {_OTHER_UNIT} times from those of the starting chip. Check that "
                f"they are in {_UNITS[column]}, or start from a chip that is more like yours. {_first(lines)}"
            )


def is_odd(reading: Reading) -> bool:
    return abs(math.log(reading.fitted / reading.measured)) > math.log(ODD)


def describe(reading: Reading) -> str:
    timing = reading.timing
    return f"{timing.where}: {timing.model} has {reading.column} {reading.measured:.3g}, fitted as {reading.fitted:.3g}"


def check_fit(outcomes: Sequence[Outcome], readings: Sequence[Reading]) -> None:
    """A fit must explain its own rows, and do so no worse than the chip that it started from."""
    failed = [
        {row.timing.where for row in outcome.rows}
        for outcome in outcomes
        if (outcome.error_after or 0) > min(_MOST_ERROR, max(outcome.error_before or 0, _MOST_ERROR / 2))
    ]
    bad = [row for row in readings if row.column == "latency_ms" and any(row.timing.where in rows for rows in failed)]
    for column in ("power_w", "idle_w", "memory_mb"):
        rows = [row for row in readings if row.column == column]
        bad += rows * (sum(abs(row.fitted / row.measured - 1) for row in rows) > _MOST_ERROR * len(rows))
    if bad:
        bad.sort(key=lambda row: -abs(math.log(row.fitted / row.measured)))
        raise TargetError(
            "the fit cannot explain these rows, so no chip was made. Check their sizes, precisions and units, and "
            "give rows from another power mode, unit or runtime a column that says so. "
            + _first([describe(row) for row in [*filter(is_odd, bad)] or bad])
        )


def _first(lines: Sequence[str]) -> str:
    more = len(lines) - _MOST_NAMED
    return "; ".join([*lines[:_MOST_NAMED], *[f"and {more} more"] * (more > 0)])
