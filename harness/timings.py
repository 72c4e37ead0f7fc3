"""A user's tables of timings, and the models that they name."""

import csv
import difflib
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from harness import trtexec
from harness.inputs import InputError, Source
from harness.loading import model_of
from targets.calibration.observations import Resolve
from targets.calibration.timings import Timing
from targets.chips.spec import Positive, choose
from targets.graph.network import with_activation
from targets.graph.traced import Graph, graph_of
from workloads.files import explained, read_text

MAX_ROWS = 5000
MAX_BYTES = 50_000_000
REQUIRED = ("model", "width", "height", "batch", "precision")
_WRITTEN = (*REQUIRED, "latency_ms", "unit", "power_mode", "runtime", "classes", "threads")
_COLUMNS = (*(name for name in Timing.model_fields if name != "where"), "fps", "note", "notes", "comment", "remarks")
_WHOLE = ("width", "height", "batch", "classes", "threads")
# Each column of real numbers, with the unit that its cells may end in.
_REAL = {
    "latency_ms": "ms",
    "fps": "fps",
    "power_w": "w",
    "idle_w": "w",
    "memory_mb": "mb",
    "clock_mhz": "mhz",
    "dram_gb_per_s": "gb/s",
}
_PRECISIONS = {"float32": "fp32", "float16": "fp16", "half": "fp16", "f32": "fp32", "f16": "fp16", "i8": "int8"}
_ACTIVATIONS = ("Relu", "LeakyRelu", "Clip", "HardSwish")

Cells = dict[str, str]


class _Row(Timing):
    latency_ms: Positive | None = None  # type: ignore[assignment]
    fps: Positive | None = None  # images a second


def resolver() -> Resolve:
    """From a timing to the graph that it timed."""

    def resolve(timing: Timing) -> Graph:
        graph = model_of(timing.model, timing.classes).graph((timing.width, timing.height), timing.batch)
        if not timing.activation:
            return graph
        activation = choose(dict.fromkeys(_ACTIVATIONS), timing.activation, "activation", "a table of timings")
        return graph_of(with_activation(graph.network, activation), graph.size_wh, graph.batch)

    return resolve


def read_timings(source: Source, given: Mapping[str, str] | None = None) -> list[Timing]:
    """A CSV table or a trtexec log. `given` fills the cells that a row leaves out."""
    path, given = Path(source), given or {}
    if not path.is_file():
        raise InputError(f"{path}: no such table of timings or trtexec log")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: is past the limit of {MAX_BYTES // 10**6} MB for a table or a log")
    text = read_text(path)
    try:
        rows = list(trtexec.runs(path, text, given) if trtexec.is_log(text) else _rows(path, text, given))
    except csv.Error as error:
        raise InputError(f"{path}: not a CSV table: {error}") from None
    if not 0 < len(rows) <= MAX_ROWS:
        raise InputError(f"{path}: needs 1 to {MAX_ROWS} timings, not {len(rows)}")
    _settle_decimals([row for _, row in rows], path)
    for _, row in rows:  # a model's file is looked for beside the table first
        if (beside := path.parent / row.get("model", "")[:255]).is_file():
            row["model"] = str(beside)
    return [timing for where, row in rows for timing in _timings({**given, **row}, where)]


def _timings(cells: Cells, where: str) -> Iterator[Timing]:
    cells |= {name: cells[name].lower() for name in ("precision", "head", "scope") if name in cells}
    cells |= {name: _whole(cells[name]) for name in _WHOLE if name in cells}
    if cells.get("precision") in _PRECISIONS:
        cells["precision"] = _PRECISIONS[cells["precision"]]
    with explained(_Row, where):
        row = _Row.model_validate(cells | {"where": where})
    fields: dict[str, Any] = row.model_dump(exclude={"fps"})
    period_ms = row.fps and 1000 * row.batch / row.fps
    if not (row.latency_ms or period_ms):
        raise InputError(f"{where}: needs a latency_ms or an fps")
    with explained(Timing, where):
        if row.latency_ms:
            yield Timing(**fields)
        # Beside a latency, a rate says more only where batches overlap.
        if period_ms and not (row.latency_ms and 0.9 < period_ms / row.latency_ms < 1.1):
            yield Timing(**fields | {"latency_ms": period_ms, "scope": cells.get("scope", "throughput")})


def with_row(path: Path, timing: Timing) -> str:
    """The table at `path` with one more row. A table in any other layout is left alone, and refused."""
    before = read_text(path).rstrip("\n") if path.exists() else ""
    header = before.partition("\n")[0].split(",") if before else [*_WRITTEN, "memory_mb", "power_w"]
    if not set(_WRITTEN) <= set(header) <= set(_COLUMNS):
        raise InputError(f"{path}: already exists, and its header is not {','.join(_WRITTEN)}; choose a new file")
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerow(getattr(timing, name, None) for name in header)
    return f"{before or ','.join(header)}\n{buffer.getvalue()}"


def _whole(cell: str) -> str:
    """`1,280` and `1 280` can only mean 1280; `640,0` can only mean 640."""
    cell = re.sub(r"(?<=[1-9])[,.' \xa0\u202f](?=\d{3}$)(?!000)", "", cell) if len(cell) < 6 else cell
    return cell.replace(",", ".")


def _column(title: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", title.lower()).strip("_")


def _rows(path: Path, text: str, given: Mapping[str, str]) -> Iterator[tuple[str, Cells]]:
    """Rows below the header, which is the line with the most known columns under any usual separator."""
    lines = text.split("\n")
    candidates = [
        (next(csv.reader([line[:2000]], delimiter=separator, skipinitialspace=True), []), number, separator)
        for number, line in enumerate(lines[:50])
        for separator in ",;\t|"
    ]
    titles, start, separator = max(candidates, key=lambda found: len({*_COLUMNS} & {*map(_column, found[0])}))
    header = [*map(_column, titles)]
    _check_header(path, titles, header, given)
    reader = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True)
    for cells in reader:
        where = f"{path}, line {start + 1 + reader.line_num}"
        row = {name: cell.strip() for name, cell in zip(header, cells, strict=False) if name and cell.strip()}
        if not row or cells[0].startswith("#") or [*map(_column, cells)] == header:
            continue
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(f"{where}: has more cells than the header; quote any decimal comma")
        yield where, row


def _check_header(path: Path, titles: Sequence[str], header: Sequence[str], given: Mapping[str, str]) -> None:
    missing = [name for name in REQUIRED if name not in (*header, *given)]
    missing += ["latency_ms or fps"] * (not {"latency_ms", "fps"} & {*header})
    if len(missing) < 4 and (unknown := [title for title in titles if _column(title) not in ("", *_COLUMNS)]):
        close = difflib.get_close_matches(_column(unknown[0]), _COLUMNS, 1)
        hint = f"did you mean {close[0]}?" if close else f"the columns are {', '.join(_WRITTEN)}, fps and power_w."
        raise InputError(f"{path}: unknown column {unknown[0].strip()!r}; {hint} Remarks go in a column named note.")
    if missing:
        raise InputError(f"{path}: has no column {', '.join(missing)}; it needs {','.join(REQUIRED)},latency_ms")
    if twice := [name for name in _COLUMNS if header.count(name) > 1]:
        raise InputError(f"{path}: has two columns named {twice[0]}")


def _settle_decimals(rows: Sequence[Cells], path: Path) -> None:
    """Decide once for the whole table whether a comma is a decimal mark or groups thousands."""
    found = [
        (row, name, re.sub(rf"(?i)\s|'|{unit}$", "", row[name]))
        for row in rows
        for name, unit in _REAL.items()
        if name in row
    ]
    commas = [(name, cell) for _, name, cell in found if "," in cell]
    decimal_comma = any(not re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?", cell) for _, cell in commas)
    if commas and not decimal_comma and not any("." in cell for *_, cell in found):
        name, cell = commas[0]
        raise InputError(f"{path}: {name} {cell!r} could be thousands or a decimal; write it with a point")
    for row, name, cell in found:
        if decimal_comma and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", cell):
            raise InputError(f"{path}: {name} {cell!r} could be thousands, as other cells have decimal commas")
        swapped = cell.replace(".", "").replace(",", ".") if "," in cell else cell
        row[name] = swapped if decimal_comma else cell.replace(",", "")
