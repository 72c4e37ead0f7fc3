"""The files that `detect` and `evaluate` write on request."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness.inputs import InputError
from workloads.boxes import Boxes
from workloads.data import detections as formats
from workloads.data.dataset import default_image_id
from workloads.imagery.draw import draw
from workloads.imagery.scene import IMAGE_SUFFIXES, open_scene, write_rgb
from workloads.outputs import write_file

if TYPE_CHECKING:
    from harness.detection import Detections
    from harness.evaluation import Evaluation


def write_outputs(
    found: "Detections",
    bands: Sequence[int] | None,
    pictures: Path | None,
    coco: Path | None,
    dota: Path | None,
    geojson: Path | None,
) -> None:
    images, names = [Path(str(image)) for image in found.images], found.class_names
    boxes = [result.boxes for result in found.found]
    drawn = _picture_names(pictures, images) if pictures else []
    if (coco or dota or drawn) and len({image.stem for image in images}) < len(images):
        raise InputError("two images have the same name, so the files written could not tell them apart")
    _spare(images, [*drawn, coco, dota, geojson])
    if geojson:
        features = [
            feature for pair in zip(images, boxes, strict=True) for feature in formats.as_geojson_features(*pair, names)
        ]
        write_file(geojson, json.dumps({"type": "FeatureCollection", "features": features}))
    _write_results(images, [default_image_id(image) for image in images], boxes, names, range(len(names)), coco, dota)
    for image, own, path in zip(images, boxes, drawn, strict=False):
        with open_scene(image, bands) as scene:
            write_rgb(path, draw(scene, own, names))


def write_scored(found: "Evaluation", coco: Path | None, dota: Path | None) -> None:
    data = found.dataset
    images, ids = [sample.image for sample in data.samples], [sample.coco_id for sample in data.samples]
    if coco or dota:
        _spare([data.path, *images], [coco, dota])
    _write_results(
        images,
        ids,
        found.detections,
        data.class_names,
        data.category_ids or range(len(data.class_names)),
        coco,
        dota,
    )


def _write_results(
    images: Sequence[Path],
    ids: Sequence[int | str],
    boxes: Sequence[Boxes],
    names: Sequence[str],
    categories: Sequence[int],
    coco: Path | None,
    dota: Path | None,
) -> None:
    if coco:
        write_file(
            coco,
            json.dumps(
                [row for pair in zip(ids, boxes, strict=True) for row in formats.as_coco_results(*pair, categories)]
            ),
        )
    if dota:
        formats.write_dota_submission(dota, images, boxes, names)


def _picture_names(path: Path, images: Sequence[Path]) -> list[Path]:
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        return [path / f"{image.stem}-detections.jpg" for image in images]
    if len(images) > 1:
        raise InputError(f"{path}: several images need a folder to draw into")
    return [path]


def _spare(inputs: Sequence[Path], outputs: Sequence[Path | None]) -> None:
    read = {path.resolve() for path in inputs}
    if clash := [path for path in outputs if path and path.resolve() in read]:
        raise InputError(f"{clash[0]}: is one of the inputs; choose another name")
