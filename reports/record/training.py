"""What training found: a paper's ablation, or a search for a detector."""

# ruff: noqa: RUF012 (pydantic copies mutable defaults)

from typing import Literal

from reports.record.figure import Figure, Record, Size


class VariantScore(Record):
    name: str
    subset: str
    images: int
    seeds: list[tuple[float, float]]
    images_seen: int
    extra_samples: int
    replay_rate: float | None
    map50: Figure
    map50_95: Figure
    by_class: dict[str, tuple[float, float]]


class Finding(Record):
    comparison: str
    subset: str
    metric: str
    measured: Figure
    seed_noise: float | None
    published: Figure | None
    finding: str


class AblationSheet(Record):
    paper: str
    dataset: str
    notes: list[str]
    variants: list[VariantScore]
    findings: list[Finding]


class DesignRow(Record):
    """One trained network. The paper's two are scored as the mean of their seeds."""

    name: str
    role: Literal["chosen", "candidate", "baseline", "paper"]
    description: str
    scale: float
    epochs: int
    fold_map50: float  # on the fold of the training images that made the choice
    map50: Figure  # this and the next are on the validation part, in the chip's arithmetic
    map50_95: Figure
    seeds: list[float]  # the mAP50 of each
    latency_ms: Figure  # of a whole scene
    energy_mj: Figure | None
    speed_up: float  # over the baseline
    fallback_kernels: int  # inside the network; box decoding is not counted


class DesignSheet(Record):
    """A search for a detector."""

    dataset: str
    target: str
    setting: str
    scene_wh: Size
    aim: str
    met: bool  # on the validation part
    priced: int
    epochs: int  # of a whole run
    training_minutes: float
    rows: list[DesignRow]  # the chosen one, the baseline, the paper's other network, then the rest, fastest first
    map50_gain: Figure  # the chosen one's over the baseline, with a paired interval
    notes: list[str] = []
