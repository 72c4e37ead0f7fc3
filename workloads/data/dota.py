"""DOTA labels: `x1 y1 x2 y2 x3 y3 x4 y4 class difficult`, in pixels, read as upright hulls."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from workloads.boxes import Boxes, hull
from workloads.data.dataset import Dataset, Sample, number_classes
from workloads.data.lines import label_lines, numbers
from workloads.data.listing import child, folders_in
from workloads.data.pairing import Pair
from workloads.errors import WorkloadError
from workloads.imagery.scene import image_size

_HEADER = re.compile(r"(imagesource|gsd|acquisition ?dates?) ?:(.*)", re.IGNORECASE)


def label_folder(folder: Path) -> Path | None:
    versions = [path for path in folders_in(folder) if path.name.lower().startswith("labeltxt")]
    if len(versions) > 1 and not child(folder, "labeltxt"):
        found = ", ".join(path.name for path in versions)
        raise WorkloadError(f"{folder}: holds several label versions ({found}); name the one to use `labelTxt`")
    return child(folder, "labeltxt") or next(iter(versions), None)


def is_dota(labels: Sequence[Path], first_line: Sequence[str]) -> bool:
    is_object = len(first_line) >= 9 and first_line[8][:1].isalpha()
    return is_object or bool(_HEADER.match(" ".join(first_line)) or _version_folder(labels[0]))


def _version_folder(label: Path) -> str:
    return next((part for part in label.parts[::-1] if part.lower().startswith("labeltxt")), "")


def read(folder: Path, pairs: Sequence[Pair]) -> Dataset:
    if bare := [image for image, label in pairs if label is None]:
        raise WorkloadError(f"{bare[0]}: has no label file (an empty one means no objects)")
    parsed = [_read_sample(label, image) for image, label in pairs if label]
    class_names, classes = number_classes([names for _, names in parsed])
    samples = [
        replace(sample, boxes=replace(sample.boxes, classes=indices))
        for (sample, _), indices in zip(parsed, classes, strict=True)
    ]
    version = "dota-1.5" if "1.5" in _version_folder(pairs[0][1] or folder) else "dota"
    return Dataset(folder, version, class_names, tuple(samples))


def _read_sample(path: Path, image: Path | None) -> tuple[Sample, list[str]]:
    corners, names, difficult, gsd_m = [], [], [], None
    for where, fields in label_lines(path):
        if header := _HEADER.match(" ".join(fields)):
            if header[1].lower() == "gsd" and re.fullmatch(r"\d*[.,]?\d+", header[2].strip()):
                gsd_m = float(numbers([header[2]], where)[0]) or None
            continue
        if len(fields) < 9 or (len(fields) < 10 and not any(character.isalpha() for character in fields[8])):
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
