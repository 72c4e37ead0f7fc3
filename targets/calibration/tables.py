"""A user's table of timings, however it was saved, as rows of clean cells."""

import csv
import difflib
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from targets.calibration.timings import Timing
from targets.chips.spec import Positive
from targets.errors import TargetError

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
_BLANK = re.compile(r"(?i)[-–—:]*|n/?a")

Cells = dict[str, str]


class Row(Timing):
    latency_ms: Positive | None = None  # type: ignore[assignment]
    fps: Positive | None = None  # images a second

    def timings(self) -> Iterator[Timing]:
        """Beside a latency, a rate says more only where batches overlap. The watts are then those at that rate."""
        fields = self.model_dump(exclude={"fps"}, exclude_unset=True)
        period_ms = self.fps and 1000 * self.batch / self.fps
        if period_ms and not (self.latency_ms and period_ms > 0.9 * self.latency_ms):
            yield Timing(**{"scope": "throughput"} | fields | {"latency_ms": period_ms})
            fields |= dict.fromkeys(("power_w", "idle_w", "memory_mb"))
        elif not self.latency_ms:
            raise TargetError(f"{self.where}: needs a latency_ms or an fps")
        if self.latency_ms:
            yield Timing(**fields)


def rows_of(path: Path, text: str, given: Mapping[str, str]) -> list[tuple[str, Cells]]:
    """Each with its place. `given` names the columns that the table may leave out."""
    try:
        rows = list(_rows(path, text, given))
    except csv.Error as error:
        raise TargetError(f"{path}: not a CSV table: {error}") from None
    _settle_decimals([row for _, row in rows], path)
    return rows


def plain(cells: Cells) -> Cells:
    """Words and whole numbers as `Row` spells them."""
    cells = cells | {name: cells[name].lower() for name in ("precision", "head", "scope") if name in cells}
    if cells.get("precision") in _PRECISIONS:
        cells["precision"] = _PRECISIONS[cells["precision"]]
    # `1,280` and `1 000` group thousands, unless the table writes even its batch as `1.000`.
    grouping = r"^([1-9])[,.' \xa0\u202f](\d{3})$"
    grouped = [] if re.match(grouping, cells.get("batch", "")) else [name for name in _WHOLE if name in cells]
    cells |= {name: re.sub(grouping, r"\1\2", cells[name]) for name in grouped}
    return cells | {name: cells[name].replace(",", ".") for name in _WHOLE if name in cells}


def extended(path: Path, text: str, timing: Timing) -> str:
    """The table with one more row. A table in any other layout is left alone, and refused."""
    before = text.rstrip("\n")
    header = before.partition("\n")[0].split(",") if before else [*_WRITTEN, "memory_mb", "power_w"]
    if not set(_WRITTEN) <= set(header) <= set(_COLUMNS):
        raise TargetError(f"{path}: already exists, and its header is not {','.join(_WRITTEN)}; choose a new file")
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerow(getattr(timing, name, None) for name in header)
    return f"{before or ','.join(header)}\n{buffer.getvalue()}"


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
        named = zip(header, map(str.strip, cells), strict=False)
        row = {name: cell for name, cell in named if name and not _BLANK.fullmatch(cell)}
        if not row or cells[0].startswith("#") or [*map(_column, cells)] == header:
            continue
        if any(cell.strip() for cell in cells[len(header) :]):
            raise TargetError(f"{where}: has more cells than the header; quote any decimal comma")
        yield where, row


def _check_header(path: Path, titles: Sequence[str], header: Sequence[str], given: Mapping[str, str]) -> None:
    missing = [name for name in REQUIRED if name not in (*header, *given)]
    missing += ["latency_ms or fps"] * (not {"latency_ms", "fps"} & {*header})
    if len(missing) < 4 and (unknown := [title for title in titles if _column(title) not in ("", *_COLUMNS)]):
        close = difflib.get_close_matches(_column(unknown[0]), _COLUMNS, 1)
        hint = f"did you mean {close[0]}?" if close else f"the columns are {', '.join(_WRITTEN)}, fps and power_w."
        raise TargetError(f"{path}: unknown column {unknown[0].strip()!r}; {hint} Remarks go in a column named note.")
    if missing:
        raise TargetError(f"{path}: has no column {', '.join(missing)}; it needs {','.join(REQUIRED)},latency_ms")
    if twice := [name for name in _COLUMNS if header.count(name) > 1]:
        raise TargetError(f"{path}: has two columns named {twice[0]}")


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
        raise TargetError(f"{path}: {name} {cell!r} could be thousands or a decimal; write it with a point")
    for row, name, cell in found:
        if decimal_comma and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", cell):
            raise TargetError(f"{path}: {name} {cell!r} could be thousands, as other cells have decimal commas")
        swapped = cell.replace(".", "").replace(",", ".") if "," in cell else cell
        row[name] = swapped if decimal_comma else cell.replace(",", "")
