"""Blocks as Markdown that is short enough to paste into a review."""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import accumulate

from reports.chart import Chart
from reports.document import Block, Code, Fold, Heading, Items, Photo, Table, Text, one_line

MOST_BYTES = 28_000
_CUT = "The report goes on in index.html. Every candidate is in results.csv."


def as_markdown(title: str, blocks: Sequence[Block]) -> tuple[str, dict[str, Chart | Photo]]:
    """The text, and the figures that it shows, by file name. To fit, the longest folds are closed first."""
    blocks = [Heading(title[:500], 1), *blocks]
    sizes = [_bytes(block) for block in blocks]
    for index in sorted(range(len(blocks)), key=lambda index: -sizes[index]):
        if isinstance(block := blocks[index], Fold) and sum(sizes) > MOST_BYTES:
            blocks[index] = closed = Fold(block.title, ())
            sizes[index] = _bytes(closed)
    fitting = bisect(list(accumulate(sizes)), MOST_BYTES)
    parts, figures = [], dict[str, Chart | Photo]()
    for block in _unfolded(blocks[:fitting]):
        name = f"figures/{len(figures) + 1}.{'svg' if isinstance(block, Chart) else 'jpg'}"
        parts.append(_written(block, name))
        if isinstance(block, Chart | Photo):
            figures[name] = block
    return "\n\n".join(filter(None, [*parts, _CUT * (fitting < len(blocks))])) + "\n", figures


def _bytes(block: Block) -> int:
    return sum(len(_written(inner, "figures/99.svg").encode()) + 2 for inner in _unfolded([block]))


def _unfolded(blocks: Sequence[Block]) -> Iterator[Block]:
    for block in blocks:
        if isinstance(block, Fold) and block.in_markdown:
            yield Heading(block.title, 3)
            yield from _unfolded(block.blocks)
        else:
            yield block


def _written(block: Block, figure_name: str) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {_escaped(text)}"
        case Text(text, _, tag):
            return f"**{tag}** " * bool(tag) + _paragraph(text)
        case Items(texts):
            return "\n".join(f"- {_paragraph(text)}" for text in texts)
        case Code(text):
            fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
            return f"{fence}\n{text}\n{fence}"
        case Table(headers):
            body = ([_escaped(cell.plain) for cell in row] for row in block.cells())
            return "\n".join(
                f"| {' | '.join(row)} |" for row in (map(_escaped, headers), ["---"] * len(headers), *body)
            )
        case Chart(title, caption):
            return f"![{_escaped(title)}]({figure_name})\n\n{_paragraph(caption)}"
        case Photo(caption):
            return f"![{_escaped(caption)}]({figure_name})"
        case Fold(title):
            return f"In index.html: {_escaped(title)}."
    return ""


def _paragraph(text: str) -> str:
    return re.sub(r"^(\d*)([-+.)=])(?!\d)", r"\1\\\2", _escaped(text.strip()))


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", one_line(text))
