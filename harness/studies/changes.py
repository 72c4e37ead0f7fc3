"""The changes to a study that could help a workload in which nothing passes. `remedies` tries them."""

import math
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from harness.jobs import Runner
from harness.studies.details import resolutions
from harness.studies.pricing import SEARCHED_BATCHES
from harness.studies.scenes import SEARCHED_TILES
from harness.studies.trial import Entry, Trial
from reports.record import CAPACITY, KEEP_UP, REQUIREMENTS, Budget, Candidate, Check, Ledger
from reports.record.budget import OF_AN_ORBIT
from reports.record.workload import Value
from reports.verdict import judge

LIGHT_MODELS = ("yolo11n", "yolov5n")
_SCORES = {key for key, requirement in REQUIREMENTS.items() if not requirement.resource}
_BY_WORK = {"latency_ms", KEEP_UP, "energy_mj", "average_power_w", "radiator_m2", "memory_mb", CAPACITY}
_NARROWEST_PX = 128


class Change(NamedTuple):
    table: Literal["", "mission", "budget"]
    key: str
    value: Value


Ladder = list[Change]  # of one key, the smallest change first


def ladders(trial: Trial, runner: Runner, first: bool) -> Iterator[Ladder]:
    """For each key that bears on what the nearest candidates miss. The least painful come first."""
    missed = {limit for entry in trial.nearest() for limit in _missed(trial, entry.candidate)}
    spec, scored = trial.spec, bool(trial.scores or trial.topic.imagery)
    for key in ("power_modes", "precisions", "units"):
        if getattr(spec, key):
            yield [Change("", key, ["all"])]
    if missed & _BY_WORK and not spec.variants:
        sizes = ((320, 320), (640, 640), *SEARCHED_TILES)
        yield [Change("", "tiles", [f"{width}x{height}" for width, height in sizes])]
    if missed & _BY_WORK and not spec.batches and any(s.load().card.fixed_batch for s in trial.topic.subjects):
        yield [Change("", "batches", batch) for batch in SEARCHED_BATCHES]
    if spec.mission:
        if missed & {"average_power_w", "radiator_m2"} and spec.mission.between_passes == "on":
            yield [Change("mission", "between_passes", "off")]
        if "downlink_gb_per_day" in missed:
            yield [Change("mission", "cutout_px", px) for px in (32, 16, 0) if px < spec.mission.cutout_px]
    if scored and missed & _BY_WORK:
        scale = trial.order[0].candidate.scale
        yield [Change("", "scales", [_rounded(max(scale * share, 0.01), math.floor)]) for share in (0.75, 0.5, 0.35)]
    if scored and missed & _SCORES and spec.scales:
        yield [Change("", "scales", [scale]) for scale in (1.0, 2.0, 4.0) if scale not in spec.scales]
    if missed & {"memory_mb", CAPACITY}:
        width, height = trial.scene.size_wh
        cuts = (cut for cut in (2, 4, 8, 16, 32) if min(width, height) >= cut * 640)
        yield [Change("", "scene", f"{width // cut}x{height // cut}") for cut in cuts]
    if spec.targets and first:  # the dearest to try, so other changes build on it and not the reverse
        yield [Change("", "targets", [*spec.targets, "all"])]
    if spec.mission:
        yield from _of_the_mission(trial, missed, runner)
    if missed & _BY_WORK and not spec.variants and not _SCORES & spec.budget.limits.keys():
        yield [Change("", "models", [*spec.models, name]) for name in LIGHT_MODELS if name not in spec.models]


def _of_the_mission(trial: Trial, missed: set[str], runner: Runner) -> Iterator[Ladder]:
    mission, margin = trial.spec.mission, trial.spec.budget.margin
    if not (mission and trial.flight):
        return
    if missed & OF_AN_ORBIT:
        duty = _most(trial, OF_AN_ORBIT, lambda ledger: ledger.greatest_duty or 0)
        sent, limit = trial.order[0].candidate.downlink_gb_per_day, trial.spec.budget.downlink_gb_per_day
        if not duty and sent and sent.span[1] and limit:  # idling alone is too much, but the downlink can still be met
            duty = mission.duty * limit * (1 - margin) / sent.span[1]
        yield [Change("mission", "duty", _rounded(duty, math.floor))] if 1e-4 <= duty < mission.duty else []
    if KEEP_UP in missed:
        lines = _most(trial, OF_AN_ORBIT | {KEEP_UP}, lambda ledger: ledger.lines_per_s.span[0])
        pace = min(lines / trial.flight.track.lines_per_s * (1 - margin), 0.95)
        widths = [mission.width_px * pace * share for share in (1, 0.85, 0.7, 0.5)]
        yield [
            Change("mission", "line_pixels", int(px) // 64 * 64)
            if mission.line_pixels
            else Change("mission", "swath_km", _rounded(px * mission.gsd_m / 1e3, math.floor))
            for px in widths
            if px >= _NARROWEST_PX
        ]
    if missed & _SCORES:
        scores_only = Budget(**{key: limit for key, limit in trial.spec.budget.limits.items() if key in _SCORES})
        nearest = trial.order[0].candidate.model_copy(update={"capacity_mb": None})
        yield [
            Change("mission", "gsd_m", point.accuracy.gsd_m)
            for point in reversed(resolutions(trial, runner))
            if (point.accuracy.gsd_m or math.inf) < mission.gsd_m
            and (verdict := judge(nearest.model_copy(update={"accuracy": point.accuracy}), scores_only))
            and any(check.outcome == "pass" and check.limit in missed for check in verdict.checks)
        ]


def looser_budget(trial: Trial) -> tuple[tuple[Change, ...], Entry] | None:
    """The limits that the nearest candidate would pass, among those that only the budget stops."""
    for entry in trial.order:
        unmet = entry.candidate.verdict.unmet if entry.candidate.verdict else []
        limits = {check.limit: _enough(check) for check in unmet}
        if all(limits.values()):
            return tuple(Change("budget", key, limit) for key, limit in limits.items()), entry
    return None


def _enough(check: Check) -> float | None:
    """A detector that reaches under half of the score asked for is no remedy."""
    if check.figure is None or check.limit not in Budget.model_fields:
        return None
    low, high = check.figure.span
    if check.requirement.at_least:
        return _rounded(low, math.floor) if low >= check.stated / 2 else None
    return _rounded(high * check.stated / check.allowed, math.ceil)


def _missed(trial: Trial, candidate: Candidate) -> set[str]:
    """A score that a trial left out to save time is not a miss."""
    unmet = candidate.verdict.unmet if candidate.verdict else []
    return {check.limit for check in unmet} - (_SCORES if trial.scene.view and not candidate.accuracy else set())


def _most(trial: Trial, limits: frozenset[str], figure: Callable[[Ledger], float]) -> float:
    """The greatest figure among the candidates that miss only those limits; failing that, the nearest one's."""
    candidates = [entry.candidate for entry in trial.order]
    return max(
        figure(c.ledger) for c in [c for c in candidates if _missed(trial, c) <= limits] or candidates[:1] if c.ledger
    )


def _rounded(value: float, direction: Callable[[float], int]) -> float:
    """To two significant digits."""
    step = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{direction(value / step) * step:.2g}")
