"""The candidates as CSV, one row each."""

import csv
import io
from collections.abc import Sequence

from reports.record import REQUIREMENTS, Candidate, Figure

_PLAIN = (
    "workload",
    "model",
    "target",
    "unit",
    "precision",
    "power_mode",
    "scale",
    "tiles",
    "batch",
    "instances",
    "network_ms",
    "binds",
    "on_front",
    "on_chip_front",
)
_SCORES = ("map50", "map50_95", "recall", "false_alarms_per_km2")
_FIGURES = (
    *dict.fromkeys(need.field for need in REQUIREMENTS.values() if need.resource),
    "idle_w",
    "energy_wh_per_orbit",
    *_SCORES,
)


def as_csv(candidates: Sequence[Candidate]) -> str:
    rows = [_row(candidate) for candidate in candidates]
    blank = Candidate(model="", target="", latency_ms=Figure(value=0, grade="measured"))
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(_row(blank))
    writer.writerows(map(_inert, row.values()) for row in rows)
    return buffer.getvalue()


def _row(candidate: Candidate) -> dict[str, object]:
    accuracy, verdict = candidate.accuracy, candidate.verdict
    row: dict[str, object] = {name: getattr(candidate, name) for name in _PLAIN}
    for name, size_wh in (("tile", candidate.tile_wh), ("scene", candidate.scene_wh)):
        row[f"{name}_width"], row[f"{name}_height"] = size_wh or (None, None)
    for name in _FIGURES:
        figure = getattr(candidate, name)
        row |= {
            name: figure and figure.value,
            f"{name}_low": figure and figure.low,
            f"{name}_high": figure and figure.high,
        }
        row[f"{name}_evidence"] = figure.grade if figure else "not measured" if name in _SCORES else "unknown"
    return row | {
        "dataset": accuracy and accuracy.dataset,
        "protocol": accuracy and accuracy.protocol,
        "verdict": verdict and verdict.outcome,
        "binding_limit": verdict and verdict.checks[0].limit,
        "unmet_limits": verdict and "; ".join(check.limit for check in verdict.unmet),
        "margin": verdict and verdict.checks[0].margin,
        "extrapolates": "; ".join(candidate.extrapolates),
    }


def _inert(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, float):
        return float(f"{value:.6g}")
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
