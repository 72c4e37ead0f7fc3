"""The whole-scene pipeline: cut or resize, enhance, run, decode, NMS, merge."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np

from workloads.boxes import Array, Boxes, Size
from workloads.detection.decode import Layout, decode, recognise
from workloads.detection.merge import merge_paper, merge_whole
from workloads.detection.nms import nms
from workloads.detection.plan import Settings, plan_for
from workloads.detection.tiling import TilePlan
from workloads.errors import WorkloadError
from workloads.imagery.scene import MAX_DECODED_PIXELS, ArrayScene, Scene, resized
from workloads.models.card import ModelCard

RunBatch = Callable[[Array], Sequence[Array]]  # float32 NCHW in 0..1 → the graph's outputs
T = TypeVar("T")
R = TypeVar("R")
PAD_LEVEL = 114  # the grey that YOLO models are trained to ignore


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


def to_tensor(tiles: Sequence[Array], card: ModelCard, tile_wh: Size) -> Array:
    """Enhance, pad and scale RGB tiles into one batch."""
    batch = np.empty((card.fixed_batch or len(tiles), card.channels, tile_wh[1], tile_wh[0]), np.float32)
    batch[len(tiles) :] = 0
    for planes, tile in zip(batch, tiles, strict=False):
        tile = card.enhancement.apply(tile)
        if card.channels == 1:
            tile = cv2.cvtColor(tile, cv2.COLOR_RGB2GRAY)
        height, width = tile.shape[:2]
        planes[:, height:] = planes[:, :, width:] = PAD_LEVEL / 255
        for plane, channel in zip(planes, cv2.split(tile), strict=True):
            np.divide(channel, np.float32(255), out=plane[:height, :width])
    return batch


def in_parallel(function: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    if min(threads, len(items)) <= 1:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)  # an error or Ctrl-C does not wait for the rest


class Detector:
    def __init__(self, card: ModelCard, run: RunBatch, lanes: int = 1) -> None:
        """`lanes` is how many batches the back end can usefully run at once."""
        card.require_detector()
        self.card, self._run, self.lanes = card, run, lanes
        self._layout: Layout | None = None
        self._highest_class = 0

    @property
    def class_names(self) -> tuple[str, ...]:
        """The model's names, or numbers if it has none (known once it has run)."""
        count = (self._layout and self._layout.class_count) or self._highest_class + 1
        return self.card.class_names or tuple(map(str, range(count)))

    def detect(self, scene: Scene, settings: Settings, on_tiles: Callable[[int], None] | None = None) -> Found:
        plan = plan_for(self.card, scene.size_wh, settings)
        pixels = as_planned(scene, plan).window
        step = self.card.fixed_batch or 1

        def run_batch(start: int) -> list[tuple[Boxes, int, bool]]:
            windows = plan.windows[start : start + step]
            outputs = self._run(to_tensor([pixels(window) for window in windows], self.card, plan.tile_wh))
            self._layout = layout = self._layout or recognise(self.card, outputs, plan.tile_wh)
            if len(outputs[0]) < len(windows):
                raise WorkloadError(f"{self.card.name}: returns fewer results than its batch has images")
            results = []
            for output, window in zip(outputs[0], windows, strict=False):
                boxes = decode(output, layout, settings.confidence)
                count, selected = len(boxes), layout.kind == "selected"
                boxes = boxes.moved(window[:2]).clipped(window)
                results.append(
                    (
                        boxes if selected else nms(boxes, settings.nms_iou),
                        count,
                        selected and count == len(output),
                    )
                )
            if on_tiles:
                on_tiles(len(windows))
            return results

        batches = in_parallel(run_batch, range(0, len(plan), step), self.lanes)
        tiles, counts, full = zip(*(item for batch in batches for item in batch), strict=True)
        boxes = merge_whole(tiles, plan) if settings.merge == "whole" else merge_paper(tiles, plan, settings.nms_iou)
        self._highest_class = max(self._highest_class, int(boxes.classes.max(initial=0)))
        if self._highest_class >= len(self.class_names):
            raise WorkloadError(
                f"{self.card.name}: reports class {self._highest_class}, which its metadata does not name"
            )
        return Found(boxes.moved(scale_xy=np.divide(scene.size_wh, plan.scene_wh)), plan, sum(counts), sum(full))
