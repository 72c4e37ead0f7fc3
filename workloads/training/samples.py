"""Augmented samples. Each is a pure function of its key, so a resumed or replayed one is the same."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from workloads.boxes import Array, Boxes, to_centres
from workloads.data.dataset import Dataset
from workloads.data.load import load_dataset
from workloads.data.write import LEAST_VISIBLE_SHARE, Picture, frames_of, tiles_of, write_dataset
from workloads.detection.pipeline import PAD_LEVEL
from workloads.detection.tiling import default_overlap_px
from workloads.imagery.scene import read_rgb, resized
from workloads.training.recipe import Recipe

Key = tuple[int, int]  # epoch, and position in it; positions past its end are further random samples
_CACHE_BYTES = 1 << 30
_STORED_PX = 1024  # small windows come from larger tiles, so that few of them hold a cut object or padding


class _Place(NamedTuple):
    """A window-sized square of one stored picture."""

    picture: int
    corner_xy: Array
    objects: Array  # those whose centres lie in it


def prepare(dataset: Dataset, recipe: Recipe, folder: Path, scale: float = 1.0) -> Dataset:
    """A working copy at the network's scale, enhanced once so that no step waits for it."""
    if not folder.exists():
        size_wh = (recipe.size_px, recipe.size_px)
        pictures = (
            _tiles(dataset, max(recipe.size_px, _STORED_PX), scale)
            if recipe.fit == "tile"
            else frames_of(dataset, size_wh)
        )
        enhanced = ((name, recipe.enhancement.apply(rgb), boxes) for name, rgb, boxes in pictures)
        write_dataset(folder, enhanced, dataset.class_names)
    return load_dataset(folder)


def _tiles(dataset: Dataset, side_px: int, scale: float) -> Iterator[Picture]:
    """Cut first and resized after, so that no scene need be in memory whole."""
    cut_px, overlap_px = (round(length / scale) for length in (side_px, default_overlap_px((side_px, side_px))))
    for name, rgb, boxes in tiles_of(dataset, (cut_px, cut_px), overlap_px):
        height, width = (max(1, round(length * scale)) for length in rgb.shape[:2])
        scale_xy = np.divide((width, height), rgb.shape[1::-1])
        yield name, resized(rgb, (width, height)), boxes.moved(scale_xy=scale_xy)


def _places(prepared: Dataset, side_px: int) -> Iterator[_Place]:
    for index, sample in enumerate(prepared.samples):
        counts = np.maximum(1, np.round(np.divide(sample.size_wh, side_px))).astype(int)
        step_xy = sample.size_wh / counts
        squares = np.minimum(to_centres(sample.boxes.xyxy)[:, :2] // step_xy, counts - 1)
        for square in product(*map(range, counts)):
            yield _Place(index, np.multiply(square, step_xy), np.flatnonzero((squares == square).all(1)))


class Samples:
    def __init__(self, prepared: Dataset, recipe: Recipe) -> None:
        self._samples, self._recipe = prepared.samples, recipe
        self._places = list(_places(prepared, recipe.size_px))
        labelled = np.array([len(place.objects) > 0 for place in self._places])
        self._labelled, self._empty = np.flatnonzero(labelled), np.flatnonzero(~labelled)
        allowed = len(self._labelled) * recipe.background_share / max(1 - recipe.background_share, 1e-9)
        self._empty_count = int(min(len(self._empty), allowed))
        wanted = recipe.images_per_epoch or len(self._labelled) + self._empty_count
        self.steps_per_epoch = max(1, round(wanted / recipe.batch))
        self._orders: dict[int, Array] = {}
        self._pixels: dict[int, Array] = {}

    def has_mosaic(self, epoch: int) -> bool:
        return epoch < self._recipe.epochs - self._recipe.mosaic_off_epochs

    def side_px(self, epoch: int, step: int) -> int:
        recipe = self._recipe
        factor = 1 + recipe.multi_scale * np.random.default_rng([recipe.seed, 1, epoch, step]).uniform(-1, 1)
        return max(64, round(recipe.size_px * factor / 32) * 32)

    def batch(self, keys: Sequence[Key], side_px: int) -> tuple[Array, Array]:
        """(n, side, side, 3) pixels, and rows of image, class, centre x, centre y, width, height in pixels."""
        images, rows = [], []
        for position, key in enumerate(keys):
            image, boxes = self.sample(key, side_px)
            images.append(image)
            rows.append(np.column_stack([np.full(len(boxes), position), boxes.classes, to_centres(boxes.xyxy)]))
        return np.stack(images), np.concatenate(rows).astype(np.float32)

    def sample(self, key: Key, side_px: int) -> tuple[Array, Boxes]:
        epoch, position = key
        recipe, order = self._recipe, self._order(epoch)
        rng = np.random.default_rng([recipe.seed, 2, epoch, position])
        regions = [(0, 0, side_px, side_px)]
        if self.has_mosaic(epoch) and rng.random() < recipe.mosaic:
            x, y = rng.integers(side_px // 4, 3 * side_px // 4, 2).tolist()
            regions = [(0, 0, x, y), (x, 0, side_px, y), (0, y, x, side_px), (x, y, side_px, side_px)]
        in_epoch = position < self.steps_per_epoch * recipe.batch
        sources = [order[position % len(order)] if in_epoch else rng.choice(order), *rng.choice(order, 3)]
        canvas, labels = np.empty((side_px, side_px, 3), np.uint8), []
        for (x1, y1, x2, y2), source in zip(regions, sources, strict=False):
            view, boxes = self._view(self._places[source], np.array([x2 - x1, y2 - y1]), side_px, rng)
            canvas[y1:y2, x1:x2] = view
            labels.append(boxes.moved((x1, y1)))
        return canvas, Boxes.joined(labels)

    def _order(self, epoch: int) -> Array:
        if epoch not in self._orders:
            rng = np.random.default_rng([self._recipe.seed, 0, epoch])
            empty = rng.choice(self._empty, self._empty_count, replace=False)
            self._orders[epoch] = rng.permutation(np.concatenate([self._labelled, empty]))
        return self._orders[epoch]

    def _view(self, place: _Place, view_wh: Array, side_px: int, rng: np.random.Generator) -> tuple[Array, Boxes]:
        """A flipped, scaled and shifted window, aimed at one of the place's objects."""
        recipe, boxes, rgb = self._recipe, self._samples[place.picture].boxes, self._read(place.picture)
        scale = side_px / recipe.size_px * (1 + recipe.zoom * rng.uniform(-1, 1))
        linear = np.diag(scale * np.where((rng.random(2) < 0.5) & [True, recipe.turns], -1, 1))
        if recipe.turns and rng.random() < 0.5:
            linear = linear[::-1]
        xyxy = np.sort(boxes.xyxy.reshape(-1, 2, 2) @ linear.T, 1).reshape(-1, 4)
        anywhere = linear @ (place.corner_xy + rng.uniform(0, recipe.size_px, 2))
        aim = to_centres(xyxy[rng.choice(place.objects)])[:2] if len(place.objects) else anywhere
        far = linear @ rgb.shape[1::-1]
        inside = np.sort([-np.minimum(far, 0), view_wh - np.maximum(far, 0)], 0)  # shifts that show least padding
        slack = recipe.translate * side_px * rng.uniform(-1, 1, 2)
        shift = (view_wh * rng.uniform(0.2, 0.8, 2) - aim).clip(*inside) + slack
        # OpenCV maps pixel centres, which lie half a pixel inside the boxes' coordinates.
        matrix = np.column_stack([linear, shift + (linear.sum(1) - 1) / 2])
        view = cv2.warpAffine(rgb, matrix, view_wh.tolist(), borderValue=(PAD_LEVEL,) * 3)
        if recipe.jitter:
            gains = 1 + recipe.jitter * (rng.uniform(-1, 1) + rng.uniform(-0.25, 0.25, 3))
            view = cv2.transform(view, np.diag(gains))
        moved = Boxes(xyxy, boxes.classes, boxes.scores).moved(shift).clipped((0, 0, *view_wh), LEAST_VISIBLE_SHARE)
        return view, moved[to_centres(moved.xyxy)[:, 2:].min(1) >= 2]

    def _read(self, index: int) -> Array:
        rgb = self._pixels.get(index)
        if rgb is None:
            rgb = read_rgb(self._samples[index].image)
            if len(self._pixels) * rgb.nbytes < _CACHE_BYTES:
                self._pixels[index] = rgb
        return rgb
