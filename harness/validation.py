"""`validate`: each chip's error on timings that were left out of its fit."""

from collections.abc import Sequence
from pathlib import Path

from harness.chips import chip_of
from harness.host import validate_host
from harness.inputs import InputError, Source
from harness.timings import resolver
from targets.backends.runner import usable_cores
from targets.calibration import validate as checking
from targets.calibration.shipped import published, refitted_files
from targets.calibration.timings import read_timings
from targets.chips.host import unfitted_host
from targets.chips.store import HOST
from targets.cost.evidence import pooled_errors
from workloads.outputs import write_file
from workloads.progress import progress


def validate(targets: Sequence[Source] = (), timings: Source | None = None) -> list[checking.Validation]:
    """Held-out error: of the built-in chips on the published timings, of `host` on fresh runs, or of one chip on a
    table.
    """
    if timings is not None:
        if len(targets) != 1:
            raise InputError("a table of timings needs one target, the chip that they are of")
        chip = unfitted_host(usable_cores()) if targets[0] == HOST else chip_of(targets[0])
        return checking.validate(
            chip, read_timings(Path(timings)), resolver(Path(timings).parent), pooled_errors(), "user"
        )
    known, results = published(), []
    names = [str(target).lower() for target in targets] or list(known)
    if unknown := [name for name in names if name not in (*known, HOST)]:
        raise InputError(f"{unknown[0]}: has no published timings, so give a table; these have: {', '.join(known)}")
    with progress("Validating", len(names)) as bar:
        for name in names:
            if name == HOST:
                results.append(validate_host())
            else:
                results += checking.validate(*known[name], resolver(), pooled_errors())
            bar.advance()
    return results


def refit_built_in_chips() -> list[Path]:
    files = refitted_files(resolver())
    for path, text in files.items():
        write_file(path, text)
    return list(files)
