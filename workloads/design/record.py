"""What a search trained and scored, which is `design.json`. It holds no price, so a better fit cannot make it stale."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter

from workloads.files import read_json, validated
from workloads.models.family import Member
from workloads.outputs import mark
from workloads.papers.ablation import RESULTS, Estimate

SHIPPED = RESULTS / "designs"


class Deployed(BaseModel):
    """The first seed's scores in one arithmetic. Recall and false alarms are at a confidence of 0.25."""

    map50: Estimate
    map50_95: Estimate
    recall: Estimate
    false_alarms_per_km2: Estimate | None  # None where the ground resolution is unknown


class Trained(BaseModel):
    name: str
    role: Literal["chosen", "candidate", "baseline", "paper"]
    member: Member
    tile_wh: tuple[int, int]
    epochs: int
    teacher: str = ""
    fold_map50: float  # in the chip's arithmetic for the finalists, and otherwise in FP32
    map50: Estimate  # this and the rest are on the validation part, in the chip's arithmetic
    map50_95: Estimate
    seeds: list[float]
    deployed: dict[str, Deployed] = {}  # by the name of the arithmetic


class Chip(BaseModel):
    target: str
    unit: str
    precision: str
    power_mode: str


class Design(BaseModel):
    format: Literal[1] = 1
    generator: str = mark("design")
    dataset: str
    gsd_m: float | None
    class_count: int
    scene_wh: tuple[int, int]
    objects_per_scene: float
    chip: Chip
    profile: str
    recipe: dict[str, Any]
    aim: str
    met: bool
    priced: int
    training_minutes: float
    trained: list[Trained]
    map50_gain: Estimate  # of the chosen one over the baseline, paired by scene
    notes: list[str] = []


def read_design(path: Path) -> Design:
    return validated(TypeAdapter(Design), read_json(path), path)
