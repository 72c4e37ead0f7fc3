"""The `orbitbench` command."""

import importlib
import io
import os
import sys
from typing import Annotated

import typer

from harness.inputs import InputError
from reports.errors import ReportError
from targets.errors import TargetError
from workloads.errors import WorkloadError

# Each command's module and its line in the list. Only the module that is asked for is imported, so that no command
# waits for another's libraries.
_COMMANDS = {
    "report": ("studies", "Run a study and write its report."),
    "compare": ("comparing", "Show what changed between two results."),
    "targets": ("chips", "List the built-in chips, or show one."),
    "models": ("predicting", "List the built-in models."),
    "inspect": ("detection", "Show how a model is fed and read."),
    "simulate": ("predicting", "Predict one inference, or a whole scene, on a chip."),
    "calibrate": ("chips", "Fit a chip to measurements of your board."),
    "validate": ("chips", "Show how far the predictions miss."),
    "detect": ("detection", "Find objects in whole scenes."),
    "evaluate": ("evaluation", "Score a model, or saved detections."),
    "upsets": ("radiation", "Score a model with bits of its weights flipped."),
    "dataset": ("data", "Inspect, tile or generate a data set."),
    "measure": ("execution", "Time a network on this machine, or on a board."),
    "compile": ("execution", "Write TVM kernels for a chip."),
    "design": ("design", "Find and train a detector for a chip."),
    "train": ("training", "Train a model, and export it as ONNX."),
    "reproduce": ("training", "Repeat a paper's experiment."),
    "export": ("training", "Turn a checkpoint into ONNX."),
    "rebuild": ("maintenance", "Remake the data that ships (for maintainers)."),
}


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("orbitbench"))
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Choose an object detector and a chip for a satellite: accuracy against latency, with evidence."""


def _app(asked: str) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_root)
    if asked in _COMMANDS:
        app.add_typer(importlib.import_module(f"harness.cli.{_COMMANDS[asked][0]}").app)
    else:  # nothing will run, so the names are only listed
        for name, (_, summary) in _COMMANDS.items():
            app.command(name, help=summary)(lambda: None)
    return app


def main() -> None:
    # NumPy's matrix products are tiny here, and its idle threads would take cores from the network.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal that lacks a character still gets the figures
    try:
        _app(next((word for word in sys.argv[1:] if not word.startswith("-")), ""))(prog_name="orbitbench")
    except (InputError, ReportError, TargetError, WorkloadError, OSError) as error:
        message = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        print(f"orbitbench: {message}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print("orbitbench: out of memory; use smaller tiles or a smaller batch", file=sys.stderr)
        sys.exit(2)
