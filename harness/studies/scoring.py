"""The job that scores one model in one arithmetic and tiling, for all the chips that share them."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from harness.cache import code_digest, digest
from harness.evaluation import Evaluation, Scoring, score_model
from harness.studies.imagery import View, library_versions
from harness.studies.subjects import Subject
from reports.record import Accuracy, Figure, Record
from reports.wording import size
from workloads.scoring.bootstrap import Spread, tied


class Scored(Record):
    accuracy: Accuracy
    spread: Spread
    notes: list[str]

    def ties_with(self, other: Scored) -> bool:
        return tied(self.spread, other.spread)


@dataclass(frozen=True)
class ScoreJob:
    subject: Subject
    view: View = field(repr=False)
    how: Scoring
    confidence: float

    @cached_property
    def key(self) -> str:
        model = (self.subject.label, self.subject.identity)
        return digest(code_digest(), library_versions(), model, self.view.key, self.how, self.confidence)

    @property
    def title(self) -> str:
        settings = self.how.settings
        scale = f", scaled by {settings.scale:g}," * (settings.scale != 1)
        return f"scoring {self.subject.label} at {size(settings.tile_wh)}{scale} in {self.how.precision}"

    def __call__(self) -> bytes:
        # One back end always, so that a cluster's scores are this machine's.
        how = replace(self.how, backend="onnxruntime")
        found = score_model(self.subject.load(), self.view.scored, how, self.view.training)
        accuracy = accuracy_of(found, self.view.digest, self.confidence)
        accuracy.arithmetic = str(how.precision)
        return Scored(accuracy=accuracy, spread=found.spread, notes=found.notes).model_dump_json().encode()

    @staticmethod
    def read(result: bytes) -> Scored:
        return Scored.model_validate_json(result)


@dataclass(frozen=True)
class UpsetJob:
    """Gives the share of single flips that spoil a scene, for a model as it was scored."""

    scoring: ScoreJob
    flips: int = 100  # a few seconds; with none harmful, the interval ends at 3%

    @property
    def key(self) -> str:
        return digest(self.scoring.key, self.flips)

    @property
    def title(self) -> str:
        return f"flipping bits of {self.scoring.subject.label}"

    def __call__(self) -> bytes:
        from harness.radiation import try_upsets  # slow to load, and a cached study does not need it

        job = self.scoring
        found = try_upsets(job.subject.load(), job.view.scored, job.how, flips=self.flips, totals=())
        share = Figure(value=found.harmful_share, low=found.harmful_low, high=found.harmful_high, grade="measured")
        return share.model_dump_json().encode()


def accuracy_of(found: Evaluation, data_digest: str, confidence: float = 0.25) -> Accuracy:
    def measured(value: float, low: float | None, high: float | None) -> Figure:
        return Figure(value=value, low=low, high=high, grade="measured")

    point, camera = found.at_threshold(confidence), found.dataset.camera
    alarms = point.false_alarms_per_km2
    return Accuracy(
        dataset=found.dataset.name,
        protocol=found.protocol,
        map50=measured(**vars(found.spread.map50)),
        map50_95=measured(**vars(found.spread.map50_95)),
        recall=measured(point.recall, point.recall_low, point.recall_high),
        false_alarms_per_km2=None
        if alarms is None
        else measured(alarms, point.false_alarms_per_km2_low, point.false_alarms_per_km2_high),
        gsd_m=camera.gsd_m if camera else None,
        arithmetic=str(found.precision),
        data_digest=data_digest[:16],
    )
