"""What users type: sizes and names."""

import re
from pathlib import Path

Size = tuple[int, int]
SizeLike = Size | int | str
Source = str | Path  # a built-in name or a path
MAX_SIDE_PX = 1_000_000


class InputError(ValueError):
    """An option or study file cannot be used. The message names it and the cause."""


def size_of(value: SizeLike) -> Size:
    """`WIDTHxHEIGHT`, one number for a square, or a pair."""
    text = "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    found = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:[xX×*]\s*([0-9]{1,9})\s*)?", text)
    size_wh = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
    if not all(1 <= side <= MAX_SIDE_PX for side in size_wh):
        raise InputError(f"a size is WIDTHxHEIGHT or one number, each 1 to {MAX_SIDE_PX:,}, not {text!r}")
    return size_wh


def optional_size(value: SizeLike | None) -> Size | None:
    return None if value is None else size_of(value)


def stamp(name: Source) -> tuple[int, ...]:
    """Changes when the file does."""
    status = Path(name).stat() if Path(name).is_file() else None
    return (status.st_ino, status.st_size, status.st_ctime_ns) if status else ()
