"""Which candidate to choose, which came second and why, and the Pareto fronts."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Literal, get_args

from reports.record import Accuracy, Candidate, Check, Decision, Figure, Grade, Results, Shortfall
from reports.verdict import OUTCOMES, outcome_rank
from reports.wording import listed, number

Tied = Callable[[Accuracy, Accuracy], bool]  # given the higher score first
Reason = Literal["verdict", "accuracy", "evidence", "energy", "latency", "nothing"]
_GRADES: tuple[Grade, ...] = get_args(Grade)


def within_interval(higher: Accuracy, lower: Accuracy) -> bool:
    """The test of a tie where the scenes' own scores are not at hand for a paired one."""
    return lower.map50.value >= higher.map50.span[0]


def ranked(candidates: Iterable[Candidate], tied: Tied = within_interval) -> list[Candidate]:
    """Best first: by verdict, then accuracy, then evidence, then energy, then latency."""
    order: list[Candidate] = []
    for _, equals in groupby(sorted(candidates, key=_verdict_rank), _verdict_rank):
        rest = sorted(equals, key=lambda candidate: -map50_of(candidate))
        while rest:
            ties = [_as_accurate(rest[0], candidate, tied) for candidate in rest]
            order += sorted((candidate for candidate, tie in zip(rest, ties, strict=True) if tie), key=_thrift)
            rest = [candidate for candidate, tie in zip(rest, ties, strict=True) if not tie]
    return order


def _verdict_rank(candidate: Candidate) -> tuple[int, float]:
    """Of those that do not pass, the nearest has the least to make up over all its limits together."""
    return outcome_rank(candidate), round(distance(candidate), 2)


def distance(candidate: Candidate) -> float:
    return sum(map(_distance, candidate.verdict.unmet)) if candidate.verdict else 0.0


def _distance(check: Check) -> float:
    """As a ratio's logarithm, so that half the recall and twice the power are equally far.

    Scores under a tenth of the limit are all equally useless.
    """
    if check.figure is None:
        return 1.0
    low, high = check.figure.span
    ratio = check.allowed / max(low, check.allowed / 10, 1e-9) if check.requirement.at_least else high / check.allowed
    return math.log(max(ratio, 1))


def _as_accurate(leader: Candidate, other: Candidate, tied: Tied) -> bool:
    if not leader.accuracy or not other.accuracy:
        return leader.accuracy is other.accuracy
    return map50_of(other) >= map50_of(leader) or tied(leader.accuracy, other.accuracy)


def _thrift(candidate: Candidate) -> tuple[int, float, float]:
    """By the intervals' upper ends, so that a vague guess wins nothing."""
    energy = _energy(candidate)
    grade = _GRADES.index(candidate.latency_ms.grade)
    return grade, energy.span[1] if energy else math.inf, candidate.latency_ms.span[1]


def _energy(candidate: Candidate) -> Figure | None:
    return candidate.average_power_w or candidate.energy_mj


def decide(candidates: Sequence[Candidate], tied: Tied = within_interval) -> Decision | None:
    """Of one workload's candidates, which have their ids and verdicts."""
    if not candidates:
        return None
    order = ranked(candidates, tied)
    best, by_chip = order[0], _first_of_each_chip(order)
    decision = Decision(
        outcome=best.verdict.outcome if best.verdict else None,
        choice=best.id or 0,
        by_chip=[candidate.id or 0 for candidate in by_chip],
        counts=Counter(candidate.verdict.outcome for candidate in order if candidate.verdict),
        shortfalls=[_shortfall(check.limit, order) for check in best.verdict.unmet] if best.verdict else [],
    )
    if second := next(iter(by_chip[1:] or order[1:]), None):
        decision.runner_up = second.id
        decision.lost_on, decision.why = _why(best, second, order, tied)
    return decision


def _shortfall(limit: str, order: Sequence[Candidate]) -> Shortfall:
    checks = {c.id: check for c in order if c.verdict for check in c.verdict.checks if check.limit == limit}
    known = {key: (OUTCOMES.index(c.outcome), -c.margin) for key, c in checks.items() if c.margin is not None}
    unmet = sum(check.outcome != "pass" for check in checks.values())
    return Shortfall(limit=limit, passing=len(order) - unmet, best=min(known, key=known.__getitem__, default=None))


def _why(best: Candidate, second: Candidate, order: Sequence[Candidate], tied: Tied) -> tuple[Reason, str]:
    if second.verdict and _verdict_rank(second) != _verdict_rank(best):
        names = listed(check.requirement.label for check in second.verdict.unmet)
        if outcome_rank(second) == outcome_rank(best):
            return "verdict", f"It is further from passing, on {names}."
        return "verdict", f"It does not pass on {names}."
    leader = max((c for c in order if _verdict_rank(c) == _verdict_rank(best)), key=map50_of)
    if not _as_accurate(leader, second, tied):
        if not second.accuracy:
            return "accuracy", "It has no known accuracy."
        return "accuracy", f"It is less accurate: mAP50 {map50_of(second):.3f} against {map50_of(best):.3f}."
    ours, theirs = _thrift(best), _thrift(second)
    if ours[0] != theirs[0]:
        grades = f"{second.latency_ms.grade}, and the choice's is {best.latency_ms.grade}"
        return "evidence", f"It rests on weaker evidence: its latency is graded {grades}."
    if theirs[1] == math.inf != ours[1]:
        return "energy", "It has no known power."
    if ours[1] != theirs[1]:
        what, unit = ("power on average", "W") if best.average_power_w else ("energy for a scene", "mJ")
        return "energy", f"It may need more {what}: up to {number(theirs[1])} {unit} against {number(ours[1])}."
    if ours[2] != theirs[2]:
        return "latency", f"It may be slower: up to {number(theirs[2])} ms against {number(ours[2])}."
    return "nothing", "It is equal in every figure that is compared."


def _first_of_each_chip(order: Sequence[Candidate]) -> list[Candidate]:
    first: dict[str, Candidate] = {}
    for candidate in order:
        first.setdefault(candidate.target, candidate)
    return list(first.values())


def conclude(results: Results) -> None:
    """Number the candidates, and mark the fronts and decide for results that did not come from a study."""
    for index, candidate in enumerate(results.candidates):
        candidate.id = index
    mark_fronts(results.candidates)
    for workload in results.workloads:
        workload.decision = decide(results.of(workload))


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


def succeeded(results: Results) -> bool:
    """No job failed, and each workload has a candidate that passes or has nothing to be judged by."""
    return not results.failures and all(
        any(not candidate.verdict or candidate.verdict.outcome == "pass" for candidate in results.of(workload))
        for workload in results.workloads
    )
