"""The whole-scene pipeline: cut or resize, enhance, run, decode, NMS, merge."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import cv2
import numpy as np

from workloads.boxes import Array, Boxes, Size
from workloads.detection.layouts.reading import Outputs, Reader
from workloads.detection.layouts.table import recognise
from workloads.detection.merge import merge_paper, merge_whole
from workloads.detection.nms import nms
from workloads.detection.plan import Settings, plan_for
from workloads.detection.tiling import TilePlan
from workloads.errors import WorkloadError
from workloads.imagery.decoded import MAX_DECODED_PIXELS
from workloads.imagery.scene import ArrayScene, Scene, resized
from workloads.models.card import ModelCard

RunBatch = Callable[[Array], Sequence[Array]]  # a batch from `to_tensor` or `to_bytes` → the graph's outputs
PAD_LEVEL = 114  # the grey that YOLO models are trained to ignore
_TELLING_SCORE = 0.1  # a selection whose weakest box is fainter than this has lost nothing that matters


@dataclass(frozen=True)
class Found:
    boxes: Boxes
    plan: TilePlan
    candidates: int  # above the confidence threshold, before NMS
    full_tiles: int  # tiles in which a model's built-in selection ran out of room


def as_planned(scene: Scene, plan: TilePlan) -> Scene:
    """The scene at the scale that the plan's windows refer to."""
    if plan.scene_wh == scene.size_wh:
        return scene
    if max(math.prod(scene.size_wh), math.prod(plan.scene_wh)) > MAX_DECODED_PIXELS:
        raise WorkloadError(f"a scene of over {MAX_DECODED_PIXELS:,} pixels cannot be resized; tile it instead")
    return ArrayScene(resized(scene.window((0, 0, *scene.size_wh)), plan.scene_wh))


def to_bytes(tiles: Sequence[Array], card: ModelCard, tile_wh: Size) -> Array:
    """Enhanced and padded tiles as one uint8 batch, channels last, with the bands in the model's order."""
    batch = np.empty((card.fixed_batch or len(tiles), tile_wh[1], tile_wh[0], card.channels), np.uint8)
    batch[len(tiles) :] = 0
    for pixels, tile in zip(batch, tiles, strict=False):
        tile = card.enhancement.apply(tile)
        if card.channels == 1 or card.colour == "bgr":
            tile = cv2.cvtColor(tile, cv2.COLOR_RGB2GRAY if card.channels == 1 else cv2.COLOR_RGB2BGR)
        height, width = tile.shape[:2]
        pixels[height:] = pixels[:, width:] = PAD_LEVEL
        pixels[:height, :width] = np.atleast_3d(tile)
    return batch


def to_tensor(tiles: Sequence[Array], card: ModelCard, tile_wh: Size) -> Array:
    """The same batch as the network takes it: float32, channels first, in the model's range."""
    pixels = to_bytes(tiles, card, tile_wh)
    batch = np.empty((len(pixels), card.channels, tile_wh[1], tile_wh[0]), np.float32)
    for planes, image in zip(batch, pixels, strict=True):
        bands = cv2.split(image) if card.channels <= 4 else np.moveaxis(image, -1, 0)
        for plane, band, mean, std in zip(planes, bands, *card.levels, strict=True):
            np.divide(band - np.float32(mean) if mean else band, np.float32(std), out=plane)
    return batch


def of_image(card: ModelCard, arrays: Sequence[Array], index: int, tile_wh: Size) -> Outputs:
    """One image's share of a batch's outputs."""
    batch = card.fixed_batch or 1
    if not all(isinstance(array, np.ndarray) for array in arrays):
        raise WorkloadError(f"{card.name}: one of its outputs is a sequence or a map; export it with tensors only")
    if batch == 1:
        return Outputs(arrays, tile_wh)
    if [array.shape[1:] for array in arrays] == [(7,)]:  # YOLOv7's rows begin with their image's number
        return Outputs([arrays[0][arrays[0][:, 0] == index]], tile_wh)
    if any(array.shape[:1] != (batch,) for array in arrays):
        raise WorkloadError(f"{card.name}: its outputs cannot be shared among {batch} images; export it for one")
    return Outputs([array[index : index + 1] for array in arrays], tile_wh)


def in_parallel[T, R](function: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    if min(threads, len(items)) <= 1:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)  # an error or Ctrl-C does not wait for the rest


class Detector:
    def __init__(
        self, card: ModelCard, run: RunBatch, lanes: int = 1, takes_bytes: bool = False, reads_ahead: bool = False
    ) -> None:
        """`lanes` is how many batches the back end can usefully run at once.

        With `reads_ahead`, one more thread reads, cuts and decodes while every lane is in the network.
        """
        card.require_detector()
        self.card, self._run, self.lanes = card, run, lanes + reads_ahead
        self._batch, self._free_lanes = to_bytes if takes_bytes else to_tensor, threading.Semaphore(lanes)
        self.layout = ""  # known once an output has shown it
        self._reader: Reader | None = None
        self._highest_class = 0

    @property
    def class_names(self) -> tuple[str, ...]:
        """The model's names, or numbers if it has none (known once it has run)."""
        count = max((self._reader.class_count if self._reader else 0) - self.card.first_class, self._highest_class + 1)
        return self.card.class_names or tuple(map(str, range(count)))

    def detect(self, scene: Scene, settings: Settings, on_tiles: Callable[[int], None] | None = None) -> Found:
        plan = plan_for(self.card, scene.size_wh, settings)
        pixels = as_planned(scene, plan).window
        step = self.card.fixed_batch or 1

        def run_batch(start: int) -> list[tuple[Boxes, int, bool]]:
            windows = plan.windows[start : start + step]
            batch = self._batch([pixels(window) for window in windows], self.card, plan.tile_wh)
            with self._free_lanes:
                arrays = self._run(batch)
            results = [
                self._read(of_image(self.card, arrays, index, plan.tile_wh), window, settings)
                for index, window in enumerate(windows)
            ]
            if on_tiles:
                on_tiles(len(windows))
            return results

        batches = in_parallel(run_batch, range(0, len(plan), step), self.lanes)
        tiles, counts, full = zip(*(item for batch in batches for item in batch), strict=True)
        boxes = merge_whole(tiles, plan) if settings.merge == "whole" else merge_paper(tiles, plan, settings.nms_iou)
        self._highest_class = highest = max(self._highest_class, int(boxes.classes.max(initial=0)))
        if 0 < len(self.card.class_names) <= highest:
            raise WorkloadError(
                f"{self.card.name}: reports class {highest + self.card.first_class}, but has names for only "
                f"{len(self.card.class_names)}. List them all in a model file, with first_class = 1 if it counts from 1"
            )
        return Found(boxes.moved(scale_xy=np.divide(scene.size_wh, plan.scene_wh)), plan, sum(counts), sum(full))

    def _read(self, outputs: Outputs, window: Array, settings: Settings) -> tuple[Boxes, int, bool]:
        """A tile's boxes in scene pixels, its count of candidates, and whether they filled a fixed selection."""
        if self._reader is None and (known := recognise(self.card, outputs, settings.confidence)):
            self.layout, self._reader = known
        if (reader := self._reader) is None:
            return Boxes.of(), 0, False
        found = reader.decode(outputs, settings.confidence)
        full = 0 < reader.room == len(found) and found.scores.min() > _TELLING_SCORE
        if self.card.first_class:
            found = replace(found, classes=found.classes - self.card.first_class)[
                found.classes >= self.card.first_class
            ]
        boxes = found.moved(window[:2]).clipped(window)
        return boxes if reader.selects else nms(boxes, settings.nms_iou), len(found), bool(full)
