"""Pascal VOC annotation files. Coordinates are taken as written, and swapped corners are put in order."""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

import numpy as np

from workloads.boxes import Boxes, hull
from workloads.data.dataset import Dataset, Sample, child, files_in, label_lines, number_classes, numbers
from workloads.errors import WorkloadError
from workloads.imagery.scene import image_size


def in_split(folder: Path, files: Sequence[Path], split_names: Sequence[str]) -> list[Path]:
    listing = child(folder / "ImageSets" / "Main", *(f"{name}.txt" for name in split_names))
    if listing is None:
        return list(files)
    return [files[0].with_name(f"{fields[0]}.xml") for _, fields in label_lines(listing)]


def read(folder: Path, files: Sequence[Path]) -> Dataset:
    images = {path.stem: path for path in files_in(child(folder, "jpegimages", "images") or folder)}
    roots = [_parse(path) for path in files]
    names = [[item.findtext("name", "").strip() for item in root.findall("object")] for root in roots]
    class_names, classes = number_classes(names)
    samples = []
    for path, root, indices in zip(files, roots, classes, strict=True):
        corners, difficult = [], []
        for number, item in enumerate(root.findall("object"), 1):
            where = f"{path}, object {number}"
            if not item.findtext("name", "").strip():
                raise WorkloadError(f"{where}: has no <name>")
            keys = ("xmin", "ymin", "xmax", "ymax")
            corners.append(numbers([item.findtext(f"bndbox/{key}", f"no-{key}") for key in keys], where))
            difficult.append(item.findtext("difficult", "0").strip().lower() in ("1", "true"))
        written = PureWindowsPath(root.findtext("filename", "").strip() or f"{path.stem}.jpg")
        image = images.get(path.stem) or images.get(written.stem)
        if image:
            size_wh = image_size(image)
        else:
            width, height = numbers([root.findtext(f"size/{key}") for key in ("width", "height")], f"{path}, <size>")
            size_wh = (int(width), int(height))
        boxes = Boxes.of(hull(np.reshape(corners, (-1, 2, 2))), indices)
        samples.append(Sample(image or folder / written.name, size_wh, boxes, np.array(difficult, bool)))
    return Dataset(folder, "voc", class_names, tuple(samples))


def _parse(path: Path) -> ElementTree.Element:
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, ValueError) as error:
        raise WorkloadError(f"{path}: not valid XML: {error}") from None
    if root.tag != "annotation":
        raise WorkloadError(f"{path}: not Pascal VOC: it starts with <{root.tag}>, not <annotation>")
    return root
