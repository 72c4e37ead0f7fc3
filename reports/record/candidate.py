"""One model on one chip in one setting: its figures, and how they stand against the limits."""

# ruff: noqa: RUF012 (pydantic copies mutable defaults)

from typing import Any, Literal, Self

from pydantic import Field, computed_field, model_validator

from reports.record.budget import REQUIREMENTS, Requirement
from reports.record.figure import Figure, Grade, Record, Size

Outcome = Literal["pass", "too close", "unknown", "fail"]  # best first


class Check(Record):
    limit: str  # a key of REQUIREMENTS
    stated: float
    allowed: float  # what is left of `stated` after the budget's margin
    outcome: Outcome
    # Room to spare, as a share of `allowed`; None where the figure is unknown. It is from the better end of the
    # interval for a fail ("at least 12% over"), and otherwise from the worse end ("at least 30% to spare",
    # "up to 12% over").
    margin: float | None
    figure: Figure | None = Field(None, exclude=True)  # stored once, in the candidate's own field

    @property
    def requirement(self) -> Requirement:
        return REQUIREMENTS[self.limit]


class Verdict(Record):
    outcome: Outcome
    checks: list[Check]  # the one that binds is first

    @property
    def unmet(self) -> list[Check]:
        return [check for check in self.checks if check.outcome != "pass"]


class Accuracy(Record):
    dataset: str
    protocol: str
    map50: Figure
    map50_95: Figure
    recall: Figure | None = None  # this and the false alarms are at the workload's `confidence`
    false_alarms_per_km2: Figure | None = None
    gsd_m: float | None = None  # of the imagery that the model was given
    arithmetic: str = ""
    data_digest: str = ""


class StageTime(Record):
    name: str
    unit: str
    busy_ms: float
    grade: Grade


class Ledger(Record):
    """A candidate's orbit. Its average power, downlink and radiator are budget keys, so the candidate has those."""

    scene_interval_ms: float  # the time that it has for a scene, less the overlap along the track
    scenes_per_orbit: float
    lines_per_s: Figure  # sustained, under a clear sky
    overlap_lines: int
    buffer_mb: Figure  # the most that waits; it grows through a pass if the candidate does not keep up
    screen_ms: Figure | None = None  # the part of the latency that the screen takes
    mean_latency_ms: float  # over clear and cloudy scenes
    left_on_w: Figure | None = None  # average power, idling between passes
    switched_off_w: Figure | None = None
    greatest_duty: float | None = None  # that passes the orbit's limits; 0 if none does, None if unknown
    detections_per_day: float = 0
    peak_radiator_m2: float | None = None  # to shed the peak power, with no help from thermal mass
    upsets_per_day: float | None = None  # in the weights


class Candidate(Record):
    id: int | None = None  # its place in the results' candidates
    workload: str = ""
    model: str
    target: str
    based_on: str = ""  # the chip that a calibrated file was made from
    unit: str = ""
    precision: str = ""
    power_mode: str = ""
    tile_limit_wh: Size | None = None  # as asked for; the plan may use smaller tiles
    tile_wh: Size | None = None
    scene_wh: Size | None = None  # None for one inference
    scale: float = 1.0  # by which the scene is resized before it is cut into tiles
    tiles: int = 1
    batch: int = 1
    instances: int = 1
    latency_ms: Figure
    network_ms: float | None = None
    binds: str = ""
    stages: list[StageTime] = []  # past 1,000 candidates, only those that the decision names keep this and `ledger`
    extrapolates: list[str] = []
    energy_mj: Figure | None = None
    power_w: Figure | None = None  # at peak
    mean_power_w: Figure | None = None  # while working
    idle_w: Figure | None = None
    startup_ms: Figure | None = None  # from power-on to ready
    memory_mb: Figure | None = None
    capacity_mb: float | None = None
    capacity_assumed: bool = False
    weight_bytes: int | None = None
    accuracy: Accuracy | None = None
    average_power_w: Figure | None = None  # over an orbit; also the heat to shed
    energy_wh_per_orbit: Figure | None = None
    downlink_gb_per_day: Figure | None = None
    radiator_m2: Figure | None = None
    ledger: Ledger | None = None
    verdict: Verdict | None = None
    on_front: bool = False  # of accuracy against latency, over all chips
    on_chip_front: bool = False

    @computed_field  # type: ignore[prop-decorator]
    @property
    def map50(self) -> Figure | None:
        return self.accuracy.map50 if self.accuracy else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def map50_95(self) -> Figure | None:
        return self.accuracy.map50_95 if self.accuracy else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def recall(self) -> Figure | None:
        return self.accuracy.recall if self.accuracy else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def false_alarms_per_km2(self) -> Figure | None:
        return self.accuracy.false_alarms_per_km2 if self.accuracy else None

    @property
    def setting(self) -> str:
        mode = "" if self.power_mode == "default" else self.power_mode
        return " ".join(filter(None, [self.unit, self.precision, mode]))

    def figure(self, limit: str) -> Figure | None:
        """The figure that a key of REQUIREMENTS judges."""
        found: Figure | None = getattr(self, REQUIREMENTS[limit].field)
        return found

    @model_validator(mode="before")
    @classmethod
    def _without_copies(cls, given: Any) -> Any:
        if isinstance(given, dict) and "map50" in given:
            return {key: value for key, value in given.items() if key not in cls.model_computed_fields}
        return given

    @model_validator(mode="after")
    def _with_figures(self) -> Self:
        for check in self.verdict.checks if self.verdict else ():
            if check.limit not in REQUIREMENTS:
                raise ValueError(f"a check is of an unknown limit, {check.limit!r}")
            check.figure = self.figure(check.limit)
        return self
