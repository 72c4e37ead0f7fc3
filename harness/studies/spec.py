"""The study file."""

from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
)

from harness.inputs import InputError, Size, size_of
from reports.record import Budget
from reports.record.budget import Limit
from targets.chips.store import BUILT_IN
from workloads.files import explained, read_toml
from workloads.models.card import Fit
from workloads.scoring.scores import Protocol

PAPERS = Path(__file__).with_name("papers.toml")
T = TypeVar("T")
Several = Annotated[
    list[T], BeforeValidator(lambda value: value if isinstance(value, list) else [value]), Field(min_length=1)
]
Sized = Annotated[Size, BeforeValidator(size_of)]
Lower = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Mission(_Table):
    altitude_km: Limit
    gsd_m: Limit
    swath_km: Limit
    duty: Annotated[float, Field(gt=0, le=1)] = 1.0  # the share of each orbit spent imaging
    bits_per_pixel: Limit = 24


class WorkloadSpec(_Table):
    name: str = ""
    models: Several[str] = []
    variants: str = ""  # an ablation, whose variants and scores take the place of models and data
    classes: PositiveInt | None = None
    data: str = ""
    protocol: Annotated[Protocol, Lower] = "coco"
    rename: dict[str, str] = {}
    bands: Several[PositiveInt] = []
    pictures: bool = True
    scene: Sized | None = None
    tiles: Several[Sized] = []
    overlap: NonNegativeInt | None = None
    fit: Annotated[Fit, Lower] | None = None
    objects: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    compressed: bool = False
    targets: Several[str] = list(BUILT_IN)
    units: Several[str] = []
    precisions: Several[str] = []
    power_modes: Several[str] = []
    batches: Several[PositiveInt] = [1, 2, 4]
    instances: Several[PositiveInt] = [1, 2]
    budget: Budget = Budget()
    mission: Mission | None = None


class Study(WorkloadSpec):
    """Its own keys are its one workload, or the defaults of several."""

    format: Literal[1] = 1
    title: str = "Accuracy against latency"
    claim: bool = False  # add the tiled paper's gain
    sample: bool = False  # add a picture of the `sample` model at work
    workloads: list[WorkloadSpec] = []

    def each_workload(self, overrides: dict[str, object]) -> list[WorkloadSpec]:
        shared = {key: getattr(self, key) for key in self.model_fields_set & WorkloadSpec.model_fields.keys()}
        specs = []
        for number, own in enumerate(self.workloads or [WorkloadSpec()], 1):
            name = {"name": f"Workload {number}" if self.workloads else "Scene"}
            given = {key: getattr(own, key) for key in own.model_fields_set}
            limits = self.budget.model_dump(exclude_none=True) | own.budget.model_dump(exclude_none=True)
            specs.append(own.model_copy(update=name | shared | given | {"budget": Budget(**limits)} | overrides))
        if len({spec.name for spec in specs}) < len(specs):
            raise InputError("workloads: two have the same name")
        return specs


def read_study(path: Path) -> Study:
    if not path.is_file():
        raise InputError(f"{path}: no such study file")
    with explained(Study, path):
        return Study.model_validate(read_toml(path))
