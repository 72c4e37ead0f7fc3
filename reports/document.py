"""A report as a list of blocks, written out as HTML, Markdown or terminal text. All text in a block is plain."""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reports.record import Figure
from reports.wording import ranged


class Cell(NamedTuple):
    text: str
    order: float | None = None  # what a column of figures sorts by
    tag: str = ""  # a grade or an outcome

    @property
    def plain(self) -> str:
        return f"{self.text} {self.tag}".strip()


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Text:
    text: str
    style: str = ""  # `answer` or `note`
    tag: str = ""


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[object]]  # cells, or plain text
    folded_as: str = ""  # a long table opens on request, under this title

    def cells(self) -> Iterator[list[Cell]]:
        return ([cell if isinstance(cell, Cell) else Cell(str(cell)) for cell in row] for row in self.rows)


@dataclass(frozen=True)
class Images:
    captions: dict[str, str]  # by file name


Block = Heading | Text | Table | Images


def figure_cell(figure: Figure | None, style: str | None = None, missing: str = "unknown") -> Cell:
    return Cell(ranged(figure, style), figure.value, figure.grade) if figure else Cell(missing)


def as_html(title: str, blocks: Sequence[Block], files: Mapping[str, bytes]) -> str:
    import jinja2

    def embedded(name: str) -> str:
        kind = "svg+xml" if name.endswith(".svg") else "jpeg"
        return f"data:image/{kind};base64,{base64.b64encode(files[name]).decode()}"

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("reports", "page"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    kinds = [(type(block).__name__, block) for block in blocks]
    return environment.get_template("index.html").render(title=title, blocks=kinds, embedded=embedded)


def as_markdown(title: str, blocks: Sequence[Block]) -> str:
    parts = [f"# {_escaped(title)}"]
    for block in blocks:
        match block:
            case Heading(text, level):
                parts.append(f"{'#' * level} {_escaped(text)}")
            case Text(text, _, tag):
                parts.append(f"**{tag}** " * bool(tag) + re.sub(r"^(\d*)([-+.)=])", r"\1\\\2", _escaped(text)))
            case Table(headers, _, folded_as):
                rows = [
                    map(_escaped, headers),
                    ["---"] * len(headers),
                    *([_escaped(c.plain) for c in row] for row in block.cells()),
                ]
                parts += [f"{_escaped(folded_as)}:"] * bool(folded_as) + [
                    "\n".join(f"| {' | '.join(row)} |" for row in rows)
                ]
            case Images(captions):
                parts += [f"![{_escaped(caption)}]({name})" for name, caption in captions.items()]
    return "\n\n".join(parts) + "\n"


def as_text(blocks: Sequence[Block]) -> str:
    """Columns are padded, never cut or wrapped, so that a figure stays whole in a pipe or a log."""
    parts = []
    for block in blocks:
        if isinstance(block, Table):
            rows = [list(block.headers), *([_one_line(cell.plain) for cell in row] for row in block.cells())]
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
            parts.append("\n" + "\n".join(lines) + "\n")
        elif isinstance(block, Text):
            parts.append(f"[{block.tag}] " * bool(block.tag) + _one_line(block.text))
        elif isinstance(block, Heading):
            parts.append("\n" + _one_line(block.text))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(parts)).strip("\n")


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", text)


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", _one_line(text))
