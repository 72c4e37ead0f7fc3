"""Figures and candidates in words."""

import math
from collections.abc import Iterable

from reports.record import Candidate, Check, Figure, Size, Verdict

MEANINGS = {
    "pass": "the whole interval is inside the limit",
    "too close": "the interval spans the limit",
    "unknown": "there is no figure to judge, which never passes",
    "fail": "the whole interval is outside the limit",
    "measured": "really timed or scored by orbitbench",
    "calibrated": "predicted from measurements of that chip",
    "proxy": "predicted from measurements of a similar chip or setting",
    "datasheet": "calculated from stated figures, with no measurement",
    "published": "quoted from a paper",
}


def number(value: float, digits: int = 3) -> str:
    """About that many significant digits. Only a very small or very large number has an exponent."""
    if value and not 1e-6 <= abs(value) < 1e13:
        return f"{value:.{digits}g}"
    places = digits - 1 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{max(places, 0)}f}"


def amount(value: float, unit: str = "") -> str:
    """A number as one would type it, without trailing zeros: `10 W`."""
    text = number(value)
    return f"{text.rstrip('0').rstrip('.') if '.' in text and 'e' not in text else text} {unit}".strip()


def interval(figure: Figure, style: str | None = None) -> str:
    """`10.1 to 15.0`, or nothing if the figure has no interval. `style` is a format such as `.3f`."""
    low, high = figure.span
    return "" if low == high else f"{styled(low, style)} to {styled(high, style)}"


def styled(value: float, style: str | None) -> str:
    return number(value) if style is None else format(value, style)


def ranged(figure: Figure, style: str | None = None, unit: str = "") -> str:
    """`12.3 ms (10.1 to 15.0)`."""
    ends = interval(figure, style)
    return f"{styled(figure.value, style)} {unit}".strip() + f" ({ends})" * bool(ends)


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def size(size_wh: Size | None) -> str:
    return f"{size_wh[0]}×{size_wh[1]}" if size_wh else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(texts: Iterable[str]) -> str:
    """`a, b and c`."""
    *others, last = list(texts) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def capitalised(text: str) -> str:
    return text if text.startswith("mAP") else text[:1].upper() + text[1:]


def setting(candidate: Candidate) -> str:
    """`GPU, INT8, 10W mode, 16 tiles of 480×480`."""
    unit = candidate.unit.upper() if len(candidate.unit) <= 3 else candidate.unit
    mode = "" if candidate.power_mode in ("", "default") else f"{candidate.power_mode} mode"
    scale = f"imagery scaled by {amount(candidate.scale)}" * (candidate.scale != 1)
    tiles = f"{candidate.tiles:,} tiles of " * (candidate.tiles > 1) + size(candidate.tile_wh)
    return ", ".join(filter(None, [unit, candidate.precision.upper(), mode, scale, tiles]))


def describe(candidate: Candidate, chip: str = "") -> str:
    """`chip` is the chip's title, where the name that one types would not do."""
    details = setting(candidate)
    return f"{candidate.model} on {chip or candidate.target}" + f" ({details})" * bool(details)


def margin(check: Check) -> str:
    """From the end of the interval that decides: `at least 30% to spare`, `up to 12% over`."""
    if check.margin is None:
        return "not known"
    # A claim is rounded so that it stays true: a sure one towards the limit, and a doubt away from it.
    bound, rounded = ("up to", math.ceil) if check.outcome == "too close" else ("at least", math.floor)
    side = "to spare" if check.outcome == "pass" else "short" if check.requirement.at_least else "over"
    if side == "over" and check.margin <= -2:
        return f"{bound} {number(rounded(1 - check.margin), 1)} times the limit"
    if percents := rounded(round(100 * abs(check.margin), 6)):
        return f"{bound} {number(percents, 1)}% {side}"
    return f"only just {'met' if side == 'to spare' else side}"


def binding(verdict: Verdict) -> str:
    """The requirement that decides the verdict, and how it stands."""
    check = verdict.checks[0]
    need = check.requirement
    return f"{need.label}: {margin(check)}, against a limit of {amount(check.allowed, need.unit)}"
