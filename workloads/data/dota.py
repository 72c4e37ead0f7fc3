"""DOTA labels: `x1 y1 x2 y2 x3 y3 x4 y4 class difficult`, in pixels, read as upright hulls."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from workloads.boxes import Boxes, hull
from workloads.data.dataset import Dataset, Sample, child, files_in, label_lines, number_classes, numbers
from workloads.errors import WorkloadError
from workloads.imagery.scene import image_size

_HEADER = re.compile(r"(imagesource|gsd|acquisition ?dates?) ?:(.*)", re.IGNORECASE)


def label_folder(folder: Path) -> Path | None:
    versions = sorted(path for path in folder.glob("*") if path.is_dir() and path.name.lower().startswith("labeltxt"))
    if len(versions) > 1 and not child(folder, "labeltxt"):
        found = ", ".join(path.name for path in versions)
        raise WorkloadError(f"{folder}: holds several label versions ({found}); name the one to use `labelTxt`")
    return child(folder, "labeltxt") or next(iter(versions), None)


def is_line(fields: Sequence[str]) -> bool:
    return bool(_HEADER.match(" ".join(fields))) or (len(fields) >= 9 and fields[8][:1].isalpha())


def read(folder: Path, image_folder: Path, label_files: Sequence[Path]) -> Dataset:
    images = {path.stem: path for path in files_in(image_folder, deep=True)}
    labels: dict[str, Path] = {}
    for path in label_files:
        if labels.setdefault(path.stem, path) != path:
            raise WorkloadError(f"{path}: labels the same scene as {labels[path.stem]}; keep one of them")
    if unlabelled := sorted(images.keys() - labels.keys()):
        raise WorkloadError(f"{images[unlabelled[0]]}: has no label file (an empty one means no objects)")
    parsed = [_read_sample(path, images.get(stem)) for stem, path in labels.items()]
    class_names, classes = number_classes([names for _, names in parsed])
    samples = [
        replace(sample, boxes=replace(sample.boxes, classes=indices))
        for (sample, _), indices in zip(parsed, classes, strict=True)
    ]
    return Dataset(folder, "dota", class_names, tuple(samples))


def _read_sample(path: Path, image: Path | None) -> tuple[Sample, list[str]]:
    corners, names, difficult, gsd_m = [], [], [], None
    for where, fields in label_lines(path):
        if header := _HEADER.match(" ".join(fields)):
            if header[1].lower() == "gsd" and re.fullmatch(r"\d*[.,]?\d+", header[2].strip()):
                gsd_m = float(numbers([header[2]], where)[0]) or None
            continue
        if len(fields) < 9 or not any(character.isalpha() for character in fields[8]):
            raise WorkloadError(f"{where}: expected eight coordinates, a class and an optional difficulty")
        corners.append(numbers(fields[:8], where))
        words = fields[8:]
        difficult.append(len(words) > 1 and words[-1].isdigit() and int(words.pop()) > 0)
        names.append(" ".join(words))
    boxes = Boxes.of(hull(np.reshape(corners, (-1, 4, 2))))
    extent = (math.ceil(boxes.xyxy[:, 2].max(initial=1)), math.ceil(boxes.xyxy[:, 3].max(initial=1)))
    if image is None:  # the scene's size, and so its area on the ground, is unknown
        return Sample(path.with_suffix(".png"), extent, boxes, np.array(difficult, bool)), names
    return Sample(image, image_size(image), boxes, np.array(difficult, bool), gsd_m=gsd_m), names
