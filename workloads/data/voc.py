"""Pascal VOC annotation files, whose pixels count from 1 and whose boxes include both of their ends."""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

import numpy as np

from workloads.boxes import Boxes, Size, hull
from workloads.data.dataset import Dataset, Sample, number_classes
from workloads.data.lines import listed_lines, numbers
from workloads.data.listing import child, files_in, starts_with
from workloads.data.pairing import Index, Pair
from workloads.errors import WorkloadError
from workloads.imagery.scene import IMAGE_SUFFIXES, image_size


def is_label(path: Path) -> bool:
    return any(starts_with(path, b"<annotation" + end) for end in (b">", b" ", b"/"))


def named_image(path: Path) -> str:
    return _parse(path).findtext("filename", "").strip()


def image_of(label: Path) -> Path | None:
    """For a label file that is read alone: its image lies beside it, or in VOC's own place."""
    folders = filter(None, [label.parent, child(label.absolute().parent.parent, "jpegimages", "images")])
    index = Index([path for folder in folders for path in files_in(folder, IMAGE_SUFFIXES)])
    return next(iter(index.find(str(label.absolute().with_suffix("")), False) or index.find(named_image(label))), None)


def listed(pairs: Sequence[Pair], listing: Path) -> list[Pair]:
    """Those that a file of `ImageSets/Main` names."""
    by_label, by_image = (Index([pair[side] or pair[1 - side] or Path() for pair in pairs]) for side in (1, 0))
    chosen = []
    for line in listed_lines(listing):
        names = (line, line.split()[0])  # a flag may follow the name
        places = next((found for n in names for index in (by_label, by_image) if (found := index.places(n, False))), [])
        if len(places) != 1:
            raise WorkloadError(f"{listing}: lists {line!r}, which matches {len(places) or 'none'} of the images")
        chosen.append(pairs[places[0]])
    return list(dict.fromkeys(chosen))


def read(folder: Path, pairs: Sequence[Pair]) -> Dataset:
    roots = [_parse(label) if label else ElementTree.Element("annotation") for _, label in pairs]
    names = [[item.findtext("name", "").strip() for item in root.findall("object")] for root in roots]
    class_names, classes = number_classes(names)
    samples = []
    for (image, label), root, indices in zip(pairs, roots, classes, strict=True):
        corners, difficult = [], []
        for number, item in enumerate(root.findall("object"), 1):
            where = f"{label}, object {number}"
            if not item.findtext("name", "").strip():
                raise WorkloadError(f"{where}: has no <name>")
            keys = ("xmin", "ymin", "xmax", "ymax")
            corners.append(numbers([item.findtext(f"bndbox/{key}", f"no-{key}") for key in keys], where))
            difficult.append(item.findtext("difficult", "0").strip().lower() in ("1", "true"))
        xyxy = (hull(np.reshape(corners, (-1, 2, 2))) - (1, 1, 0, 0)).clip(0)  # swapped corners are put in order
        absent = (label or folder).with_suffix(PureWindowsPath(root.findtext("filename", "").strip()).suffix or ".jpg")
        samples.append(
            Sample(image or absent, _size(root, image, label), Boxes.of(xyxy, indices), np.array(difficult, bool))
        )
    return Dataset(folder, "voc", class_names, tuple(samples))


def _size(root: ElementTree.Element, image: Path | None, label: Path | None) -> Size:
    written = [root.findtext(f"size/{key}", "").strip() or 0 for key in ("width", "height")]
    width, height = map(round, numbers(written, f"{label}, <size>"))
    is_stated = min(width, height) > 0  # some tools write 0
    if image is None and not is_stated:
        raise WorkloadError(f"{label}: has neither an image nor a <size>")
    size_wh = image_size(image) if image else (width, height)
    if is_stated and size_wh != (width, height):
        raise WorkloadError(
            f"{label}: its <size> is {width}x{height}, but {image} is {size_wh[0]}x{size_wh[1]}, so its boxes are "
            "for another image"
        )
    return size_wh


def _parse(path: Path) -> ElementTree.Element:
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise WorkloadError(f"{path}: not valid XML in UTF-8: {error}") from None
    if root.tag != "annotation":
        raise WorkloadError(f"{path}: not Pascal VOC: it starts with <{root.tag}>, not <annotation>")
    return root
