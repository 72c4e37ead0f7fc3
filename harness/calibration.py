"""`calibrate`: a chip fitted to the user's own timings, watts and megabytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.chip_facts import CHIP_FILE
from harness.chips import chip_of
from harness.host import calibrate_host
from harness.inputs import InputError, Source
from harness.timings import read_timings, resolver
from targets.backends.runner import usable_cores
from targets.calibration import calibrate as fitting
from targets.calibration import refusals
from targets.calibration.observations import observe
from targets.calibration.resources.users import Reading, with_readings
from targets.chips.host import unfitted_host
from targets.chips.spec import Chip
from targets.chips.store import HOST, chip_text
from targets.cost.evidence import pooled_errors
from workloads.outputs import check_outputs, sealed, write_outputs


@dataclass(frozen=True)
class Calibration:
    chip: Chip
    outcomes: list[fitting.Outcome]
    readings: list[Reading]  # every measured figure, beside what the fit makes of it

    def as_json(self) -> dict[str, Any]:
        return {
            "fits": [{key: value for key, value in vars(found).items() if key != "rows"} for found in self.outcomes],
            "rows": [
                row.timing.model_dump(include={"where", "model", "width", "height", "batch", "precision"})
                | {"column": row.column, "measured": row.measured, "fitted": row.fitted, "held_out": row.held_out}
                | {"miss": row.fitted / row.measured - 1, "explained": not refusals.is_odd(row)}
                for row in self.readings
            ],
        }


def calibrate(
    timings: Source | Sequence[Source] | None,
    target: Source,
    out: Source | None = None,
    name: str | None = None,
    *,
    model: Source | None = None,
    precision: str | None = None,
    power_mode: str | None = None,
) -> Calibration:
    """Fit a chip to tables of timings or trtexec logs, and write it to `out`. With none, `host` is timed afresh.

    `model`, `precision` and `power_mode` stand wherever a row does not say.
    """
    paths = [Path(timings)] if isinstance(timings, str | Path) else [*map(Path, timings or ())]
    is_host, inputs = str(target).lower() == HOST, [*paths, Path(target)]
    if not (paths or is_host):
        raise InputError(f"{target}: needs a table of timings; only `host` can time itself")
    check_outputs({Path(out): CHIP_FILE} if out else {}, inputs)
    start = unfitted_host(usable_cores()) if is_host else chip_of(target)
    given = {"model": model and str(model), "precision": precision, "power_mode": power_mode}
    rows = [row for path in paths for row in read_timings(path, {key: text for key, text in given.items() if text})]
    if rows:
        refusals.check_scale(
            found
            for group in observe(fitting.ready_for_user(start, rows), rows, resolver()).values()
            for found in group
        )
    chip, outcomes = (
        fitting.calibrate(start, rows, resolver(), pooled_errors()) if rows else calibrate_host(afresh=True)
    )
    if name := name or (Path(out).stem if out else None):
        title, origin = f"{name}, fitted from {start.title or start.name}", start.fitted_from or start.name
        chip = chip.model_copy(update={"name": name, "title": title, "fitted_from": origin})
    readings = [Reading(row.timing, "latency_ms", *row[1:]) for outcome in outcomes for row in outcome.rows]
    if rows:
        chip, others = with_readings(chip, observe(chip, rows, resolver()))
        readings += others
        refusals.check_fit(outcomes, readings)
    if out:
        write_outputs({Path(out): sealed(CHIP_FILE, chip_text(chip))}, inputs)
    return Calibration(chip, outcomes, readings)
