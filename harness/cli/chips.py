"""calibrate and validate."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import harness
from harness.cli import options
from harness.cli.options import print_json, show, tell
from harness.inputs import InputError

app = Typer()


@app.command()
def calibrate(
    target: Annotated[str, Option(help="The chip to start from: the same one, or a similar one.")],
    timings: Annotated[
        list[Path] | None,
        Argument(metavar="TIMINGS...", help="CSV tables or trtexec logs. Leave out to time `host` afresh."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="CHIP.toml", help="The fitted chip file.")] = None,
    name: Annotated[str | None, Option(help="The new chip's name. Default: that of its file.")] = None,
    model: Annotated[str | None, Option(help="The model that was timed, where a log does not name its file.")] = None,
    precision: Annotated[str | None, Option(help="Where a log or a row does not say.")] = None,
    power_mode: Annotated[str | None, Option(help="Where a log or a row does not say. Default: the first.")] = None,
    as_json: options.Json = False,
) -> None:
    """Fit a chip to your board: model,width,height,batch,precision, then latency_ms or fps, power_w, memory_mb."""
    from reports.document import Table
    from reports.wording import number, percent, size
    from targets.calibration.refusals import describe, is_odd

    if timings and not out:
        raise InputError("give --out, the chip file to write")
    found = harness.calibrate(timings, target, out, name, model=model, precision=precision, power_mode=power_mode)
    if as_json:
        print_json({"chip": out and str(out)} | found.as_json())
    else:
        rows = [
            [
                Path(row.timing.model).name + (f" ({row.timing.classes} classes)" if row.timing.classes else ""),
                size((row.timing.width, row.timing.height)),
                str(row.timing.batch),
                row.timing.precision,
                "ms between batches" if (row.column, row.timing.scope) == ("latency_ms", "throughput") else row.column,
                number(row.measured),
                number(row.fitted),
                *(f"{value / row.measured - 1:+.1%}" if value else "–" for value in (row.fitted, row.held_out)),
            ]
            for row in found.readings
        ]
        fits = [
            [o.unit, o.runtime, str(o.timings), *map(percent, (o.error_before, o.error_after, o.error_held_out))]
            for o in found.outcomes
        ]
        headers = ["Model", "Input", "Batch", "Precision", "Figure", "Measured", "Fitted", "Miss", "Miss if left out"]
        show(
            Table(headers, rows),
            Table(["Unit", "Runtime", "Timings", "Error before", "Error after", "On a model left out"], fits),
            f"Wrote {out}." if out else "",
        )
    tell([f"The fit cannot explain this row. {describe(row)}." for row in found.readings if is_odd(row)])


@app.command()
def validate(
    timings: Annotated[Path | None, Argument(metavar="[TIMINGS.csv]", help="Your own timings of one chip.")] = None,
    target: Annotated[list[str] | None, Option(help="Only this chip; `host` is really timed. Repeat for more.")] = None,
    plot: Annotated[Path | None, Option(metavar="FILE.svg", help="Also draw predicted against measured.")] = None,
    as_json: options.Json = False,
) -> None:
    """Show the error of latency, power and memory on measurements left out of the fits, beside simple baselines."""
    from harness.resources import validate_resources
    from harness.studies.findings import held_out_errors
    from harness.validation import validate_steps
    from reports.document import Table
    from reports.html import as_svg
    from reports.sections.evidence import error_table, predicted_against_measured
    from reports.wording import percent
    from targets.calibration.shipped import PUBLISHED
    from workloads.outputs import check_outputs, mark, write_outputs

    if plot and plot.suffix.lower() != ".svg":
        raise InputError(f"{plot}: the plot is SVG, so its name must end in .svg")
    check_outputs({plot: "plot"} if plot else {})
    found = [asdict(validation) for validation in harness.validate(target or (), timings)]
    checks = [] if timings else validate_resources(target or ())
    steps = [] if timings or target else validate_steps()
    errors = held_out_errors(found)
    inside = [row["inside_interval"] for each in found for row in each["rows"] if row["inside_interval"] is not None]
    coverage = sum(inside) / len(inside) if inside else None
    if plot:
        write_outputs({plot: as_svg(predicted_against_measured(errors), mark("plot"))})
    if as_json:
        others = {"steps": [*map(asdict, steps)], "resources": [*map(asdict, checks)]}
        print_json({"validations": found, "inside_interval": coverage} | others)
    else:
        rows = [
            [
                *(check.label, check.left_out, str(len(check.rows))),
                *map(percent, (check.error, check.baseline_error, check.inside_interval)),
            ]
            for check in checks
        ]
        headers = ["Figure", "Left out", "Measurements", "Error", "Work plus a constant", "Inside the interval"]
        step_headers = ["Step from a fit", "Family", "Interval", "Pairs", "Timings", "Error", "Inside the interval"]
        step_rows = [
            [
                *(step.step, step.family, f"a factor of {step.factor:.2f}", str(step.pairs), str(step.timings)),
                *map(percent, (step.mean_error, step.inside_interval)),
            ]
            for step in steps
        ]
        show(
            error_table(errors),
            "" if coverage is None else f"{coverage:.1%} of {len(inside)} timings lie inside their 90% interval.",
            Table(step_headers, step_rows) if steps else "",
            Table(headers, rows) if rows else "",
        )
    listed = f"The published measurements, and the reasons why others are unused, are under {PUBLISHED.parents[1]}."
    tell([*[f"Wrote {plot}."] * bool(plot), *[listed] * (not timings)])
