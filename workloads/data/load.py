"""Recognise a data set's layout and hand it to its reader."""

from pathlib import Path
from typing import Literal

import numpy as np

from workloads.data import coco, dota, spark, speed, voc, yolo
from workloads.data.dataset import Dataset, child, files_in, label_lines
from workloads.data.resolution import through, with_gsd
from workloads.errors import WorkloadError
from workloads.files import read_json

Split = Literal["train", "valid", "test"]
_SPLIT_NAMES = {
    "train": ("train", "training"),
    "valid": ("valid", "val", "validation", "test"),
    "test": ("test",),
}


def load_dataset(path: Path, split: Split = "valid") -> Dataset:
    """Read a folder or label file. `split` matters only where the path holds several splits."""
    if not path.exists():
        raise WorkloadError(f"{path}: no such data set")
    dataset = _read_file(path, split) if path.is_file() else _read_folder(path, split)
    if not dataset.samples:
        raise WorkloadError(f"{path}: the data set has no images")
    return dataset


def load_splits(path: Path) -> tuple[Dataset, Dataset]:
    """A data set's training and validation parts, with one class list."""
    train, valid = load_dataset(path, "train"), load_dataset(path, "valid")
    if {sample.image for sample in train.samples} & {sample.image for sample in valid.samples}:
        raise WorkloadError(f"{path}: needs separate `train` and `valid` parts, so that scores are on unseen images")
    return train, valid.with_classes(train.class_names)


def training_scenes(dataset: Dataset, path: Path | None = None, count: int = 32) -> Dataset:
    """A few scenes to set a model up on, seen as `dataset` is: from `path`, its training part, or else itself."""
    chosen = load_dataset(path or dataset.path, "train")
    chosen = chosen.subset(np.random.default_rng(0).permutation(len(chosen.samples))[:count])
    chosen = with_gsd(chosen.stretched(dataset.samples[0].stretch), dataset.given_gsd_m)
    return through(chosen, dataset.camera) if dataset.camera else chosen


def _read_file(path: Path, split: Split) -> Dataset:
    suffix = path.suffix.lower()
    if suffix == ".json":
        content = read_json(path)
        return speed.read(path, content, split) if speed.is_poses(content) else coco.read(path, content)
    if suffix == ".csv":
        return spark.read(path)
    if suffix == ".xml":
        return voc.read(path.parent, [path])
    if suffix in (".yaml", ".yml"):
        return yolo.read_listed(path, _SPLIT_NAMES[split]) or _read_folder(path.parent, split)
    raise WorkloadError(f"{path}: give a data set's folder, or its .json, .yaml, .csv or .xml file")


def _read_folder(folder: Path, split: Split) -> Dataset:
    names = _SPLIT_NAMES[split]
    if table := child(folder, *(f"{name}.csv" for name in names)):
        return spark.read(table)
    if poses := speed.find_poses(folder):
        return _read_file(poses, split)
    annotations = child(folder, "annotations") or folder
    coco_files = files_in(annotations, [".json"])
    if len(coco_files) > 1:
        coco_files = [path for path in coco_files if any(name in path.stem.lower() for name in names)] or coco_files
        coco_files = [path for path in coco_files if path.stem.lower().startswith("instances")] or coco_files
    if coco_files := [path for path in coco_files if b'"annotations"' in path.read_bytes()]:
        if len(coco_files) > 1:
            raise WorkloadError(f"{folder}: name one of its label files: {', '.join(map(str, coco_files))}")
        return _read_file(coco_files[0], split)
    if xml_files := [path for path in files_in(annotations, [".xml"]) if not path.name.endswith(".aux.xml")]:
        return voc.read(folder, voc.in_split(folder, xml_files, names))
    if (settings := yolo.settings_in(folder)) and (listed := yolo.read_listed(settings, names)):
        return listed
    if part := child(folder, *names):
        return _read_folder(part, split)
    return _read_text_labels(folder, split)


def _read_text_labels(folder: Path, split: Split) -> Dataset:
    images = child(folder, "images") or folder
    images = child(images, *_SPLIT_NAMES[split]) or images
    labels = dota.label_folder(folder) or yolo.label_folder(images)
    label_files = yolo.label_files(labels, deep=labels != folder)
    if not label_files:
        for path in files_in(folder, [".json"]):
            read_json(path)  # a damaged label file is the likeliest cause
        inner = [path.name for path in sorted(folder.iterdir()) if path.is_dir()]
        hint = f"; name one of its folders: {', '.join(inner[:8])}" if inner else ""
        raise WorkloadError(f"{folder}: no YOLO, COCO, DOTA, Pascal VOC, SPARK or SPEED labels found{hint}")
    first = next((fields for path in label_files for _, fields in label_lines(path)), [])
    if labels.name.lower().startswith("labeltxt") or dota.is_line(first):
        return dota.read(folder, images, label_files)
    return yolo.read(images if images.parent.name == "images" else folder, files_in(images, deep=True))
