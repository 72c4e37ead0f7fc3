"""What a circular orbit asks of a detector: how often a scene arrives, and how much there is to send down."""

import math
from dataclasses import dataclass

from workloads.boxes import Size

EARTH_RADIUS_KM = 6371.0
EARTH_GM_KM3_PER_S2 = 398_600.4418
DETECTION_BYTES = 20  # four 32-bit coordinates, a 16-bit class and a 16-bit score


@dataclass(frozen=True)
class Pace:
    period_s: float
    ground_speed_km_per_s: float  # the Earth's own turning, up to 7% of this, is left out
    scene_interval_ms: float  # while imaging
    scenes_per_orbit: float
    pixel_bytes_per_orbit: float
    detection_bytes_per_orbit: float


def pace(
    altitude_km: float,
    gsd_m: float,
    swath_km: float,
    duty: float,
    bits_per_pixel: float,
    scene_wh: Size,
    objects: float,
) -> Pace:
    """`duty` is the share of each orbit spent imaging, and `objects` the count in one scene."""
    period_s = 2 * math.pi * math.sqrt((EARTH_RADIUS_KM + altitude_km) ** 3 / EARTH_GM_KM3_PER_S2)
    speed_km_per_s = 2 * math.pi * EARTH_RADIUS_KM / period_s
    pixels_per_s = speed_km_per_s * swath_km * 1e6 / gsd_m**2
    pixels, scene_pixels = pixels_per_s * period_s * duty, math.prod(scene_wh)
    scenes = pixels / scene_pixels
    return Pace(
        period_s,
        speed_km_per_s,
        1e3 * scene_pixels / pixels_per_s,
        scenes,
        pixels * bits_per_pixel / 8,
        scenes * objects * DETECTION_BYTES,
    )
