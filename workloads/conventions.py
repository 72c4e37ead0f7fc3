"""Finding how a model is fed where its file does not say: from its layout, and by trials on labelled scenes."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from workloads.boxes import Array, Boxes, Size, to_centres
from workloads.data.dataset import Dataset, Sample
from workloads.detection.layouts.reading import Outputs
from workloads.detection.layouts.table import LAYOUTS, readers_of
from workloads.detection.pipeline import Detector, RunBatch, of_image, to_tensor
from workloads.detection.plan import Settings, plan_for, size_to_fit
from workloads.errors import WorkloadError
from workloads.imagery.scene import ArrayScene, resized
from workloads.models.card import PIXELS, Colour, Conventions, ModelCard, Trial
from workloads.scoring.classes import to_dataset_classes
from workloads.scoring.precision import score

_MOST_SCENES, _MOST_TILES = 12, 40  # for each trial
_REGION_TILES = 3  # a side, of the part of a large scene that is tried
_MOST_SHRINKING = 16  # nobody resizes a scene by more to fit it to a network
_CONFIDENCE = 0.01
LEAST_LEAD, _GOOD_SCORE = 0.03, 0.5  # of mAP50


def probe(card: ModelCard, run: RunBatch) -> Outputs:
    """The outputs for a seeded pattern of blobs."""
    size_wh = card.input_size(None)
    coarse = np.random.default_rng(0).integers(0, 256, (card.channels if card.channels > 1 else 3, 24, 24), np.uint8)
    tile = np.dstack([cv2.resize(band, size_wh) for band in coarse])
    return of_image(card, run(to_tensor([tile], card, size_wh)), 0, size_wh)


def usual(card: ModelCard, run: RunBatch) -> Conventions:
    """What the file states, and for the rest what is usual for its layout."""
    own, names = Conventions.of(card), [card.layout]
    if not card.layout and set(card.unstated) - {"fit"}:
        readers = readers_of(card, probe(card, run))
        names = [name for name, reader in readers.items() if reader.shown] or list(readers)
    if len(names) != 1 or names[0] not in LAYOUTS:
        return own
    layout = LAYOUTS[names[0]]
    usually = {
        "pixels": layout.pixels if layout.pixels in _ranges(card) else own.pixels,
        "colour": layout.colour,
        "stretch": layout.stretch or card.stretch,
        "first_class": int(names[0] == "torchvision" and _has_unnamed_background(card)),
    }
    return replace(own, **{key: value for key, value in usually.items() if key in card.unstated})  # type: ignore[arg-type]


def open_questions(card: ModelCard, settings: Settings, scenes_wh: Sequence[Size]) -> list[str]:
    """The conventions that matter for these scenes. A scale given by the user means that they are tiled."""

    def fit_matters(size_wh: Size) -> bool:
        return size_to_fit(size_wh, card.input_size(settings.tile_wh)) != size_wh

    asks_fit = (
        not settings.fit
        and card.fit != "split"
        and settings.scale * card.scale == 1
        and any(map(fit_matters, scenes_wh))
    )
    return ["pixels"] + ["colour"] * (card.channels == 3) + ["fit"] * asks_fit


@dataclass(frozen=True)
class _Excerpt:
    """A labelled part of a scene, small enough to run many times."""

    sample: Sample  # with the labels of the region, in its pixels
    region: Array
    pixels: Array
    scene_wh: Size
    shrunk: Array | None  # the whole scene, no larger than resizing needs


class Trials:
    def __init__(
        self,
        card: ModelCard,
        detector: Callable[[ModelCard], Detector],
        settings: Settings,
        data: Dataset,
        rename: Mapping[str, str] | None,
        bands: Sequence[int] | None,
    ) -> None:
        self._card, self._detector, self._data = card, detector, data
        self._settings = replace(
            settings, confidence=_CONFIDENCE, fit=settings.fit if settings.fit != "split" else "tile"
        )
        self._rename = rename
        self._bands = bands
        self._excerpts: list[_Excerpt] = []
        self._scores: dict[Conventions, tuple[float, float]] = {}  # with classes, and ignoring them
        self._layout = ""
        self._refusals: list[WorkloadError] = []

    def best(self, start: Conventions, questions: Sequence[str]) -> Conventions:
        """Pixels and fit are tried together, since a model finds nothing while either is wrong. The rest follow."""
        may_resize = "fit" in questions or (self._settings.fit or start.fit) == "resize"
        self._excerpts = _excerpts(self._card, self._settings, self._data, self._bands, may_resize)
        if not self._excerpts:
            return start
        fits = ["tile", "resize"] if "fit" in questions else [start.fit]
        ranges = _ranges(self._card) if "pixels" in questions else [start.pixels]
        chosen = self._winner(start, [replace(start, fit=fit, pixels=pixels) for fit in fits for pixels in ranges])  # type: ignore[arg-type]
        if "colour" in questions:
            # A model that is doing badly may be blind in this colour order, so every way is tried in the other.
            doubted = [chosen] if self._score(chosen) > _GOOD_SCORE else list(self._scores)
            other: Colour = "bgr" if start.colour == "rgb" else "rgb"
            chosen = self._winner(chosen, [replace(way, colour=other) for way in doubted])
        tile_wh = self._card.input_size(self._settings.tile_wh)
        is_padded = any(size_to_fit(excerpt.scene_wh, tile_wh) != tile_wh for excerpt in self._excerpts)
        if "fit" in questions and chosen.fit == "resize" and is_padded:
            chosen = self._winner(chosen, [replace(chosen, stretch=not chosen.stretch)])
        if "first_class" in self._card.unstated and self._layout == "torchvision":
            chosen = self._winner(chosen, [replace(chosen, first_class=1 - chosen.first_class)])
        if self._refusals and not self._layout:
            raise self._refusals[0]
        trials = sorted((Trial(way, self._score(way)) for way in self._scores), key=lambda trial: -trial.map50)
        tried = tuple(questions) if self._score(chosen) > LEAST_LEAD else ()
        return replace(chosen, trials=tuple(trials), scenes=len(self._excerpts), tried=tried, layout=self._layout)

    def _winner(self, holder: Conventions, rivals: Sequence[Conventions]) -> Conventions:
        """The best rival if it leads by more than so few objects could give by chance; otherwise the holder."""
        for tried in (holder, *rivals):
            if tried not in self._scores:
                self._scores[tried] = self._measured(tried)
        objects = sum(len(excerpt.sample.boxes) for excerpt in self._excerpts)
        best = max(rivals, key=self._score)
        lead = self._score(best) - self._score(holder)
        # The standard error of a share of this many objects, at the size of the better score.
        chance = math.sqrt(min(self._score(best), 0.25) / objects)
        return best if lead > max(LEAST_LEAD, chance) else holder

    def _score(self, tried: Conventions) -> float:
        """With classes, unless the model's classes seem not to be the data set's."""
        by_class, ignoring = np.max(list(self._scores.values()), 0)
        return self._scores[tried][int(by_class < ignoring / 2)]

    def _measured(self, tried: Conventions) -> tuple[float, float]:
        detector = self._detector(tried.applied(self._card))
        try:
            found = [self._detect(detector, excerpt) for excerpt in self._excerpts]
        except WorkloadError as error:  # wrong pixels can give outputs that are of no layout
            self._refusals.append(error)
            found = [Boxes.of() for _ in self._excerpts]
        self._layout = detector.layout or self._layout
        samples = [excerpt.sample for excerpt in self._excerpts]
        try:
            matched = to_dataset_classes(found, detector.class_names, self._data, self._card.name, self._rename)[0]
        except WorkloadError:  # no class is shared, so the score that ignores them decides
            matched = [Boxes.of() for _ in found]
        classless = [replace(sample, boxes=_classless(sample.boxes)) for sample in samples]
        return (
            score(replace(self._data, samples=tuple(samples)), matched).map50,
            score(replace(self._data, samples=tuple(classless)), [_classless(boxes) for boxes in found]).map50,
        )

    def _detect(self, detector: Detector, excerpt: _Excerpt) -> Boxes:
        if (self._settings.fit or detector.card.fit) != "resize":
            return detector.detect(ArrayScene(excerpt.pixels), self._settings).boxes
        if excerpt.shrunk is None:
            return Boxes.of()
        boxes = detector.detect(ArrayScene(excerpt.shrunk), self._settings).boxes
        return _within(boxes.moved(scale_xy=np.divide(excerpt.scene_wh, excerpt.shrunk.shape[1::-1])), excerpt.region)


def _excerpts(
    card: ModelCard, settings: Settings, data: Dataset, bands: Sequence[int] | None, may_resize: bool
) -> list[_Excerpt]:
    labelled = [sample for sample in data.samples if len(sample.boxes) and sample.image.is_file()]
    tile_wh, excerpts, tiles = card.input_size(settings.tile_wh), [], 0
    for index in np.random.default_rng(0).permutation(len(labelled))[:_MOST_SCENES]:
        sample = labelled[index]
        reach = np.multiply(tile_wh, (_REGION_TILES - 0.25) / (settings.scale * card.scale)).astype(int)
        region = _busy_region(sample, np.minimum(reach, sample.size_wh))
        shrinking = max(np.divide(sample.size_wh, tile_wh))
        with sample.open(bands, card.channels) as scene:
            shrunk = scene.window((0, 0, *scene.size_wh)) if may_resize and shrinking <= _MOST_SHRINKING else None
            pixels = scene.window(region.tolist()).copy()
        if shrunk is not None and (spare := min(np.divide(sample.size_wh, tile_wh))) > 2:
            shrunk = resized(shrunk, (round(sample.size_wh[0] / spare), round(sample.size_wh[1] / spare)))
        size_wh = pixels.shape[1], pixels.shape[0]
        if len(boxes := _within(sample.boxes, region)):
            excerpts.append(_Excerpt(Sample(sample.image, size_wh, boxes), region, pixels, sample.size_wh, shrunk))
            tiles += len(plan_for(card, size_wh, replace(settings, fit="tile")))
        if tiles >= _MOST_TILES:
            break
    return excerpts


def _busy_region(sample: Sample, size_wh: Array) -> Array:
    """A window of this size around an object of the most crowded part of the scene."""
    centres = to_centres(sample.boxes.xyxy)[:, :2]
    _, cell, counts = np.unique(centres // size_wh, axis=0, return_inverse=True, return_counts=True)
    middle = np.median(centres[cell.ravel() == counts.argmax()], 0)
    origin = np.clip(middle - size_wh / 2, 0, sample.size_wh - size_wh).astype(int)
    return np.concatenate([origin, origin + size_wh])


def _within(boxes: Boxes, region: Array) -> Boxes:
    return boxes.clipped(region, 0.3).moved(-region[:2])


def _classless(boxes: Boxes) -> Boxes:
    return replace(boxes, classes=np.zeros_like(boxes.classes))


def _ranges(card: ModelCard) -> list[str]:
    return [name for name, (mean, _) in PIXELS.items() if len(mean) in (1, card.channels)]


def _has_unnamed_background(card: ModelCard) -> bool:
    """Whether the layers for scores are one class wider than the names, as SSD's and Faster R-CNN's are."""

    def holds(count: int) -> bool:
        return any(width % 4 == 0 and width // 4 * count in card.head_widths for width in card.head_widths)

    count = len(card.class_names)
    return (
        bool(count) and not holds(count) and (holds(count + 1) or {count + 1, 4 * count + 4} <= set(card.head_widths))
    )
