"""Which candidate to choose, which came second and why, and the Pareto fronts."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress, groupby
from typing import Any, Literal, NamedTuple, get_args

from reports.record import CAPACITY, Accuracy, Candidate, Check, Decision, Grade, Results, Shortfall
from reports.verdict import OUTCOMES, outcome_rank
from reports.wording import listed, number

Tied = Callable[[Accuracy, Accuracy], bool]  # given the higher score first
Reason = Literal["verdict", "accuracy", "evidence", "energy", "latency", "nothing"]
_GRADES: tuple[Grade, ...] = get_args(Grade)
_ALIKE = 1.02  # costs within this factor of the lowest are ties


def within_interval(higher: Accuracy, lower: Accuracy) -> bool:
    """The test of a tie where the scenes' own scores are not at hand for a paired one."""
    return lower.map50.value >= higher.map50.span[0]


class _Rule(NamedTuple):
    name: Reason
    key: Callable[[Candidate], Any]  # the lowest leads
    ties: Callable[[Candidate, Candidate], bool] | None = None  # with the leader, although its key is higher


def _rules(tied: Tied) -> list[_Rule]:
    """Costs go by the intervals' upper ends, so that a vague guess wins nothing."""

    def as_accurate(leader: Candidate, other: Candidate) -> bool:
        return bool(leader.accuracy and other.accuracy and tied(leader.accuracy, other.accuracy))

    return [
        _Rule("verdict", _verdict_rank),
        _Rule("accuracy", lambda c: -map50_of(c), as_accurate),
        _Rule("evidence", lambda c: sum(map(_GRADES.index, _evidence(c).values()))),
        _Rule("energy", _energy, lambda leader, other: _energy(other) <= _ALIKE * _energy(leader)),
        _Rule("latency", _latency, lambda leader, other: _latency(other) <= _ALIKE * _latency(leader)),
        _Rule("nothing", _energy),
    ]


def _tiers(candidates: Iterable[Candidate], rule: _Rule) -> Iterator[list[Candidate]]:
    """The leader with its ties, then the leader of the rest with its ties, and so on."""
    equals = [list(group) for _, group in groupby(sorted(candidates, key=rule.key), rule.key)]
    if not rule.ties:
        yield from equals
    while rule.ties and equals:
        leader, *rest = equals
        ties = [rule.ties(leader[0], group[0]) for group in rest]
        yield leader + [candidate for group in compress(rest, ties) for candidate in group]
        equals = [group for group, tie in zip(rest, ties, strict=True) if not tie]


def ranked(candidates: Iterable[Candidate], tied: Tied = within_interval) -> list[Candidate]:
    """Best first: by verdict, then accuracy, then evidence, then energy, then latency."""
    tiers = [list(candidates)]
    for rule in _rules(tied):
        tiers = [part for tier in tiers for part in (_tiers(tier, rule) if len(tier) > 1 else [tier])]
    return [candidate for tier in tiers for candidate in tier]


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


def _evidence(candidate: Candidate) -> dict[str, Grade]:
    """The grades of its latency and of each other resource that a limit judges, by name."""
    checks = [check for check in (candidate.verdict.checks if candidate.verdict else []) if check.limit != CAPACITY]
    return {"latency": candidate.latency_ms.grade} | {
        check.requirement.label: check.figure.grade
        for check in checks
        if check.figure and check.requirement.resource and check.requirement.field != "latency_ms"
    }


def _energy(candidate: Candidate) -> float:
    figure = candidate.average_power_w or candidate.energy_mj
    return figure.span[1] if figure else math.inf


def _latency(candidate: Candidate) -> float:
    return candidate.latency_ms.span[1]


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
        decision.lost_on = _lost_on(second, order, tied)
        decision.why = _why(decision.lost_on, best, second)
    return decision


def _shortfall(limit: str, order: Sequence[Candidate]) -> Shortfall:
    checks = {c.id: check for c in order if c.verdict for check in c.verdict.checks if check.limit == limit}
    known = {key: (OUTCOMES.index(c.outcome), -c.margin) for key, c in checks.items() if c.margin is not None}
    unmet = sum(check.outcome != "pass" for check in checks.values())
    return Shortfall(limit=limit, passing=len(order) - unmet, best=min(known, key=known.__getitem__, default=None))


def _lost_on(second: Candidate, order: Sequence[Candidate], tied: Tied) -> Reason:
    for rule in _rules(tied):
        order = next(_tiers(order, rule))
        if all(candidate is not second for candidate in order):
            return rule.name
    return "nothing"


def _why(reason: Reason, best: Candidate, second: Candidate) -> str:
    if reason == "verdict" and second.verdict:
        names = listed(check.requirement.label for check in second.verdict.unmet)
        both_miss = outcome_rank(second) == outcome_rank(best)
        return f"It is further from passing, on {names}." if both_miss else f"It does not pass on {names}."
    if reason == "accuracy":
        if not second.accuracy:
            return "It has no known accuracy."
        if map50_of(second) >= map50_of(best):
            return "It is clearly less accurate than the highest score, and the choice is not."
        return f"It is less accurate: mAP50 {_against(map50_of(second), map50_of(best))}."
    if reason == "evidence":
        ours, theirs = _evidence(best), _evidence(second)
        name = max(theirs, key=lambda name: _GRADES.index(theirs[name]) - _GRADES.index(ours.get(name, theirs[name])))
        return (
            f"It rests on weaker evidence: its {name} is graded {theirs[name]}, and the choice's is {ours.get(name)}."
        )
    if reason == "energy":
        if _energy(second) == math.inf:
            return "It has no known power."
        what, unit = ("power on average", " W") if best.average_power_w else ("energy for a scene", " mJ")
        return f"It may need more {what}: up to {_against(_energy(second), _energy(best), unit)}."
    if reason == "latency":
        return f"It may be slower: up to {_against(_latency(second), _latency(best), ' ms')}."
    return "It ties on every rule, so either would do."


def _against(theirs: float, ours: float, unit: str = "") -> str:
    """With as many digits as it takes to tell them apart."""
    digits = next((digits for digits in (3, 4, 5) if number(theirs, digits) != number(ours, digits)), 6)
    return f"{number(theirs, digits)}{unit} against {number(ours, digits)}"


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
