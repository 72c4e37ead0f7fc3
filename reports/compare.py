"""What changed between two sets of results."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from reports.decision import OUTCOMES
from reports.record import Candidate, Figure, Results
from reports.wording import describe, number


@dataclass(frozen=True)
class Change:
    candidate: str
    quantity: str
    old: str
    new: str
    regression: bool


def compare(old: Results, new: Results, tolerance: float = 0.05, map_tolerance: float = 0.005) -> list[Change]:
    """A regression is a cost up by more than `tolerance`, a score down by more than `map_tolerance`, a worse
    verdict, or a candidate or figure that is gone."""
    before, after = _by_identity(old), _by_identity(new)
    changes = []
    for key in before | after:
        was, now = before.get(key), after.get(key)
        found = was or after[key]
        name = f"{found.workload}: {describe(found)}"
        if was and now:
            changes += [Change(name, *change) for change in _differences(was, now, tolerance, map_tolerance)]
        else:
            changes.append(Change(name, "candidate", *(("present", "gone") if was else ("absent", "added")), bool(was)))
    return sorted(changes, key=lambda change: not change.regression)


def _by_identity(results: Results) -> dict[tuple[object, ...], Candidate]:
    """Batch and instances are results of the search, so they are no part of a candidate's identity."""
    seen: Counter[tuple[object, ...]] = Counter()
    found: dict[tuple[object, ...], Candidate] = {}
    for c in results.candidates:
        key = (
            c.workload,
            c.model,
            c.target,
            c.setting,
            c.tile_limit_wh,
            c.scene_wh,
            c.latency_ms.grade == "measured",
        )
        seen[key] += 1
        found[*key, seen[key]] = c
    return found


def _differences(
    was: Candidate, now: Candidate, tolerance: float, map_tolerance: float
) -> Iterator[tuple[str, str, str, bool]]:
    axes = [c.accuracy and f"{c.accuracy.dataset} ({c.accuracy.protocol})" for c in (was, now)]
    comparable = not all(axes) or axes[0] == axes[1]
    if not comparable:
        yield "scored on", str(axes[0]), str(axes[1]), True
    for name in ("latency_ms", "energy_mj", "memory_mb", *(("map50", "map50_95") if comparable else ())):
        is_score = name.startswith("map")
        a, b = (getattr(c.accuracy if is_score else c, name, None) for c in (was, now))
        if (a and (a.value, a.grade)) != (b and (b.value, b.grade)):
            worse = a is not None and (
                b is None or (a.value - b.value > map_tolerance if is_score else b.value > a.value * (1 + tolerance))
            )
            yield name, _text(a), _text(b), worse
    old, new = (c.verdict and c.verdict.outcome for c in (was, now))
    if old != new:
        yield (
            "verdict",
            old or "none",
            new or "none",
            OUTCOMES.index(new or "pass") > OUTCOMES.index(old or "pass"),
        )


def _text(figure: Figure | None) -> str:
    return f"{number(figure.value, 4)} ({figure.grade})" if figure else "unknown"
