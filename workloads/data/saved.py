"""Reading saved detections, and pairing them with a data set's images and classes by name wherever they give one."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, NotRequired, TypedDict

import numpy as np
from pydantic import FiniteFloat, TypeAdapter

from workloads.boxes import Boxes
from workloads.data.coco import Bbox, Catalogue, Id
from workloads.data.dataset import Dataset, is_numbered, match_names
from workloads.data.detections import COCO_KIND
from workloads.data.lines import no_garbage_collection
from workloads.data.listing import some, split_of_folder
from workloads.data.pairing import Index
from workloads.errors import WorkloadError
from workloads.files import read_json, validated
from workloads.outputs import mark

Image = tuple[int | str | None, str | None]  # id and file name, as far as they are given
Class = tuple[int | None, str | None]  # number and name
_Ours = TypedDict(
    "_Ours",
    {
        "image": str,
        "class": str | int,
        "class_number": NotRequired[int],
        "score": FiniteFloat,
        "box": tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat],
    },
)


class _CocoResult(TypedDict):
    image_id: Id
    category_id: int
    bbox: Bbox
    score: FiniteFloat
    file_name: NotRequired[str]
    category_name: NotRequired[str]
    class_number: NotRequired[int]  # ours, counted from 0, where that is not the category's id


@no_garbage_collection()
def read_detections(
    path: Path, dataset: Dataset, first_class: int | None = None, renamed: Iterable[str] = ()
) -> tuple[list[Boxes], tuple[str, ...]]:
    """Each of the data set's images' detections, and the class names that their numbers refer to.

    `first_class` is the number that the file gives to the data set's first class, where it has only numbers.
    `renamed` are the classes that the user pairs by hand.
    """
    if not path.is_file():
        raise WorkloadError(f"{path}: no such detections file")
    content = read_json(path)
    rows = content.get("detections", content.get("annotations")) if isinstance(content, dict) else content
    if not isinstance(rows, list):
        raise WorkloadError(f"{path}: expected what `detect --json` prints, or a list of COCO results")
    is_coco = bool(rows) and isinstance(rows[0], dict) and "image_id" in rows[0]
    images, classes, boxes = _coco_columns(path, content, rows) if is_coco else _our_columns(path, rows)
    scene_of, by_own_ids = _scenes(set(images), dataset, path)
    used = sorted(set(classes), key=lambda pair: (pair[0] is None, pair[0] or 0, pair[1] or ""))
    labels = [name or str(number) for number, name in used]
    if (match_names(list(renamed), labels) < 0).all() and _needs_numbers(used, dataset):
        is_ours = not is_coco or (rows[0].get("generator") == mark(COCO_KIND) and "category_name" in rows[0])
        is_ours = is_ours or all(name == str(number) for number, name in used)
        if first_class is None and (
            is_ours or (used[0][0] == 0 and is_numbered(dataset.class_names) and not by_own_ids)
        ):
            first_class = 0
        labels = _by_number(used, dataset, path, first_class, by_own_ids)
    known = dataset.class_names if set(labels) & set(dataset.class_names) or not labels else ()
    names = tuple(dict.fromkeys([*known, *labels]))
    number_of = {pair: names.index(label) for pair, label in zip(used, labels, strict=True)}
    boxes = Boxes(boxes.xyxy, np.array([number_of[pair] for pair in classes], np.int64), boxes.scores)
    scenes = np.array([scene_of[image] for image in images], int)
    ends = np.bincount(scenes, minlength=len(dataset.samples)).cumsum()
    return [boxes[members] for members in np.split(np.argsort(scenes, kind="stable"), ends[:-1])], names


def _coco_columns(path: Path, content: Any, rows: list[Any]) -> tuple[list[Image], list[Class], Boxes]:
    results = validated(TypeAdapter(list[_CocoResult]), rows, path)
    listed: dict[str, Any] = {"images": [], "categories": []} | (content if isinstance(content, dict) else {})
    catalogue = validated(TypeAdapter(Catalogue), listed, path)
    files = {image["id"]: image["file_name"] for image in catalogue["images"]}
    names = {category["id"]: str(category["name"]) for category in catalogue["categories"]}
    xywh = np.array([row["bbox"] for row in results])
    return (
        [(row["image_id"], row.get("file_name") or files.get(row["image_id"])) for row in results],
        [
            (row.get("class_number", row["category_id"]), row.get("category_name") or names.get(row["category_id"]))
            for row in results
        ],
        Boxes.of(np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]), 0, [row["score"] for row in results]),
    )


def _our_columns(path: Path, rows: list[Any]) -> tuple[list[Image], list[Class], Boxes]:
    ours = validated(TypeAdapter(list[_Ours]), rows, path)
    boxes = Boxes.of([row["box"] for row in ours], 0, [row["score"] for row in ours])
    if (inverted := np.flatnonzero((boxes.xyxy[:, 2:] < boxes.xyxy[:, :2]).any(1))).size:
        raise WorkloadError(f"{path}: detection {inverted[0]}: a box is [x1, y1, x2, y2], with x1 ≤ x2 and y1 ≤ y2")
    return [(None, row["image"]) for row in ours], [(row.get("class_number"), str(row["class"])) for row in ours], boxes


def _scenes(images: set[Image], dataset: Dataset, path: Path) -> tuple[dict[Image, int], bool]:
    """Each image's place in the set, and whether the file uses the ids of the set's own COCO file."""
    own_ids = {sample.image_id: place for place, sample in enumerate(dataset.samples) if sample.image_id is not None}
    if all(name is None and image_id in own_ids for image_id, name in images):
        return {image: own_ids[image[0] or 0] for image in images}, True
    index, by_stem = Index([sample.image for sample in dataset.samples]), defaultdict(list)
    for place, sample in enumerate(dataset.samples):
        by_stem[int(sample.image.stem) if sample.image.stem.isdecimal() else sample.image.stem].append(place)
    found, taken = {}, dict[int, Image]()
    for image in sorted(images, key=lambda image: (image[0] in own_ids, str(image))):
        image_id, name = image
        places = by_stem.get(image_id or 0, []) if name is None else []
        places = places or index.places(str(name or image_id))
        if len(places) != 1:
            raise WorkloadError(
                f"{path}: image {name or image_id!r} matches {len(places) or 'none'} of the images in {dataset.path}"
            )
        parts = {_part_of(one) for one in (name or "", str(dataset.samples[places[0]].image))}
        if "train" in parts and parts & {"valid", "test"}:
            raise WorkloadError(f"{path}: {name!r} is of another part than {dataset.samples[places[0]].image}")
        other = taken.setdefault(places[0], image)[1]
        if name and other and PureWindowsPath(name) != PureWindowsPath(other):
            raise WorkloadError(f"{path}: both {other!r} and {name!r} match {dataset.samples[places[0]].image}")
        found[image] = places[0]
    return found, all(own_ids.get(image[0] or 0) == place for image, place in found.items())


def _part_of(image: str) -> str | None:
    return next(filter(None, map(split_of_folder, PureWindowsPath(image).parts[-2:-4:-1])), None)


def _needs_numbers(used: Sequence[Class], dataset: Dataset) -> bool:
    """Whether the file or the set has no names. Classes called `737` and `747` do have names."""
    names = [name for _, name in used if name is not None]
    are_numbers = all(map(str.isdecimal, names)) and (match_names(names, dataset.class_names) < 0).all()
    return bool(used) and bool(are_numbers or is_numbered(dataset.class_names))


def _by_number(used: Sequence[Class], dataset: Dataset, path: Path, first: int | None, by_own_ids: bool) -> list[str]:
    """The set's name for each class of the file, if only one numbering fits."""
    own = dataset.class_names
    numbers = [int(name) if number is None and name and name.isdecimal() else number for number, name in used]
    if None in numbers:
        if len(used) == len(own) == 1:
            return list(own)
        raise WorkloadError(
            f"{path}: names its classes ({some(name for _, name in used)}), but {dataset.path} only numbers them; "
            "pair them with --rename CLASS=NUMBER"
        )
    ids: list[Sequence[object]] = [dataset.category_ids] if dataset.category_ids else []
    counting: list[Sequence[object]] = [
        range(start, start + len(own)) for start in ((0, 1) if first is None else (first,))
    ]
    options = counting if first is not None else ids if by_own_ids else [*ids, *counting]
    # Only where the first number is known can a class outside the set be told from another numbering.
    fits = all if first is None else any
    readings = {
        tuple(own[option.index(number)] if number in option else f"number {number}" for number in numbers)
        for option in options
        if fits(number in option for number in numbers)
    }
    if len(readings) != 1:
        cause = "could count from 0 or from 1" if readings else f"do not fit the classes ({some(options[0])})"
        raise WorkloadError(
            f"{path}: its class numbers ({some(numbers)}) {cause} in {dataset.path}; "
            f"say which number is {own[0]!r} with --first-class, or give each row a category_name"
        )
    return list(readings.pop())
