"""One run of a workload: price every candidate, score each arithmetic once, pair the two, and judge."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from harness.inputs import InputError
from harness.jobs import Runner
from harness.prediction import SceneSpec
from harness.studies.hardware import Hardware, Setting, hardware_of
from harness.studies.ledger import Flight
from harness.studies.pricing import CANDIDATES, PriceJob
from harness.studies.scenes import Feed, Scene
from harness.studies.spec import WorkloadSpec
from harness.studies.subjects import Subject, Topic
from reports.decision import ranked, within_interval
from reports.record import Accuracy, Candidate, Verdict
from reports.verdict import judge, outcome_rank
from reports.wording import size
from targets.plan import plan
from workloads.detection.plan import Settings, plan_for

if TYPE_CHECKING:
    from harness.studies.scoring import Scored, ScoreJob

MAX_CANDIDATES = 200_000
_NEAR_CHIPS = 6


class Entry(NamedTuple):
    """A candidate, with what it came from."""

    candidate: Candidate
    job: PriceJob
    feed: Feed

    @property
    def setting(self) -> Setting:
        return Setting(self.candidate.unit, self.candidate.precision, self.candidate.power_mode)


@dataclass
class Trial:
    """Making one finds everything that the user can have got wrong, before any job runs."""

    spec: WorkloadSpec
    topic: Topic
    folder: Path
    only: Callable[[Subject, Hardware, Setting], bool] = lambda *_: True
    entries: list[Entry] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    scores: dict[str, Scored] = field(default_factory=dict)  # by their jobs' keys

    def __post_init__(self) -> None:
        spec, self.scene = self.spec, Scene(self.spec, self.topic)
        self.hardware = hardware_of(spec, self.folder)
        self.flight = spec.mission and Flight(spec.mission, spec.budget, self.scene.size_wh, self.scene.objects)
        settings = sum(len(each.settings) for each in self.hardware)
        count = len(self.topic.subjects) * (len(spec.tiles) or 1) * (len(spec.scales) or 1) * settings
        if not 0 < count <= MAX_CANDIDATES:
            raise InputError(f"{spec.name}: has {count:,} candidates; a workload needs 1 to {MAX_CANDIDATES:,}")
        self.skipped += [
            f"{each.chip.name} has none of the units, precisions and power modes of {spec.name}"
            for each in self.hardware
            if not each.settings
        ]
        self._jobs = [
            (job, feed)
            for subject in self.topic.subjects
            for feed in self.scene.feeds(subject)
            for job in self._pricing(subject, feed.priced, self.scene.objects)
        ]
        screen = self.topic.screen
        self._screening = list(self._pricing(screen, Settings(), 0)) if screen else []

    def _pricing(self, subject: Subject, settings: Settings, objects: float) -> Iterator[PriceJob]:
        spec = self.spec
        scene = SceneSpec(self.scene.size_wh, settings, objects, spec.compressed, subject.enhancement)
        tile_wh = plan_for(subject.load().card, scene.size_wh, settings).tile_wh
        for whole in self.hardware:
            hardware = whole.keeping(partial(self.only, subject, whole))
            able = hardware.taking(tile_wh)
            self.skipped += [
                f"{subject.label} at {size(tile_wh)} is past the input limit of {hardware.chip.name}'s {setting.unit}"
                for setting in hardware.settings
                if setting not in able.settings
            ]
            room_mb = min(spec.budget.memory_mb or math.inf, hardware.chip.memory_mb or math.inf)
            if able.settings:
                search = (tuple(spec.batches), tuple(spec.instances), room_mb * (1 - spec.budget.margin))
                yield PriceJob(subject, able, scene, *search)

    def run(self, runner: Runner, only_hopeful: bool = False) -> Trial:
        """With `only_hopeful`, a candidate that misses a limit on a resource is not scored unless that is free."""
        priced = runner.run([*(job for job, _ in self._jobs), *self._screening], "Predicting")
        screens = {
            (job.hardware.given, setting): screen
            for job in self._screening
            if job.key in priced
            for setting, screen in zip(job.hardware.settings, CANDIDATES.validate_json(priced[job.key]), strict=True)
        }
        self.entries = [
            entry
            for job, feed in self._jobs
            for candidate in CANDIDATES.validate_json(priced.get(job.key, b"[]"))
            if (job.hardware.given, (entry := Entry(candidate, job, feed)).setting) in screens or not self.topic.screen
        ]
        for entry in self.entries:
            candidate, subject = entry.candidate, entry.job.subject
            candidate.workload, candidate.model, candidate.scale = (
                self.spec.name,
                subject.label,
                entry.feed.priced.scale,
            )
            candidate.accuracy = _known_score(entry) if subject.scores and not self.scene.accuracy_unknown else None
            if self.flight:
                screen = screens.get((entry.job.hardware.given, entry.setting))
                self.flight.fly(candidate, entry.feed.overlap_px, screen)
        if self.scene.view:
            self._score(runner, only_hopeful)
        for entry in self.entries:
            if self.flight:
                self.flight.send(entry.candidate)
            entry.candidate.verdict = self._verdict(entry.candidate)
        return self

    def _score(self, runner: Runner, only_hopeful: bool) -> None:
        jobs = [(entry.candidate, job) for entry in self.entries if (job := self.score_job(entry))]
        wanted = [job for candidate, job in jobs if not only_hopeful or job.key in runner or self._hopeful(candidate)]
        by_key = {job.key: job for job in wanted}
        self.scores = {key: by_key[key].read(result) for key, result in runner.run(wanted, "Scoring").items()}
        for candidate, job in jobs:
            candidate.accuracy = self.scores[job.key].accuracy if job.key in self.scores else None

    def score_job(self, entry: Entry) -> ScoreJob | None:
        return self.scene.score_job(entry.job.subject, entry.feed, entry.job.engine(entry.setting))

    def _hopeful(self, candidate: Candidate) -> bool:
        verdict = self._verdict(candidate)
        return not verdict or all(check.outcome in ("pass", "unknown") for check in verdict.checks)

    def _verdict(self, candidate: Candidate) -> Verdict | None:
        return judge(candidate, self.spec.budget, candidate.ledger.scene_interval_ms if candidate.ledger else None)

    def tied(self, higher: Accuracy, lower: Accuracy) -> bool:
        one, other = (self._scored_by_accuracy.get(id(accuracy)) for accuracy in (higher, lower))
        return one.ties_with(other) if one and other else within_interval(higher, lower)

    @cached_property
    def _scored_by_accuracy(self) -> dict[int, Scored]:
        return {id(scored.accuracy): scored for scored in self.scores.values()}

    @cached_property
    def order(self) -> list[Entry]:
        """Best first."""
        entries = {id(entry.candidate): entry for entry in self.entries}
        return [entries[id(candidate)] for candidate in ranked((e.candidate for e in self.entries), self.tied)]

    def nearest(self, count: int | None = _NEAR_CHIPS) -> list[Entry]:
        """The best candidate of each of the best chips."""
        best: dict[str, Entry] = {}
        for entry in self.order:
            best.setdefault(entry.candidate.target, entry)
        return list(best.values())[:count]

    @property
    def passes(self) -> bool:
        return any(outcome_rank(entry.candidate) == 0 for entry in self.entries)


def _known_score(entry: Entry) -> Accuracy | None:
    """An ablation's INT8 scores have a scale for each channel, and say nothing of a coarser quantiser."""
    subject, engine = entry.job.subject, entry.job.engine(entry.setting)
    if subject.designed:
        return subject.scores.get(str(plan(subject.load().graph(entry.candidate.tile_wh), engine, "raw").arithmetic))
    quantiser = engine.unit.quantiser
    coarser = engine.precision == "int8" and (quantiser.weights, quantiser.scales) != ("channel", "free")
    return subject.scores.get("") or (None if coarser else subject.scores.get(engine.precision))
