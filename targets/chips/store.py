"""Reading and writing chip files."""

import tomllib
from functools import cache
from pathlib import Path

import tomli_w

from targets.chips.spec import Chip
from targets.errors import TargetError

DATA = Path(__file__).with_name("data")
BUILT_IN = ("a1000", "sa8155p", "xavier-nx", "orin-nx", "rtx-3080-ti", "rtx-4090")
HOST = "host"
VALIDATION_PATH = DATA / "validation.json"  # what `validate` gives, kept so that a report need not refit


def load_chip(name: str) -> Chip:
    if name.lower() in BUILT_IN:
        return _built_in(name.lower())
    if not Path(name).is_file():
        raise TargetError(
            f"{name}: no such chip file or built-in chip; these are built in: {', '.join(BUILT_IN)}, {HOST}"
        )
    return read_chip(Path(name))


@cache
def _built_in(name: str) -> Chip:
    return read_chip(DATA / f"{name}.toml")


def read_chip(path: Path) -> Chip:
    try:
        return Chip.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise TargetError(f"{path}: not valid TOML in UTF-8: {error}") from None


def chip_text(chip: Chip) -> str:
    return tomli_w.dumps(
        {"format": chip.format} | chip.model_dump(mode="json", exclude_defaults=True, exclude_none=True)
    )
