"""Blocks as Markdown that is short enough to paste into a review."""

import re
from collections.abc import Iterator, Sequence

from reports.chart import Chart
from reports.document import Block, Code, Fold, Heading, Items, Photo, Table, Text, one_line

MOST_BYTES = 28_000
_CUT = "The report goes on in index.html. Every candidate is in results.csv."


def as_markdown(title: str, blocks: Sequence[Block]) -> tuple[str, dict[str, Chart | Photo]]:
    """The text, and the figures that it shows, by file name."""
    parts, room = [f"# {_escaped(title[:500])}"], MOST_BYTES - len(title[:500].encode())
    figures: dict[str, Chart | Photo] = {}
    for block in _unfolded(blocks):
        name = f"figures/{len(figures) + 1}.{'svg' if isinstance(block, Chart) else 'jpg'}"
        part = _written(block, name)
        if (room := room - len(part.encode()) - 2) < 0:
            parts.append(_CUT)
            break
        parts += [part] * bool(part)
        if isinstance(block, Chart | Photo):
            figures[name] = block
    return "\n\n".join(parts) + "\n", figures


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
