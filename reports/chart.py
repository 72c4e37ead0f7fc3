"""A plot as plain values, and where they fall on its axes.

Places are percentages of the plotting area, so a plot fills any width while its text keeps its size.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

Span = tuple[float, float]
_MOST_TICKS = 6
_REACH = 0.5  # a limit further from the points than this share of their range is named at the edge, not drawn


@dataclass(frozen=True)
class Axis:
    label: str
    log: bool = False
    names: Sequence[str] = ()  # rows, in place of numbers; the first is at the top
    limit: float | None = None
    limit_text: str = ""


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    name: str  # shown on hover, tap or focus
    colour: int | None = None
    x_span: Span | None = None
    y_span: Span | None = None
    shape: Literal["dot", "ring", "cross"] = "dot"
    faint: bool = False  # its intervals show only when it is pointed at
    label: str = ""  # always shown, with a ring around the point
    row: str = ""  # the id of its row in a table


class Bar(NamedTuple):
    row: float
    start: float
    end: float
    name: str
    colour: int = 0


class Line(NamedTuple):
    points: Sequence[Span]
    colour: int | None = None


@dataclass(frozen=True)
class Scale:
    axis: Axis
    low: float  # as logarithms on a logarithmic axis
    high: float

    @classmethod
    def over(cls, axis: Axis, values: Sequence[float]) -> Scale:
        if axis.names:
            return cls(axis, len(axis.names) - 0.5, -0.5)
        places = [_place(axis, value) for value in values if value > 0 or not axis.log] or [0.0]
        low, high = min(places), max(places)
        room = high - low or (0.4 if axis.log else abs(high) / 5 or 1)
        if (
            axis.limit is not None
            and low - _REACH * room <= (limit := _place(axis, axis.limit)) <= high + _REACH * room
        ):
            low, high = min(low, limit), max(high, limit)
        margin = 0.06 * (high - low) or room / 2
        return cls(axis, low if low == 0 and not axis.log else low - margin, high + margin)

    def share(self, value: float) -> float:
        return (_place(self.axis, value) - self.low) / (self.high - self.low)

    def ticks(self) -> list[tuple[float, str]]:
        if self.axis.names:
            return list(enumerate(self.axis.names))
        values = self._decades() if self.axis.log and self.high - self.low > 1 else self._even_steps()
        return [(value, f"{value:,.10g}") for value in values if -1e-9 <= self.share(value) <= 1 + 1e-9]

    def _decades(self) -> list[float]:
        powers, width = range(math.floor(self.low), math.ceil(self.high) + 1), self.high - self.low
        leads = (1, 2, 5) if width < 2 else (1, 3) if width < 3 else (1,)
        return [lead * 10.0**power for power in powers[:: math.ceil(width / _MOST_TICKS)] for lead in leads]

    def _even_steps(self) -> list[float]:
        low, high = (10**end if self.axis.log else end for end in (self.low, self.high))
        least = (high - low) / _MOST_TICKS
        step = next(size for lead in (1, 2, 5, 10) if (size := lead * 10.0 ** math.floor(math.log10(least))) >= least)
        return [count * step for count in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _place(axis: Axis, value: float) -> float:
    return math.log10(max(value, 1e-300)) if axis.log else value


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    x: Axis
    y: Axis
    points: Sequence[Point] = ()
    bars: Sequence[Bar] = ()
    lines: Sequence[Line] = ()
    legend: dict[str, int] = field(default_factory=dict)  # name → colour

    @cached_property
    def across(self) -> Scale:
        ends = [end for point in self.points for end in (point.x, *((not point.faint and point.x_span) or ()))]
        ends += [end for bar in self.bars for end in (bar.start, bar.end)]
        return Scale.over(self.x, ends + [x for line in self.lines for x, _ in line.points])

    @cached_property
    def upward(self) -> Scale:
        ends = [end for point in self.points for end in (point.y, *((not point.faint and point.y_span) or ()))]
        return Scale.over(self.y, ends + [y for line in self.lines for _, y in line.points])

    def left(self, value: float) -> str:
        return f"{100 * min(max(self.across.share(value), 0), 1):.2f}%"

    def top(self, value: float) -> str:
        return f"{100 - 100 * min(max(self.upward.share(value), 0), 1):.2f}%"

    @property
    def height_px(self) -> int:
        return max(72, 24 * len(self.y.names)) if self.y.names else 280

    @property
    def gutter_px(self) -> int:
        """Room for the labels at the left."""
        return 12 + 7 * max((len(text) for _, text in self.upward.ticks()), default=0)
