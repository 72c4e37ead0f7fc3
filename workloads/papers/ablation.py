"""The record of an ablation, and the ones that ship."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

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
    subset: Literal["all", "small"] = "all"
    images: int
    map50: Estimate
    map50_95: Estimate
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
            return "within noise"
        if self.published is None:
            return "higher" if self.measured.value > 0 else "lower"
        return (
            "same direction as the paper"
            if self.measured.value * self.published > 0
            else "contradicts the paper"
        )


class Ablation(BaseModel):
    format: Literal[1] = 1
    paper: Literal["tiled-targets", "space-objects"]
    dataset: str
    class_count: int
    profile: str
    recipe: dict[str, Any]
    input_wh: tuple[int, int]  # the largest network input when scoring
    scene_wh: tuple[int, int]  # the commonest image size
    training_minutes: float
    device: str
    variants: list[Variant]
    differences: list[Difference]
    notes: list[str] = []


def shipped_ablations() -> list[Ablation]:
    return [Ablation.model_validate_json(path.read_bytes()) for path in sorted(RESULTS.glob("*.json"))]
