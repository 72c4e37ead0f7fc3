"""calibrate and validate."""

from dataclasses import asdict
from functools import partial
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
    timings: Annotated[Path | None, Argument(metavar="TIMINGS.csv", help="Leave out to time `host` afresh.")] = None,
    out: Annotated[Path | None, Option(metavar="CHIP.toml", help="The fitted chip file.")] = None,
    name: Annotated[str | None, Option(help="The new chip's name. Default: that of its file.")] = None,
    as_json: options.Json = False,
) -> None:
    """Fit a chip to timings: model,width,height,batch,precision,latency_ms."""
    from reports.document import Table
    from reports.wording import percent

    if timings and not out:
        raise InputError("give --out, the chip file to write")
    outcomes = harness.calibrate(timings, target, out, name).outcomes
    if as_json:
        print_json({"chip": out and str(out), "fits": [asdict(outcome) for outcome in outcomes]})
        return
    rows = [
        [o.unit, o.runtime, str(o.timings), *map(percent, (o.error_before, o.error_after, o.error_held_out))]
        for o in outcomes
    ]
    show(
        Table(["Unit", "Runtime", "Timings", "Error before", "Error after", "On a model left out"], rows),
        f"Wrote {out}." if out else "",
    )


@app.command()
def validate(
    timings: Annotated[Path | None, Argument(metavar="[TIMINGS.csv]", help="Your own timings of one chip.")] = None,
    target: Annotated[list[str] | None, Option(help="Only this chip; `host` is really timed. Repeat for more.")] = None,
    plot: Annotated[Path, Option(metavar="FILE.svg", help="Predicted against measured.")] = Path(
        "orbitbench-report/validation.svg"
    ),
    as_json: options.Json = False,
) -> None:
    """Show each chip's error on timings left out of its fit, beside two baselines."""
    from harness.studies.findings import held_out_errors
    from reports.plots import as_svg, predicted_against_measured
    from reports.sections.evidence import error_table
    from targets.calibration.shipped import PUBLISHED
    from workloads.outputs import write_file

    if plot.suffix.lower() != ".svg":
        raise InputError(f"{plot}: the plot is SVG, so its name must end in .svg")
    found = [asdict(validation) for validation in harness.validate(target or (), timings)]
    errors = held_out_errors(found)
    inside = [
        row["inside_interval"]
        for validation in found
        for row in validation["rows"]
        if row["inside_interval"] is not None
    ]
    coverage = sum(inside) / len(inside) if inside else None
    write_file(plot, as_svg(partial(predicted_against_measured, errors)))
    if as_json:
        print_json({"validations": found, "inside_interval": coverage})
    else:
        show(
            error_table(errors),
            "" if coverage is None else f"{coverage:.1%} of {len(inside)} timings lie inside their 90% interval.",
        )
    listed = f"The published timings, and the reasons why others are unused, are in {PUBLISHED.parent}."
    tell([f"Wrote {plot}.", *[listed] * (not timings)])
