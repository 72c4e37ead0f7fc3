"""`validate`: each chip's error on timings that were left out of its fit."""

from collections.abc import Sequence
from pathlib import Path

from harness.chips import chip_of
from harness.host import validate_host
from harness.inputs import InputError, Source
from harness.timings import read_timings, resolver
from targets.backends.runner import usable_cores
from targets.calibration import validate as checking
from targets.calibration.shipped import groups, published
from targets.chips.host import unfitted_host
from targets.chips.store import HOST
from targets.cost.evidence import pooled_errors
from workloads.progress import progress


def validate(targets: Sequence[Source] = (), timings: Source | None = None) -> list[checking.Validation]:
    """Of the built-in chips on the published timings, of `host` on fresh runs, or of one chip on a table."""
    if timings is not None:
        if len(targets) != 1:
            raise InputError("a table of timings needs one target, the chip that they are of")
        chip = unfitted_host(usable_cores()) if targets[0] == HOST else chip_of(targets[0])
        return checking.validate(chip, read_timings(Path(timings)), resolver(Path(timings).parent), pooled_errors())
    rows = [timing.chip for timing in published()]
    known = list(dict.fromkeys(rows))
    names = list(dict.fromkeys(str(target).lower() for target in targets)) or known
    if unknown := [name for name in names if name not in (*known, HOST)]:
        raise InputError(f"{unknown[0]}: has no published timings, so give a table; these have: {', '.join(known)}")
    results = [validate_host()] if HOST in names else []
    with progress("Validating", sum(name in names for name in rows)) as bar:
        for group in groups(resolver(), names):
            found = [each for each in checking.validations(group, pooled_errors()) if each.chip in names]
            bar.advance(sum(len(each.rows) for each in found))
            results += found
    return sorted(results, key=lambda each: names.index(each.chip))


def refit_built_in_chips() -> list[Path]:
    raise InputError("the built-in chips cannot be refitted in this version")
