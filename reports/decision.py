"""Budget verdicts, Pareto fronts, and the candidate to choose."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import get_args

from reports.record import Budget, Candidate, Check, Figure, Outcome, Results, Verdict

OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
KEEP_UP, CAPACITY = "scene interval", "memory capacity"


def judge(candidate: Candidate, budget: Budget, scene_interval_ms: float | None = None) -> Verdict | None:
    """None where there is nothing to judge by. An unknown figure never passes."""
    accuracy = candidate.accuracy
    ceilings = {
        "latency_ms": (candidate.latency_ms, budget.latency_ms),
        KEEP_UP: (candidate.latency_ms, scene_interval_ms),
        "power_w": (candidate.power_w, budget.power_w),
        "energy_mj": (candidate.energy_mj, budget.energy_mj),
        "memory_mb": (candidate.memory_mb, budget.memory_mb),
    }
    floors = {
        "map50": (accuracy.map50 if accuracy else None, budget.map50),
        "map50_95": (accuracy.map50_95 if accuracy else None, budget.map50_95),
    }
    checks = [
        _check(name, figure, limit, sign)
        for limits, sign in ((ceilings, 1), (floors, -1))
        for name, (figure, limit) in limits.items()
        if limit is not None
    ]
    if candidate.capacity_mb and candidate.memory_mb and candidate.memory_mb.value > candidate.capacity_mb:
        checks.append(_check(CAPACITY, candidate.memory_mb, candidate.capacity_mb, 1))
    checks.sort(key=lambda check: (-OUTCOMES.index(check.outcome), check.margin or 0))
    return Verdict(outcome=checks[0].outcome, checks=checks) if checks else None


def _check(name: str, figure: Figure | None, limit: float, sign: int) -> Check:
    if figure is None:
        return Check(limit=name, allowed=limit, outcome="unknown", margin=None)
    fits = [sign * (limit - end) >= 0 for end in figure.span]
    outcome: Outcome = "pass" if all(fits) else "too close" if any(fits) else "fail"
    return Check(limit=name, allowed=limit, outcome=outcome, margin=sign * (limit - figure.value) / (limit or 1))


def mark_fronts(candidates: Iterable[Candidate]) -> None:
    """By latency and mAP50, among candidates of one workload that were scored on one data set."""
    groups: dict[tuple[object, str | None], list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        if candidate.accuracy:
            axis = (candidate.workload, candidate.accuracy.dataset, candidate.accuracy.protocol)
            groups[axis, None].append(candidate)
            groups[axis, candidate.target].append(candidate)
    for (_, target), members in groups.items():
        best = -math.inf
        for (_, loss), equals in groupby(sorted(members, key=_speed_then_score), _speed_then_score):
            for candidate in equals:
                setattr(candidate, "on_front" if target is None else "on_chip_front", -loss > best)
            best = max(best, -loss)


def _speed_then_score(candidate: Candidate) -> tuple[float, float]:
    return candidate.latency_ms.value, -map50_of(candidate)


def map50_of(candidate: Candidate) -> float:
    return candidate.accuracy.map50.value if candidate.accuracy else -1.0


def accuracy_rank(candidate: Candidate) -> float:
    """Scores that differ in the third decimal are no reason to be slower."""
    return round(map50_of(candidate), 2)


def choice(candidates: Sequence[Candidate]) -> Candidate:
    """The best verdict; then, of those that fail, the nearest miss; then the most accurate; then the fastest."""

    def rank(candidate: Candidate) -> tuple[int, float, float, float]:
        verdict = candidate.verdict
        miss = -(verdict.checks[0].margin or 0) if verdict and verdict.outcome == "fail" else 0
        return (
            OUTCOMES.index(verdict.outcome) if verdict else 0,
            miss,
            -accuracy_rank(candidate),
            candidate.latency_ms.value,
        )

    return min(candidates, key=rank)


def choice_by_target(candidates: Sequence[Candidate]) -> list[Candidate]:
    by_target = defaultdict(list)
    for candidate in candidates:
        by_target[candidate.target].append(candidate)
    return [choice(members) for members in by_target.values()]


def succeeded(results: Results) -> bool:
    """No job failed, and each workload has a candidate that passes or has nothing to be judged by."""
    return not results.failures and all(
        any(not candidate.verdict or candidate.verdict.outcome == "pass" for candidate in results.of(workload))
        for workload in results.workloads
    )
