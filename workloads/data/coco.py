"""COCO annotation files."""

import mmap
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypedDict

import numpy as np
from pydantic import Field, FiniteFloat, TypeAdapter

from workloads.boxes import Boxes
from workloads.data.dataset import Dataset, Sample, distinct_names
from workloads.data.listing import IMAGE_FOLDERS, child, split_folders, split_of, split_of_folder
from workloads.data.pairing import find_images
from workloads.errors import WorkloadError
from workloads.files import validated
from workloads.imagery.scene import image_size

Side = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Id = Annotated[int | str, Field(union_mode="left_to_right")]
Bbox = tuple[FiniteFloat, FiniteFloat, Side, Side]


class _Image(TypedDict):
    id: Id
    file_name: str
    width: NotRequired[int | None]
    height: NotRequired[int | None]


class _Category(TypedDict):
    id: int
    name: str | int
    supercategory: NotRequired[Any]


class _Annotation(TypedDict):
    image_id: Id
    category_id: int
    bbox: Bbox
    area: NotRequired[float | None]
    iscrowd: NotRequired[bool | None]


class Catalogue(TypedDict):
    images: list[_Image]
    categories: list[_Category]


class _File(Catalogue):
    annotations: list[_Annotation]


def is_labels(path: Path) -> bool:
    if path.suffix.lower() != ".json":
        return False
    with path.open("rb") as file, suppress(ValueError), mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return all(content.find(key) >= 0 for key in (b'"images"', b'"annotations"'))
    return False  # an empty file cannot be mapped


def read(path: Path, content: Any, deep: bool = False) -> Dataset:
    file = validated(TypeAdapter(_File), content, path)
    name_of = _categories(file, path)
    class_of = {category: index for index, category in enumerate(name_of)}
    by_image: dict[int | str, list[_Annotation]] = {image["id"]: [] for image in file["images"]}
    if len(by_image) < len(file["images"]):
        raise WorkloadError(f"{path}: two images have the same id")
    for index, label in enumerate(file["annotations"]):
        if label["image_id"] not in by_image:
            raise WorkloadError(f"{path}: annotations[{index}]: no image has id {label['image_id']}")
        if label["category_id"] not in class_of:
            raise WorkloadError(f"{path}: annotations[{index}]: no category has id {label['category_id']}")
        by_image[label["image_id"]].append(label)
    folders = _image_folders(path)
    places = find_images(
        [image["file_name"] for image in file["images"]], folders, path, deep and not split_folders(path.parent)
    )
    samples = []
    for image, place, labels in zip(file["images"], places, by_image.values(), strict=True):
        xyxy = [(x, y, x + width, y + height) for x, y, width, height in (label["bbox"] for label in labels)]
        areas = [max(0, label.get("area") or 0) or label["bbox"][2] * label["bbox"][3] for label in labels]
        width, height = image.get("width") or 0, image.get("height") or 0
        samples.append(
            Sample(
                place,
                (width, height) if min(width, height) > 0 else image_size(place),
                Boxes.of(xyxy, [class_of[label["category_id"]] for label in labels]),
                crowd=np.array([bool(label.get("iscrowd")) for label in labels], bool),
                areas_px=np.array(areas, float),
                image_id=image["id"],
            )
        )
    return Dataset(path, "coco", distinct_names(list(name_of.values()), path), tuple(samples), tuple(name_of))


def _categories(file: _File, path: Path) -> dict[int, str]:
    """In the order of their ids, without the empty heading that Roboflow puts above the real ones."""
    used = {label["category_id"] for label in file["annotations"]}
    headings = {category.get("supercategory") for category in file["categories"] if category["id"] != 0}
    names: dict[int, str] = {}
    for category in sorted(file["categories"], key=lambda category: category["id"]):
        number, name = category["id"], str(category["name"])
        if (number or number in used or name not in headings) and names.setdefault(number, name) != name:
            raise WorkloadError(f"{path}: the categories {names[number]!r} and {name!r} have the same id, {number}")
    return names


def _image_folders(path: Path) -> list[Path]:
    """Beside the file, or as COCO ships: `annotations/instances_val2017.json` with `val2017/`."""
    roots = [path.parent]
    if not split_of_folder(path.absolute().parent.name):
        roots.append(path.absolute().parent.parent)
    general = [folder for root in roots if (folder := child(root, *IMAGE_FOLDERS, "data")) and folder.is_dir()][:1]
    homes = [*roots, *general]
    own = [folder for home in homes if (folder := child(home, path.stem.rpartition("_")[2])) and folder.is_dir()]
    split = split_of(path.stem)
    own = own or [folder for home in homes for folder in split_folders(home).values() if split_of(folder.name) == split]
    return [path.parent, *(own[:1] or general)]
