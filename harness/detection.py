"""`detect`: tiled detection, really executed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from harness.conventions import settle
from harness.execution import Backend, open_runner, planned_tiles
from harness.inputs import InputError, Source
from harness.loading import Loaded, model_of
from targets.backends.runner import Runner
from workloads.boxes import Array
from workloads.data import detections as formats
from workloads.detection.pipeline import Detector, Found, in_parallel
from workloads.detection.plan import Settings
from workloads.imagery.scene import IMAGE_SUFFIXES, image_size, open_scene
from workloads.progress import progress

Image = Source | Array


@dataclass(frozen=True)
class Detections:
    images: list[Path | Array] = field(repr=False)
    found: list[Found] = field(repr=False)  # one for each image
    class_names: tuple[str, ...]
    backend: str
    notes: list[str]

    def records(self) -> list[dict[str, Any]]:
        """`image`, `class`, `score` and `box` of every detection. An array is named by its position."""
        names = [str(image if isinstance(image, Path) else index) for index, image in enumerate(self.images)]
        return [
            row
            for name, found in zip(names, self.found, strict=True)
            for row in formats.as_records(name, found.boxes, self.class_names)
        ]


def detect(
    model: Source,
    images: Image | Sequence[Image],
    settings: Settings | None = None,
    *,
    backend: Backend = "auto",
    bands: Sequence[int] | None = None,
    threads: int | None = None,
    provider: str | None = None,
) -> Detections:
    """Find objects in files, folders of them, or RGB arrays."""
    loaded, settings = model_of(model), settings or Settings()
    loaded.card.require_detector()
    sources = [
        found
        for image in ([images] if isinstance(images, Source | np.ndarray) else images)
        for found in _expanded(image)
    ]
    sizes = [
        image_size(source) if isinstance(source, Path) else np.atleast_2d(source).shape[1::-1] for source in sources
    ]
    conventions = settle(loaded, settings, scenes_wh=sizes)
    loaded = loaded.under(conventions, settings.confidence)
    tiles = planned_tiles(loaded.card, sizes, settings)
    runner = open_runner(loaded, backend, threads, tiles, provider)
    detector, readings = Detector(loaded.card, runner.run, runner.lanes), {}

    def detect_one(index: int) -> Found:
        with open_scene(source := sources[index], bands) as scene:
            if scene.reading:
                readings[index] = f"{source if isinstance(source, Path) else index}: {scene.reading}."
            return detector.detect(scene, settings, bar.advance)

    with progress("Detecting", len(tiles)) as bar:
        found = in_parallel(detect_one, range(len(sources)), runner.lanes)
    notes = [readings[index] for index in sorted(readings)] + run_notes(loaded, runner, found)
    notes += filter(None, [conventions.note])
    return Detections(sources, found, detector.class_names, runner.backend, notes)


def run_notes(model: Loaded, runner: Runner, found: Sequence[Found]) -> list[str]:
    notes = [runner.note] if runner.note else []
    if full := sum(result.full_tiles for result in found):
        notes.append(
            f"{model.card.name} selects a fixed number of boxes, and {full} tiles filled "
            f"it, so objects may be missing; "
            "use smaller tiles, or export it without NMS."
        )
    return notes


def _expanded(image: Image) -> Sequence[Path | Array]:
    if not isinstance(image, Source):
        return [image]
    if not Path(image).is_dir():
        return [Path(image)]
    from workloads.data.dataset import files_in

    if files := files_in(Path(image)):
        return files
    raise InputError(f"{image}: holds no image ({', '.join(IMAGE_SUFFIXES)})")
