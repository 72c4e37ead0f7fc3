"""`report`: a study run, and its report written."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness.inputs import InputError, SizeLike, Source, optional_size
from harness.studies.comparing import saved_results
from reports.record import Results
from reports.render import FIGURE, FILES, render
from workloads.outputs import check_outputs, kind_of, mark, write_outputs

if TYPE_CHECKING:
    from harness.studies.spec import Study

DEFAULT_OUT = Path("orbitbench-report")
_FORMAT_1_FIGURE = re.compile(
    r"(workload-\d+-\d+|chip-\d+-[a-z]+|gain|validation)\.svg|detections-\d+\.jpg"
)  # unmarked


def report(
    study: Source | Study | None = None,
    *,
    models: Sequence[Source] = (),
    data: Source | None = None,
    targets: Sequence[Source] = (),
    scene: SizeLike | None = None,
    rename: dict[str, str] | None = None,
    pictures: bool = False,
    out: Source | None = DEFAULT_OUT,
    scheduler: str | None = None,
) -> Results:
    """Run a study, or draw saved results again, and write the report into `out`.

    The other arguments replace the study's.
    """
    if out:
        check_folder(Path(out))
    if isinstance(study, Source) and Path(study).suffix.lower() == ".json":
        if models or data or targets or scene or rename or pictures:
            raise InputError(
                f"{study}: holds finished results, so it can only be drawn again; give the study file to change it"
            )
        results = saved_results(Path(study))
    else:
        from harness.studies.results import run_study
        from harness.studies.spec import PAPERS, Study, read_study

        folder = Path(study).parent if isinstance(study, Source) else Path()
        if study is None:
            study = Study(models=["sample"]) if models or data else PAPERS
        given = {
            "models": [_from_here(model, folder) for model in models],
            "targets": [_from_here(target, folder) for target in targets],
            "data": data and str(Path(data).absolute()),
            "scene": optional_size(scene),
            "rename": rename,
            "pictures": pictures,
        }
        results = run_study(
            study if isinstance(study, Study) else read_study(Path(study)),
            {key: value for key, value in given.items() if value},
            folder,
            scheduler,
        )
    if out:
        write_report(results, Path(out))
    return results


def _from_here(name: Source, folder: Path) -> str:
    """The study's own paths are relative to its folder; an option's are not."""
    return str(Path(name).absolute() if folder != Path() and Path(name).is_file() else name)


def check_folder(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: is a file; the report needs a folder")
    check_outputs({out / name: kind for name, kind in FILES.items()})


def write_report(results: Results, out: Path) -> None:
    """Replace the report in `out`, and leave none of its old figures behind: they may show the user's imagery."""
    check_folder(out)
    had_report = kind_of(out / "report.md") is not None
    old = [
        path
        for path in out.glob("figures/*")
        if kind_of(path) == FIGURE or (had_report and _FORMAT_1_FIGURE.fullmatch(path.name))
    ]
    files = {out / name: content for name, content in render(results, mark).items()}
    write_outputs(files)
    for path in set(old) - files.keys():
        path.unlink()
