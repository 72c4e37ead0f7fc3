"""The values that say what a workload is about: its models, its imagery, and any scores known beforehand."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from harness.design_pricing import weight_free
from harness.inputs import InputError, Size
from harness.loading import Loaded, model_of
from reports.record import Accuracy, Figure
from workloads.imagery.enhance import Enhancement
from workloads.models.card import Conventions, Fit
from workloads.models.family import Member
from workloads.papers.ablation import Ablation, Estimate

if TYPE_CHECKING:
    from harness.studies.imagery import Imagery


@dataclass(frozen=True)
class Subject:
    """A model as a study uses it. It is small, so that it can be sent to a worker."""

    label: str
    model: str
    classes: int | None
    content: str  # the model's digest when the study began
    conventions: Conventions | None = None
    enhancement: Enhancement | None = None
    scale: float = 1.0
    scores: dict[str, Accuracy] = field(default_factory=dict)  # known beforehand, by arithmetic; "" for any
    designed: tuple[Member, int, Size] | None = None  # in place of `model`: a network, its classes and its tile

    @property
    def identity(self) -> tuple[object, ...]:
        return self.content, self.conventions

    def load(self) -> Loaded:
        if self.designed:
            return _outlined(*self.designed)
        return _loaded(self.model, self.classes, self.content, self.conventions)


_outlined = lru_cache(maxsize=32)(weight_free)


@lru_cache(maxsize=32)
def _loaded(name: str, classes: int | None, content: str, conventions: Conventions | None) -> Loaded:
    """A cached result must be of the bytes that its key names."""
    model = model_of(name, classes)
    if model.digest != content:
        raise InputError(f"{name}: changed while the study ran; run it again")
    return model.under(conventions) if conventions else model


@dataclass(frozen=True)
class Topic:
    subjects: list[Subject]
    scene_wh: Size
    objects: float  # in a scene of that size
    tile_wh: Size | None = None  # at which the known scores were obtained
    fit: Fit | None = None
    gsd_m: float | None = None  # of the imagery that the scores are from
    imagery: Imagery | None = None
    ablation: Ablation | None = None
    paper: Literal["tiled-targets", "space-objects", ""] = ""
    baseline: str = ""
    notes: tuple[str, ...] = ()
    screen: Subject | None = None


def beside(name: str, folder: Path) -> Path:
    return folder / Path(name).expanduser()


def located(name: str, folder: Path) -> str:
    """A file beside the study, or else the name as it is."""
    path = beside(name, folder)
    return str(path.absolute()) if path.is_file() else str(path) if path.suffix else name


def subject_of(label: str, model: str, classes: int | None = None) -> Subject:
    classes = None if classes is None or model_of(model).card.has_weights else classes
    return Subject(label, model, classes, model_of(model, classes).digest)


def measured(estimate: Estimate) -> Figure:
    return Figure(**estimate.model_dump(), grade="measured")
