"""Reading and writing chip files.

A built-in chip is two files: its facts, written by hand, and under `fitted/` what `orbitbench rebuild` made of them.
"""

import tomllib
from functools import cache
from pathlib import Path

import tomli_w

from targets.chips.completion import (
    Tables,
    difference,
    from_format_1,
    host_tables,
    merged,
    tables_of,
    with_host,
    with_sibling,
    with_structure,
)
from targets.chips.spec import Chip
from targets.errors import TargetError

DATA = Path(__file__).with_name("data")
FIRST_SIX = ("a1000", "sa8155p", "xavier-nx", "orin-nx", "rtx-3080-ti", "rtx-4090")  # the papers' chips
BUILT_IN = (
    *FIRST_SIX,
    *"orin-nano agx-orin jetson-nano tx2 hailo-8 hailo-8l pi-5-hailo-8l".split(),
    *"kv260 zcu102 vck190 myriad-x coral rk3588 pi-5".split(),
)
CHECKS = ("t4", "agx-xavier", "pi-4", "zcu104", "pi-5-hailo-8")  # timed boards that only test the model
HOST = "host"
VALIDATION_PATH = DATA / "validation.json"  # what `validate` gives, kept so that a report need not refit
_MOST_ANCESTORS = 16


def load_chip(name: str) -> Chip:
    return _named(name, Path(), 0)


def read_chip(path: Path) -> Chip:
    return _completed(_read(path), path, 0)


@cache
def shipped(name: str) -> Chip:
    """A built-in chip or a check."""
    fitted = fitted_path(name)
    return _completed(_read(DATA / f"{name}.toml"), DATA / f"{name}.toml", 0, _read(fitted) if fitted.exists() else {})


def facts_of(name: str) -> Chip:
    """A shipped chip without its own fits."""
    return read_chip(DATA / f"{name}.toml")


def fitted_path(name: str) -> Path:
    return DATA / "fitted" / f"{name}.toml"


def fitted_text(chip: Chip) -> str:
    """For `fitted_path`: whatever this shipped chip has beyond its facts."""
    added = difference(tables_of(facts_of(chip.name)), tables_of(chip))
    return "# Written by `orbitbench rebuild`.\n" + tomli_w.dumps(added)


def chip_text(chip: Chip) -> str:
    """A file that needs no other, except for a built-in host, so that editing `host` takes effect."""
    tables = tables_of(chip.model_copy(update={"based_on": "", "host": chip.host * (chip.host in BUILT_IN)}))
    if "host" in tables:
        tables = difference(host_tables(shipped(chip.host), chip.power_modes), tables)
    return tomli_w.dumps({"format": chip.format} | tables)


def _named(name: str, folder: Path, depth: int) -> Chip:
    if name.lower() in BUILT_IN:
        return shipped(name.lower())
    if not (path := folder / name).is_file():
        raise TargetError(
            f"{name}: no such chip file or built-in chip; these are built in: {', '.join(BUILT_IN)}"
            + f", {HOST}" * (depth == 0)
        )
    if depth > _MOST_ANCESTORS:
        raise TargetError("these chip files are based on each other")
    return _completed(_read(path), path, depth)


def _read(path: Path) -> Tables:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise TargetError(f"{path}: not valid TOML in UTF-8: {error}") from None


def _completed(tables: Tables, path: Path, depth: int, fitted: Tables | None = None) -> Chip:
    tables = {"name": path.stem} | tables
    if tables.get("format", 1) == 1:
        tables = from_format_1(tables)
    try:
        if name := tables.get("based_on"):
            sibling = _named(str(name), path.parent, depth + 1)
            its_hosts_gb = shipped(sibling.host).memory_gb if sibling.host in BUILT_IN else None
            tables = with_sibling(tables, sibling, its_hosts_gb)
        if host := tables.get("host"):
            tables = with_host(tables, _named(str(host), path.parent, depth + 1))
        tables = with_structure(tables)
    except TargetError as error:
        raise TargetError(str(error) if depth else f"{path}: {error}") from None
    return Chip.model_validate(merged(tables, fitted or {}))
