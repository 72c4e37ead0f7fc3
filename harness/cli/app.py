"""The `orbitbench` command."""

import io
import os
import sys
from typing import Annotated

import typer

from harness.cli import (
    chips,
    comparing,
    data,
    design,
    detection,
    evaluation,
    execution,
    maintenance,
    predicting,
    radiation,
    studies,
    training,
)
from harness.inputs import InputError
from reports.errors import ReportError
from targets.errors import TargetError
from workloads.errors import WorkloadError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for module in (studies, comparing, predicting, chips, detection, evaluation, radiation, execution, training, design):
    app.add_typer(module.app)
app.add_typer(data.app, name="dataset")
app.add_typer(maintenance.app, name="rebuild")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("orbitbench"))
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Choose an object detector and a chip for a satellite: accuracy against latency, with evidence."""


def main() -> None:
    # NumPy's matrix products are tiny here, and its idle threads would take cores from the network.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal that lacks a character still gets the figures
    try:
        app(prog_name="orbitbench")
    except (InputError, ReportError, TargetError, WorkloadError, OSError) as error:
        message = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        print(f"orbitbench: {message}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print("orbitbench: out of memory; use smaller tiles or a smaller batch", file=sys.stderr)
        sys.exit(2)
