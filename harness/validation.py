"""`validate`: each chip's error on timings that were left out of its fit."""

from collections.abc import Sequence
from pathlib import Path

from harness.chips import chip_of
from harness.host import validate_host
from harness.inputs import InputError, Source
from harness.timings import read_timings, resolver
from targets.backends.runner import usable_cores
from targets.calibration import resources
from targets.calibration import validate as checking
from targets.calibration.rebuild import rebuild
from targets.calibration.shipped import RATIOS, groups, observed, published
from targets.calibration.steps import StepCheck, check_steps, trials
from targets.chips.host import unfitted_host
from targets.chips.store import BUILT_IN, HOST, VALIDATION_PATH, fitted_path, fitted_text, shipped
from targets.cost.evidence import POOLED_PATH, pooled_errors
from workloads.outputs import write_file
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


def validate_steps() -> list[StepCheck]:
    """The error of a step to another clock, precision, batch or chip, on the published timings."""
    resolve = resolver()
    return check_steps(list(trials(list(groups(resolve)), observed(published(RATIOS), resolve))), pooled_errors())


def refit_built_in_chips() -> list[Path]:
    """Latency first, since power is fitted to predicted times."""
    rebuild(resolver(), write_file)
    chips, files = resources.fitted({name: shipped(name) for name in BUILT_IN}, resolver())
    for name, chip in chips.items():  # in order, so that a sibling's new tables are there to differ from
        write_file(fitted_path(name), fitted_text(chip))
        shipped.cache_clear()
    for path, text in files.items():
        write_file(path, text)
    return [*map(fitted_path, chips), POOLED_PATH, VALIDATION_PATH, *files]
