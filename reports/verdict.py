"""A candidate against a budget. An unknown figure never passes."""

from typing import get_args

from reports.record import CAPACITY, KEEP_UP, REQUIREMENTS, Budget, Candidate, Check, Figure, Outcome, Verdict

OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)


def judge(candidate: Candidate, budget: Budget, scene_interval_ms: float | None = None) -> Verdict | None:
    """None where there is nothing to judge by."""
    limits = budget.limits | ({} if scene_interval_ms is None else {KEEP_UP: scene_interval_ms})
    checks = [_check(name, candidate.figure(name), stated, budget.margin) for name, stated in limits.items()]
    if candidate.capacity_mb and candidate.memory_mb:
        room = _check(CAPACITY, candidate.memory_mb, candidate.capacity_mb, budget.margin)
        checks += [room] * (room.outcome != "pass")
    checks.sort(key=lambda check: (-OUTCOMES.index(check.outcome), check.margin or 0))
    return Verdict(outcome=checks[0].outcome, checks=checks) if checks else None


def _check(name: str, figure: Figure | None, stated: float, kept_free: float) -> Check:
    requirement = REQUIREMENTS[name]
    allowed = stated * (1 - kept_free * requirement.resource)
    if figure is None:
        return Check(limit=name, stated=stated, allowed=allowed, outcome="unknown", margin=None)
    sign = -1 if requirement.at_least else 1
    worse, better = sorted(sign * (allowed - end) / max(allowed, 1e-9 if allowed else 1) for end in figure.span)
    outcome: Outcome = "pass" if worse >= 0 else "too close" if better >= 0 else "fail"
    margin = better if outcome == "fail" else worse
    return Check(limit=name, stated=stated, allowed=allowed, outcome=outcome, margin=margin, figure=figure)


def outcome_rank(candidate: Candidate) -> int:
    return OUTCOMES.index(candidate.verdict.outcome) if candidate.verdict else 0
