"""The whole of `results.json`. A change that old files do not fit needs a new format, and a step in `reports.load`."""

# ruff: noqa: RUF012 (pydantic copies mutable defaults)

from typing import Annotated, Literal

from pydantic import Field

from reports.record.candidate import Candidate
from reports.record.chips import ChipSheet, Claim, HeldOutError, ResourceError
from reports.record.figure import Record
from reports.record.training import AblationSheet, DesignSheet
from reports.record.workload import Workload

FORMAT = 2


class Picture(Record):
    caption: str
    jpeg_base64: Annotated[str, Field(pattern=r"^[A-Za-z0-9+/=]*$")]


class Failure(Record):
    job: str
    message: str


class Input(Record):
    kind: Literal["model", "data", "chip"]
    name: str
    digest: str  # of its content


class Results(Record):
    format: Literal[2] = 2
    title: str
    study: str = ""  # its text, as TOML
    overrides: dict[str, str] = {}  # options that replaced its keys
    inputs: list[Input] = []
    workloads: list[Workload]
    candidates: list[Candidate]
    skipped: list[str] = []  # combinations that a chip does not have
    failures: list[Failure] = []
    chip_titles: dict[str, str] = {}
    chips: list[ChipSheet] = []
    claim: Claim | None = None
    ablations: list[AblationSheet] = []
    designs: list[DesignSheet] = []
    validation: list[HeldOutError] = []
    resource_errors: list[ResourceError] = []
    pictures: list[Picture] = []
    provenance: dict[str, str] = {}

    def of(self, workload: Workload) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.workload == workload.name]
