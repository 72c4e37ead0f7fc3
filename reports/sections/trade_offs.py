"""Candidates as plots: accuracy and power against latency."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal

from reports.chart import Axis, Chart, Line, Point
from reports.record import REQUIREMENTS, Candidate, Decision, Figure, Workload
from reports.sections.tables import Chips, heading_of, row_id
from reports.wording import amount, binding, ranged

MOST_POINTS = 400
_SHAPES: dict[str, Literal["dot", "ring", "cross"]] = {"too close": "ring", "unknown": "ring", "fail": "cross"}


def trade_offs(workload: Workload, chips: Chips) -> list[Chart]:
    """The most telling plot is first. Scores on different data sets never share an axis."""
    decision, candidates = workload.decision, chips.results.of(workload)
    if not decision:
        return []
    scored = defaultdict(list)
    for candidate in candidates:
        if candidate.accuracy:
            scored[candidate.accuracy.dataset, candidate.accuracy.protocol].append(candidate)
    limits = workload.budget.limits
    score = "recall" if "recall" in limits and "map50" not in limits and any(c.recall for c in candidates) else "map50"
    accuracy = [_plot(members, score, decision, chips, f" on {name}") for (name, _), members in scored.items()]
    resource = "average_power_w" if "average_power_w" in limits and "power_w" not in limits else "power_w"
    power = [_plot(candidates, resource, decision, chips)] if any(c.figure(resource) for c in candidates) else []
    # Power is what tells the chips apart, unless it has no limit and there are models to choose between.
    power_first = resource in limits or len({candidate.model for candidate in candidates}) == 1
    return (power + accuracy if power_first else accuracy + power) or [_plot(candidates, None, decision, chips)]


def _plot(candidates: Sequence[Candidate], key: str | None, decision: Decision, chips: Chips, of: str = "") -> Chart:
    """`key` is the budget key on the upright axis. Without one, each chip has a row."""
    known = [c for c in candidates if key is None or c.figure(key)]
    labels = {
        decision.runner_up: "runner-up",
        decision.choice: "choice" if decision.outcome in ("pass", None) else "nearest",
    }
    bold = {*decision.by_chip, *labels}

    def importance(c: Candidate) -> tuple[bool, ...]:
        passes = bool(c.verdict and c.verdict.outcome == "pass")
        return c.id == decision.choice, c.id in labels, c.id in bold, c.on_front, passes, c.on_chip_front

    order = sorted(known, key=importance)  # the last is drawn on top
    shown = order[: -MOST_POINTS // 2][:: 1 + 2 * len(order) // MOST_POINTS] + order[-MOST_POINTS // 2 :]
    shown = order if len(order) <= MOST_POINTS else shown
    targets = list(dict.fromkeys(c.target for c in known))
    points = []
    for c in shown:
        upright = c.figure(key) if key else Figure(value=targets.index(c.target), grade="measured")
        points += [
            Point(
                c.latency_ms.value,
                upright.value,
                _name(c, key, chips),
                chips.colour(c.target),
                _span(c.latency_ms),
                _span(upright),
                _SHAPES.get(c.verdict.outcome if c.verdict else "", "dot"),
                faint=c.id not in bold and len(shown) > 12,
                label=labels.get(c.id, ""),
                row=row_id(c),
            )
            for upright in filter(None, [upright])
        ]
    best = chips.results.candidates[decision.choice]
    front = sorted((c.latency_ms.value, c.map50.value) for c in known if c.on_front and c.map50 and key == "map50")
    steps = front[:1] + [corner for (_, y), after in pairwise(front) for corner in ((after[0], y), after)]
    return Chart(
        f"{heading_of(REQUIREMENTS[key]).partition(' (')[0]}{of} against latency" if key else "Latency on each chip",
        " ".join(_caption(known, len(shown), len(front) > 1)),
        _axis(best, "latency_ms"),
        _axis(best, key) if key else Axis("", names=[name[:20] for name in targets]),
        points,
        lines=[Line(steps)],
        legend={chips.title(name): chips.colour(name) for name in targets[:24]},
    )


def _span(figure: Figure) -> tuple[float, float] | None:
    return None if figure.low is None else figure.span


def _axis(best: Candidate, key: str) -> Axis:
    need = REQUIREMENTS[key]
    limits = [c.allowed for c in best.verdict.checks if c.requirement.field == need.field] if best.verdict else []
    text = f"limit {amount(min(limits), need.unit)}" if limits else ""
    return Axis(heading_of(need), log=need.resource, limit=min(limits, default=None), limit_text=text)


def _name(candidate: Candidate, key: str | None, chips: Chips) -> str:
    parts = [chips.describe(candidate), f"Latency {ranged(candidate.latency_ms, unit='ms')}"]
    if key and (figure := candidate.figure(key)):
        need = REQUIREMENTS[key]
        parts[-1] += f", {need.label} {ranged(figure, '.3f' if need.at_least else None, need.unit)}"
    if candidate.verdict:
        parts.append(f"{candidate.verdict.outcome.capitalize()}; {binding(candidate.verdict)}")
    return ". ".join(parts) + "."


def _caption(candidates: Sequence[Candidate], shown: int, has_front: bool) -> Iterator[str]:
    if any(candidate.verdict for candidate in candidates):
        yield "A dot passes, a ring is uncertain and a cross fails."
    yield "Each chip's best is drawn boldly, with its 90% intervals."
    if has_front:
        yield "The stepped line joins the candidates that nothing beats on both accuracy and latency."
    if shown < len(candidates):
        yield f"{shown} of the {len(candidates):,} candidates are drawn."
