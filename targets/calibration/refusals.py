"""Measurements that no fit should be trusted to explain."""

import math
from collections.abc import Iterable, Sequence

from targets.calibration.calibrate import Outcome
from targets.calibration.observations import Observation
from targets.calibration.resources.users import Reading
from targets.cost.inference import price
from targets.errors import TargetError

ODD = 1.3  # a row that its own fit misses by this factor is named
_OTHER_UNIT = 50  # assumed: so far from the starting chip, a timing is in seconds or microseconds
_MOST_ERROR = 0.25
_MOST_NAMED = 5


def check_scale(observations: Iterable[Observation]) -> None:
    """Before the fit, which would otherwise follow a wrong unit all the way."""
    far = []
    for found in observations:
        timing, expected_ms = found.timing, found.timed_ms(price(found.plan, found.engine))
        if not 1 / _OTHER_UNIT < timing.latency_ms / expected_ms < _OTHER_UNIT:
            far.append(
                f"{timing.where}: {timing.model} took {timing.latency_ms:.3g} ms, against about {expected_ms:.3g}"
            )
    if far:
        raise TargetError(
            f"these timings are over {_OTHER_UNIT} times from what the starting chip would take. Check that they are "
            f"in milliseconds, or start from a chip that is more like yours. {_first(far)}"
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
