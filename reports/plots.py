"""What `validate --plot` still calls."""

from collections.abc import Callable

from reports import html
from reports.chart import Chart
from reports.sections.evidence import predicted_against_measured

__all__ = ["as_svg", "predicted_against_measured"]


def as_svg(draw: Callable[[], Chart]) -> bytes:
    return html.as_svg(draw(), "").encode()
