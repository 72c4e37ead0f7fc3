"""Tables of timings: a user's own, or the published ones that ship."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, PositiveInt, ValidationError

from targets.chips.spec import Positive
from targets.errors import TargetError

REQUIRED = ("model", "width", "height", "batch", "precision", "latency_ms")
_WRITTEN = (*REQUIRED, "unit", "power_mode", "runtime", "classes", "threads")
MAX_ROWS = 5000
_PRECISIONS = {
    "float32": "fp32",
    "float16": "fp16",
    "half": "fp16",
    "f32": "fp32",
    "f16": "fp16",
    "i8": "int8",
}


def _whole(value: object) -> object:
    """`1,280` and `1 280` can only mean 1280; `640,0` can only mean 640."""
    if isinstance(value, str):
        value = re.sub(r"(?<=[1-9])[,.' \xa0\u202f](?=\d{3}$)(?!000)", "", value) if len(value) < 6 else value
        return value.replace(",", ".")
    return value


Whole = Annotated[PositiveInt, BeforeValidator(_whole)]


class Timing(BaseModel):
    model_config = ConfigDict(frozen=True)

    model: str
    width: Whole
    height: Whole
    batch: Whole
    precision: Annotated[str, BeforeValidator(lambda text: _PRECISIONS.get(text.lower(), text.lower()))]
    latency_ms: Positive  # per batch
    unit: str = ""
    power_mode: str = ""
    runtime: str = ""
    classes: Whole | None = None  # for a built-in model
    head: Annotated[Literal["decoded", "raw", "nms"], BeforeValidator(str.lower)] = "decoded"  # `nms`: may include it
    threads: Whole | None = None
    clock_mhz: Positive | None = None
    source: str = ""
    twin: str = ""  # rows with the same twin are left out together; default: the model
    family: str = ""
    chip: str = ""
    where: str = ""  # the file and line, for messages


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
