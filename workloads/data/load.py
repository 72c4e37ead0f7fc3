"""Recognise a data set's layout, find the part that is wanted, and hand it to its reader."""

from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from workloads.data import coco, settings, spark, speed, voc
from workloads.data.dataset import Dataset
from workloads.data.folders import Wanted, read_folders, read_pairs
from workloads.data.lines import no_garbage_collection
from workloads.data.listing import (
    IMAGE_FOLDERS,
    LABEL_FOLDERS,
    SPLIT_WORD,
    Split,
    child,
    counted,
    files_in,
    folders_in,
    some,
    split_folders,
    split_of,
    starts_with,
)
from workloads.data.pairing import leftover_notes, leftovers
from workloads.data.resolution import through, with_gsd
from workloads.data.settings import Settings
from workloads.errors import WorkloadError
from workloads.files import read_json
from workloads.imagery.scene import IMAGE_SUFFIXES


@no_garbage_collection()
def load_dataset(path: Path, split: Split = "valid") -> Dataset:
    """Read a folder or label file. `split` matters only where the path holds several parts."""
    dataset = _without_repeats(_read(path, Wanted(split)))
    images = [sample.image for sample in dataset.samples]
    folders = [] if path.suffix.lower() == ".xml" else _scene_folders(images)
    return replace(
        dataset, notes=(*dataset.notes, *leftover_notes(images, [dataset.path, *dataset.label_files], folders))
    )


def left_out(dataset: Dataset) -> dict[str, list[Path]]:
    """Every file under the path that was given, or beside the images of a label file, that was not read, and why."""
    images, origin = [sample.image for sample in dataset.samples], dataset.origin or dataset.path
    origin = origin.parent if origin.suffix.lower() in settings.SUFFIXES else origin
    folders = [origin] if origin.is_dir() else _scene_folders(images)
    return leftovers(images, [dataset.path, *dataset.label_files], folders, deep=origin.is_dir())


def load_splits(path: Path) -> tuple[Dataset, Dataset]:
    """A data set's training and validation parts, with one class list."""
    train, valid = load_dataset(path, "train"), load_dataset(path, "valid")
    if {sample.image for sample in train.samples} & {sample.image for sample in valid.samples}:
        raise WorkloadError(f"{path}: needs separate `train` and `valid` parts, so that scores are on unseen images")
    return train, valid.with_classes(train.class_names)


def training_scenes(dataset: Dataset, path: Path | None = None, count: int = 32) -> Dataset:
    """A few scenes to set a model up on, seen as `dataset` is: from `path`, its training part, or else itself."""

    def few(whole: Dataset) -> Dataset:
        order = np.random.default_rng(0).permutation(len(whole.samples)).tolist()
        present = (index for index in order if whole.samples[index].image.is_file())
        return replace(whole.subset(sorted(islice(present, count))), notes=())

    def read(place: Path) -> Dataset:
        chosen = few(_read(place, Wanted("train", count)))
        if not chosen.samples:
            raise WorkloadError(f"{place}: none of its images is present")
        chosen = with_gsd(chosen.stretched(dataset.samples[0].stretch), dataset.given_gsd_m)
        return through(chosen, dataset.camera) if dataset.camera else chosen

    if path:
        return read(path)
    own, scored = few(dataset), {sample.image.resolve() for sample in dataset.samples}
    for place in filter(None, [dataset.origin, dataset.origin and _training_sibling(dataset.origin)]):
        try:
            chosen = read(place)
        except WorkloadError as error:
            own = replace(own, notes=(f"No training part could be used: {error}",))
            continue
        if any(sample.image.resolve() not in scored for sample in chosen.samples):
            return chosen
    return own


def _scene_folders(images: list[Path]) -> list[Path]:
    return sorted(folder for folder, image in {image.parent: image for image in images}.items() if image.is_file())


def _training_sibling(path: Path) -> Path | None:
    """`ships/train/images` for `ships/valid/images`, and `instances_train.json` for `instances_val.json`."""
    path = path.resolve()
    for named in (path, *path.parents[:2]):
        if split_of(named.name) in ("valid", "test"):
            with suppress(OSError):
                twins = (child(named.parent, SPLIT_WORD.sub(word, named.name)) for word in ("train", "training"))
                return next((one for twin in twins if twin and (one := twin / path.relative_to(named)).exists()), None)
    return None


def _read(path: Path, wanted: Wanted) -> Dataset:
    if not path.exists():
        raise WorkloadError(f"{path}: no such data set")
    dataset = _read_file(path, wanted) if path.is_file() else _read_folder(path, wanted)
    if not dataset.samples:
        raise WorkloadError(f"{path}: the data set has no images")
    return replace(dataset, origin=path, notes=(*wanted.notes, *dataset.notes))


def _read_file(path: Path, wanted: Wanted, deep: bool = False) -> Dataset:
    """`deep` says that the file's folder is known to be the data set's, and so may be searched."""
    suffix = path.suffix.lower()
    if suffix == ".json":
        content = read_json(path)
        return speed.read(path, content, wanted.split) if speed.is_poses(content) else coco.read(path, content, deep)
    if suffix == ".csv":
        return spark.read(path)
    if suffix == ".xml":
        return read_pairs(path.parent, [(voc.image_of(path), path)], wanted)
    if suffix == ".txt" and _lists_images(path):
        return read_folders(path, [path], wanted, Settings.around(path.parent))
    if suffix in settings.SUFFIXES:
        return _read_folder(path.parent, wanted, Settings.read(path))
    raise WorkloadError(
        f"{path}: give a data set's folder, or its .json, .yaml, .csv or .xml file, or a list of images"
    )


def _read_folder(folder: Path, wanted: Wanted, given: Settings | None = None) -> Dataset:
    if not given and (file := _label_file(folder, wanted)):
        return _read_file(file, wanted, deep=True)
    stated = given or Settings.inside(folder)
    if not stated and (meant := _folder_meant(folder)):
        return _read_folder(meant, wanted)
    if stated and (places := stated.places(wanted.split, wanted.notes)):
        if len(places) == 1 and places[0].is_dir() and (file := _label_file(places[0], wanted)):
            return _read_file(file, wanted, deep=True)
        return read_folders(places[0], places, wanted, stated)
    images = child(folder, *IMAGE_FOLDERS)
    lists = {path.name: path for path in files_in(folder, [".txt"]) if split_of(path.stem) and _lists_images(path)}
    parts = split_folders(folder) or (split_folders(images) if images else {})
    if parts and images:
        pictures = files_in(images, IMAGE_SUFFIXES, deep=True)
        if strays := [path for path in pictures if path.relative_to(images).parts[0] not in parts]:
            wanted.notes.append(f"Left out as being in no part: {counted(strays, 'image')} in {images}.")
    part = wanted.part(parts or lists, folder) if parts or lists else folder
    if part.is_dir() and part != folder and part.parent == folder and not given:
        return _read_folder(part, wanted)
    return read_folders(part, [part], wanted, stated)


def _folder_meant(folder: Path) -> Path | None:
    """The set whose folder of labels this is, or the one set that it wraps, as an unpacked archive does."""
    if files_in(folder, IMAGE_SUFFIXES):
        return None
    whole, inner = folder.resolve(), [path for path in folders_in(folder) if path.name != "__MACOSX"]
    if whole.name.lower() in (*LABEL_FOLDERS, "labeltxt"):
        images = child(whole.parent, *IMAGE_FOLDERS)
        return whole.parent if images and not child(whole, *IMAGE_FOLDERS) else None
    if whole.parent.name.lower() in LABEL_FOLDERS and (images := child(whole.parents[1], *IMAGE_FOLDERS)):
        return child(images, whole.name)
    if len(inner) != 1 or split_of(inner[0].name) or inner[0].name.lower() in IMAGE_FOLDERS or inner[0].is_symlink():
        return None
    is_set = child(inner[0], *IMAGE_FOLDERS, "data.yaml") or split_folders(inner[0])
    return inner[0] if is_set else _folder_meant(inner[0])


def _label_file(folder: Path, wanted: Wanted) -> Path | None:
    """The file that labels a whole part: SPARK's, SPEED's or COCO's."""
    if poses := speed.find_poses(folder):
        return poses
    files = [
        *files_in(folder, [".csv", ".json"]),
        *files_in(child(folder, "annotations") or folder / "annotations", [".json"]),
    ]
    files = [path for path in files if path.name.lower().startswith("instances")] or files
    # A damaged file of one part is known by its sound sibling, so that no other part is read in its place.
    shapes = {SPLIT_WORD.sub("", path.name) for path in files if spark.is_labels(path) or coco.is_labels(path)}
    files = [path for path in files if SPLIT_WORD.sub("", path.name) in shapes]
    parts = {path.name: path for path in files if split_of(path.stem)}
    if parts and not (len(files) == 1 and split_of(files[0].stem) == split_of(folder.resolve().name)):
        return wanted.part(parts, folder)
    if len(files) > 1:
        raise WorkloadError(f"{folder}: name one of its label files: {some(files)}")
    return next(iter(files), None)


def _lists_images(path: Path) -> bool:
    return any(starts_with(path, suffix.encode()) for suffix in IMAGE_SUFFIXES)


def _without_repeats(dataset: Dataset) -> Dataset:
    """An object labelled twice, alike to the last digit, could never be found twice."""
    samples, repeats = list(dataset.samples), 0
    for index, sample in enumerate(samples):
        if len(sample.boxes) > 1:
            rows = zip(
                map(tuple, sample.boxes.xyxy.tolist()),
                sample.boxes.classes.tolist(),
                sample.flags(sample.crowd).tolist(),
                strict=True,
            )
            first = {row: place for place, row in reversed(list(enumerate(rows)))}
            if len(first) < len(sample.boxes):
                repeats += len(sample.boxes) - len(first)
                samples[index] = sample.keeping(np.sort(list(first.values())))
    notes = (f"Labels that repeat another exactly were dropped: {repeats:,} of them.",) * bool(repeats)
    return replace(dataset, samples=tuple(samples), notes=dataset.notes + notes)
