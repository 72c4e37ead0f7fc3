"""A figure with its 90% interval, and what was fitted across all chips for power, memory and the CPU's stages."""

import json
import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from targets.cost.evidence import Basis

COMMON_PATH = Path(__file__).with_name("common.json")  # written by `orbitbench rebuild chips`


class Range(NamedTuple):
    value: float
    low: float
    high: float
    basis: Basis


def around(value: float, width: float, basis: Basis) -> Range:
    """`width` is half of the interval, as a natural logarithm."""
    return Range(value, value * math.exp(-width), value * math.exp(width), basis)


def product(first: Range, second: Range) -> Range:
    """Of two figures that err independently."""
    value = first.value * second.value
    down = math.hypot(math.log(first.value / first.low), math.log(second.value / second.low))
    up = math.hypot(math.log(first.high / first.value), math.log(second.high / second.value))
    basis = max(first.basis, second.basis, key=("calibrated", "proxy", "datasheet").index)
    return Range(value, value * math.exp(-down), value * math.exp(up), basis)


@dataclass(frozen=True)
class Common:
    power_shares: dict[str, float]  # of a board's rating, for a chip that has no [power] table
    memory: dict[str, float]  # the terms of a runtime that has no [memory] table
    stage_cycles: dict[str, float]
    widths: dict[str, float]  # of the intervals, from measurements that were left out of the fits
    errors: list[dict[str, Any]]  # what `validate` gives for them, kept so that a report need not refit


@cache
def common() -> Common:
    return Common(**json.loads(COMMON_PATH.read_bytes()))
