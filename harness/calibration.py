"""`calibrate`: a chip fitted to the user's own timings, watts and megabytes."""

from collections.abc import Sequence
from pathlib import Path

from harness.chip_facts import CHIP_FILE
from harness.chips import chip_of
from harness.host import calibrate_host, unfitted
from harness.inputs import InputError, Source
from harness.timings import read_timings, resolver
from targets.calibration.board import Calibration, fit_board, renamed
from targets.chips.store import HOST, chip_text
from workloads.outputs import check_outputs, sealed, write_outputs


def calibrate(
    timings: Source | Sequence[Source] | None,
    target: Source,
    out: Source | None = None,
    name: str | None = None,
    *,
    model: Source | None = None,
    precision: str | None = None,
    power_mode: str | None = None,
    head: str | None = None,
) -> Calibration:
    """Fit a chip to tables of timings or trtexec logs, and write it to `out`. With none, `host` is timed afresh.

    `model`, `precision`, `power_mode` and `head` stand wherever a row does not say.
    """
    paths = [Path(timings)] if isinstance(timings, str | Path) else [*map(Path, timings or ())]
    is_host, inputs = str(target).lower() == HOST, [*paths, Path(target)]
    if not (paths or is_host):
        raise InputError(f"{target}: needs a table of timings; only `host` can time itself")
    check_outputs({Path(out): CHIP_FILE} if out else {}, inputs)
    name = name or (Path(out).stem if out else None)
    if paths:
        start = unfitted() if is_host else chip_of(target)
        defaults = {"model": model, "precision": precision, "power_mode": power_mode, "head": head}
        given = {column: str(text) for column, text in defaults.items() if text}
        found = fit_board(start, [row for path in paths for row in read_timings(path, given)], resolver(), name)
    else:
        chip, outcomes = calibrate_host(afresh=True)
        found = Calibration(renamed(chip, name), outcomes)
    if out:
        write_outputs({Path(out): sealed(CHIP_FILE, chip_text(found.chip))}, inputs)
    return found
