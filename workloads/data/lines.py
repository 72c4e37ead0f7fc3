"""What the readers of labels share: lines, fields and numbers."""

import gc
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from workloads.errors import WorkloadError
from workloads.files import read_text


def label_lines(path: Path) -> Iterator[tuple[str, list[str]]]:
    """The place and fields of each line that says something."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        fields = [field for part in line.partition("#")[0].replace(";", " ").split() if (field := part.strip(',"'))]
        if len(fields) == 1:
            fields = [field.strip('"') for field in fields[0].split(",")]
        if fields:
            yield f"{path}, line {number}", fields


def listed_lines(path: Path) -> list[str]:
    """Of a file that lists one name a line."""
    return [name for line in read_text(path).splitlines() if (name := line.strip().strip('"'))]


def numbers(fields: Sequence[object], where: str) -> list[float]:
    try:
        values = [float(str(text).replace(",", ".")) for text in fields]
    except ValueError:
        raise WorkloadError(f"{where}: expected numbers, found {' '.join(map(str, fields))[:80]!r}") from None
    if not all(map(math.isfinite, values)):
        raise WorkloadError(f"{where}: {values} holds a value that is not finite")
    return values


@contextmanager
def no_garbage_collection() -> Iterator[None]:
    """Millions of new rows would be searched for cycles again and again, which doubles the time of reading them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
