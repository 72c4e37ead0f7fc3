"""Sets with a label file for each image: YOLO, DOTA and Pascal VOC."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from workloads.data import dota, voc, yolo
from workloads.data.dataset import Dataset
from workloads.data.lines import label_lines
from workloads.data.listing import (
    IMAGE_FOLDERS,
    LABEL_FOLDERS,
    Split,
    child,
    choose_part,
    counted,
    files_in,
    folders_in,
    parts_among,
    some,
    split_of,
    split_of_folder,
)
from workloads.data.pairing import Pair, pair
from workloads.data.settings import Settings
from workloads.errors import WorkloadError
from workloads.files import read_json
from workloads.imagery.scene import IMAGE_SUFFIXES


@dataclass(frozen=True)
class Wanted:
    split: Split
    most: int | None = None  # scenes; a seeded choice, which spares reading the others
    notes: list[str] = field(default_factory=list)

    def part(self, parts: dict[str, Path], where: Path) -> Path:
        return choose_part(parts, self.split, where, self.notes)


def read_folders(path: Path, places: Sequence[Path], wanted: Wanted, settings: Settings | None = None) -> Dataset:
    """`places` are folders of images, or files that list images."""
    pairs: list[Pair] = []
    for place in places:
        if place.is_dir():
            pairs += (own := pairs_in(child(place, *IMAGE_FOLDERS) or place))
            _require_one_part(place, [image for image, label in own if image and label])
        else:
            images = (settings or Settings()).listed_images(place)
            found = dict(one for folder in {image.parent for image in images} for one in pairs_in(folder, deep=False))
            pairs += [(image, found.get(image)) for image in images]
    listings = [place for place in places if place.is_file()]
    if parts := _image_sets(path):
        listings.append(wanted.part(parts, next(iter(parts.values())).parent))
        pairs = voc.listed(pairs, listings[-1])
    if listings and not pairs:
        raise WorkloadError(f"{listings[-1]}: lists no images")
    dataset = read_pairs(path, list(dict.fromkeys(pairs)), wanted, settings)
    return replace(dataset, label_files=(*dataset.label_files, *listings))


def pairs_in(images: Path, deep: bool = True) -> list[Pair]:
    """Pair a folder's images with the first of the usual places that holds labels, or else with those beside them."""
    for folder in _label_folders(images):
        files = files_in(folder, [".xml", ".txt"], deep)
        if folder == images:
            homes = {folder, *(path.parent for path in files_in(images, IMAGE_SUFFIXES, deep))}
            files = [path for path in files if path.parent in homes]
        xml = [path for path in files if path.suffix.lower() == ".xml" and not path.name.lower().endswith(".aux.xml")]
        if any(map(voc.is_label, xml)):
            return pair(images, folder, xml, voc.is_label, deep, voc.named_image)
        pairs = pair(images, folder, [path for path in files if path.suffix.lower() == ".txt"], _is_text_label, deep)
        if any(label for _, label in pairs):
            break
    return pairs


def read_pairs(path: Path, pairs: list[Pair], wanted: Wanted, settings: Settings | None = None) -> Dataset:
    labels = [label for _, label in pairs if label]
    if not labels:
        for file in files_in(path, [".json"]):
            read_json(file)  # a damaged label file is the likeliest cause
        inner = [folder.name for folder in folders_in(path)] if path.is_dir() else []
        hint = f"; name one of its folders: {some(inner)}" if inner else ""
        raise WorkloadError(f"{path}: no YOLO, COCO, DOTA, Pascal VOC, SPARK or SPEED labels found{hint}")
    if bare := [image for image, label in pairs if image and not label]:
        wanted.notes.append(f"Images with no label file are taken as empty scenes: {counted(bare, 'image')}.")
    if wanted.most:
        labelled = [pair for pair in pairs if pair[1]]
        pairs = [labelled[index] for index in np.random.default_rng(0).permutation(len(labelled))[: wanted.most]]
    if labels[0].suffix.lower() == ".xml":
        dataset = voc.read(path, pairs)
    elif dota.is_dota(labels, next((fields for label in labels for _, fields in label_lines(label)), [])):
        dataset = dota.read(path, pairs)
    else:
        if not (settings and "names" in settings.values):
            settings = Settings.around(path, labels[0].parent)
        dataset = yolo.read(path, pairs, settings)
    return replace(dataset, label_files=(*dataset.label_files, *labels))


def _label_folders(images: Path) -> list[Path]:
    """An `images` in the path becomes `labelTxt`, `labels` or `Annotations`, and `val_images` becomes `val_labels`."""
    whole = Path(os.path.abspath(images))  # noqa: PTH100 - `images` may be a link, whose own name counts
    tops = [folder for folder in (whole, *whole.parents) if folder.name.lower() in IMAGE_FOLDERS]
    twins = [whole.name.lower().replace("images", word) for word in LABEL_FOLDERS]
    twin = child(whole.parent, *twins) if split_of(whole.name) and "images" in whole.name.lower() else None
    found = [twin] if twin else []
    for parent, tail in [*((top.parent, whole.relative_to(top).parts) for top in tops), (images, ())]:
        for folder in (dota.label_folder(parent), *(child(parent, word) for word in LABEL_FOLDERS)):
            for part in tail:
                folder = folder and child(folder, part)
            found += [folder] if folder and folder.is_dir() else []
    return [*found, images]


def _require_one_part(place: Path, images: Sequence[Path]) -> None:
    inner = {name for folder in {image.parent for image in images} for name in folder.relative_to(place).parts}
    if len(set(map(split_of, parts := parts_among(inner)))) > 1:
        raise WorkloadError(f"{place}: holds several parts ({some(parts)}) deeper down; name the folder of one")


def _image_sets(folder: Path) -> dict[str, Path]:
    """Lists of each part's image names, as VOC has, without those for single classes, such as `boat_val.txt`."""
    sets = child(folder, "imagesets")
    files = files_in((sets and child(sets, "main")) or sets or folder)
    scenes = {path.stem for path in files if path.suffix.lower() in IMAGE_SUFFIXES}
    files = [path for path in files if path.suffix.lower() == ".txt" and split_of_folder(path.stem)]
    lists = {path.name: path for path in files if path.stem not in scenes and not _is_text_label(path)}
    return lists if sets or len(lists) > 1 else {}


def _is_text_label(path: Path) -> bool:
    """Whether a text file has a line of an object, or DOTA's header, near its start."""
    with path.open("rb") as file:
        start = file.read(4096).replace(b"\0", b"")
    return bool(re.search(rb"(?im)^\W*(imagesource ?:|([-+.\de]+[ \t,;\"]+){4}[-+.\d])", start))
