"""A user's files of timings, and the models that they name."""

from collections.abc import Mapping
from pathlib import Path

from harness.inputs import InputError, Source
from harness.loading import model_of
from targets.calibration import tables, trtexec
from targets.calibration.observations import Resolve
from targets.calibration.timings import Timing
from targets.chips.spec import choose
from targets.cost.advice import swapped
from targets.graph.traced import Graph
from workloads.files import explained, read_text
from workloads.models.catalog import ARCHITECTURES

MAX_ROWS = 5000
MAX_BYTES = 50_000_000
_ACTIVATIONS = dict.fromkeys(("Relu", "LeakyRelu", "Clip", "HardSwish"))


def resolver() -> Resolve:
    """From a timing to the graph that it timed."""

    def resolve(timing: Timing) -> Graph:
        graph = model_of(timing.model, timing.classes).graph((timing.width, timing.height), timing.batch)
        if not timing.activation:
            return graph
        return swapped(graph, choose(_ACTIVATIONS, timing.activation, "activation", "a table of timings"))

    return resolve


def read_timings(source: Source, given: Mapping[str, str] | None = None) -> list[Timing]:
    """A CSV table or a trtexec log. `given` fills the cells that a row leaves out."""
    path, given = Path(source), given or {}
    if not path.is_file():
        raise InputError(f"{path}: no such table of timings or trtexec log")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: is past the limit of {MAX_BYTES // 10**6} MB for a table or a log")
    text = read_text(path)
    if trtexec.is_log(text):
        rows = [(run.where, run.cells | _model_of(run, path.parent, given)) for run in trtexec.runs(path, text, given)]
    else:
        rows = tables.rows_of(path, text, given)
    if not 0 < len(rows) <= MAX_ROWS:
        raise InputError(f"{path}: needs 1 to {MAX_ROWS} timings, not {len(rows)}")
    timings: list[Timing] = []
    for where, row in rows:  # a model's file is looked for beside the table first
        if (beside := path.parent / row.get("model", "")[:255]).is_file():
            row["model"] = str(beside)
        with explained(tables.Row, where):
            timings += tables.Row.model_validate(tables.plain({**given, **row, "where": where})).timings()
    return timings


def with_row(path: Path, timing: Timing) -> str:
    return tables.extended(path, read_text(path) if path.exists() else "", timing)


def _model_of(run: trtexec.Run, folder: Path, given: Mapping[str, str]) -> tables.Cells:
    """The one that was given, the ONNX file beside the log, or else the built-in model of that name."""
    stem = run.file.stem
    if "model" not in given and (folder / f"{stem}.onnx").is_file():
        return {"model": f"{stem}.onnx"}
    known = ARCHITECTURES.get(name := given.get("model", stem).lower())
    if known is None and "model" not in given:
        raise InputError(f"{run.where}: timed {run.file.name}; put {stem}.onnx beside the log, or give --model")
    has_classes = known and run.output_rows > 4 and (known.builder, known.task) == ("ultralytics", "detect")
    return ({"model": name} if known else {}) | ({"classes": str(run.output_rows - 4)} if has_classes else {})
