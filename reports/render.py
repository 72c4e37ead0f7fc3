"""From results to a report: the order of its parts, its files, and its summary for a terminal."""

import base64
import textwrap
from collections.abc import Callable, Iterator

from reports.chart import Chart
from reports.document import Block, Cell, Fold, Heading, Items, PageBreak, Photo, Table, Text, as_text
from reports.html import as_html, as_svg
from reports.markdown import as_markdown
from reports.record import REQUIREMENTS, Results, Workload
from reports.sections import answer, papers
from reports.sections.designs import designs
from reports.sections.evidence import evidence
from reports.sections.mission import mission
from reports.sections.tables import Chips, candidate_table, failed_by_all, key_to, requirement_table
from reports.sections.trade_offs import trade_offs
from reports.sheet import as_csv
from reports.wording import counted, listed

# Each file's name, and the kind of output that it is.
FILES = {
    "index.html": "report page",
    "report.md": "report text",
    "results.json": "results",
    "results.csv": "table of candidates",
}
FIGURE = "report figure"
TERMINAL_ROWS, _TERMINAL_COLUMNS = 20, 80


def render(results: Results, mark: Callable[[str], str]) -> dict[str, str | bytes]:
    """Every file by its name. `mark` gives the words by which a file of some kind is known to be ours."""
    blocks = list(blocks_of(results))
    markdown, figures = as_markdown(results.title, blocks)
    return {
        **{name: _figure_file(figure, mark(FIGURE)) for name, figure in figures.items()},
        "results.json": results.model_dump_json() + "\n",
        "results.csv": as_csv(results.candidates),
        "report.md": f"<!-- {mark(FILES['report.md'])} -->\n{markdown}",
        "index.html": as_html(results.title, blocks, mark(FILES["index.html"])),
    }


def _figure_file(figure: Chart | Photo, mark: str) -> str | bytes:
    if isinstance(figure, Chart):
        return as_svg(figure, mark)
    jpeg = base64.b64decode(figure.jpeg_base64)
    return (
        jpeg[:-2] + b"\xff\xfe" + (len(mark) + 2).to_bytes(2) + mark.encode() + jpeg[-2:]
    )  # a comment, before the end


def _questions(results: Results) -> list[Workload]:
    """The workloads that ask for a decision. A paper's variants without limits are only compared."""
    return [w for w in results.workloads if w.budget.limits or w.mission or not w.paper]


def blocks_of(results: Results) -> Iterator[Block]:
    chips, questions = Chips(results), _questions(results)
    yield from answer.failures(results)
    if len(questions) > 1:
        lines = [(workload.name, answer.recommendation(workload, chips)) for workload in questions]
        yield Table(["Workload", "Answer"], [(name, Cell(line.text, tag=line.tag)) for name, line in lines])
    for index, workload in enumerate(questions):
        if len(questions) > 1:
            yield Heading(workload.name)
        elif len(results.workloads) > 1:
            yield Heading(workload.name, 3)
        yield from _decision(workload, chips, hand_out=not index)
    if results.claim:
        yield from papers.claim(results.claim, chips)
    for paper in papers.PAPERS:
        compared = [w for w in results.workloads if w.paper == paper and w not in questions]
        sheets = list({sheet.dataset: sheet for sheet in results.ablations if sheet.paper == paper}.values())
        if compared or sheets:
            yield from papers.introduction(paper)
        for workload in compared:
            yield Heading(workload.name, 3)
            yield from papers.accuracy_against_latency(workload, chips)
            detail = [*_notes(workload), *trade_offs(workload, chips)[:1], *papers.gains_for_the_time(workload, chips)]
            yield Fold("The method, a plot and every candidate", [*detail, *_every_candidate(workload, chips)])
        yield from papers.ablations(sheets)
    yield from designs(results.designs)
    yield from evidence(chips)


def _decision(workload: Workload, chips: Chips, hand_out: bool) -> Iterator[Block]:
    yield from answer.first_screen(workload, chips)
    if not (decision := workload.decision):
        return
    candidates = chips.results.candidates
    best, count = candidates[decision.choice], len(chips.results.of(workload))
    bests = [candidates[number] for number in decision.by_chip]
    table, shared = candidate_table(bests, chips), listed(REQUIREMENTS[limit].label for limit in failed_by_all(bests))
    yield Heading("The chips compared", 3)
    tally = ", ".join(f"{number:,} {outcome}" for outcome, number in decision.counts.items())
    yield Text(
        f"Each chip's best, out of {counted(count, 'candidate')}"
        + f" ({tally})" * bool(tally)
        + ", with 90% intervals."
        + f" Every one fails on {shared}." * bool(shared)
    )
    yield table
    yield from key_to([table], [requirement_table(best)])
    first, *others = trade_offs(workload, chips)
    yield first
    yield from [PageBreak()] * hand_out
    yield from others
    yield from mission(workload, best)
    beyond = [f"The latency reaches beyond what was timed: {reason}." for reason in best.extrapolates]
    yield Fold("How these figures were obtained", [Items([*workload.notes, *beyond])], in_markdown=True)
    yield Fold(f"All {counted(count, 'candidate')}", list(_every_candidate(workload, chips)))


def _notes(workload: Workload) -> Iterator[Block]:
    yield from [Items(workload.notes)] * bool(workload.notes)


def _every_candidate(workload: Workload, chips: Chips) -> Iterator[Block]:
    table = candidate_table(chips.results.of(workload), chips, linked=True)
    yield from key_to([table])
    yield table


def summary(results: Results, closing: list[Block]) -> str:
    """At most 20 rows of a terminal: the answer and `closing`, and as much of the rest as fits."""
    chips, questions = Chips(results), _questions(results)
    parts: list[tuple[int, Block]] = [(0, block) for block in answer.failures(results) if isinstance(block, Text)]
    parts += [(1, Text(f"{failure.job}: {failure.message}")) for failure in results.failures[:1]]
    for index, workload in enumerate(questions):
        line = answer.recommendation(workload, chips)
        named = f"{workload.name}. " * (len(results.workloads) > 1)
        parts.append((min(index, 1), Text(named + line.text, tag=line.tag)))
        if (decision := workload.decision) and len(results.workloads) == 1:
            table = requirement_table(results.candidates[decision.choice])
            parts += [(2, Text(workload.accuracy_unknown))] * bool(workload.accuracy_unknown)
            parts += [(3, table), *((5, text) for text in answer.runner_up(decision, chips))]
            if decision.is_uncertain:
                steps = [step.text for step in decision.next_steps if step.text != workload.accuracy_unknown]
                parts += [(2, Text(text)) for text in steps[:1]]
            parts += [
                (2 + 2 * bool(n), Text(f"To pass: {answer.remedy_text(r)}")) for n, r in enumerate(decision.remedies)
            ]
            if decision.outcome == "fail" and not decision.remedies:
                best = results.candidates[decision.choice]
                parts += [(2, Items([text])) for text in answer.shortfalls(decision, best, chips)]
    if results.claim:
        parts.append((1, Text(papers.claim_in_short(results.claim, chips))))
    parts += [(0, block) for block in closing]
    kept: list[int] = []
    for position in sorted(range(len(parts)), key=lambda position: parts[position][0]):
        text = as_text([parts[index][1] for index in sorted([*kept, position])])
        if (
            not parts[position][0]
            or sum(len(textwrap.wrap(line, _TERMINAL_COLUMNS)) or 1 for line in text.split("\n")) <= TERMINAL_ROWS
        ):
            kept.append(position)
    return as_text([parts[index][1] for index in sorted(kept)])
