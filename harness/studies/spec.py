"""The study file."""

from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import tomli_w
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PrivateAttr

from harness.inputs import InputError, Size, size_of
from reports.record import Budget, Mission
from reports.record.budget import Amount, Count, Lower, Number, Pixels, Resolution, Share
from workloads.files import explained, read_text, read_toml
from workloads.models.card import Fit
from workloads.scoring.scores import Protocol

PAPERS = Path(__file__).with_name("papers.toml")
T = TypeVar("T")
Several = Annotated[
    list[T], BeforeValidator(lambda value: value if isinstance(value, list) else [value]), Field(min_length=1)
]
Sized = Annotated[Size, BeforeValidator(size_of)]


class WorkloadSpec(BaseModel):
    """An empty list leaves the choice to the search."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    name: str = ""
    models: Several[str] = []
    variants: str = ""  # an ablation, whose variants and scores take the place of models and data
    classes: Count | None = None
    data: str = ""
    data_gsd_m: Resolution | None = None
    protocol: Annotated[Protocol, Lower] = "coco"
    confidence: Annotated[Share, Field(ge=0.001)] = 0.25
    rename: dict[str, str] = {}
    bands: Several[Count] = []
    pictures: bool = False
    scene: Sized | None = None
    tiles: Several[Sized] = []
    scales: Several[Annotated[Number, Field(ge=0.01, le=16)]] = []
    overlap: Pixels | None = None
    fit: Annotated[Fit, Lower] | None = None
    objects: Amount | None = None
    compressed: bool = False
    targets: Several[str] = []
    units: Several[str] = []
    precisions: Several[str] = []
    power_modes: Several[str] = []
    batches: Several[Count] = []
    instances: Several[Count] = [1, 2]
    budget: Budget = Budget()
    mission: Mission | None = None

    @property
    def judged(self) -> bool:
        return bool(self.budget.limits or self.mission)


class Study(WorkloadSpec):
    """Its own keys are its one workload, or the defaults of several."""

    format: Literal[1] = 1
    title: str = "Accuracy against latency"
    claim: bool = False  # add the tiled paper's gain
    sample: bool = False  # add a picture of the `sample` model at work
    designs: bool = False  # add the detectors that `design` found for the shipped data sets
    workloads: list[WorkloadSpec] = []
    _text: str = PrivateAttr("")

    @property
    def text(self) -> str:
        return self._text or tomli_w.dumps(self.model_dump(mode="json", exclude_defaults=True))

    def each_workload(self, overrides: dict[str, object]) -> list[WorkloadSpec]:
        shared = {key: value for key, value in _given(self).items() if key in WorkloadSpec.model_fields}
        specs = []
        for number, own in enumerate(self.workloads or [WorkloadSpec()], 1):
            name = {"name": f"Workload {number}" if self.workloads else "Scene"}
            budget = {"budget": self.budget.model_copy(update=_given(own.budget))}
            specs.append(own.model_copy(update=name | shared | _given(own) | budget | overrides))
        if len({spec.name for spec in specs}) < len(specs):
            raise InputError("workloads: two have the same name")
        return specs


def _given(table: BaseModel) -> dict[str, Any]:
    return {key: getattr(table, key) for key in table.model_fields_set}


def read_study(path: Path) -> Study:
    if not path.is_file():
        raise InputError(f"{path}: no such study file")
    with explained(Study, path):
        study = Study.model_validate(read_toml(path))
    study._text = read_text(path)
    return study
