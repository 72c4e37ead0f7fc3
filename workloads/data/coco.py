"""COCO annotation files."""

from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any

import numpy as np
from pydantic import Field, FiniteFloat, TypeAdapter
from typing_extensions import NotRequired, TypedDict  # noqa: UP035 - pydantic needs these before Python 3.12

from workloads.boxes import Boxes
from workloads.data.dataset import Dataset, Sample, child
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
    name: str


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


def read(path: Path, content: Any) -> Dataset:
    file = validated(TypeAdapter(_File), content, path)
    categories = sorted(file["categories"], key=lambda category: category["id"])
    class_of = {category["id"]: index for index, category in enumerate(categories)}
    image_ids = {image["id"] for image in file["images"]}
    if len(image_ids) < len(file["images"]):
        raise WorkloadError(f"{path}: two images have the same id")
    by_image = defaultdict(list)
    for index, label in enumerate(file["annotations"]):
        if label["image_id"] not in image_ids:
            raise WorkloadError(f"{path}: annotations[{index}]: no image has id {label['image_id']}")
        if label["category_id"] not in class_of:
            raise WorkloadError(f"{path}: annotations[{index}]: no category has id {label['category_id']}")
        by_image[label["image_id"]].append(label)
    folders = _image_folders(path)
    samples = []
    for image in file["images"]:
        labels = by_image[image["id"]]
        xywh = np.reshape([label["bbox"] for label in labels], (-1, 4))
        written = PureWindowsPath(image["file_name"])
        places = [folder / name for name in (written.as_posix(), written.name) for folder in folders]
        place = next((place for place in places if place.is_file()), places[0])
        width, height = image.get("width"), image.get("height")
        samples.append(
            Sample(
                place,
                (width, height) if width and height else image_size(place),
                Boxes.of(
                    np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]),
                    [class_of[label["category_id"]] for label in labels],
                ),
                crowd=np.array([bool(label.get("iscrowd")) for label in labels], bool),
                areas_px=np.array([label.get("area") or label["bbox"][2] * label["bbox"][3] for label in labels]),
                image_id=image["id"],
            )
        )
    names = tuple(category["name"] for category in categories)
    return Dataset(path, "coco", names, tuple(samples), tuple(class_of))


def _image_folders(path: Path) -> list[Path]:
    """Beside the file, or as COCO ships: `annotations/instances_val2017.json` with `val2017/`."""
    split = path.stem.rpartition("_")[2].lower()
    folders = [path.parent]
    for root in (path.parent, path.absolute().parent.parent):
        images = child(root, "images", "data")
        folders += filter(None, [child(root, split), images and child(images, split), images])
    return [folder for folder in folders if folder.is_dir()]
