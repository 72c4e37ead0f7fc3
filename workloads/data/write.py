"""Writing YOLO data sets: tiles or resized frames of another set, or generated scenes."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import yaml

from workloads.boxes import Array, Boxes, Size, to_centres
from workloads.data.dataset import Dataset
from workloads.detection.plan import size_to_fit
from workloads.detection.tiling import plan_tiles
from workloads.errors import WorkloadError
from workloads.imagery.scene import open_scene, read_rgb, resized, write_rgb

Picture = tuple[str, Array, Boxes]  # name, pixels, labels

# A smaller sliver says too little about its object to be learnt from.
LEAST_VISIBLE_SHARE = 0.2


def tiles_of(dataset: Dataset, tile_wh: Size, overlap_px: int | None = None) -> Iterator[Picture]:
    """Every tile, empty ones too, with its labels clipped and moved."""
    for number, sample in enumerate(dataset.samples):
        objects = sample.boxes[~sample.flags(sample.crowd)]
        with open_scene(sample.image) as scene:
            for window in plan_tiles(scene.size_wh, tile_wh, overlap_px).windows:
                seen = objects.clipped(window, LEAST_VISIBLE_SHARE)
                name = f"{number:05d}_{sample.image.stem}__{window[0]}__{window[1]}"
                yield name, scene.window(window), seen.moved(-window[:2])


def frames_of(dataset: Dataset, limit_wh: Size) -> Iterator[Picture]:
    for number, sample in enumerate(dataset.samples):
        whole = read_rgb(sample.image)
        rgb = resized(whole, size_to_fit((whole.shape[1], whole.shape[0]), limit_wh))
        boxes = sample.boxes[~sample.flags(sample.crowd)].clipped((0, 0, *whole.shape[1::-1]))
        scale_xy = np.divide(rgb.shape[1::-1], whole.shape[1::-1])
        yield f"{number:05d}_{sample.image.stem}", rgb, boxes.moved(scale_xy=scale_xy)


def write_dataset(folder: Path, pictures: Iterable[Picture], class_names: Sequence[str]) -> None:
    """Write a new folder, which appears only once it is complete."""
    if folder.is_file() or (folder.exists() and any(folder.iterdir())):
        raise WorkloadError(f"{folder}: already exists and is not empty; choose a new folder")
    scratch = folder.absolute().with_name(f".{os.getpid()}.{folder.name}")
    try:
        (scratch / "labels").mkdir(parents=True)
        for name, rgb, boxes in pictures:
            write_rgb(scratch / "images" / f"{name}.png", rgb)
            shares = to_centres(boxes.xyxy) / np.tile(rgb.shape[1::-1], 2)
            lines = (
                f"{index} {x:.8f} {y:.8f} {width:.8f} {height:.8f}\n"
                for index, (x, y, width, height) in zip(boxes.classes, shares, strict=True)
            )
            (scratch / "labels" / f"{name}.txt").write_text("".join(lines))
        (scratch / "data.yaml").write_text(yaml.safe_dump({"names": list(class_names)}))
        scratch.replace(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
