"""`detect`: tiled detection, really executed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from harness.conventions import settle
from harness.emulation import CALIBRATION_TILES, calibration_tiles
from harness.execution import Backend, Rounding, open_runner, planned_tiles
from harness.inputs import InputError, Size, Source
from harness.loading import Loaded, model_of
from targets.backends.runner import Runner
from targets.errors import TargetError
from workloads.boxes import Array
from workloads.data.detections import as_records
from workloads.data.load import load_dataset
from workloads.data.pairing import images_in
from workloads.detection.pipeline import Detector, Found, as_planned, in_parallel, to_tensor
from workloads.detection.plan import Settings, plan_for
from workloads.detection.shortcut import cut_at_heads
from workloads.imagery.scene import Scene, image_size, open_scene
from workloads.imagery.stretch import Limits
from workloads.models.card import ModelCard
from workloads.progress import progress

Image = Source | Array
_TILES_THAT_PAY_FOR_A_CUT = 32  # checking a cut takes about as long as it saves on so many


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
            for row in as_records(name, found.boxes, self.class_names)
        ]


def detect(
    model: Source,
    images: Image | Sequence[Image],
    settings: Settings | None = None,
    *,
    precision: str | None = None,
    calibration: Source | None = None,
    backend: Backend = "auto",
    bands: Sequence[int] | None = None,
    stretch: Limits | None = None,
    threads: int | None = None,
    provider: str | None = None,
) -> Detections:
    """Find objects in files, folders of them, or arrays of rows × columns × bands (RGB first).

    `precision` is by default as stored. INT8 ranges come from the data set `calibration`, or else from the images.
    """
    loaded, settings = model_of(model), settings or Settings()
    loaded.card.require_detector()
    if calibration and (precision or "").lower() != "int8":
        raise InputError("calibration images set INT8 ranges, so they need the precision int8")
    sources, notes = sources_of(images)
    sizes = [
        image_size(source) if isinstance(source, Path) else np.atleast_2d(source).shape[1::-1] for source in sources
    ]
    conventions = settle(loaded, settings, scenes_wh=sizes)
    loaded = loaded.under(conventions, settings.confidence)
    tiles = planned_tiles(loaded.card, sizes, settings)
    loaded = thresholding_first(loaded, tiles)
    opened = partial(open_scene, bands=bands, count=loaded.card.channels, stretch=stretch)
    if calibration:
        ranges_from = load_dataset(Path(calibration), "train").stretched(stretch)
        batches, origin = (
            calibration_tiles(loaded.card, ranges_from, settings, bands),
            f"the data set “{ranges_from.name}”",
        )
    else:
        batches, origin = _spread_tiles(loaded.card, sources, opened, settings), "the images themselves"
    rounding = Rounding(precision, batches) if precision else None
    runner = open_runner(loaded, backend, threads, tiles, provider, rounding=rounding, offers_bytes=True)
    if precision and precision.lower() != loaded.precision:
        notes += [f"INT8 ranges come from {origin}."] * (precision.lower() == "int8")
        notes += [f"{precision.upper()} was emulated on ONNX Runtime, which is no faster."] * (runner.backend != "tvm")
    detector, readings = detector_for(loaded, runner), {}

    def detect_one(index: int) -> Found:
        with opened(source := sources[index]) as scene:
            if scene.reading:
                readings[index] = f"{source if isinstance(source, Path) else index}: {scene.reading}."
            return detector.detect(scene, settings, bar.advance)

    with progress("Detecting", len(tiles)) as bar:
        found = in_parallel(detect_one, range(len(sources)), detector.lanes)
    notes += [readings[index] for index in sorted(readings)] + run_notes(loaded, runner, found)
    if not detector.layout:
        notes.append(f"Nothing was found, so the layout of {loaded.card.name} is still open; see `orbitbench inspect`.")
    return Detections(sources, found, detector.class_names, runner.backend, [*notes, *filter(None, [conventions.note])])


def _spread_tiles(
    card: ModelCard,
    sources: Sequence[Path | Array],
    opened: Callable[[Path | Array], AbstractContextManager[Scene]],
    settings: Settings,
) -> Iterator[Array]:
    """A seeded choice of tiles from all over the scenes, read only when asked for."""
    rng = np.random.default_rng(0)
    chosen = rng.permutation(len(sources))[:CALIBRATION_TILES]
    for index in chosen.tolist():
        with opened(sources[index]) as scene:
            plan = plan_for(card, scene.size_wh, settings)
            pixels = as_planned(scene, plan).window
            for window in rng.permutation(plan.windows)[: CALIBRATION_TILES // len(chosen)]:
                yield to_tensor([pixels(window)] * (card.fixed_batch or 1), card, plan.tile_wh)


def thresholding_first(model: Loaded, tiles: Sequence[Size]) -> Loaded:
    """The model without its box decoding, where ours gives the same boxes and there are tiles enough to gain by it."""
    if len(tiles) < _TILES_THAT_PAY_FOR_A_CUT or model.precision != "fp32":
        return model
    blank = np.zeros((1, model.card.channels, *tiles[0][::-1]), np.float32)

    def evaluate(graph: onnx.ModelProto) -> Sequence[Array]:
        return open_runner(replace(model, proto=graph), "onnxruntime", 1).run(blank)

    try:
        shapes = {name: value.shape for name, value in model.graph(tiles[0]).values.items()}
        cut = cut_at_heads(model.card, model.proto, tiles[0], shapes, evaluate)
    except TargetError:  # a graph that cannot be traced may still run whole
        return model
    return replace(model, card=cut[0], proto=cut[1]) if cut else model


def detector_for(model: Loaded, runner: Runner) -> Detector:
    return Detector(model.card, runner.run, runner.lanes, runner.takes_bytes, reads_ahead=runner.threads > 1)


def run_notes(model: Loaded, runner: Runner, found: Sequence[Found]) -> list[str]:
    notes = [runner.note] if runner.note else []
    if full := sum(result.full_tiles for result in found):
        notes.append(
            f"{model.card.name} selects a fixed number of boxes, and {full} of the tiles filled it, so objects may be "
            "missing; use smaller tiles, or export it without NMS."
        )
    return notes


def sources_of(images: Image | Sequence[Image]) -> tuple[list[Path | Array], list[str]]:
    """Each file and array, with folders expanded, and notes on what was left out of them."""
    sources: list[Path | Array] = []
    notes: list[str] = []
    is_many = isinstance(images, Iterable) and not isinstance(images, Source | np.ndarray)
    for image in images if is_many else [images]:  # type: ignore[union-attr]
        if not isinstance(image, Source | np.ndarray):
            raise InputError(f"an image is a path or a NumPy array, not a {type(image).__name__}")
        if isinstance(image, Source) and Path(image).is_dir():
            files, left_out = images_in(Path(image))
            if not files:
                raise InputError(f"{image}: holds no image")
            sources += files
            notes += left_out
        else:
            sources.append(Path(image) if isinstance(image, Source) else image)
    return sources, notes
