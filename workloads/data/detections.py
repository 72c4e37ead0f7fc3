"""Detections in files: our own JSON, COCO results, DOTA submissions and GeoJSON."""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from pydantic import FiniteFloat, TypeAdapter
from typing_extensions import TypedDict

from workloads.boxes import Boxes, outlines, to_xywh
from workloads.data.coco import Bbox, Id
from workloads.data.dataset import Dataset, class_key
from workloads.errors import WorkloadError
from workloads.files import read_json, validated
from workloads.imagery.scene import is_tiff
from workloads.outputs import write_file

_Ours = TypedDict(
    "_Ours",
    {
        "image": str,
        "class": str | int,
        "score": FiniteFloat,
        "box": tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat],
    },
)


class _CocoResult(TypedDict):
    image_id: Id
    category_id: int
    bbox: Bbox
    score: FiniteFloat


def as_records(image: str, boxes: Boxes, names: Sequence[str]) -> list[dict[str, Any]]:
    columns = (boxes.classes.tolist(), boxes.scores.round(6).tolist(), boxes.xyxy.round(3).tolist())
    records = [
        {"image": image, "class": names[index], "score": score, "box": box}
        for index, score, box in zip(*columns, strict=True)
    ]
    if boxes.corners is not None:
        for record, corners in zip(records, boxes.corners.round(3).tolist(), strict=True):
            record["corners"] = corners
    return records


def as_coco_results(image_id: int | str, boxes: Boxes, category_ids: Sequence[int]) -> list[dict[str, Any]]:
    columns = (boxes.classes.tolist(), to_xywh(boxes.xyxy).round(3).tolist(), boxes.scores.round(6).tolist())
    return [
        {"image_id": image_id, "category_id": category_ids[index], "bbox": box, "score": score}
        for index, box, score in zip(*columns, strict=True)
    ]


def as_geojson_features(image: Path, boxes: Boxes, names: Sequence[str]) -> list[dict[str, Any]]:
    from workloads.imagery.geotiff import to_lon_lat

    rings = to_lon_lat(image, outlines(boxes)) if is_tiff(image) else None
    if rings is None:
        raise WorkloadError(f"{image}: has no map position, so its detections cannot be written as GeoJSON")
    features = []
    for ring, record in zip(rings, as_records(str(image), boxes, names), strict=True):
        if np.linalg.det(ring[1:3] - ring[0]) < 0:  # RFC 7946 wants outer rings anticlockwise
            ring = ring[::-1]
        geometry = {"type": "Polygon", "coordinates": [ring[[0, 1, 2, 3, 0]].round(8).tolist()]}
        features.append({"type": "Feature", "geometry": geometry, "properties": record})
    return features


def write_dota_submission(
    path: Path, images: Sequence[Path], detections: Sequence[Boxes], names: Sequence[str]
) -> None:
    files = [f"Task2_{re.sub(r'[^a-z0-9-]', '-', class_key(name))}.txt" for name in names]
    lines: dict[str, list[str]] = {file: [] for file in files}
    for image, boxes in zip(images, detections, strict=True):
        for index, score, (x1, y1, x2, y2) in zip(boxes.classes, boxes.scores, boxes.xyxy, strict=True):
            lines[files[index]].append(f"{image.stem} {score:.6f} {x1:.2f} {y1:.2f} {x2:.2f} {y2:.2f}\n")
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for file, content in lines.items():
            archive.writestr(file, "".join(content))
    write_file(path, buffer.getvalue())


def read_detections(path: Path, dataset: Dataset) -> tuple[list[Boxes], tuple[str, ...]]:
    """Each of the data set's images' detections, and the class names that their numbers refer to."""
    if not path.is_file():
        raise WorkloadError(f"{path}: no such detections file")
    content = read_json(path)
    rows = content.get("detections", content.get("annotations")) if isinstance(content, dict) else content
    if not isinstance(rows, list):
        raise WorkloadError(f"{path}: expected what `detect --json` prints, or a list of COCO results")
    images: list[Any]
    if rows and isinstance(rows[0], dict) and "image_id" in rows[0]:
        results = validated(TypeAdapter(list[_CocoResult]), rows, path)
        images, names = [row["image_id"] for row in results], dataset.class_names
        class_of = {category: index for index, category in enumerate(dataset.category_ids or range(len(names)))}
        if unknown := {row["category_id"] for row in results} - class_of.keys():
            raise WorkloadError(f"{path}: category_id {min(unknown)} is not in {dataset.path} ({list(class_of)[:20]})")
        xywh = np.array([row["bbox"] for row in results])
        xyxy = np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])
        boxes = Boxes.of(xyxy, [class_of[row["category_id"]] for row in results], [row["score"] for row in results])
    else:
        ours = validated(TypeAdapter(list[_Ours]), rows, path)
        images = [row["image"] for row in ours]
        numbers = {name: index for index, name in enumerate(sorted({str(row["class"]) for row in ours}))}
        names = tuple(numbers)
        boxes = Boxes.of(
            [row["box"] for row in ours],
            [numbers[str(row["class"])] for row in ours],
            [row["score"] for row in ours],
        )
        if (inverted := np.flatnonzero((to_xywh(boxes.xyxy)[:, 2:] < 0).any(1))).size:
            raise WorkloadError(f"{path}: detection {inverted[0]}: a box is [x1, y1, x2, y2], with x1 ≤ x2 and y1 ≤ y2")
    sample_of = _samples_of(set(images), dataset, path)
    members = defaultdict(list)
    for index, image in enumerate(images):
        members[sample_of[image]].append(index)
    return [boxes[np.array(members[index], int)] for index in range(len(dataset.samples))], names


def _samples_of(images: set[int | str], dataset: Dataset, path: Path) -> dict[int | str, int]:
    """By COCO id, then by file name, then by stem: the file may have been written on another machine."""
    known = defaultdict(list)
    for index, sample in enumerate(dataset.samples):
        stem = sample.image.stem
        image_id = sample.coco_id
        for key in (
            ("id", image_id),
            ("tail", sample.image.parts[-2:]),
            ("name", sample.image.name),
            ("name", stem),
        ):
            known[key].append(index)
    found = {}
    for image in images:
        written = PureWindowsPath(str(image))
        keys = (("id", image), ("tail", written.parts[-2:]), ("name", written.name), ("name", written.stem))
        matches = next((known[key] for key in keys if key in known), [])
        if len(matches) != 1:
            raise WorkloadError(
                f"{path}: image {image!r} matches {len(matches) or 'none'} of the images in {dataset.path}"
            )
        found[image] = matches[0]
    return found
