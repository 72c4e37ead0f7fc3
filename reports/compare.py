"""What changed between two sets of results, and how measurements stand against predictions."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from pathlib import PurePath

from reports.record import REQUIREMENTS, Candidate, Figure, Results
from reports.verdict import OUTCOMES
from reports.wording import describe, number, ranged

_FIELDS = {requirement.field: requirement for requirement in REQUIREMENTS.values()}
Pair = tuple[Candidate, Candidate]
Key = Callable[[Candidate], Hashable]
# How an old and a new candidate are known to be one, in the order tried: on the same chip; on a chip and then on
# the file calibrated from it, or the reverse; and at another scale.
_PAIRINGS = [
    (attrgetter(old, *rest), attrgetter(new, *rest))
    for rest in (["scale"], [])
    for old, new in (("target", "target"), ("target", "based_on"), ("based_on", "target"))
]


@dataclass(frozen=True)
class Change:
    candidate: str
    quantity: str
    old: str
    new: str
    regression: bool
    inside_interval: bool | None = None  # whether the better-evidenced figure fell inside the prediction's interval


def compare(old: Results, new: Results, tolerance: float = 0.05, map_tolerance: float = 0.005) -> list[Change]:
    """A regression is a cost up by more than `tolerance`, a score down by more than `map_tolerance`, a worse
    verdict, other data, a candidate or figure that is gone, or a measurement above its prediction's interval."""
    before, after, changes = old.candidates, new.candidates, list[Change]()
    for keys in _PAIRINGS:
        pairs, before, after = _paired(before, after, *keys)
        changes += [change for pair in pairs for change in _differences(*pair, tolerance, map_tolerance)]
    timed = [*_against_predictions(before, after), *_against_predictions(after, before, backwards=True)]
    if timed:  # a few runs on one board are not meant to cover a whole study
        before, after = ([c for c in side if _is_measured(c)] for side in (before, after))
        before, after = ([c for c in side if all(c is not found for found, _ in timed)] for side in (before, after))
    changes += [change for _, change in timed]
    changes += [Change(_name(candidate), "candidate", "present", "gone", True) for candidate in before]
    changes += [Change(_name(candidate), "candidate", "absent", "added", False) for candidate in after]
    return sorted(changes, key=lambda change: not change.regression)


def _paired(
    before: list[Candidate], after: list[Candidate], old_chip: Key, new_chip: Key
) -> tuple[list[Pair], list[Candidate], list[Candidate]]:
    """The pairs, and what is left of each side. Batch and instances are results of the search, so they may differ."""

    def keyed(candidates: list[Candidate], chip: Key) -> Iterator[tuple[Hashable, Candidate]]:
        seen: Counter[Hashable] = Counter()
        for c in candidates:
            key = (c.workload, c.model, chip(c), c.setting, c.tile_limit_wh, c.scene_wh, _is_measured(c))
            seen[key] += 1
            yield (key, seen[key]), c

    old, new = dict(keyed(before, old_chip)), dict(keyed(after, new_chip))
    pairs = [(old.pop(key), new.pop(key)) for key in list(old) if key in new]
    return pairs, list(old.values()), list(new.values())


def _against_predictions(
    predicted: list[Candidate], measured: list[Candidate], backwards: bool = False
) -> Iterator[tuple[Candidate, Change]]:
    """A run that names no chip is shown against each prediction of that work, and is slow only if slower than all."""
    for run in filter(_is_measured, measured):
        alike = [c for c in predicted if not _is_measured(c) and _work(c) == _work(run)]
        own = [c for c in alike if run.target in (c.target, c.based_on)] or alike * (run.target == "host")
        slow = all(run.latency_ms.value > c.latency_ms.span[1] for c in own)
        for prediction in own:
            texts = _text(prediction.latency_ms, interval=True), _text(run.latency_ms)
            was, now = reversed(texts) if backwards else texts
            inside = _inside(run.latency_ms, prediction.latency_ms)
            yield run, Change(_name(prediction), "latency_ms", was, now, slow, inside)


def _work(c: Candidate) -> Hashable:
    return PurePath(c.model).stem, c.precision, c.tile_wh, c.scene_wh or c.batch, c.scale


def _differences(was: Candidate, now: Candidate, tolerance: float, map_tolerance: float) -> Iterator[Change]:
    name = _name(was) + (f", now {now.target}" if now.target != was.target else "")
    recalibrated = (was.target, was.based_on, was.latency_ms.grade) != (now.target, now.based_on, now.latency_ms.grade)
    data = _data_change(was, now)
    if data:
        yield Change(name, "scored on", *data, True)
    for field, requirement in _FIELDS.items():
        a, b = getattr(was, field), getattr(now, field)
        if (data and not requirement.resource) or (a and (a.value, a.grade)) == (b and (b.value, b.grade)):
            continue
        worse = a is not None and (
            b is None
            or (a.value - b.value > map_tolerance if requirement.at_least else b.value > a.value * (1 + tolerance))
        )
        inside = _inside(b, a) if recalibrated and a and b and a.low is not None else None
        yield Change(name, field, _text(a, inside is not None), _text(b), worse, inside)
    old, new = (c.verdict.outcome if c.verdict else None for c in (was, now))
    if old != new:
        worse = OUTCOMES.index(new or "pass") > OUTCOMES.index(old or "pass")
        yield Change(name, "verdict", old or "none", new or "none", worse)


def _data_change(was: Candidate, now: Candidate) -> tuple[str, str] | None:
    """Data is told by its content where both results have a digest, and otherwise by its name."""
    a, b = was.accuracy, now.accuracy
    if not (a and b):
        return None
    same = a.data_digest == b.data_digest if a.data_digest and b.data_digest else a.dataset == b.dataset
    if same and a.protocol == b.protocol:
        return None
    old, new = (f"{x.dataset} ({', '.join(filter(None, [x.protocol, x.data_digest[:8]]))})" for x in (a, b))
    return old, new if same else f"other data: {new}"


def _is_measured(candidate: Candidate) -> bool:
    return candidate.latency_ms.grade == "measured"


def _inside(figure: Figure, predicted: Figure) -> bool:
    return predicted.span[0] <= figure.value <= predicted.span[1]


def _name(candidate: Candidate) -> str:
    return f"{candidate.workload}: {describe(candidate)}"


def _text(figure: Figure | None, interval: bool = False) -> str:
    if not figure:
        return "unknown"
    return f"{ranged(figure)}, {figure.grade}" if interval else f"{number(figure.value, 4)} ({figure.grade})"
