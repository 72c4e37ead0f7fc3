"""compare."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

import harness
from harness.cli import options
from harness.cli.options import print_json, show
from reports.document import Table

app = Typer()
_INSIDE = {True: "inside the interval", False: "outside the interval", None: ""}


@app.command()
def compare(
    old: Annotated[Path, Argument(metavar="OLD.json", help="Earlier results, or predictions.")],
    new: Annotated[Path, Argument(metavar="NEW.json", help="Later results, or measurements.")],
    tolerance: Annotated[float, Option(min=0, help="The share by which latency, power or any cost may rise.")] = 0.05,
    map_tolerance: Annotated[float, Option(min=0, help="How far mAP or recall (0 to 1) may fall.")] = 0.005,
    as_json: options.Json = False,
) -> None:
    """Show what changed between two result files, or predicted against measured, and fail on a regression."""
    changes = harness.compare(old, new, tolerance, map_tolerance)
    regressions = sum(change.regression for change in changes)
    tested = [change.inside_interval for change in changes if change.inside_interval is not None]
    if as_json:
        print_json({"regressions": regressions, "changes": [asdict(change) for change in changes]})
    elif changes:
        rows = [
            [
                c.candidate,
                c.quantity,
                c.old,
                c.new,
                ", ".join(filter(None, [_INSIDE[c.inside_interval], *["regression"] * c.regression])),
            ]
            for c in changes
        ]
        summary = f"{len(changes)} changes, {regressions} of them regressions."
        held = f" {sum(tested)} of {len(tested)} fell inside the predicted 90% interval." * bool(tested)
        show(Table(["Candidate", "Quantity", "Old", "New", ""], rows), summary + held)
    else:
        show("Nothing changed.")
    raise Exit(1 if regressions else 0)
