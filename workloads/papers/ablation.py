"""The record of an ablation, and the ones that ship."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter

from workloads.errors import WorkloadError
from workloads.files import read_json, validated

RESULTS = Path(__file__).with_name("results")
Pair = tuple[float, float]


class Estimate(BaseModel):
    """A mean over seeds, with the 90% interval of a bootstrap over scenes, which omits seed noise."""

    value: float
    low: float
    high: float


class Variant(BaseModel):
    name: str
    model: str
    scale: float = 1.0
    subset: Literal["all", "small"] = "all"
    images: int
    map50: Estimate
    map50_95: Estimate
    deployed: dict[str, tuple[Estimate, Estimate]] = {}  # both scores in FP16 and INT8
    seeds: list[Pair]
    by_class: dict[str, Pair]
    images_seen: int
    extra_samples: int
    replay_rate: float | None = None  # share of steps in which the small objects' loss was under τ
    bilateral: bool = False
    clahe: bool = False


class Difference(BaseModel):
    variant: str
    against: str
    subset: Literal["all", "small"] = "all"
    metric: Literal["map50", "map50_95"]
    measured: Estimate
    seed_noise: float | None  # the widest gap between seeds of either variant
    published: float | None

    @property
    def finding(self) -> str:
        if self.measured.low <= 0 <= self.measured.high or abs(self.measured.value) <= (self.seed_noise or 0):
            return "within noise" if self.published is None else "within noise, so not reproduced"
        caveat = ", on one seed" if self.seed_noise is None else ""
        if self.published is None:
            return ("higher" if self.measured.value > 0 else "lower") + caveat
        agrees = self.measured.value * self.published > 0
        return ("same direction as the paper" if agrees else "contradicts the paper") + caveat


class Ablation(BaseModel):
    format: Literal[1] = 1
    paper: Literal["tiled-targets", "space-objects"]
    dataset: str
    class_count: int
    profile: str
    recipe: dict[str, Any]
    input_wh: tuple[int, int]  # the largest network input when scoring
    scene_wh: tuple[int, int]  # the commonest image size
    objects_per_scene: float
    training_minutes: float
    device: str
    variants: list[Variant]
    differences: list[Difference]
    notes: list[str] = []


def read_ablation(name: str, folder: Path = Path()) -> Ablation:
    """One that ships, by its name, or the `ablation.json` of a `reproduce` run."""
    shipped = {path.stem: path for path in sorted(RESULTS.glob("*.json"))}
    path = shipped.get(name, folder / name)
    if not path.is_file():
        raise WorkloadError(f"{path}: no such ablation; these ship: {', '.join(shipped)}, published")
    return validated(TypeAdapter(Ablation), read_json(path), path)
