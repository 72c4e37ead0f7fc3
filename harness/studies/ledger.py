"""A candidate's figures carried round an orbit. The formulas are in `workloads.orbit`; here they get intervals."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

from harness.inputs import Size
from reports.record import Budget, Candidate, Figure, Grade, Ledger, Mission, Orbit
from workloads import orbit

_GRADES: tuple[Grade, ...] = get_args(Grade)


def derived(formula: Callable[..., float], *figures: Figure) -> Figure:
    """As if all the figures missed the same way, and with the weakest of their grades."""
    values = [formula(*at) for at in zip(*((figure.value, *figure.span) for figure in figures), strict=True)]
    grade = max((figure.grade for figure in figures), key=_GRADES.index)
    return Figure(value=values[0], low=min(values), high=max(values), grade=grade)


@dataclass(frozen=True)
class Flight:
    mission: Mission
    budget: Budget
    scene_wh: Size
    objects: float  # in a scene

    @cached_property
    def track(self) -> orbit.Track:
        mission = self.mission
        return orbit.Track(mission.altitude_km, mission.gsd_m, mission.width_px, mission.bits_per_pixel)

    @property
    def objects_per_km2(self) -> float:
        return self.objects / (math.prod(self.scene_wh) * self.mission.gsd_m**2 / 1e6)

    @property
    def clear_share(self) -> float:
        return 1 - self.mission.cloud_share if self.mission.screen else 1.0

    def orbit(self) -> Orbit:
        track, duty = self.track, self.mission.duty
        interval_s = track.scene_interval_s(self.scene_wh)
        scenes = duty * track.period_s / interval_s
        return Orbit(
            period_s=track.period_s,
            ground_speed_km_per_s=track.ground_speed_km_per_s,
            scene_interval_ms=1e3 * interval_s,
            scenes_per_orbit=scenes,
            pixel_bytes_per_orbit=track.bytes_per_s * duty * track.period_s,
            detection_bytes_per_orbit=scenes * self.objects * orbit.DETECTION_BYTES,
            lines_per_s=track.lines_per_s,
            swath_km=track.swath_km,
            km2_per_day=track.km2_per_day(duty),
            objects_per_km2=self.objects_per_km2,
            pixels_gb_per_day=track.bytes_per_s * duty * orbit.DAY_S / 1e9,
        )

    def fly(self, candidate: Candidate, overlap_px: int, screen: Candidate | None) -> None:
        """Fill in the candidate's ledger. Its latency and energy become those of a clear scene, screen included."""
        mission, track = self.mission, self.track
        mean_ms, mean_mj = self._screened(candidate, screen)
        overlap_px = min(overlap_px, min(self.scene_wh) // 2) if mission.line_pixels else 0
        interval_s, latency = track.scene_interval_s(self.scene_wh, overlap_px), candidate.latency_ms
        pass_s = mission.duty * track.period_s / mission.passes_per_orbit
        scene_mb = math.prod(self.scene_wh) * mission.bits_per_pixel / 8e6
        if candidate.memory_mb:  # the scene in hand is already counted; the next one fills beside it
            arriving_mb = track.waiting_bytes(latency.span[1] / 1e3, interval_s, 0) / 1e6
            candidate.memory_mb = derived(lambda mb: mb + arriving_mb, candidate.memory_mb)
        candidate.ledger = ledger = Ledger(
            scene_interval_ms=1e3 * interval_s,
            scenes_per_orbit=mission.duty * track.period_s / interval_s,
            lines_per_s=derived(lambda ms: track.lines_per_s * 1e3 * interval_s / ms, latency),
            overlap_lines=overlap_px,
            buffer_mb=derived(lambda ms: scene_mb + track.waiting_bytes(ms / 1e3, interval_s, pass_s) / 1e6, latency),
            screen_ms=screen.latency_ms if screen else None,
            mean_latency_ms=mean_ms.value,
        )
        if mission.upsets_per_bit_day and candidate.weight_bytes:
            ledger.upsets_per_day = mission.upsets_per_bit_day * 8 * candidate.weight_bytes
        ledger.greatest_duty = self._greatest_duty(self._power(candidate, mean_ms, mean_mj, interval_s))

    def send(self, candidate: Candidate) -> None:
        """Fill in the downlink, which depends on the false alarms and so comes after scoring."""
        mission, track, ledger, found = self.mission, self.track, candidate.ledger, self._detections_per_km2(candidate)
        candidate.downlink_gb_per_day = downlink = derived(
            lambda per_km2: track.downlink_bytes_per_day(mission.duty, per_km2, mission.cutout_px) / 1e9, found
        )
        if ledger:
            ledger.detections_per_day = found.value * track.km2_per_day(mission.duty)
            allowed = (self.budget.downlink_gb_per_day or math.inf) * (1 - self.budget.margin)
            if ledger.greatest_duty and downlink.span[1]:
                ledger.greatest_duty = min(ledger.greatest_duty, mission.duty * allowed / downlink.span[1])

    def _screened(self, candidate: Candidate, screen: Candidate | None) -> tuple[Figure, Figure | None]:
        """Add the screen to the worst case, and return the latency and energy of the average scene."""
        if not screen:
            return candidate.latency_ms, candidate.energy_mj

        def both(ours: Figure | None, its: Figure | None, share: float = 1) -> Figure | None:
            return derived(lambda detector, first: first + share * detector, ours, its) if ours and its else None

        mean_ms = both(candidate.latency_ms, screen.latency_ms, self.clear_share)
        mean_mj = both(candidate.energy_mj, screen.energy_mj, self.clear_share)
        candidate.latency_ms = both(candidate.latency_ms, screen.latency_ms) or candidate.latency_ms
        candidate.energy_mj = both(candidate.energy_mj, screen.energy_mj)
        candidate.extrapolates = [*candidate.extrapolates, *(f"the screen: {why}" for why in screen.extrapolates)]
        if candidate.power_w and screen.power_w:
            candidate.power_w = derived(max, candidate.power_w, screen.power_w)
        if candidate.memory_mb and screen.memory_mb:  # they take turns, so only their weights are held together
            ours_mb, its_mb = ((each.weight_bytes or 0) / 1e6 for each in (candidate, screen))
            candidate.memory_mb = derived(
                lambda ours, its: max(ours + its_mb, its + ours_mb), candidate.memory_mb, screen.memory_mb
            )
        return mean_ms or candidate.latency_ms, mean_mj

    def _detections_per_km2(self, candidate: Candidate) -> Figure:
        """Every object counts, so that missing some earns nothing. Unknown false alarms may be on every pixel."""
        assumed, false = self.mission.false_alarms_per_km2, candidate.false_alarms_per_km2
        if not false:
            most = 1e6 / self.mission.gsd_m**2 if assumed is None else assumed
            false = Figure(value=assumed or 0, low=assumed or 0, high=most, grade="datasheet")
        objects = Figure(value=self.objects_per_km2, grade="datasheet")
        return derived(lambda true, alarms: self.clear_share * (true + alarms), objects, false)

    def _power(
        self, candidate: Candidate, mean_ms: Figure, mean_mj: Figure | None, interval_s: float
    ) -> Callable[[float], float] | None:
        """Fill in the average power and what follows from it. Returns its upper end as a function of the duty."""
        mission, period_s, ledger = self.mission, self.track.period_s, candidate.ledger
        idle, peak, startup = candidate.idle_w, candidate.power_w, candidate.startup_ms
        if mission.startup_s is not None:
            startup = Figure(value=1e3 * mission.startup_s, grade="measured")
        if not (ledger and mean_mj and idle and peak and startup):
            return None

        def watts(duty: float, starts: int, ms: float, mj: float, idle_w: float, start_ms: float, w: float) -> float:
            draw = orbit.Draw(ms / 1e3, mj / 1e3, idle_w, start_ms / 1e3, w)
            return orbit.average_power_w(draw, period_s, duty, interval_s, starts)

        figures, passes = (mean_ms, mean_mj, idle, startup, peak), mission.passes_per_orbit
        ledger.left_on_w = derived(lambda ms, mj, w: watts(mission.duty, 0, ms, mj, w, 0, 0), *figures[:3])
        ledger.switched_off_w = derived(lambda *at: watts(mission.duty, passes, *at), *figures)
        starts, m2_per_w = passes * (mission.between_passes == "off"), orbit.radiator_m2_per_w(mission.radiator_c)
        candidate.average_power_w = average = ledger.switched_off_w if starts else ledger.left_on_w
        candidate.energy_wh_per_orbit = average.times(period_s / 3600)
        candidate.radiator_m2 = average.times(m2_per_w)
        ledger.peak_radiator_m2 = peak.value * m2_per_w
        upper = [figure.span[1] for figure in figures]
        return lambda duty: watts(duty, starts, *upper)

    def _greatest_duty(self, power_at: Callable[[float], float] | None) -> float | None:
        shed_w = (self.budget.radiator_m2 or math.inf) / orbit.radiator_m2_per_w(self.mission.radiator_c)
        allowed_w = (1 - self.budget.margin) * min(self.budget.average_power_w or math.inf, shed_w)
        if allowed_w == math.inf:
            return 1.0
        return orbit.greatest_duty(lambda duty: power_at(duty) <= allowed_w) if power_at else None
