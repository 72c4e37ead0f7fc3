"""The arithmetic of a circular orbit: how fast pixels come, what waits, and the power, heat and upsets of a day."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from workloads.boxes import Size

EARTH_RADIUS_KM = 6371.0
EARTH_GM_KM3_PER_S2 = 398_600.4418
DAY_S = 86_400
DETECTION_BYTES = 20  # four 32-bit coordinates, a 16-bit class and a 16-bit score
STEFAN_BOLTZMANN = 5.670374419e-8
EMISSIVITY, SINK_K = 0.85, 200.0  # assumed: white paint that is shaded from the Sun and sees part of the Earth


@dataclass(frozen=True)
class Track:
    """A camera's path over the ground. The Earth's own turning, up to 7% of the speed, is left out."""

    altitude_km: float
    gsd_m: float
    width_px: float
    bits_per_pixel: float

    @cached_property
    def period_s(self) -> float:
        return 2 * math.pi * math.sqrt((EARTH_RADIUS_KM + self.altitude_km) ** 3 / EARTH_GM_KM3_PER_S2)

    @cached_property
    def ground_speed_km_per_s(self) -> float:
        return 2 * math.pi * EARTH_RADIUS_KM / self.period_s

    @cached_property
    def lines_per_s(self) -> float:
        return 1e3 * self.ground_speed_km_per_s / self.gsd_m

    @property
    def swath_km(self) -> float:
        return self.width_px * self.gsd_m / 1e3

    @property
    def bytes_per_s(self) -> float:
        return self.lines_per_s * self.width_px * self.bits_per_pixel / 8

    def km2_per_day(self, duty: float) -> float:
        return self.ground_speed_km_per_s * self.swath_km * DAY_S * duty

    def scene_interval_s(self, scene_wh: Size, overlap_px: int = 0) -> float:
        """Scenes overlap along the track, and across it too where one is narrower than the camera's line."""
        width, height = scene_wh
        fresh = (height - overlap_px) * (width - overlap_px * (width < self.width_px))
        return fresh / (self.lines_per_s * self.width_px)

    def waiting_bytes(self, latency_s: float, interval_s: float, pass_s: float) -> float:
        """What arrives while one scene is worked on, or what has piled up by the end of a pass if that is more."""
        return self.bytes_per_s * max(min(latency_s, interval_s), pass_s * (1 - interval_s / latency_s))

    def detection_bytes(self, cutout_px: int) -> float:
        return DETECTION_BYTES + cutout_px**2 * self.bits_per_pixel / 8

    def downlink_bytes_per_day(self, duty: float, detections_per_km2: float, cutout_px: int) -> float:
        """Never more than every pixel, which could be sent instead."""
        found = detections_per_km2 * self.km2_per_day(duty) * self.detection_bytes(cutout_px)
        return min(found, self.bytes_per_s * DAY_S * duty)


class Draw(NamedTuple):
    """What a computer takes."""

    scene_s: float
    scene_j: float
    idle_w: float
    startup_s: float
    startup_w: float


def average_power_w(draw: Draw, period_s: float, duty: float, interval_s: float, starts: int = 0) -> float:
    """With no `starts` the computer idles all round the orbit; otherwise it is off but for that many passes.

    One that falls behind works on after the pass. One that has no time to start again is left on.
    """
    scenes = min(duty * period_s / interval_s, period_s / draw.scene_s)
    busy_s, starting_s = scenes * draw.scene_s, starts * draw.startup_s
    on_s = max(duty * period_s, busy_s)
    if not starts or on_s + starting_s > period_s:
        on_s, starting_s = period_s, 0
    return (scenes * draw.scene_j + (on_s - busy_s) * draw.idle_w + starting_s * draw.startup_w) / period_s


def greatest_duty(fits: Callable[[float], bool]) -> float:
    """By halving, to a millionth."""
    if fits(1.0):
        return 1.0
    low, high = 0.0, 1.0
    for _ in range(20):
        low, high = (middle, high) if fits(middle := (low + high) / 2) else (low, middle)
    return low


def radiator_m2_per_w(radiator_c: float) -> float:
    return 1 / (EMISSIVITY * STEFAN_BOLTZMANN * ((radiator_c + 273.15) ** 4 - SINK_K**4))


def reload_interval_h(upsets_per_day: float, harmful_share: float, risk: float) -> float:
    """Upsets come as a Poisson process. This is the time until the chance of a harmful one reaches `risk`."""
    return -24 * math.log1p(-risk) / (upsets_per_day * harmful_share)
