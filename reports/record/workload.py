"""One question of a study, and its answer. Candidates are named by their `id`."""

# ruff: noqa: RUF012 (pydantic copies mutable defaults)

from typing import Literal

from reports.record.budget import Budget, Mission
from reports.record.candidate import Accuracy, Candidate, Outcome
from reports.record.figure import Figure, Record, Size

Value = str | int | float | list[str] | list[float] | None


class Orbit(Record):
    """What the mission asks of any candidate."""

    period_s: float
    ground_speed_km_per_s: float
    scene_interval_ms: float
    scenes_per_orbit: float
    pixel_bytes_per_orbit: float
    detection_bytes_per_orbit: float
    lines_per_s: float | None = None  # needed; this and the rest are None in results of format 1
    swath_km: float | None = None
    km2_per_day: float | None = None
    objects_per_km2: float | None = None
    pixels_gb_per_day: float | None = None  # if every pixel were sent down


class Resolution(Record):
    """One point of the curve of accuracy against ground resolution, which is `accuracy.gsd_m`."""

    model: str
    scale: float
    accuracy: Accuracy


class ObjectSize(Record):
    """Of one class: the median of its boxes' longer sides."""

    name: str
    objects: int
    metres: float | None
    pixels: float  # through the mission's camera


class Reload(Record):
    """How often the chosen candidate's weights must be read in again."""

    upsets_per_day: float
    harmful_share: Figure | None  # of single flips; None where it was not measured, and every flip counts as harmful
    interval_h: Figure  # plan on its low end


class Shortfall(Record):
    """A limit that the nearest candidate does not pass."""

    limit: str
    passing: int  # candidates that pass this limit, whatever the others say
    best: int | None  # the candidate that does best against this limit; None if no candidate has the figure
    change: str = ""  # one that was tried and meets this limit, where no remedy meets them all


class Edit(Record):
    table: Literal["", "mission", "budget"]
    key: str
    old: Value  # None where the study does not set it
    new: Value
    line: str  # as it is to stand in that table of the study file, such as `duty = 0.21`


class Remedy(Record):
    """The study was run again with these edits, and `candidate` passed."""

    text: str
    edits: list[Edit]
    candidate: Candidate


class NextStep(Record):
    """What would settle an uncertain verdict."""

    text: str
    limits: list[str]
    target: str = ""  # the board, where one is needed
    commands: list[str] = []  # quoted for a POSIX shell


class Decision(Record):
    outcome: Outcome | None  # the choice's; None where there was nothing to judge by
    choice: int  # where nothing passes, the nearest miss
    runner_up: int | None = None  # the best on another chip, or with one chip the next best
    lost_on: Literal["verdict", "accuracy", "evidence", "energy", "latency", "nothing"] | None = None
    why: str = ""  # the same in a sentence, which starts "It"
    by_chip: list[int] = []  # each chip's best, best first
    counts: dict[Outcome, int] = {}
    shortfalls: list[Shortfall] = []
    remedies: list[Remedy] = []  # smallest first
    next_steps: list[NextStep] = []

    @property
    def is_uncertain(self) -> bool:
        return self.outcome in ("too close", "unknown")


class Workload(Record):
    name: str
    notes: list[str] = []
    budget: Budget = Budget()
    mission: Mission | None = None
    orbit: Orbit | None = None
    scene_wh: Size | None = None
    confidence: float = 0.25  # the one threshold of recall and false alarms
    data_gsd_m: float | None = None
    accuracy_unknown: str = ""  # why, and what would settle it
    resolutions: list[Resolution] = []  # of the chosen model, finest first
    object_sizes: list[ObjectSize] = []
    reload: Reload | None = None
    decision: Decision | None = None  # None only where every job of the workload failed
    paper: Literal["tiled-targets", "space-objects", ""] = ""  # whose variants these are
    baseline: str = ""  # the model that the others' gains are counted from

    @property
    def scene_interval_ms(self) -> float | None:
        return self.orbit.scene_interval_ms if self.orbit else None
