"""`evaluate`: whole-scene accuracy of a model, or of saved detections."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.inputs import InputError, Source
from workloads.boxes import Boxes
from workloads.data.dataset import Dataset, class_key
from workloads.data.detections import read_detections
from workloads.data.load import load_dataset
from workloads.detection.plan import SCORING_CONFIDENCE, Settings
from workloads.scoring.classes import to_dataset_classes
from workloads.scoring.coco import score_coco
from workloads.scoring.dota import score_dota
from workloads.scoring.operating import OperatingPoint, operating_point
from workloads.scoring.scores import Protocol, Scores

if TYPE_CHECKING:
    from harness.execution import Backend


@dataclass(frozen=True)
class Evaluation(Scores):
    dataset: Dataset = field(kw_only=True, repr=False)
    detections: list[Boxes] = field(kw_only=True, repr=False)  # by image, in the data set's classes
    precision: str | None = field(kw_only=True)  # None for saved detections
    notes: list[str] = field(kw_only=True)

    def at_threshold(self, confidence: float = 0.25, gsd_m: float | None = None) -> OperatingPoint:
        return operating_point(self.dataset, self.detections, self.protocol, confidence, gsd_m)

    def as_json(self, confidence: float = 0.25, gsd_m: float | None = None) -> dict[str, Any]:
        def named(table: Mapping[str, tuple[float, float]]) -> dict[str, dict[str, float]]:
            return {name: {"ap50": at50, "ap50_95": over_all} for name, (at50, over_all) in table.items()}

        return {
            "map50": self.map50,
            "map50_95": self.map50_95,
            "protocol": self.protocol,
            "evidence": "measured",
            "dataset": self.dataset.name,
            "images": len(self.dataset.samples),
            "precision": self.precision,
            "by_class": named(self.by_class),
            "by_size": named(self.by_size),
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
    calibration: Source | None = None,
    rename: Mapping[str, str] | None = None,
    small_px: float = 32,
    backend: "Backend" = "auto",
    bands: Sequence[int] | None = None,
    provider: str | None = None,
) -> Evaluation:
    """Every detection down to a confidence of 0.001 counts, whatever `settings` says: AP needs the whole curve."""
    if (model is None) == (detections is None):
        raise InputError("give either a model or a file of detections")
    data = dataset if isinstance(dataset, Dataset) else load_dataset(Path(dataset))
    notes: list[str] = []
    if model is None:
        if precision:
            raise InputError("a precision applies to a model, not to saved detections")
        found, names = read_detections(Path(str(detections)), data)
    else:
        from harness.detection import run_notes
        from harness.execution import at_precision, open_runner, planned_tiles
        from harness.loading import model_of
        from workloads.detection.pipeline import Detector
        from workloads.scoring.run import detect_all, require_images

        loaded, settings = model_of(model), replace(settings or Settings(), confidence=SCORING_CONFIDENCE)
        loaded.card.require_detector()
        require_images(data)
        if loaded.card.class_names:  # before the long part
            to_dataset_classes([], renamed(loaded.card.class_names, rename), data, str(model))
        ranges_from = load_dataset(Path(calibration), "train") if calibration else data
        deployed = at_precision(loaded, precision, ranges_from, settings, bands)
        precision = (precision or loaded.precision).lower()
        if precision == "int8" and deployed is not loaded:
            notes.append(f"INT8 ranges come from images of {ranges_from.name}.")
        tiles = planned_tiles(loaded.card, [sample.size_wh for sample in data.samples], settings)
        runner = open_runner(deployed, backend, None, tiles, provider)
        detector = Detector(loaded.card, runner.run, runner.lanes)
        results = detect_all(detector, data, settings, bands)
        found, names = [result.boxes for result in results], detector.class_names
        notes += run_notes(loaded, runner, results)
    found, mismatches = to_dataset_classes(found, renamed(names, rename), data, str(model or detections))
    scores = score_coco(data, found, small_px) if protocol == "coco" else score_dota(data, found, protocol, small_px)
    return Evaluation(**vars(scores), dataset=data, detections=found, precision=precision, notes=notes + mismatches)


def renamed(names: Sequence[str], rename: Mapping[str, str] | None) -> list[str]:
    pairs = {class_key(old): new for old, new in (rename or {}).items()}
    return [pairs.get(class_key(name), name) for name in names]
