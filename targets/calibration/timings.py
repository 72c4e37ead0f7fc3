"""One timed run on a real board, and the published tables of them that ship."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError

from targets.chips.spec import Positive
from targets.errors import TargetError

Row = TypeVar("Row", bound=BaseModel)


class Timing(BaseModel):
    model_config = ConfigDict(frozen=True)

    model: str
    width: PositiveInt
    height: PositiveInt
    batch: PositiveInt
    precision: str
    latency_ms: Positive  # per batch
    power_w: Positive | None = None  # at the board's input, during the run
    idle_w: Positive | None = None
    memory_mb: Positive | None = None  # of the whole process
    unit: str = ""
    power_mode: str = ""
    runtime: str = ""
    classes: PositiveInt | None = None  # for a built-in model
    activation: str = ""  # the ONNX operator that replaced the model's SiLU, Mish or hard swish
    head: Literal["decoded", "raw", "nms"] = "decoded"  # `nms`: may include it
    # `throughput`: the gap between batches. `whole`: with the library's pre- and post-processing.
    scope: Literal["latency", "throughput", "whole"] = "latency"
    threads: PositiveInt | None = None
    clock_mhz: Positive | None = None
    dram_gb_per_s: Positive | None = None
    source: str = ""
    published_as: str = ""
    device: str = ""
    twin: str = ""  # rows with the same twin are left out together; default: the model
    family: str = ""
    chip: str = ""
    where: str = ""  # the file and line, for messages


def read_rows(path: Path, kind: type[Row]) -> list[Row]:
    """A table that ships. An empty cell takes its field's default."""
    with path.open(encoding="utf-8", newline="") as file:
        return [
            kind.model_validate({name: cell for name, cell in row.items() if cell} | {"where": f"{path}, line {line}"})
            for line, row in enumerate(csv.DictReader(file), 2)
        ]


def read_published(path: Path) -> list[Timing]:
    return read_rows(path, Timing)


REQUIRED = ("model", "width", "height", "batch", "precision", "latency_ms")
_WRITTEN = (*REQUIRED, "unit", "power_mode", "runtime", "classes", "threads")
MAX_ROWS = 5000


def read_timings(path: Path) -> list[Timing]:
    if not path.is_file():
        raise TargetError(f"{path}: no such timings table")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise TargetError(f"{path}: not UTF-8 text; save it as CSV UTF-8") from None
    rows = list(_rows(path, text))
    if not 0 < len(rows) <= MAX_ROWS:
        raise TargetError(f"{path}: needs 1 to {MAX_ROWS} timings, not {len(rows)}")
    _settle_decimals([row for _, row in rows], path)
    timings = []
    for where, row in rows:
        try:
            timings.append(Timing.model_validate(row | {"where": where}))
        except ValidationError as error:
            first = error.errors()[0]
            cause = "is empty" if first["type"] == "missing" else f"is {first['input']!r}: {first['msg']}"
            raise TargetError(f"{where}: {first['loc'][0]} {cause}") from None
    return timings


def with_row(path: Path, timing: Timing) -> str:
    """The table at `path` with one more row. A table in any other layout is left alone, and refused."""
    header = ",".join(_WRITTEN)
    before = path.read_text(encoding="utf-8-sig", errors="replace").rstrip("\n") if path.exists() else ""
    if before and before.partition("\n")[0] != header:
        raise TargetError(f"{path}: already exists, and its header is not {header}; choose a new file")
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerow(getattr(timing, name) for name in _WRITTEN)
    return f"{before or header}\n{buffer.getvalue()}"


def _column(title: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", title.lower()).strip("_")


def _rows(path: Path, text: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Rows below the header, which is the line with the most required columns under any usual separator."""
    lines = text.split("\n")
    candidates = [
        (
            [_column(cell) for cell in next(csv.reader([line[:2000]], delimiter=separator, skipinitialspace=True), [])],
            number,
            separator,
        )
        for number, line in enumerate(lines[:50])
        for separator in ",;\t|"
    ]
    header, start, separator = max(candidates, key=lambda found: len(set(REQUIRED) & set(found[0])))
    if missing := [name for name in REQUIRED if name not in header]:
        raise TargetError(f"{path}: has no column {', '.join(missing)}; it needs {','.join(REQUIRED)}")
    if twice := [name for name in Timing.model_fields if header.count(name) > 1]:
        raise TargetError(f"{path}: has two columns named {twice[0]}")
    reader = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True)
    for cells in reader:
        where = f"{path}, line {start + 1 + reader.line_num}"
        row = {name: cell.strip() for name, cell in zip(header, cells, strict=False) if name and cell.strip()}
        if any(cell.strip() for cell in cells[len(header) :]):
            raise TargetError(f"{where}: has more cells than the header; quote any decimal comma")
        if row and not cells[0].startswith("#") and [_column(cell) for cell in cells] != header:
            yield where, row


def _settle_decimals(rows: Sequence[dict[str, str]], path: Path) -> None:
    """Decide once for the whole column whether its comma is a decimal mark or groups thousands."""
    cells = [re.sub(r"(?i)\s|'|ms$", "", row.get("latency_ms", "")) for row in rows]
    commas = [cell for cell in cells if "," in cell]
    grouping = [cell for cell in commas if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?", cell)]
    decimal_comma = len(grouping) < len(commas)
    if commas and not decimal_comma and not any("." in cell for cell in cells):
        raise TargetError(f"{path}: latency_ms {commas[0]!r} could be thousands or a decimal; write it with a point")
    for row, cell in zip(rows, cells, strict=True):
        if cell:
            swapped = cell.replace(".", "").replace(",", ".") if "," in cell else cell
            row["latency_ms"] = swapped if decimal_comma else cell.replace(",", "")
