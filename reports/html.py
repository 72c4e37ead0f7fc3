"""Blocks as one offline page, and a plot as an SVG file. The templates escape every text."""

from collections.abc import Sequence
from functools import cache

import jinja2

from reports.chart import Chart
from reports.document import Block, one_line
from reports.wording import MEANINGS

# Each reads on white and on near black, and neighbours differ most.
COLOURS = (
    "#2b83d6 #e0701a #1fa06a #cf5fa5 #b8960c #8a6be0 #d94545 #14a3b8 #7f9c1e #a5714a "
    "#5c7cfa #e8899a #3d8f8f #c06ae8 #8a8f98 #e0a060 #5fb85f #b5476b #6aaed6 #8f7d2f"
).split()
ROWS_AT_ONCE = 100  # of a long table: laying out thousands would make the filter slow


def as_html(title: str, blocks: Sequence[Block], mark: str) -> str:
    return _templates().get_template("index.html").render(title=title, blocks=blocks, mark=mark)


def as_svg(chart: Chart, mark: str) -> str:
    return _templates().get_template("figure.svg").render(chart=chart, mark=mark)


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("reports", "page"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {
        "colour": lambda index: "var(--ink)" if index is None else COLOURS[index % len(COLOURS)],
        "kind": lambda block: type(block).__name__,
        "one_line": one_line,
    }
    environment.globals |= {"meanings": MEANINGS, "rows_at_once": ROWS_AT_ONCE}
    return environment
