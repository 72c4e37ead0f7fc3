"""YOLO text labels: upright boxes, oriented boxes or polygons, as shares of the image."""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from workloads.boxes import Boxes, Size, from_centres, hull
from workloads.data.dataset import Dataset, Sample, files_in, label_lines, numbers
from workloads.errors import WorkloadError
from workloads.files import read_text
from workloads.imagery.scene import image_size

_NOT_LABELS = ("classes", "readme", "license", "licence", "notes")
_MAX_CLASSES = 10_000


def label_folder(images: Path) -> Path:
    """The last `images` in the path becomes `labels`; otherwise labels lie beside the images."""
    images = images.absolute()
    for folder in (images, *images.parents[:2]):
        if folder.name.lower() == "images":
            for name in ("labels", "Labels", "LABELS"):
                if (labels := folder.with_name(name) / images.relative_to(folder)).is_dir():
                    return labels
    return images


def label_files(folder: Path, deep: bool = False) -> list[Path]:
    return [path for path in files_in(folder, [".txt"], deep) if not path.name.lower().startswith(_NOT_LABELS)]


def settings_in(folder: Path) -> Path | None:
    return next((path for path in files_in(folder, [".yaml", ".yml"]) if "names" in _settings(path)), None)


def read_listed(settings_path: Path, split_names: Sequence[str]) -> Dataset | None:
    """The split that a `data.yaml` lists, or None where its paths lead nowhere on this machine."""
    settings = _settings(settings_path)
    entries: Any = next((settings[name] for name in split_names if settings.get(name)), [])
    entries = entries if isinstance(entries, list) else [entries]
    roots = [settings_path.parent / str(settings.get("path") or ""), settings_path.parent]
    found = [_locate(str(entry), roots) for entry in entries]
    places = [place for place in found if place]
    if not places:
        return None
    images = []
    for entry, place in zip(entries, found, strict=True):
        if place is None:
            raise WorkloadError(f"{settings_path}: lists {entry}, which does not exist")
        if place.is_dir():
            images += files_in(place, deep=True)
        else:
            images += [place.parent / line.strip() for line in read_text(place).splitlines() if line.strip()]
    return read(places[0], images, settings_path)


def read(path: Path, images: Sequence[Path], settings_path: Path | None = None) -> Dataset:
    names, has_keypoints = _class_names(path, settings_path)
    stated = settings_path or settings_in(path)
    gsd_m = _settings(stated).get("gsd_m") if stated else None
    labels = {
        (folder, label.stem): label
        for folder in {image.parent for image in images}
        for label in files_in(label_folder(folder), [".txt"])
    }
    samples = []
    for image in images:
        size_wh = image_size(image)
        label = labels.get((image.parent, image.stem))  # no file means no objects, by YOLO's convention
        boxes = read_boxes(label, size_wh, len(names), has_keypoints) if label else Boxes.of()
        samples.append(Sample(image, size_wh, boxes, gsd_m=gsd_m))
    if not names:
        count = max((int(sample.boxes.classes.max(initial=0)) for sample in samples), default=0) + 1
        names = tuple(map(str, range(count)))
    return Dataset(path, "yolo", names, tuple(samples))


def read_boxes(path: Path, size_wh: Size, class_count: int = 0, has_keypoints: bool = False) -> Boxes:
    classes, boxes = [], []
    for where, fields in label_lines(path):
        values = numbers(fields[:5] if has_keypoints else fields, where)
        index, shape = values[0], values[1:]
        if len(shape) < 4 or len(shape) % 2:
            raise WorkloadError(f"{where}: expected `class x y width height` or corners, not {len(values)} fields")
        if index % 1 or not 0 <= index < (class_count or _MAX_CLASSES):
            raise WorkloadError(f"{where}: class {index:g} is not one of 0 to {(class_count or _MAX_CLASSES) - 1}")
        if shape.max() > 1.5 or shape.min() < -0.5:  # corners of cut objects do stray outside the image
            raise WorkloadError(f"{where}: coordinates must be shares of the image (0 to 1), not {shape.tolist()}")
        if len(shape) == 4 and shape[2:].min() < 0:
            raise WorkloadError(f"{where}: the box has a negative width or height")
        classes.append(int(index))
        boxes.append(from_centres(shape) if len(shape) == 4 else hull(shape.reshape(-1, 2)))
    return Boxes.of(boxes, classes).moved(scale_xy=size_wh)


def _settings(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise WorkloadError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    return {str(key).lower(): value for key, value in content.items()} if isinstance(content, dict) else {}


def _locate(entry: str, roots: Sequence[Path]) -> Path | None:
    """Follow a listed path, or its tail: Roboflow writes `../train/images`, others their own drive."""
    parts = PureWindowsPath(entry).parts
    tails = [Path(*parts[start:]) for start in range(max(len(parts) - 1, 1)) if ".." not in parts[start:]]
    return next((root / tail for tail in [*tails, Path(entry)] for root in roots if (root / tail).exists()), None)


def _class_names(path: Path, settings_path: Path | None) -> tuple[tuple[str, ...], bool]:
    path = path.resolve()
    for folder in (path, *path.parents[:2]):
        if found := settings_path or settings_in(folder):
            settings = _settings(found)
            names = settings.get("names") or []
            if isinstance(names, dict) and all(str(key).isdigit() for key in names):
                numbered = {int(key): name for key, name in names.items()}
                names = [numbered.get(index, index) for index in range(min(max(numbered) + 1, _MAX_CLASSES))]
            if not isinstance(names, list):
                raise WorkloadError(f"{found}: `names` must be a list, or a table of numbers and names")
            return tuple(map(str, names)), "kpt_shape" in settings
        for listing in (*files_in(folder, [".names"]), folder / "classes.txt", folder / "labels/classes.txt"):
            if listing.is_file():
                return tuple(line.strip() for line in read_text(listing).splitlines() if line.strip()), False
    return (), False
