"""The family's members on one chip, and a search's results priced for a report. None of this needs torch."""

from dataclasses import dataclass

from harness.chips import chip_of
from harness.grading import candidate_of
from harness.inputs import Size
from harness.loading import Loaded
from harness.prediction import Prediction, Request, SceneSpec, predict
from reports.record import Figure
from reports.record.training import DesignRow, DesignSheet
from targets.chips.engine import Engine
from workloads.design.record import SHIPPED, Design, Trained, read_design
from workloads.detection.plan import Settings
from workloads.models.card import ModelCard
from workloads.models.family import Member
from workloads.models.outline import outline
from workloads.papers.ablation import Estimate

_ROLES = ("chosen", "baseline", "paper", "candidate")


def weight_free(member: Member, class_count: int, tile_wh: Size) -> Loaded:
    names = tuple(map(str, range(class_count)))
    card = ModelCard(member.name, names, has_weights=False, usual_wh=tile_wh, scale=member.scale)
    return Loaded(card, outline(member, class_count))


@dataclass(frozen=True)
class Pricing:
    engine: Engine
    scene_wh: Size
    objects: float
    class_count: int

    def predict(self, member: Member, tile_wh: Size) -> Prediction:
        """A whole scene, on all of the unit's engines, cut as `detect` cuts it."""
        model = weight_free(member, self.class_count, tile_wh)
        scene = SceneSpec(self.scene_wh, Settings(), self.objects)
        return predict(Request(model, self.engine, scene=scene, instances=self.engine.unit.engines))


def fallback_kernels(prediction: Prediction) -> int:
    """Those of the network itself that its unit cannot run."""
    planned = prediction.inference.plan
    return sum(kernel.unit != planned.unit and not kernel.decoding for kernel in planned.kernels)


def sheet_of(design: Design, engine: Engine | None = None) -> DesignSheet:
    chip = design.chip
    engine = engine or Engine.of(chip_of(chip.target), chip.unit, chip.precision, chip.power_mode)
    pricing = Pricing(engine, design.scene_wh, design.objects_per_scene, design.class_count)
    rows = [_row(trained, pricing.predict(trained.member, trained.tile_wh)) for trained in design.trained]
    rows.sort(key=lambda row: (_ROLES.index(row.role), row.latency_ms.value))
    for row in rows:
        row.speed_up = rows[1].latency_ms.value / row.latency_ms.value
    return DesignSheet(
        **design.model_dump(include={"dataset", "scene_wh", "aim", "met", "priced", "training_minutes", "notes"}),
        target=engine.chip.title or engine.chip.name,
        setting=f"{engine.unit_name} {engine.precision}",
        epochs=design.recipe["epochs"],
        rows=rows,
        map50_gain=_measured(design.map50_gain),
    )


def shipped_sheets() -> list[DesignSheet]:
    return [sheet_of(read_design(path)) for path in sorted(SHIPPED.glob("*.json"), key=lambda path: path.stem)]


def _row(trained: Trained, prediction: Prediction) -> DesignRow:
    candidate = candidate_of(prediction)
    return DesignRow(
        **trained.model_dump(include={"name", "role", "epochs", "fold_map50", "seeds"}),
        description=str(trained.member) + f", taught by {trained.teacher}" * bool(trained.teacher),
        scale=trained.member.scale,
        map50=_measured(trained.map50),
        map50_95=_measured(trained.map50_95),
        latency_ms=candidate.latency_ms,
        energy_mj=candidate.energy_mj,
        speed_up=1,
        fallback_kernels=fallback_kernels(prediction),
    )


def _measured(estimate: Estimate) -> Figure:
    return Figure(**estimate.model_dump(), grade="measured")
