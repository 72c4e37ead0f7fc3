"""The results record, which is `results.json`. A change that old files do not fit needs a new format."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

FORMAT = 1
Grade = Literal["measured", "calibrated", "proxy", "datasheet", "published"]
Outcome = Literal["pass", "too close", "unknown", "fail"]  # best first
Size = tuple[int, int]
Limit = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


class Figure(Record):
    """A number, its evidence, and its 90% interval where it has one."""

    value: float
    grade: Grade
    low: float | None = None
    high: float | None = None

    @property
    def span(self) -> tuple[float, float]:
        return self.value if self.low is None else self.low, self.value if self.high is None else self.high

    def times(self, factor: float) -> "Figure":
        low, high = (None if end is None else end * factor for end in (self.low, self.high))
        return Figure(value=self.value * factor, grade=self.grade, low=low, high=high)


class Budget(Record):
    latency_ms: Limit | None = None
    power_w: Limit | None = None
    energy_mj: Limit | None = None
    memory_mb: Limit | None = None
    map50: Share | None = None  # at least
    map50_95: Share | None = None


class Check(Record):
    limit: str
    allowed: float
    outcome: Outcome
    margin: float | None  # room to spare, as a share of the limit; None where the figure is unknown


class Verdict(Record):
    outcome: Outcome
    checks: list[Check]  # the one that binds is first


class Accuracy(Record):
    dataset: str
    protocol: str
    map50: Figure
    map50_95: Figure


class StageTime(Record):
    name: str
    unit: str
    busy_ms: float
    grade: Grade


class Candidate(Record):
    workload: str = ""
    model: str
    target: str
    unit: str = ""
    precision: str = ""
    power_mode: str = ""
    tile_limit_wh: Size | None = None  # as asked for; the plan may use smaller tiles
    tile_wh: Size | None = None
    scene_wh: Size | None = None  # None for one inference
    tiles: int = 1
    batch: int = 1
    instances: int = 1
    latency_ms: Figure
    network_ms: float | None = None
    binds: str = ""
    stages: list[StageTime] = []
    extrapolates: list[str] = []
    energy_mj: Figure | None = None
    power_w: Figure | None = None
    memory_mb: Figure | None = None
    capacity_mb: float | None = None
    accuracy: Accuracy | None = None
    energy_wh_per_orbit: Figure | None = None
    verdict: Verdict | None = None
    on_front: bool = False  # of accuracy against latency, over all chips
    on_chip_front: bool = False

    @property
    def setting(self) -> str:
        mode = "" if self.power_mode == "default" else self.power_mode
        return " ".join(filter(None, [self.unit, self.precision, mode]))


class Orbit(Record):
    period_s: float
    ground_speed_km_per_s: float
    scene_interval_ms: float
    scenes_per_orbit: float
    pixel_bytes_per_orbit: float
    detection_bytes_per_orbit: float


class Workload(Record):
    name: str
    notes: list[str] = []
    budget: Budget = Budget()
    orbit: Orbit | None = None
    baseline: str = ""  # the model that the others' gains are counted from

    @property
    def scene_interval_ms(self) -> float | None:
        return self.orbit.scene_interval_ms if self.orbit else None


class Layer(Record):
    name: str
    ms: float
    macs: float
    bytes: float
    bound: Literal["compute", "memory", "launch", "fallback"]


class ChipSheet(Record):
    """A chip's facts, and one candidate on it in detail."""

    name: str
    title: str
    heritage: str
    example: Candidate
    peak_gmacs_per_s: float
    dram_gb_per_s: float
    layers: list[Layer]
    timeline: list[tuple[str, int, float, float]]  # stage, instance, start and end in milliseconds
    sources: dict[str, str]


class Gain(Record):
    """The lightweight model against the original, on the tiled paper's scene."""

    target: str
    setting: str
    network_ms: tuple[float, float]  # original and lightweight, with raw heads
    scene_ms: tuple[Figure, Figure]  # with box decoding and the CPU's stages
    gain_ms: Figure
    gain_on_paper_ms: Figure  # the same ratio, applied to the paper's time for the lightweight model
    by_block_ms: dict[str, tuple[float, float]]


class Claim(Record):
    paper: str
    scene: str
    lighter_ms: Figure
    gain_ms: Figure
    gains: list[Gain]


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


class HeldOutError(Record):
    chip: str
    unit: str
    runtime: str
    models: int
    model_out: float | None
    family_out: float | None
    flops_plus_constant: float | None
    roofline: float | None
    inside_interval: int | None
    points_ms: list[tuple[float, float | None]]  # measured, and predicted with that model left out


class Picture(Record):
    caption: str
    jpeg_base64: Annotated[str, Field(pattern=r"^[A-Za-z0-9+/=]*$")]


class Failure(Record):
    job: str
    message: str


class Results(Record):
    format: Literal[1] = 1
    title: str
    workloads: list[Workload]
    candidates: list[Candidate]
    skipped: list[str] = []  # combinations that a chip does not have
    failures: list[Failure] = []
    chips: list[ChipSheet] = []
    claim: Claim | None = None
    ablations: list[AblationSheet] = []
    validation: list[HeldOutError] = []
    pictures: list[Picture] = []
    provenance: dict[str, str] = {}

    def of(self, workload: Workload) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.workload == workload.name]
