"""`calibrate`: a chip fitted to the user's own timings."""

from dataclasses import dataclass
from pathlib import Path

from harness.chips import chip_of
from harness.host import calibrate_host
from harness.inputs import InputError, Source
from harness.timings import read_timings, resolver
from targets.backends.runner import usable_cores
from targets.calibration import calibrate as fitting
from targets.chips.host import unfitted_host
from targets.chips.spec import Chip
from targets.chips.store import HOST, chip_text
from targets.cost.evidence import pooled_errors
from workloads.outputs import write_file


@dataclass(frozen=True)
class Calibration:
    chip: Chip
    outcomes: list[fitting.Outcome]


def calibrate(
    timings: Source | None, target: Source, out: Source | None = None, name: str | None = None
) -> Calibration:
    """Fit a chip to a table of timings, and write it to `out`. With no table, `host` is timed afresh."""
    is_host = str(target).lower() == HOST
    if out and timings and Path(out).resolve() == Path(timings).resolve():
        raise InputError(f"{out}: is the timings table itself; choose another name for the chip file")
    if timings is not None:
        start = unfitted_host(usable_cores()) if is_host else chip_of(target)
        chip, outcomes = fitting.calibrate(
            start, read_timings(Path(timings)), resolver(Path(timings).parent), pooled_errors()
        )
    elif is_host:
        chip, outcomes = calibrate_host(afresh=True)
    else:
        raise InputError(f"{target}: needs a table of timings; only `host` can time itself")
    if name := name or (Path(out).stem if out else None):
        chip = chip.model_copy(update={"name": name, "title": f"{name}, fitted from {chip.title or chip.name}"})
    if out:
        write_file(Path(out), chip_text(chip))
    return Calibration(chip, outcomes)
