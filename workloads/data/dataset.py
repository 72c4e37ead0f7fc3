"""What every reader returns."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np

from workloads.boxes import Array, Boxes, Size
from workloads.data.listing import split_of_folder
from workloads.errors import WorkloadError
from workloads.imagery.camera import Camera
from workloads.imagery.scene import ArrayScene, Scene, image_digest, open_scene
from workloads.imagery.stretch import Limits


@dataclass(frozen=True)
class View:
    """An image as another camera would have taken it."""

    camera: Camera
    file_wh: Size
    number: int  # gives each scene its own noise


@dataclass(frozen=True)
class Sample:
    image: Path  # may be absent: labels alone are enough to score saved detections
    size_wh: Size
    boxes: Boxes
    difficult: Array | None = None  # DOTA's and VOC's flag
    crowd: Array | None = None  # COCO's flag
    areas_px: Array | None = None  # COCO's own areas, which need not be the boxes'
    gsd_m: float | None = None
    image_id: int | str | None = None  # COCO's
    stretch: Limits | None = None  # given by the user
    view: View | None = None  # if set, the size, labels and resolution above are the camera's
    sha256: str | None = None  # if set, the image must have these bytes

    @contextmanager
    def open(self, bands: Sequence[int] | None = None, count: int = 3) -> Iterator[Scene]:
        """The pixels that the labels are for. `bands` and `count` are those of `open_scene`."""
        before = self.sha256 and _last_change(self.image)
        if self.sha256 and image_digest(self.image) != self.sha256:
            raise WorkloadError(f"{self.image}: changed while it was in use; run again")
        with open_scene(self.image, bands, count, self.stretch) as scene:
            if scene.size_wh != (labelled_wh := self.view.file_wh if self.view else self.size_wh):
                sizes = ("x".join(map(str, size_wh)) for size_wh in (scene.size_wh, labelled_wh))
                raise WorkloadError(f"{self.image}: is {', but its labels are for '.join(sizes)}")
            if self.view:
                yield ArrayScene(self.view.camera.picture(scene, self.size_wh, self.view.number), scene.reading)
            else:
                yield scene
        if before and before != _last_change(self.image):
            raise WorkloadError(f"{self.image}: changed while it was in use; run again")

    @property
    def coco_id(self) -> int | str:
        return default_image_id(self.image) if self.image_id is None else self.image_id

    def flags(self, values: Array | None) -> Array:
        return np.zeros(len(self.boxes), bool) if values is None else values

    def keeping(self, keep: Array) -> Self:
        def kept(values: Array | None) -> Array | None:
            return None if values is None else values[keep]

        return replace(
            self,
            boxes=self.boxes[keep],
            difficult=kept(self.difficult),
            crowd=kept(self.crowd),
            areas_px=kept(self.areas_px),
        )


@dataclass(frozen=True)
class Dataset:
    path: Path
    format: str
    class_names: tuple[str, ...]
    samples: tuple[Sample, ...] = field(repr=False)
    category_ids: tuple[int, ...] | None = None  # COCO's, by class
    notes: tuple[str, ...] = ()  # what was left out or taken for granted in reading it
    label_files: tuple[Path, ...] = field(default=(), repr=False)  # every file read, other than images
    origin: Path | None = None  # the path that the user gave, which may hold other parts too
    given_gsd_m: float | None = None  # by the user
    camera: Camera | None = None  # that it is seen through

    @property
    def files(self) -> list[Path]:
        return [self.path, *self.label_files, *(sample.image for sample in self.samples)]

    @property
    def name(self) -> str:
        path = self.path.resolve()
        parts = [part for part in (path.parent if path.is_file() else path).parts if part != "images"]
        is_split = split_of_folder(parts[-1]) or parts[-1].lower() == "annotations"
        return "/".join(parts[-2:]) if is_split else parts[-1]

    @property
    def usual_wh(self) -> Size:
        """The size of the image of median area."""
        return sorted((sample.size_wh for sample in self.samples), key=math.prod)[len(self.samples) // 2]

    @property
    def objects_per_scene(self) -> float:
        return sum(len(sample.boxes) for sample in self.samples) / len(self.samples)

    def stretched(self, limits: Limits | None) -> Self:
        return replace(self, samples=tuple(replace(sample, stretch=limits) for sample in self.samples))

    def subset(self, indices: Iterable[int]) -> Self:
        return replace(self, samples=tuple(self.samples[index] for index in indices))

    def fold(self, index: int, folds: int, seed: int = 0) -> tuple[Self, Self]:
        """Whole images for training and for holding out, dealt evenly by each image's commonest class."""
        if len(self.samples) < 2:
            raise WorkloadError(f"{self.path}: one image cannot be split for training and checking")
        commonest = [np.bincount(sample.boxes.classes + 1, minlength=1).argmax() for sample in self.samples]
        shuffled = np.random.default_rng(seed).random(len(self.samples))
        order = np.lexsort((shuffled, -np.array(commonest)))
        held = np.sort(order[index % len(order) :: folds])
        return self.subset(np.setdiff1d(order, held)), self.subset(held)

    def only(self, names: Sequence[str]) -> Self:
        """With the classes that a user chose, or all of them."""
        if names and (match_names(names, self.class_names) < 0).all():
            raise WorkloadError(f"{self.path}: has none of {', '.join(names)}; it has {', '.join(self.class_names)}")
        return self.with_classes(names) if names else self

    def with_classes(self, names: Sequence[str]) -> Self:
        """Only the objects of these classes, numbered in this order."""
        lookup = match_names(self.class_names, names)
        samples = []
        for sample in self.samples:
            kept = sample.keeping(lookup[sample.boxes.classes] >= 0)
            samples.append(replace(kept, boxes=replace(kept.boxes, classes=lookup[kept.boxes.classes])))
        return replace(self, class_names=tuple(names), samples=tuple(samples), category_ids=None)


def _last_change(path: Path) -> tuple[int, int]:
    """Unlike the time of modification, this moves even if the old file is put back."""
    status = path.stat()
    return status.st_ino, status.st_ctime_ns


def default_image_id(image: Path) -> int | str:
    return int(image.stem) if image.stem.isdecimal() else image.stem


def is_numbered(names: Sequence[str]) -> bool:
    """Whether classes have only their numbers for names."""
    return all(name == str(index) for index, name in enumerate(names))


def class_key(name: str) -> str:
    """`Small vehicle`, `small-vehicle` and `small_vehicle` are one class."""
    return re.sub(r"[\s_-]+", "-", unicodedata.normalize("NFKC", name).strip().casefold())


def match_names(names: Sequence[str], wanted: Sequence[str]) -> Array:
    """For each name, its index in `wanted`, or −1."""
    index = {class_key(name): position for position, name in enumerate(wanted)}
    return np.array([index.get(class_key(name), -1) for name in names], np.int64)


def distinct_names(names: Sequence[str], where: Path) -> tuple[str, ...]:
    """A list of classes in which no two could be taken for each other."""
    first: dict[str, int] = {}
    for index, name in enumerate(names):
        if (other := first.setdefault(class_key(name), index)) != index:
            raise WorkloadError(f"{where}: {names[other]!r} and {name!r} are one class with two numbers; keep one")
    return tuple(names)


def number_classes(names_by_image: Sequence[Sequence[str]]) -> tuple[tuple[str, ...], list[Array]]:
    """The class list of a format that has none, and each image's class numbers."""
    spelling = {class_key(name): name for name in reversed(dict.fromkeys(chain.from_iterable(names_by_image)))}
    class_names = tuple(spelling[key] for key in sorted(spelling))
    every = sorted({name for names in names_by_image for name in names})
    number = dict(zip(every, match_names(every, class_names).tolist(), strict=True))
    return class_names, [np.array([number[name] for name in names], np.int64) for names in names_by_image]
