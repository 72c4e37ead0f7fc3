"""Writing detections: our own JSON, COCO results, DOTA submissions and GeoJSON. Each file is marked as ours."""

import io
import json
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from workloads.boxes import Array, Boxes, outlines, to_xywh
from workloads.data.dataset import class_key, default_image_id
from workloads.errors import WorkloadError
from workloads.imagery.position import to_lon_lat, wrapped
from workloads.outputs import mark

COCO_KIND, DOTA_KIND, GEOJSON_KIND = "COCO results", "DOTA submission", "GeoJSON"


def as_records(image: str, boxes: Boxes, names: Sequence[str]) -> list[dict[str, Any]]:
    columns = (boxes.classes.tolist(), boxes.scores.round(6).tolist(), boxes.xyxy.round(3).tolist())
    records = [
        {"image": image, "class": names[index], "class_number": index, "score": score, "box": box}
        for index, score, box in zip(*columns, strict=True)
    ]
    if boxes.corners is not None:
        for record, corners in zip(records, boxes.corners.round(3).tolist(), strict=True):
            record["corners"] = corners
    return records


def coco_results(
    images: Sequence[Path],
    detections: Sequence[Boxes],
    names: Sequence[str],
    image_ids: Sequence[int | str] | None = None,
    category_ids: Sequence[int] | None = None,
) -> str:
    """Each row also names its file and class, so that it can be scored against a set with any other ids."""
    ids, categories = image_ids or [default_image_id(image) for image in images], category_ids or range(len(names))
    is_unique = len({image.name for image in images}) == len(images)
    rows = [
        {
            "image_id": image_id,
            "file_name": image.name if is_unique else image.as_posix(),
            "category_id": categories[index],
            "category_name": names[index],
            "bbox": box,
            "score": score,
        }
        | ({} if categories[index] == index else {"class_number": index})
        for image, image_id, boxes in zip(images, ids, detections, strict=True)
        for index, box, score in zip(
            boxes.classes.tolist(), to_xywh(boxes.xyxy).round(3).tolist(), boxes.scores.round(6).tolist(), strict=True
        )
    ]
    return json.dumps([row | {"generator": mark(COCO_KIND)} for row in rows[:1]] + rows[1:])


def dota_submission(images: Sequence[Path], detections: Sequence[Boxes], names: Sequence[str]) -> bytes:
    if len({image.stem for image in images}) < len(images):
        raise WorkloadError("two images have the same name, so a DOTA submission could not tell them apart")
    files = [f"Task2_{name}.txt" for name in (re.sub(r"\W", "-", class_key(name)) for name in names)]
    lines: dict[str, list[str]] = {file: [] for file in files}
    for image, boxes in zip(images, detections, strict=True):
        for index, score, (x1, y1, x2, y2) in zip(boxes.classes, boxes.scores, boxes.xyxy, strict=True):
            lines[files[index]].append(f"{image.stem} {score:.6f} {x1:.2f} {y1:.2f} {x2:.2f} {y2:.2f}\n")
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = mark(DOTA_KIND).encode()
        for file, content in lines.items():
            archive.writestr(file, "".join(content))
    return buffer.getvalue()


def geojson(images: Sequence[Path], detections: Sequence[Boxes], names: Sequence[str]) -> str:
    features = [feature for pair in zip(images, detections, strict=True) for feature in _features(*pair, names)]
    return json.dumps({"type": "FeatureCollection", "generator": mark(GEOJSON_KIND), "features": features})


def _features(image: Path, boxes: Boxes, names: Sequence[str]) -> list[dict[str, Any]]:
    rings = to_lon_lat(image, outlines(boxes))
    if rings is None:
        raise WorkloadError(f"{image}: has no map position, so its detections cannot be written as GeoJSON")
    return [
        {"type": "Feature", "geometry": _geometry(ring), "properties": record}
        for ring, record in zip(rings, as_records(str(image), boxes, names), strict=True)
    ]


def _geometry(ring: Array) -> dict[str, Any]:
    """As RFC 7946 asks: anticlockwise, and cut in two where it crosses the antimeridian."""
    if abs(wrapped(np.roll(ring[:, 0], 1) - ring[:, 0]).sum()) > 180:  # it goes round a pole
        ring, pole = ring[np.argsort(ring[:, 0])], np.copysign(90, ring[0, 1])
        cap = np.array([[-180, pole], [-180, ring[0, 1]], *ring, [180, ring[0, 1]], [180, pole]])
        return {"type": "Polygon", "coordinates": _closed(cap)}
    ring = ring[0] + wrapped(ring - ring[0])
    if np.abs(ring[:, 0]).max() <= 180:
        return {"type": "Polygon", "coordinates": _closed(ring)}
    moved = (shapely.MultiPoint(np.add(ring, (shift, 0))).convex_hull for shift in (0, -360, 360))
    parts = [polygon.intersection(shapely.box(-180, -90, 180, 90)) for polygon in moved]
    polygons = [_closed(shapely.get_coordinates(part)[:-1]) for part in parts if part.area]
    return {"type": "MultiPolygon", "coordinates": polygons}


def _closed(ring: Array) -> list[Any]:
    ring = ring if shapely.LinearRing(ring).is_ccw else ring[::-1]
    return [np.vstack([ring, ring[0]]).round(8).tolist()]
