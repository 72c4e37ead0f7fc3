"""The files of a folder, without those that tools leave there, and the parts (splits) that their names speak of."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from workloads.errors import WorkloadError
from workloads.outputs import kind_of

Split = Literal["train", "valid", "test"]
IMAGE_FOLDERS = ("images", "jpegimages", "imgs", "img")
LABEL_FOLDERS = ("labels", "annotations", "annfiles", "xml")
_SPLITS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "trainval": "train",
    "val": "valid",
    "valid": "valid",
    "validation": "valid",
    "test": "test",
    "testing": "test",
}
SPLIT_WORD = re.compile(rf"(?<![a-z])({'|'.join(_SPLITS)})(?![a-z])", re.IGNORECASE)
_SPLIT_FOLDER = re.compile(rf"(obj_|images?[_-])?{SPLIT_WORD.pattern}[ _-]?(\d*|data|set|images)", re.IGNORECASE)
_TITLES = {"train": "training", "valid": "validation", "test": "test"}
_LITTER = ("__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini")


def folded(name: str) -> str:
    """As macOS and Windows compare names."""
    return unicodedata.normalize("NFC", name).casefold()


def walk(folder: Path, deep: bool = True) -> Iterator[tuple[Path, bool]]:
    """Every file, and whether it is litter: hidden, a system's, or the results of a run that were saved there."""
    seen, waiting = {folder.resolve()}, [(folder, False)] * folder.is_dir()
    while waiting:
        inner, is_litter = waiting.pop()
        with os.scandir(inner) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                path = inner / entry.name
                is_hidden = is_litter or entry.name.startswith(".") or entry.name.lower() in _LITTER
                if not entry.is_dir():
                    yield path, is_hidden
                elif deep and (real := path.resolve()) not in seen:  # links may form a circle
                    seen.add(real)
                    waiting.append((path, is_hidden or _holds_results(path)))


def _holds_results(folder: Path) -> bool:
    """Ultralytics' `runs`, or the figures of our report, or a data set that we wrote."""
    if folder.name == "runs" and child(folder, "detect", "obb", "segment"):
        return True
    return kind_of(folder.parent / "results.json" if folder.name == "figures" else folder / "data.yaml") is not None


def files_in(folder: Path, suffixes: Sequence[str] | None = None, deep: bool = False) -> list[Path]:
    found = (path for path, is_litter in walk(folder, deep) if not is_litter)
    return sorted((path for path in found if suffixes is None or path.suffix.lower() in suffixes), key=str)


def folders_in(folder: Path) -> list[Path]:
    return sorted(folder / name for name in next(os.walk(folder), ("", [], []))[1] if not name.startswith("."))


def names_in(folder: Path) -> list[str]:
    """Nothing for a file, or for a folder around the data set that the user may not list."""
    return [path.name for path in folder.glob("*")]


def child(folder: Path, *names: str) -> Path | None:
    """The first of these entries that exists, in any letter case."""
    entries = {folded(name): name for name in names_in(folder)}
    return next((folder / entries[folded(name)] for name in names if folded(name) in entries), None)


def starts_with(path: Path, *words: bytes) -> bool:
    """Whether all of these stand near the start of a file."""
    with path.open("rb") as file:
        start = file.read(4096).lower().replace(b"\0", b"")
    return all(word in start for word in words)


def split_of(name: str) -> Split | None:
    """The part that a file's name speaks of: `instances_val2017.json` is `valid`."""
    words = SPLIT_WORD.findall(name)
    return _SPLITS[words[-1].lower()] if words else None


def split_of_folder(name: str) -> Split | None:
    """Stricter, since `train-station` and `test_site` are places."""
    return split_of(name) if _SPLIT_FOLDER.fullmatch(name) else None


def parts_among(names: Collection[str]) -> list[str]:
    """The folders that are parts: `val`, or else names that differ in that word alone, as `ships_val` does."""
    splits = defaultdict(set)
    for name in names:
        splits[SPLIT_WORD.sub("/", name)].add(split_of(name))
    plain = [name for name in names if split_of_folder(name)]
    return sorted(plain or (name for name in names if len(splits[SPLIT_WORD.sub("/", name)]) > 1))


def split_folders(folder: Path) -> dict[str, Path]:
    return {name: folder / name for name in parts_among([path.name for path in folders_in(folder)])}


def choose_part[T](parts: Mapping[str, T], split: Split, where: Path, notes: list[str]) -> T:
    """The test part may stand in for a missing validation part. The training part never does."""
    named = {kind: [name for name in parts if split_of(name) == kind] for kind in _TITLES}
    names = named[split]
    if not names and split == "valid" and (names := named["test"]):
        notes.append(f"{where} has no validation part, so its test part was read.")
    if not names and split == "train" and len(parts) == 1:
        names = list(parts)
    names = [name for name in names if "trainval" not in name.lower()] or names
    if not names:
        raise WorkloadError(
            f"{where}: has no {_TITLES[split]} part (`{split.replace('valid', 'val')}`), only {some(parts)}; "
            "to read another part, name its own folder or file, or choose it with --split"
        )
    if len(names) > 1:
        raise WorkloadError(f"{where}: has several {_TITLES[split]} parts ({some(names)}); name the one to use")
    return parts[names[0]]


def some(names: Iterable[object], most: int = 8) -> str:
    """A list for a message."""
    texts = [str(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def counted(paths: Sequence[Path], noun: str) -> str:
    """How many files, and the first of their names or, if they are spread over folders, of those."""
    folders = sorted({"/".join(path.parent.parts[-2:]) for path in paths})
    named = f"in {some(folders, 4)}" if len(folders) > 1 and len(paths) > 20 else some((p.name for p in paths), 3)
    return f"{len(paths):,} {noun}{'s' * (len(paths) != 1)} ({named})"
