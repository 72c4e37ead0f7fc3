"""`report` and `compare`."""

import io
import zipfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from harness.cache import code_digest, digest, keep, recall
from harness.inputs import InputError, SizeLike, Source, optional_size
from reports import compare as comparing
from reports.figures import draw_figures
from reports.load import load_results
from reports.record import Results
from reports.render import render
from workloads.files import explained
from workloads.outputs import replacing

if TYPE_CHECKING:
    from harness.studies.spec import Study

DEFAULT_OUT = Path("orbitbench-report")


def report(
    study: "Source | Study | None" = None,
    *,
    models: Sequence[Source] = (),
    data: Source | None = None,
    targets: Sequence[Source] = (),
    scene: SizeLike | None = None,
    rename: dict[str, str] | None = None,
    out: Source | None = DEFAULT_OUT,
    scheduler: str | None = None,
) -> Results:
    """Run a study, or draw saved results again, and write the report into `out`.

    The other arguments replace the study's.
    """
    if out and Path(out).exists() and not Path(out).is_dir():
        raise InputError(f"{out}: is a file; the report needs a folder")
    if isinstance(study, Source) and Path(study).suffix.lower() == ".json":
        if models or data or targets or scene:
            raise InputError(f"{study}: holds finished results, so models, data, targets and scene cannot be changed")
        results = _saved(Path(study))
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


def _saved(path: Path) -> Results:
    with explained(Results, path):
        return load_results(path)


def _from_here(name: Source, folder: Path) -> str:
    """The study's own paths are relative to its folder; an option's are not."""
    return str(Path(name).absolute() if folder != Path() and Path(name).is_file() else name)


def write_report(results: Results, out: Path) -> None:
    """Every file is complete before any takes an old one's place."""
    files = render(results, _figures(results))
    with ExitStack() as stack:
        for name, content in files.items():
            stack.enter_context(replacing(out / name)).write_bytes(content)


def _figures(results: Results) -> dict[str, bytes]:
    key = digest(code_digest(), results.model_dump_json(exclude={"provenance"}).encode())
    if kept := recall(key):
        with zipfile.ZipFile(io.BytesIO(kept)) as archive:
            return {name: archive.read(name) for name in archive.namelist()}
    figures, buffer = draw_figures(results), io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in figures.items():
            archive.writestr(name, content)
    keep(key, buffer.getvalue())
    return figures


def compare(old: Source, new: Source, tolerance: float = 0.05, map_tolerance: float = 0.005) -> list[comparing.Change]:
    """What changed between two `results.json` files, or two of pytest-benchmark's."""
    return comparing.compare(_saved(Path(old)), _saved(Path(new)), tolerance, map_tolerance)
