"""A study's jobs. Each is a small value that can be sent to a worker, and returns JSON."""

import base64
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from harness.grading import candidate_of
from harness.inputs import Size
from harness.loading import model_of
from harness.prediction import Prediction, SceneSpec, predict_scene
from reports.record import Accuracy, Candidate, Figure, Picture, Record
from targets.chips.engine import Engine
from targets.chips.spec import Chip
from workloads.detection.counts import count_work
from workloads.detection.plan import Settings
from workloads.models.catalog import SAMPLE
from workloads.scoring.scores import Protocol

if TYPE_CHECKING:
    from harness.evaluation import Evaluation
    from workloads.boxes import Boxes
    from workloads.imagery.scene import Scene

Setting = tuple[str, str, str]  # unit, precision, power mode
_PICTURE_PX = 1100


class Predicted(Record):
    candidates: list[Candidate]


class Scored(Record):
    accuracy: Accuracy | None
    notes: list[str]
    picture: Picture | None


@dataclass(frozen=True)
class PredictJob:
    """One model and tile size on one chip, in each setting, with the best batch and instances for each."""

    key: str
    title: str
    model: str
    classes: int | None
    chip: Chip = field(repr=False)
    settings: tuple[Setting, ...]
    scene: SceneSpec
    batches: tuple[int, ...]
    instances: tuple[int, ...]
    memory_mb: float | None

    def __call__(self) -> bytes:
        return (
            Predicted(candidates=[candidate_of(self.best(setting)) for setting in self.settings])
            .model_dump_json()
            .encode()
        )

    def best(self, setting: Setting) -> Prediction:
        """Of those that fit the memory, the one whose interval ends lowest."""
        model, engine = model_of(self.model, self.classes), Engine.of(self.chip, *setting)
        tiles = count_work(model.card, self.scene.size_wh, self.scene.settings).tiles
        limit_mb = min(self.memory_mb or math.inf, self.chip.memory_mb or math.inf)
        options = []
        for batch in sorted({min(batch, tiles) for batch in self.batches}):
            counts = sorted({min(count, math.ceil(tiles / batch)) for count in self.instances})
            options += predict_scene(model, engine, self.scene, batch, counts)
        return min(options, key=lambda option: (max(option.memory_mb, limit_mb), option.latency_high_ms))


@dataclass(frozen=True)
class ScoreJob:
    key: str
    title: str
    model: str
    data: Path
    settings: Settings
    precision: str
    protocol: Protocol
    rename: dict[str, str]
    bands: tuple[int, ...]
    picture: bool

    def __call__(self) -> bytes:
        from harness.evaluation import evaluate
        from workloads.imagery.scene import open_scene

        # One back end always, so that a cluster's scores are this machine's.
        found = evaluate(
            self.data,
            self.model,
            self.settings,
            protocol=self.protocol,
            precision=self.precision,
            rename=self.rename,
            bands=self.bands or None,
            backend="onnxruntime",
        )
        data, picture = found.dataset, None
        if self.picture:
            sample, boxes = max(zip(data.samples, found.detections, strict=True), key=lambda pair: len(pair[0].boxes))
            with open_scene(sample.image, self.bands or None) as scene:
                jpeg = _jpeg(scene, boxes[boxes.scores >= Settings.confidence], data.class_names)
            picture = Picture(
                caption=f"{Path(self.model).name} in {self.precision} on {sample.image.name}",
                jpeg_base64=jpeg,
            )
        notes = [note.replace(self.model, Path(self.model).name) for note in found.notes]
        return Scored(accuracy=accuracy_of(found), notes=notes, picture=picture).model_dump_json().encode()


@dataclass(frozen=True)
class SampleJob:
    key: str
    title: str = "the sample picture"
    size_wh: Size = (1088, 608)

    def __call__(self) -> bytes:
        from harness.detection import detect
        from workloads.data.synthetic import generate
        from workloads.imagery.scene import ArrayScene

        ((_, rgb, _),) = generate("overhead", 1, self.size_wh)
        found = detect(SAMPLE, rgb, backend="onnxruntime")
        jpeg = _jpeg(ArrayScene(rgb), found.found[0].boxes, found.class_names)
        picture = Picture(
            caption="The sample model on a generated scene, which is a drawing and not imagery",
            jpeg_base64=jpeg,
        )
        return Scored(accuracy=None, notes=[], picture=picture).model_dump_json().encode()


def accuracy_of(found: "Evaluation") -> Accuracy:
    from workloads.scoring.bootstrap import score_intervals

    ranges = score_intervals(found.dataset, found.detections, found.protocol)
    at50, over_all = (
        Figure(value=value, grade="measured", low=ends and min(ends[0], value), high=ends and max(ends[1], value))
        for value, ends in zip((found.map50, found.map50_95), ranges, strict=True)
    )
    return Accuracy(dataset=found.dataset.name, protocol=found.protocol, map50=at50, map50_95=over_all)


def _jpeg(scene: "Scene", boxes: "Boxes", names: tuple[str, ...]) -> str:
    from workloads.imagery.draw import draw
    from workloads.imagery.scene import encoded

    return base64.b64encode(encoded(draw(scene, boxes, names, _PICTURE_PX), ".jpg")).decode()
