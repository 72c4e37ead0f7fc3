"""Chips in detail, the tiled paper's claim, and the cost model's held-out error."""

from collections.abc import Sequence
from typing import Literal

from reports.record.candidate import Candidate
from reports.record.figure import Figure, Record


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
    radiation: str = ""


class Gain(Record):
    """The lightweight model against the original, on the tiled paper's scene."""

    target: str
    setting: str
    network_ms: tuple[float, float]  # original and lightweight, with raw heads
    gain_ms: Figure
    by_block_ms: dict[str, tuple[float, float]]
    structures: int = 1  # that the chip may have; the interval spans them
    # Only in format 1: the whole scenes, and the gain's ratio applied to the paper's time.
    scene_ms: tuple[Figure, Figure] | None = None
    gain_on_paper_ms: Figure | None = None


class Claim(Record):
    paper: str
    scene: str
    lighter_ms: Figure
    gain_ms: Figure
    gains: list[Gain]


class HeldOutError(Record):
    chip: str
    unit: str
    runtime: str
    timings: int = 0  # format 1 has only the points
    models: int = 0
    model_out: float | None = None
    detectors_out: float | None = None
    family_out: float | None = None
    flops_plus_constant: float | None = None
    roofline: float | None = None
    inside_interval: int | None = None
    points_ms: Sequence[tuple[float, float | None]] = ()  # measured, and predicted with that model left out
    note: str = ""  # for a chip that no published timing checks


class ResourceError(Record):
    """The held-out error of power, memory or the CPU's stages, over all chips."""

    label: str
    left_out: str
    rows: int
    error: float | None
    baseline_error: float | None
    inside_interval: float | None
