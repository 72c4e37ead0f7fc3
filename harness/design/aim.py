"""What a search is for: the default aim or a study's, and the members that could meet it."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from harness.design_pricing import Pricing, fallback_kernels
from harness.grading import candidate_of
from harness.inputs import InputError, Size
from harness.studies.ledger import Flight
from harness.studies.scenes import Scene
from harness.studies.spec import WorkloadSpec, read_study
from harness.studies.subjects import Topic
from reports.record import REQUIREMENTS, Candidate
from reports.verdict import judge
from reports.wording import binding
from targets.chips.engine import Engine
from targets.errors import TargetError
from workloads.data.dataset import Dataset
from workloads.design.choice import Priced
from workloads.design.space import members
from workloads.detection.tiling import default_overlap_px
from workloads.imagery.camera import Camera
from workloads.models.family import Activation, Member, card_of
from workloads.progress import progress

Cost = Literal["time", "energy"]
# These limits depend on what the trained model finds, so they cannot rule a member out beforehand.
_JUDGED_LATER = {"downlink_gb_per_day", *(key for key, need in REQUIREMENTS.items() if not need.resource)}


@dataclass(frozen=True)
class Aim:
    cost: Cost = "time"
    study: WorkloadSpec = field(default_factory=WorkloadSpec)

    @classmethod
    def of(cls, cost: Cost, study: Path | None) -> Aim:
        if study is None:
            return cls(cost)
        spec, *others = read_study(study).each_workload({})
        if others or not spec.judged:
            raise InputError(f"{study}: to aim a design, a study needs one workload, with a budget or a mission")
        return cls(cost, spec)

    @property
    def map50(self) -> float | None:
        """To be reached. None stands for the baseline's, and infinity for as much as the budget allows."""
        stated = self.study.budget.map50
        return math.inf if stated is None and self.study.judged else stated

    @property
    def camera(self) -> Camera | None:
        if not (mission := self.study.mission):
            return None
        return Camera(mission.gsd_m, mission.mtf, mission.snr, mission.bit_depth, mission.single_band)

    def pricing(self, data: Dataset, engine: Engine) -> Pricing:
        """For the study's scene, or else for one like the data's."""
        size_wh = Scene(self.study, Topic([], data.usual_wh, 0)).size_wh
        objects = data.objects_per_scene * math.prod(size_wh) / math.prod(data.usual_wh)
        return Pricing(engine, size_wh, Scene(self.study, Topic([], size_wh, objects)).objects, len(data.class_names))

    def __str__(self) -> str:
        best = "fastest" if self.cost == "time" else "most frugal"
        if self.map50 is None:
            return f"the {best} detector that is no less accurate than yolov5s-lite under the same training"
        if self.map50 == math.inf:
            return "the most accurate detector within the study's limits on resources"
        return f"the {best} detector with an mAP50 of {self.map50:g} within the study's limits on resources"

    def notes(self) -> list[str]:
        left = sorted((self.study.budget.limits.keys() & _JUDGED_LATER) - {"map50"})
        return [f"The search did not aim at {', '.join(left)}. Run the study on the model to judge it."] * bool(left)

    def priced(self, member: Member, tile_wh: Size, pricing: Pricing) -> tuple[Priced, Candidate, int]:
        """With its figures, and the number of its kernels that the unit cannot run."""
        prediction = pricing.predict(member, tile_wh)
        candidate = candidate_of(prediction)
        cost = candidate.latency_ms if self.cost == "time" else candidate.energy_mj
        if cost is None:
            raise InputError(f"{candidate.target}: its file gives no power, so designs can only be ranked by time")
        pixels = candidate.tiles * math.prod(candidate.tile_wh or tile_wh)
        if self.study.mission:
            flight = Flight(self.study.mission, self.study.budget, pricing.scene_wh, pricing.objects)
            flight.fly(candidate, math.ceil(default_overlap_px(tile_wh) / member.scale), None)
        return Priced(member, cost.span[1], prediction.macs / pixels), candidate, fallback_kernels(prediction)

    def eligible(self, data: Dataset, pricing: Pricing) -> tuple[list[Priced], int]:
        """The members that run wholly on the unit and pass the limits, and how many were priced."""
        budget = self.study.budget.model_copy(update=dict.fromkeys(_JUDGED_LATER))
        family, found = list(members(data, get_args(Activation))), []
        nearest = math.inf, "none runs wholly on it"
        with progress("Pricing the family", len(family)) as bar:
            for member in family:
                bar.advance()
                try:
                    priced, candidate, away = self.priced(member, card_of(member, (), data.usual_wh).usual_wh, pricing)
                except TargetError as error:  # the unit cannot take it at all
                    nearest = min(nearest, (math.inf, str(error)))
                    continue
                if away:
                    continue
                verdict = judge(candidate, budget, candidate.ledger.scene_interval_ms if candidate.ledger else None)
                if not verdict or verdict.outcome == "pass":
                    found.append(priced)
                else:
                    nearest = min(nearest, (priced.cost, f"the cheapest misses on {binding(verdict)}"))
        if not found:
            raise InputError(f"no network of the family fits {pricing.engine.chip.name}: {nearest[1]}")
        return found, len(family)
