"""Candidates as rows of tables. Each row says which limit decides it, beside its name."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

from reports.document import Cell, Table, Text
from reports.record import REQUIREMENTS, Candidate, Check, Figure, Grade, Outcome, Requirement, Results
from reports.wording import MEANINGS, amount, capitalised, describe, interval, listed, margin, setting, styled

_USUAL = ("latency_ms", "power_w", "map50")  # always compared; any other figure only if it decides a verdict
_MOST_FIGURES = 5  # more would not fit the page
_OUTCOMES, _GRADES = get_args(Outcome), get_args(Grade)
_NEEDS = {need.field: need for need in reversed(REQUIREMENTS.values())}  # by field, under its plainest label


@dataclass(frozen=True)
class Chips:
    """Each chip's title and colour, which are the same throughout a report."""

    results: Results

    @cached_property
    def _colours(self) -> dict[str, int]:
        names = [*(c.target for c in self.results.candidates), *(error.chip for error in self.results.validation)]
        return {name: index for index, name in enumerate(dict.fromkeys(names))}

    def colour(self, name: str) -> int:
        return self._colours.get(name, len(self._colours))

    def title(self, name: str) -> str:
        return self.results.chip_titles.get(name) or name

    def cell(self, name: str, note: str = "") -> Cell:
        return Cell(self.title(name), note=note, colour=self.colour(name))

    def describe(self, candidate: Candidate) -> str:
        return describe(candidate, self.title(candidate.target))


def figure_cell(figure: Figure | None, style: str | None = None, missing: str = "unknown", graded: bool = True) -> Cell:
    if figure is None:
        return Cell(missing)
    return Cell(styled(figure.value, style), figure.value, figure.grade * graded, interval(figure, style))


def weakest_cell(figures: Iterable[Figure | None]) -> Cell:
    weakest = max((_GRADES.index(figure.grade) for figure in figures if figure), default=None)
    return Cell("") if weakest is None else Cell("", weakest, _GRADES[weakest])


def heading_of(need: Requirement) -> str:
    return capitalised(need.label) + f" ({need.unit})" * bool(need.unit)


def _value_cell(candidate: Candidate, need: Requirement) -> Cell:
    missing = "unknown" if need.resource else "not measured"
    return figure_cell(getattr(candidate, need.field), ".3f" if need.at_least else None, missing, graded=False)


def row_id(candidate: Candidate) -> str:
    return f"candidate-{candidate.id}"


def requirement_table(candidate: Candidate) -> Table:
    """Each limit against its prediction. Without limits, the main figures alone."""
    checks = candidate.verdict.checks if candidate.verdict else []
    if not checks:
        needs = [_NEEDS[field] for field in ("latency_ms", "power_w", "energy_mj", "memory_mb", "map50")]
        rows = [[heading_of(need), _value_cell(candidate, need), _grade_cell(candidate, need)] for need in needs]
        return Table(["Figure", "Prediction (90% interval)", "Evidence"], rows)
    rows = [
        [
            heading_of(check.requirement),
            Cell("", tag=check.outcome),
            _limit_cell(check),
            _value_cell(candidate, check.requirement),
            margin(check),
            _grade_cell(candidate, check.requirement),
        ]
        for check in checks
    ]
    headers = ["Requirement", "Verdict", "Limit", "Prediction (90% interval)", "Margin", "Evidence"]
    return Table(headers, rows, style="cards one-line")


def _limit_cell(check: Check) -> Cell:
    kept = f"{amount(check.stated)} less the reserve" * (check.stated != check.allowed)
    return Cell(f"{'≥' if check.requirement.at_least else '≤'} {amount(check.allowed)}", note=kept)


def _grade_cell(candidate: Candidate, need: Requirement) -> Cell:
    figure = getattr(candidate, need.field)
    return Cell("", tag=figure.grade) if figure else Cell("none")


def candidate_table(candidates: Sequence[Candidate], chips: Chips, linked: bool = False) -> Table:
    """With `linked`, the plots' points lead to these rows."""
    judged = any(candidate.verdict for candidate in candidates)
    shared = failed_by_all(candidates)
    deciding = Counter(check.requirement.field for c in candidates for check in _reasons(c, shared))
    usual = [field for field in _USUAL if any(getattr(c, field) for c in candidates)]
    fields = list(dict.fromkeys([*usual, *(field for field, _ in deciding.most_common())]))[:_MOST_FIGURES]
    needs = [_NEEDS[field] for field in dict.fromkeys(need.field for need in REQUIREMENTS.values()) if field in fields]
    rows = []
    for candidate in candidates:
        rows.append(
            [
                chips.cell(candidate.target, ", ".join(filter(None, [candidate.model, setting(candidate)]))),
                *[_verdict_cell(candidate, shared)] * judged,
                *(_value_cell(candidate, need) for need in needs),
                weakest_cell(getattr(candidate, need.field) for need in needs),
            ]
        )
    return Table(
        ["Chip, model and setting", *["Verdict"] * judged, *map(heading_of, needs), "Weakest evidence"],
        rows,
        [row_id(candidate) for candidate in candidates] if linked else (),
        [candidate.target for candidate in candidates] if linked else (),
        style="candidates",
    )


def failed_by_all(candidates: Sequence[Candidate]) -> list[str]:
    """Limits that tell no candidate from another, so that one sentence can stand for a column."""
    failed = [
        [c.limit for c in each.verdict.unmet if c.outcome == "fail"] if each.verdict else [] for each in candidates
    ]
    return [limit for limit in failed[0] if all(limit in own for own in failed)] if len(failed) > 1 else []


def _reasons(candidate: Candidate, shared: Sequence[str]) -> list[Check]:
    """The worst of its checks, leaving out those that all fail if it has any of its own."""
    unmet = candidate.verdict.unmet if candidate.verdict else []
    own = [check for check in unmet if check.limit not in shared and check.outcome == unmet[0].outcome]
    return own or unmet[:1]


def _verdict_cell(candidate: Candidate, shared: Sequence[str]) -> Cell:
    if not candidate.verdict:
        return Cell("")
    outcome, labels = candidate.verdict.outcome, [check.requirement.label for check in _reasons(candidate, shared)]
    note = labels[0] + f" and {len(labels) - 1} more" if len(labels) > 2 else listed(labels)
    return Cell("", _OUTCOMES.index(outcome), outcome, note)


def key_to(tables: Iterable[Table], known: Iterable[Table] = ()) -> Iterator[Text]:
    """What the tables' tags mean, unless a table just above has said so."""
    used, said = ({cell.tag for table in some for row in table.cells() for cell in row} for some in (tables, known))
    if lines := [f"{tag.capitalize()}: {meaning}." for tag, meaning in MEANINGS.items() if tag in used - said]:
        yield Text(" ".join(lines), "note")
