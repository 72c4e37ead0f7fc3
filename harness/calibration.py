"""`calibrate` and `validate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.inputs import InputError, Source
from harness.loading import model_of
from targets.backends.runner import usable_cores
from targets.calibration import calibrate as fitting
from targets.calibration import validate as checking
from targets.calibration.observations import Resolve
from targets.calibration.shipped import published, refitted_files
from targets.calibration.timings import Timing, read_timings
from targets.chips.host import unfitted_host
from targets.chips.spec import Chip
from targets.chips.store import HOST, chip_text, load_chip
from targets.cost.evidence import pooled_errors
from targets.graph.kernels import KernelList
from workloads.files import write_file
from workloads.progress import progress


@dataclass(frozen=True)
class Calibration:
    chip: Chip
    outcomes: list[fitting.Outcome]


def resolver(folder: Path = Path()) -> Resolve:
    """A table's model files are looked for beside it first."""

    def resolve(timing: Timing) -> KernelList:
        beside = folder / timing.model
        model = model_of(beside if beside.is_file() else timing.model, timing.classes)
        return model.kernels((timing.width, timing.height), timing.batch)

    return resolve


def calibrate(
    timings: Source | None, target: Source, out: Source | None = None, name: str | None = None
) -> Calibration:
    """Fit a chip to a table of timings, and write it to `out`. With no table, `host` is timed afresh."""
    is_host = str(target).lower() == HOST
    if out and timings and Path(out).resolve() == Path(timings).resolve():
        raise InputError(f"{out}: is the timings table itself; choose another name for the chip file")
    if timings is not None:
        start = unfitted_host(usable_cores()) if is_host else load_chip(str(target))
        chip, outcomes = fitting.calibrate(
            start, read_timings(Path(timings)), resolver(Path(timings).parent), pooled_errors()
        )
    elif is_host:
        from harness.host import calibrate_host

        chip, outcomes = calibrate_host(afresh=True)
    else:
        raise InputError(f"{target}: needs a table of timings; only `host` can time itself")
    if name := name or (Path(out).stem if out else None):
        chip = chip.model_copy(update={"name": name, "title": f"{name}, fitted from {chip.title or chip.name}"})
    if out:
        write_file(Path(out), chip_text(chip))
    return Calibration(chip, outcomes)


def validate(targets: Sequence[Source] = (), timings: Source | None = None) -> list[checking.Validation]:
    """Held-out error: of the built-in chips on the published timings, of `host` on fresh runs, or of one chip on a
    table.
    """
    if timings is not None:
        if len(targets) != 1:
            raise InputError("a table of timings needs one target, the chip that they are of")
        chip = unfitted_host(usable_cores()) if targets[0] == HOST else load_chip(str(targets[0]))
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
                from harness.host import validate_host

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
