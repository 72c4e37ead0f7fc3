"""The job that prices one model and tiling on one chip."""

import math
from dataclasses import dataclass, field
from functools import cached_property

from pydantic import TypeAdapter

from harness.cache import code_digest, digest
from harness.grading import candidate_of
from harness.prediction import Prediction, Request, SceneSpec, predict_each
from harness.studies.hardware import Hardware, Setting
from harness.studies.subjects import Subject
from reports.record import Candidate
from reports.wording import size
from targets.chips.engine import Engine
from workloads.detection.counts import count_work

CANDIDATES = TypeAdapter(list[Candidate])
SEARCHED_BATCHES = (1, 2, 4)


@dataclass(frozen=True)
class PriceJob:
    """Gives a candidate for each of the hardware's settings, with the best batch and instances for each."""

    subject: Subject
    hardware: Hardware = field(repr=False)
    scene: SceneSpec
    batches: tuple[int, ...]
    instances: tuple[int, ...]
    memory_mb: float  # the most that the budget leaves

    @cached_property
    def key(self) -> str:
        search = (self.hardware.settings, self.scene, self.batches, self.instances, self.memory_mb)
        return digest(code_digest(), self.subject.identity, self.hardware.digest, search)

    @property
    def title(self) -> str:
        tile_wh = self.scene.settings.tile_wh
        return f"predicting {self.subject.label} at {size(tile_wh)} on {self.hardware.chip.name}"

    def __call__(self) -> bytes:
        return CANDIDATES.dump_json([candidate_of(self.best(setting)) for setting in self.hardware.settings])

    def engine(self, setting: Setting) -> Engine:
        return Engine.of(self.hardware.chip, *setting)

    def fixed_batch(self, setting: Setting) -> int | None:
        """The only one at which the file runs there. Some units group images themselves, whatever the file says."""
        unit = self.engine(setting).unit
        return None if unit.kind == "dataflow" or unit.batch_align > 1 else self.subject.load().card.fixed_batch

    def best(self, setting: Setting) -> Prediction:
        """Of those that fit the memory, the one whose interval ends lowest."""
        model = self.subject.load()
        tiles = count_work(model.card, self.scene.size_wh, self.scene.settings).tiles
        batches = {min(batch, tiles) for batch in self.batches or SEARCHED_BATCHES}
        if not self.batches and (fixed := self.fixed_batch(setting)):
            batches = {fixed}
        options = []
        for batch in sorted(batches):
            counts = sorted({min(count, math.ceil(tiles / batch)) for count in self.instances})
            options += predict_each(Request(model, self.engine(setting), batch=batch, scene=self.scene), counts)
        return min(options, key=lambda option: (max(option.memory.high, self.memory_mb), option.latency.high))
