"""Figures and candidates in words."""

import math

from reports.record import Candidate, Figure, Size, Verdict

GRADES = {
    "measured": "timed or scored by this program",
    "calibrated": "predicted, fitted to timings of that chip",
    "proxy": "predicted, fitted to a sibling chip",
    "datasheet": "from peak figures only",
    "published": "quoted from a paper",
}


def number(value: float, digits: int = 3) -> str:
    """About that many significant digits, and never an exponent."""
    places = digits - 1 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{min(max(places, 0), 4)}f}"


def ranged(figure: Figure, style: str | None = None, unit: str = "") -> str:
    """`12.3 ms (10.1 to 15.0)`. `style` is a format such as `.3f`."""
    value, low, high = (number(x) if style is None else format(x, style) for x in (figure.value, *figure.span))
    return f"{value} {unit}".strip() + ("" if figure.low is None else f" ({low} to {high})")


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def size(size_wh: Size | None) -> str:
    return f"{size_wh[0]}×{size_wh[1]}" if size_wh else ""


def describe(candidate: Candidate) -> str:
    tiles = f"{candidate.tiles} × " if candidate.tiles > 1 else ""
    details = ", ".join(filter(None, [candidate.setting, tiles + size(candidate.tile_wh)]))
    return f"{candidate.model} on {candidate.target}" + (f" ({details})" if details else "")


def binding(verdict: Verdict) -> str:
    check = verdict.checks[0]
    if check.margin is None:
        return f"{check.limit} is not known"
    side = "to spare against" if check.margin >= 0 else "short of" if check.limit.startswith("map") else "over"
    return f"{abs(check.margin):.0%} {side} {check.limit} {number(check.allowed)}"
