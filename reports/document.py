"""A report as a list of blocks, and those blocks as terminal text. All text in a block is plain."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reports.chart import Chart


class Cell(NamedTuple):
    text: str
    order: float | None = None  # what a column of figures sorts by
    tag: str = ""  # a grade or an outcome
    note: str = ""  # smaller, under the text: an interval, or a setting
    colour: int | None = None  # a chip's

    @property
    def plain(self) -> str:
        note = self.note and f"({self.note})"
        return " ".join(filter(None, [self.text, note, self.tag] if self.text else [self.tag, note]))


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
class Items:
    texts: Sequence[str]


@dataclass(frozen=True)
class Code:
    """Lines to be copied as they are."""

    text: str


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[object]]  # cells, or plain text
    ids: Sequence[str] = ()  # by row, for a plot's points to lead to
    keywords: Sequence[str] = ()  # by row: more words that the filter finds
    style: str = ""  # `one-line` keeps notes beside their text; `cards` also stacks each row on a narrow screen

    def cells(self) -> Iterator[list[Cell]]:
        return ([cell if isinstance(cell, Cell) else Cell(str(cell)) for cell in row] for row in self.rows)


@dataclass(frozen=True)
class Photo:
    caption: str
    jpeg_base64: str


@dataclass(frozen=True)
class Fold:
    """Detail that opens on request."""

    title: str
    blocks: Sequence[Block]
    in_markdown: bool = False  # or else Markdown only names it


@dataclass(frozen=True)
class PageBreak:
    """The end of the printed hand-out."""


Block = Heading | Text | Items | Code | Table | Chart | Photo | Fold | PageBreak


def as_text(blocks: Sequence[Block]) -> str:
    """Columns are padded, never cut or wrapped, so that a figure stays whole in a pipe or a log."""
    parts = []
    for block in blocks:
        match block:
            case Table(headers):
                rows = [list(headers), *([one_line(cell.plain) for cell in row] for row in block.cells())]
                widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
                lines = ("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
                parts.append("\n" + "\n".join(lines) + "\n")
            case Text(text, _, tag):
                parts.append(f"[{tag}] " * bool(tag) + one_line(text))
            case Items(texts):
                parts += [f"- {one_line(text)}" for text in texts]
            case Code(text):
                parts += [f"  {one_line(line)}" for line in text.split("\n")]
            case Heading(text):
                parts.append("\n" + one_line(text))
            case Fold(title, inner, True):
                parts.append(f"\n{one_line(title)}\n{as_text(inner)}")
    return re.sub(r"\n{3,}", "\n\n", "\n".join(parts)).strip("\n")


def one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]", " ", text)
