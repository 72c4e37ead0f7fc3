"""From results to the files of a report."""

from collections.abc import Mapping

from reports.document import Block, as_html, as_markdown
from reports.record import Results
from reports.sections import candidates, evidence, papers
from reports.sheet import as_csv


def blocks_of(results: Results) -> list[Block]:
    return [
        *candidates.answer(results),
        *candidates.workloads(results),
        *evidence.chips(results),
        *papers.claim(results.claim),
        *papers.ablations(results.ablations),
        *evidence.validation(results.validation),
        *evidence.pictures(results),
        *evidence.provenance(results),
    ]


def render(results: Results, figures: Mapping[str, bytes]) -> dict[str, bytes]:
    """Every file by its name. `figures` is what `draw_figures` gives."""
    blocks = blocks_of(results)
    texts = {
        "results.json": results.model_dump_json() + "\n",
        "results.csv": as_csv(results.candidates),
        "report.md": as_markdown(results.title, blocks),
        "index.html": as_html(results.title, blocks, figures),
    }
    return {**figures, **{name: text.encode() for name, text in texts.items()}}
