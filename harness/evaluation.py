"""`evaluate`: whole-scene accuracy of a model, or of saved detections."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.inputs import InputError, Source
from workloads.boxes import Boxes
from workloads.data.dataset import Dataset
from workloads.data.listing import Split
from workloads.data.load import load_dataset, training_scenes
from workloads.data.resolution import object_sizes, through, with_gsd
from workloads.data.saved import read_detections
from workloads.detection.plan import SCORING_CONFIDENCE, Settings
from workloads.imagery.camera import Camera
from workloads.imagery.stretch import Limits
from workloads.scoring.bootstrap import Spread, spread_of
from workloads.scoring.classes import check_numbering, to_dataset_classes
from workloads.scoring.matching import Matching
from workloads.scoring.operating import OperatingPoint, operating_point
from workloads.scoring.precision import scores_of
from workloads.scoring.scores import Protocol, Scores

if TYPE_CHECKING:
    from harness.execution import Backend
    from harness.loading import Loaded
    from targets.chips.engine import Engine
    from targets.plan import Arithmetic


@dataclass(frozen=True)
class Scoring:
    """How a model is run and scored."""

    settings: Settings = field(default_factory=Settings)
    precision: str | Arithmetic | Engine | None = None  # a chip's unit rounds in its own way; default: as stored
    protocol: Protocol = "coco"
    rename: Mapping[str, str] | None = None
    bands: Sequence[int] | None = None
    backend: Backend = "auto"
    provider: str | None = None
    small_px: float = 32


@dataclass(frozen=True, kw_only=True)
class Evaluation(Scores):
    dataset: Dataset = field(repr=False)
    detections: list[Boxes] = field(repr=False)  # by image, in the data set's classes
    precision: str | None  # None for saved detections
    notes: list[str]
    matching: Matching = field(repr=False, compare=False)

    @cached_property
    def spread(self) -> Spread:
        return spread_of(self.matching, self)

    def at_threshold(self, confidence: float = 0.25, gsd_m: float | None = None) -> OperatingPoint:
        return operating_point(self.matching, confidence, gsd_m)

    def as_json(self, confidence: float = 0.25, gsd_m: float | None = None) -> dict[str, Any]:
        def named(table: Mapping[str, tuple[float, float]]) -> dict[str, dict[str, float]]:
            return {name: {"ap50": at50, "ap50_95": over_all} for name, (at50, over_all) in table.items()}

        spread, camera = self.spread, self.dataset.camera
        return {
            "map50": self.map50,
            "map50_low": spread.map50.low,
            "map50_high": spread.map50.high,
            "map50_95": self.map50_95,
            "map50_95_low": spread.map50_95.low,
            "map50_95_high": spread.map50_95.high,
            "protocol": self.protocol,
            "evidence": "measured",
            "dataset": self.dataset.name,
            "images": len(self.dataset.samples),
            "camera": camera and asdict(camera),
            "precision": self.precision,
            "by_class": named(self.by_class),
            "by_size": named(self.by_size),
            "object_sizes": object_sizes(self.dataset),
            "at_threshold": asdict(self.at_threshold(confidence, gsd_m)),
            "notes": self.notes,
        }


def evaluate(
    dataset: Source | Dataset,
    model: Source | None = None,
    settings: Settings | None = None,
    *,
    detections: Source | None = None,
    protocol: Protocol = "coco",
    precision: str | None = None,
    target: Source | None = None,
    unit: str | None = None,
    calibration: Source | None = None,
    rename: Mapping[str, str] | None = None,
    small_px: float = 32,
    backend: Backend = "auto",
    bands: Sequence[int] | None = None,
    provider: str | None = None,
    camera: Camera | float | None = None,
    gsd_m: float | None = None,
    stretch: Limits | None = None,
    first_class: int | None = None,
    split: Split = "valid",
) -> Evaluation:
    """Score a model, or a file of `detections`.

    `camera`, or only its metres a pixel, shows the model the data as that camera would see it. `gsd_m` is the data's
    own metres a pixel, where its files do not say. With a `target`, numbers are rounded as that chip rounds them.
    """
    if (model is None) == (detections is None):
        raise InputError("give either a model or a file of detections")
    if model is None and (precision or target or calibration or camera is not None):
        raise InputError("a precision, a chip or a camera applies to a model, not to saved detections")
    if unit and not target:
        raise InputError(f"the unit {unit!r} belongs to a chip; name it with --target")
    arithmetic = _engine(target, unit, precision) if target else precision
    data = (dataset if isinstance(dataset, Dataset) else load_dataset(Path(dataset), split)).stretched(stretch)
    if camera is None:
        data = with_gsd(data, gsd_m)
    else:
        data = through(data, camera if isinstance(camera, Camera) else Camera(camera), gsd_m)
    how = Scoring(settings or Settings(), arithmetic, protocol, rename, bands, backend, provider, small_px)
    if model is not None:
        return score_model(model, data, how, training_scenes(data, Path(calibration)) if calibration else None)
    found, names = read_detections(Path(str(detections)), data, first_class, rename or ())
    return _scored(data, *to_dataset_classes(found, names, data, str(detections), rename), how)


def score_model(
    model: Source | Loaded, data: Dataset, how: Scoring | None = None, training: Dataset | None = None
) -> Evaluation:
    """Every detection down to a confidence of 0.001 counts, whatever the settings say: AP needs the whole curve.

    `training` holds the scenes that the model is set up on, and is by default `training_scenes(data)`.
    """
    from harness.conventions import settle
    from harness.detection import detector_for, run_notes, thresholding_first
    from harness.emulation import calibration_tiles, planned
    from harness.execution import Rounding, open_runner, planned_tiles
    from harness.loading import Loaded, model_of
    from workloads.scoring.run import detect_all, require_images

    how = how or Scoring()
    loaded = model if isinstance(model, Loaded) else model_of(model)
    settings, name = replace(how.settings, confidence=SCORING_CONFIDENCE), loaded.card.name
    loaded.card.require_detector()
    require_images(data)
    if loaded.card.class_names:  # before the long part
        to_dataset_classes([], loaded.card.class_names, data, name, how.rename)
    training = training or training_scenes(data)
    conventions = settle(loaded, settings, training, how.rename, how.bands)
    loaded = loaded.under(conventions)
    notes = list(filter(None, [conventions.note]))
    arithmetic = planned(loaded, how.precision, settings).arithmetic if how.precision else None
    precision = arithmetic.precision if arithmetic else loaded.precision
    if precision == "int8" != loaded.precision:
        notes += [*training.notes, f"Rounded as {arithmetic}. INT8 ranges come from the data set “{training.name}”."]
    tiles = planned_tiles(loaded.card, [sample.size_wh for sample in data.samples], settings)
    loaded = thresholding_first(loaded, tiles)
    ranges_from = calibration_tiles(loaded.card, training, settings, how.bands)  # read only if they are needed
    rounding = Rounding(arithmetic, ranges_from) if arithmetic else None
    runner = open_runner(loaded, how.backend, None, tiles, how.provider, rounding=rounding, offers_bytes=True)
    detector = detector_for(loaded, runner)
    results = detect_all(detector, data, settings, how.bands, notes=notes)
    found = [result.boxes for result in results]
    if not how.rename:
        check_numbering(found, detector.class_names, data, name)
    found, mismatches = to_dataset_classes(found, detector.class_names, data, name, how.rename)
    return _scored(data, found, notes + run_notes(loaded, runner, results) + mismatches, how, precision)


def _engine(target: Source, unit: str | None, precision: str | None) -> Engine:
    from harness.chips import chip_of
    from targets.chips.engine import Engine

    return Engine.of(chip_of(target), unit, precision)


def _scored(
    data: Dataset, found: list[Boxes], notes: list[str], how: Scoring, precision: str | None = None
) -> Evaluation:
    matching = Matching(data, found, how.protocol)
    if difficult := int(matching.difficult.sum()):
        notes = [*notes, f"Objects marked difficult count as neither found nor missed: {difficult:,} of them."]
    return Evaluation(
        **vars(scores_of(matching, how.small_px)),
        dataset=data,
        detections=found,
        precision=precision,
        notes=[*data.notes, *notes],
        matching=matching,
    )
