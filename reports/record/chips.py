"""Chips in detail, the tiled paper's claim, and the cost model's held-out error."""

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
