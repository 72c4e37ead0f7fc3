"""`validate`: each chip's error on timings that were left out of its fit."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from harness.chips import chip_of
from harness.host import unfitted, validate_host
from harness.inputs import InputError, Source
from harness.timings import read_timings, resolver
from targets.calibration import resources
from targets.calibration import validate as checking
from targets.calibration.board import with_heads
from targets.calibration.group import Group
from targets.calibration.rebuild import rebuild
from targets.calibration.shipped import RATIOS, groups, observed, published
from targets.calibration.steps import StepCheck, check_steps, trials
from targets.chips.store import BUILT_IN, HOST, VALIDATION_PATH, fitted_path, fitted_text, shipped
from targets.cost.evidence import POOLED_PATH, pooled_errors
from workloads.outputs import write_file
from workloads.progress import progress


def validate(targets: Sequence[Source] = (), timings: Source | None = None) -> list[checking.Validation]:
    """Of the built-in chips on the published timings, of `host` on fresh runs, or of one chip on a table."""
    if timings is not None:
        if len(targets) != 1:
            raise InputError("a table of timings needs one target, the chip that they are of")
        chip = unfitted() if targets[0] == HOST else chip_of(targets[0])
        return checking.validate(
            chip, with_heads(chip, read_timings(timings), resolver())[0], resolver(), pooled_errors()
        )
    known = list(dict.fromkeys(timing.chip for timing in published()))
    names = list(dict.fromkeys(str(target).lower() for target in targets)) or known
    if unknown := [name for name in names if name not in (*known, HOST)]:
        raise InputError(f"{unknown[0]}: has no published timings, so give a table; these have: {', '.join(known)}")
    results, fitted = [validate_host()] if HOST in names else [], _groups(frozenset(names))
    with progress("Validating", len(fitted), quiet=not fitted) as bar:
        for group in fitted:
            results += [found for found in checking.validations(group, pooled_errors()) if found.chip in names]
            bar.advance()
    return sorted(results, key=lambda found: names.index(found.chip))


def validate_steps() -> list[StepCheck]:
    """The error of a step to another clock, precision, batch or chip, on the published timings."""
    fitted = _groups(frozenset(timing.chip for timing in published()))
    return check_steps(list(trials(fitted, observed(published(RATIOS), resolver()))), pooled_errors())


@lru_cache(maxsize=1)
def _groups(chips: frozenset[str]) -> list[Group]:
    return list(groups(resolver(), chips))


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
