"""What training found: a paper's ablation, or a search for a detector."""

# ruff: noqa: RUF012 (pydantic copies mutable defaults)

from reports.record.figure import Figure, Record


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


class DesignSheet(Record):
    """A search for a detector. The networks that it trained are candidates of the workload that it names."""

    workload: str
    notes: list[str] = []
