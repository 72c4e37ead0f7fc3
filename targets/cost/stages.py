"""The work around the network, priced on a chip's CPU from plain counts.

Each cost is in cycles of one Cortex-A72 core running compiled code such as OpenCV's, and is fitted to
calibration/resources/data/stages.csv.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from targets.chips.engine import Engine
from targets.cost.evidence import Evidence
from targets.cost.ranges import common

Counts = Mapping[str, float]

# What each cost is for, with the count of operations that the fit starts from. The last three have no timing.
PRIOR_CYCLES = {
    "copy": 8.0,  # an 8-bit RGB pixel, moved or reordered
    "to float": 12.0,  # a pixel scaled into three planes of floating point
    "jpeg": 30.0,  # a decoded pixel
    "resize from": 2.0,  # a source pixel
    "resize to": 30.0,  # a bilinear result pixel
    "bilateral value": 5.0,  # one channel of a pixel
    "bilateral tap": 6.0,  # one neighbour of a pixel
    "colour": 10.0,  # a pixel to or from YCrCb
    "clahe": 25.0,  # an 8-bit value
    "score": 8.0,  # one score, against the threshold
    "candidate": 1500.0,  # the box of a prediction that passed: a softmax over each side, exponentials, the grid
    "suppress": 1000.0,  # a candidate sorted, and tested against its neighbours
    "merge": 2000.0,  # an object, across the seams between tiles
}
_WIDTH_POWER = 0.75  # assumed: a core with twice the vector width does 1.7 times the work in a cycle


@dataclass(frozen=True)
class SceneWork:
    scene_pixels: int
    tiles: int
    resized_pixels: int = 0  # after resizing, where the scene is resized before it is cut
    bilateral_taps: int = 0
    clahe: bool = False
    compressed: bool = False  # a JPEG file, not a raw frame in memory
    channels: int = 3
    scores: float = 0  # of one tile
    objects: float = 0
    candidates: float = 0  # above the confidence threshold, over all tiles


def cycles_per_ms(clock_mhz: float, vector_bytes_per_cycle: float) -> float:
    """What one core does in a millisecond, in cycles of a Cortex-A72."""
    return float(clock_mhz * 1e3 * (vector_bytes_per_cycle / 16) ** _WIDTH_POWER)


def rate_of(cpu: Engine) -> float:
    widths = cpu.unit.vector_bytes_per_cycle
    return cycles_per_ms(cpu.clock_mhz, sum(widths) / len(widths) if isinstance(widths, list) else widths)


def cycles(counts: Counts) -> float:
    costs = common().stage_cycles
    return sum([costs[name] * count for name, count in counts.items()])


@cache
def stage_evidence() -> Evidence:
    """The timings are of other CPUs, and of other people's code."""
    return Evidence("proxy", common().widths["stages"])


def reading(work: SceneWork) -> Counts:
    source = {"jpeg" if work.compressed else "copy": work.scene_pixels * work.channels / 3}
    return source | (
        {"resize from": work.scene_pixels, "resize to": work.resized_pixels} if work.resized_pixels else {}
    )


def enhancing(pixels: float, channels: int, taps: int, clahe: bool) -> Counts:
    return {
        "bilateral value": pixels * channels * bool(taps),
        "bilateral tap": pixels * taps,
        "colour": 2 * pixels * clahe,
        "clahe": pixels * clahe,
    }


def cutting(pixels: float, channels: int, element_bytes: int) -> Counts:
    """An INT8 network takes the bytes as they are."""
    return {"copy": pixels * channels / 3, "to float": pixels * channels / 3 * (element_bytes > 1)}
