"""What `validate` prints."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from harness.cli.options import print_json, show, tell
from harness.resources import validate_resources
from harness.studies.findings import held_out_errors
from harness.validation import validate, validate_steps
from reports.document import Table
from reports.html import as_svg
from reports.sections.evidence import error_table, predicted_against_measured
from reports.wording import percent
from targets.calibration.resources import Check
from targets.calibration.shipped import PUBLISHED
from targets.calibration.steps import StepCheck
from workloads.outputs import check_outputs, mark, write_outputs


def show_validation(targets: Sequence[str], timings: Path | None, plot: Path | None, as_json: bool) -> None:
    check_outputs({plot: "plot"} if plot else {})
    found = [asdict(validation) for validation in validate(targets, timings)]
    checks = [] if timings else validate_resources(targets)
    steps = [] if timings or targets else validate_steps()
    errors = held_out_errors(found)
    inside = [row["inside_interval"] for each in found for row in each["rows"] if row["inside_interval"] is not None]
    coverage = sum(inside) / len(inside) if inside else None
    if plot:
        write_outputs({plot: as_svg(predicted_against_measured(errors), mark("plot"))})
    if as_json:
        others = {"steps": [*map(asdict, steps)], "resources": [*map(asdict, checks)]}
        print_json({"validations": found, "inside_interval": coverage} | others)
    else:
        held = "" if coverage is None else f"{coverage:.1%} of {len(inside)} timings lie inside their 90% interval."
        show(error_table(errors), held, _step_table(steps) if steps else "", _check_table(checks) if checks else "")
    listed = f"The published measurements, and the reasons why others are unused, are under {PUBLISHED.parents[1]}."
    tell([*[f"Wrote {plot}."] * bool(plot), *[listed] * (not timings)])


def _step_table(steps: Sequence[StepCheck]) -> Table:
    rows = [
        [
            *(step.step, step.family, f"a factor of {step.factor:.2f}", str(step.pairs), str(step.timings)),
            *map(percent, (step.mean_error, step.inside_interval)),
        ]
        for step in steps
    ]
    return Table(["Step from a fit", "Family", "Interval", "Pairs", "Timings", "Error", "Inside the interval"], rows)


def _check_table(checks: Sequence[Check]) -> Table:
    rows = [
        [c.label, c.left_out, str(len(c.rows)), *map(percent, (c.error, c.baseline_error, c.inside_interval))]
        for c in checks
    ]
    return Table(["Figure", "Left out", "Measurements", "Error", "Work plus a constant", "Inside the interval"], rows)
