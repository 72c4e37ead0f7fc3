"""A YOLO set's `data.yaml`, or Darknet's `.data` file: its class names, its resolution and where its parts lie."""

import difflib
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any, Self

import yaml

from workloads.data.dataset import distinct_names
from workloads.data.lines import listed_lines, numbers
from workloads.data.listing import (
    Split,
    child,
    choose_part,
    files_in,
    folded,
    names_in,
    some,
    split_of,
    split_of_folder,
)
from workloads.errors import WorkloadError

SUFFIXES = (".yaml", ".yml", ".data")
MAX_CLASSES = 10_000
_LISTS = (".txt", ".names")
_CLASS_LISTS = ("classes.txt", "labels.txt", "label_list.txt", "_darknet.labels")
_PART_KEYS = ("train", "training", "val", "valid", "validation", "test")


@dataclass(frozen=True)
class Settings:
    path: Path | None = None
    values: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Self:
        if path.suffix.lower() == ".data":
            content = {key: value.strip() for key, _, value in (line.partition("=") for line in listed_lines(path))}
        else:
            try:  # every value as text, or classes named `no` and `010` would become False and 8
                content = yaml.load(path.read_bytes(), yaml.BaseLoader)
            except (yaml.YAMLError, RecursionError) as error:
                raise WorkloadError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
        items = content.items() if isinstance(content, dict) else ()
        return cls(path, {key.strip().lower(): value for key, value in items if value not in ("", "~", "null", "None")})

    @classmethod
    def inside(cls, folder: Path) -> Self | None:
        files = [path for path in files_in(folder, SUFFIXES) if path.stat().st_size < 1 << 20]
        files = [path for path in files if path.suffix.lower() != ".data"] or files
        files = [path for path in files if path.stem.lower() in ("data", "dataset")] or [
            path for path in files if b"names" in path.read_bytes().lower()
        ]
        found = [one for one in map(cls.read, files) if one.values.keys() & {"names", "gsd_m", *_PART_KEYS}]
        if any(other.values != found[0].values for other in found):
            raise WorkloadError(f"{folder}: name one of its settings files: {some(one.path for one in found)}")
        return next(iter(found), None)

    @classmethod
    def around(cls, path: Path, labels: Path | None = None) -> Self:
        """The nearest settings, or list of class names, in a folder, just above it or among its `labels`."""
        found, path, beside_labels = None, path.resolve(), labels and child(labels, "classes.txt")
        for folder in filter(names_in, (path, *path.parents[:2])):
            found = cls.inside(folder)
            if found and "names" in found.values:
                return found
            listings = (*files_in(folder, [".names"]), child(folder, *_CLASS_LISTS), folder / "labels/classes.txt")
            if listing := next((one for one in listings if one and one.is_file()), None):
                return cls(listing, (found.values if found else {}) | {"names": listed_lines(listing)})
            if found:
                break
        values = found.values if found else {}
        return cls(beside_labels, values | {"names": listed_lines(beside_labels)}) if beside_labels else found or cls()

    @property
    def class_names(self) -> tuple[str, ...]:
        names = self.values.get("names", [])
        if isinstance(names, str) and self.path:
            listing = next(iter(self._find([names], self.path.parent)))
            names = listed_lines(listing) if listing and listing.is_file() else names
        if isinstance(names, dict) and all(key.isdecimal() for key in names):
            numbered = {int(key): name for key, name in names.items()}
            names = [numbered.get(n, str(n)) for n in range(min(max(numbered, default=-1) + 1, MAX_CLASSES))]
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            raise WorkloadError(f"{self.path}: `names` must be a list, a table of numbers and names, or a file")
        return distinct_names(names, self.path or Path())

    @property
    def gsd_m(self) -> float | None:
        gsd_m = numbers([self.values["gsd_m"]], f"{self.path}: gsd_m")[0] if "gsd_m" in self.values else None
        if gsd_m is not None and not 1e-6 <= gsd_m <= 1e6:
            raise WorkloadError(f"{self.path}: gsd_m is the metres a pixel, 1e-06 to 1e+06, not {gsd_m:g}")
        return gsd_m

    def places(self, split: Split, notes: list[str]) -> list[Path]:
        """The folders or lists of one part. Empty if the file lists no parts at all."""
        parts = {key: value for key, value in self.values.items() if key in _PART_KEYS}
        if not (parts and self.path):
            return []
        if split == "valid" and not any(split_of(key) == split for key in parts):
            for key in self.values.keys() - {*_PART_KEYS, "eval"}:
                if difflib.get_close_matches(key, ["val", "valid", "validation"], 1, 0.65):
                    raise WorkloadError(f"{self.path}: has no `val:`; is `{key}:` meant to be that?")
        entries, training = _texts(choose_part(parts, split, self.path, notes)), _texts(parts.get("train", []))
        places = self._found(entries, self.path.parent, self.path)
        trained_on = [place.resolve() for place in self._find(training, self.path.parent) if place]
        if split != "train" and any(one.is_relative_to(place.resolve()) for one in trained_on for place in places):
            # Only the tail of such a path was found, and it led to the training images.
            if lost := [one for one in entries if one not in training and not (self.path.parent / one).exists()]:
                raise WorkloadError(f"{self.path}: lists {some(lost, 3)}, which cannot be found")
            notes.append(f"{self.path} lists the same images for training, so a model trained on them scores too well.")
        return places

    def listed_images(self, listing: Path) -> list[Path]:
        lines = [line for line in listed_lines(listing) if line[0] != "#"]
        images = [re.sub(r"\s+\S+\.xml$", "", line) for line in lines]  # PaddleDetection adds each one's label
        return self._found(images, listing.parent, listing)

    def _found(self, entries: list[str], folder: Path, where: Path) -> list[Path]:
        places = self._find(entries, folder)
        if missing := [entry for entry, place in zip(entries, places, strict=True) if place is None]:
            raise WorkloadError(f"{where}: lists {some(missing, 3)}, which cannot be found from {folder.resolve()}")
        return list(dict.fromkeys(filter(None, places)))

    def _find(self, entries: list[str], folder: Path) -> list[Path | None]:
        """Each path as written, or else its tail here: Roboflow writes `../train/images`, others their own drive."""
        home = self.path.parent if self.path else folder
        root = PureWindowsPath(str(self.values.get("path", "")))
        moved = [
            above.joinpath(*root.parts[-count:])
            for above in (home, *home.resolve().parents[:2])
            for count in (1, 2)
            if root.name not in ("", "..") and count <= len(root.parts) - bool(root.anchor)
        ]
        roots = list(dict.fromkeys([home / root.as_posix(), folder, home, *filter(Path.is_dir, moved)]))

        @cache
        def entries_of(inner: Path) -> dict[str, Path]:
            return {folded(name): inner / name for name in names_in(inner)}

        def follow(place: Path | None, parts: tuple[str, ...]) -> Path | None:
            for part in parts:
                place = place and entries_of(place).get(folded(part))
            return place

        def find(entry: str) -> Path | None:
            parts = PureWindowsPath(entry).parts
            if exact := next((path for root in roots if (path := root / entry.replace("\\", "/")).exists()), None):
                return exact
            # A tail keeps the folder that names its part. A relative one keeps two names, in case one is misspelt.
            named = [start for start in range(len(parts))[-3:] if split_of_folder(parts[start])]
            is_elsewhere = PureWindowsPath(entry).anchor or entry.lower().endswith(_LISTS)
            last = named[-1] if named else len(parts) - (1 if is_elsewhere else 2)
            tails = [parts[start:] for start in range(max(last, 0) + 1)]
            return next((found for tail in tails for root in roots if (found := follow(root, tail))), None)

        return [find(entry) for entry in entries]


def _texts(entries: object) -> list[str]:
    return [str(entry) for entry in (entries if isinstance(entries, list) else [entries])]
