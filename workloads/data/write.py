"""Writing YOLO data sets: tiles or resized frames of another set, or generated scenes."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import yaml

from workloads.boxes import Array, Boxes, Size, to_centres
from workloads.data.dataset import Dataset
from workloads.detection.plan import size_to_fit
from workloads.detection.tiling import plan_tiles
from workloads.imagery.scene import encoded, resized
from workloads.outputs import mark, new_folder

Picture = tuple[str, Array, Boxes]  # name, pixels, labels

# A smaller sliver says too little about its object to be learnt from.
LEAST_VISIBLE_SHARE = 0.2


def tiles_of(dataset: Dataset, tile_wh: Size, overlap_px: int | None = None) -> Iterator[Picture]:
    """Every tile, empty ones too, with its labels clipped and moved."""
    for number, sample in enumerate(dataset.samples):
        objects = sample.boxes[~sample.flags(sample.crowd)]
        with sample.open() as scene:
            for window in plan_tiles(scene.size_wh, tile_wh, overlap_px).windows:
                seen = objects.clipped(window, LEAST_VISIBLE_SHARE)
                name = f"{number:05d}_{sample.image.stem}__{window[0]}__{window[1]}"
                yield name, scene.window(window), seen.moved(-window[:2])


def frames_of(dataset: Dataset, limit_wh: Size) -> Iterator[Picture]:
    for number, sample in enumerate(dataset.samples):
        with sample.open() as scene:
            whole = scene.window((0, 0, *scene.size_wh))
        rgb = resized(whole, size_to_fit((whole.shape[1], whole.shape[0]), limit_wh))
        boxes = sample.boxes[~sample.flags(sample.crowd)].clipped((0, 0, *whole.shape[1::-1]))
        scale_xy = np.divide(rgb.shape[1::-1], whole.shape[1::-1])
        yield f"{number:05d}_{sample.image.stem}", rgb, boxes.moved(scale_xy=scale_xy)


def write_dataset(
    folder: Path, pictures: Iterable[Picture], class_names: Sequence[str], gsd_m: float | None = None
) -> None:
    """Write a new folder, which is filled only once it is complete."""
    with new_folder(folder) as scratch:
        for part in ("images", "labels"):
            (scratch / part).mkdir()
        for name, rgb, boxes in pictures:
            (scratch / "images" / f"{name}.png").write_bytes(encoded(rgb, ".png"))
            shares = to_centres(boxes.xyxy) / np.tile(rgb.shape[1::-1], 2)
            lines = (
                f"{index} {x:.8f} {y:.8f} {width:.8f} {height:.8f}\n"
                for index, (x, y, width, height) in zip(boxes.classes, shares, strict=True)
            )
            (scratch / "labels" / f"{name}.txt").write_text("".join(lines))
        settings = {"names": list(class_names)} | ({"gsd_m": gsd_m} if gsd_m else {})
        (scratch / "data.yaml").write_text(f"# {mark('data set')}\n{yaml.safe_dump(settings)}")
