"""The work around the network, priced on a chip's CPU from plain counts.

The costs are operation counts of an optimised native implementation. None is fitted to a timing, so
these stages are graded `datasheet`.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from targets.chips.engine import PRIORS, Engine
from targets.cost.terms import NORM


class Cost(NamedTuple):
    """Of one item."""

    vector_bytes: float = 0  # operations × the bytes of each lane
    scalar_cycles: float = 0
    dram_bytes: float = 0


@dataclass(frozen=True)
class SceneWork:
    scene_pixels: int
    tiles: int
    resized_pixels: int = 0  # after resizing, where the scene is resized before it is cut
    bilateral_taps: int = 0
    clahe: bool = False
    compressed: bool = False  # a JPEG file, not a raw frame in memory
    objects: float = 0
    candidates: float = 0  # above the confidence threshold, over all tiles


READ = Cost(dram_bytes=6)  # an 8-bit RGB pixel, out of the sensor's buffer
DECOMPRESS = Cost(90, 6, 3)  # Huffman codes, the inverse DCT and colour conversion
RESIZE = Cost(3 * 4 * 4, 0, 3)  # per source pixel: three channels, four FP32 operations
BILATERAL_TAP = Cost(12 * 4, 0.5)  # a colour distance, a table look-up and four accumulations
CLAHE = Cost(24 * 2 + 8 * 4, 7, 18)  # two colour conversions, a histogram, four look-ups blended
SCAN = Cost(2 * 4, 0, 4)  # one output value against the confidence threshold
SUPPRESS = Cost(0, 150)  # per candidate: decode it, and find and test its neighbours
SORT_STEP = Cost(0, 12)
MERGE = Cost(0, 600)  # per object


def cut_cost(element_bytes: int) -> Cost:
    """A pixel into three planes of the network's number format."""
    return Cost(3 * 3 * max(element_bytes, 2), 0, 3 + 3 * element_bytes)


def stage_ms(cpu: Engine, *work: tuple[Cost, float], cores: int | None = None) -> tuple[float, float]:
    """The time of (cost, count) pairs, and the part of it for which the DRAM is busy."""
    vector, scalar, moved = (sum(cost[field] * count for cost, count in work) for field in range(3))
    assumed = PRIORS["cpu"]
    cycles = vector / cpu.unit.vector_bytes_per_cycle / assumed.vector_efficiency + scalar
    compute_ms = cycles / (cpu.clock_mhz * 1e3 * min(cores or cpu.cores, cpu.cores))
    memory_ms = moved / cpu.dram_bytes_per_ms / assumed.dram_efficiency
    return (compute_ms**NORM + memory_ms**NORM) ** (1 / NORM), memory_ms


def sorting(count: float) -> tuple[Cost, float]:
    return SORT_STEP, count * math.log2(count + 1)
