"""The results record, which is `results.json`."""

from reports.record.budget import CAPACITY, KEEP_UP, REQUIREMENTS, Budget, Mission, Requirement
from reports.record.candidate import Accuracy, Candidate, Check, Ledger, Outcome, StageTime, Verdict
from reports.record.chips import ChipSheet, Claim, Gain, HeldOutError, Layer
from reports.record.figure import Figure, Grade, Record, Size
from reports.record.results import FORMAT, Failure, Input, Picture, Results
from reports.record.training import AblationSheet, DesignSheet, Finding, VariantScore
from reports.record.workload import (
    Decision,
    Edit,
    NextStep,
    ObjectSize,
    Orbit,
    Reload,
    Remedy,
    Resolution,
    Shortfall,
    Workload,
)

__all__ = [
    "CAPACITY",
    "FORMAT",
    "KEEP_UP",
    "REQUIREMENTS",
    "AblationSheet",
    "Accuracy",
    "Budget",
    "Candidate",
    "Check",
    "ChipSheet",
    "Claim",
    "Decision",
    "DesignSheet",
    "Edit",
    "Failure",
    "Figure",
    "Finding",
    "Gain",
    "Grade",
    "HeldOutError",
    "Input",
    "Layer",
    "Ledger",
    "Mission",
    "NextStep",
    "ObjectSize",
    "Orbit",
    "Outcome",
    "Picture",
    "Record",
    "Reload",
    "Remedy",
    "Requirement",
    "Resolution",
    "Results",
    "Shortfall",
    "Size",
    "StageTime",
    "VariantScore",
    "Verdict",
    "Workload",
]
