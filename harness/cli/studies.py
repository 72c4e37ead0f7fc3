"""report."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

import harness
from harness.cli import options
from reports.decision import succeeded
from reports.document import Block, Code, Text
from reports.render import summary

app = Typer()


@app.command()
def report(
    study: Annotated[
        Path | None, Argument(help="A study file, or results to draw: ours or pytest-benchmark's JSON.")
    ] = None,
    model: Annotated[
        list[str] | None, Option(help="A built-in name, an ONNX file or a model file. Repeat for more.")
    ] = None,
    data: Annotated[Path | None, Option(metavar="DATASET", help="Labelled imagery to score on.")] = None,
    target: Annotated[
        list[str] | None, Option(help="A chip. Repeat for more. Default: all, or without a budget the first six.")
    ] = None,
    scene: Annotated[
        str | None, Option(metavar="S", help="The scene's size. Default: the data's, or 4960x2912.")
    ] = None,
    rename: options.Rename = None,
    pictures: Annotated[bool, Option("--pictures", help="Put pictures of your imagery in the report.")] = False,
    out: Annotated[Path, Option(metavar="DIR", help="Where the report goes.")] = Path("orbitbench-report"),
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Run a study and write its report. With no arguments: an example mission, and the two papers."""
    results = harness.report(
        study,
        models=model or (),
        data=data,
        targets=target or (),
        scene=scene,
        rename=options.pairs(rename, "--rename"),
        pictures=pictures,
        out=out,
        scheduler=scheduler,
    )
    if as_json:
        print(results.model_dump_json())
    else:
        closing: list[Block] = [
            Text(f"Open {out / 'index.html'}. Beside it are report.md, results.json and results.csv.")
        ]
        if not (study or model or data):
            closing += [
                Text("To ask about your own detector, and then your own mission:"),
                Code("orbitbench report --model best.onnx --data ships/valid\norbitbench report study.toml"),
            ]
        print(summary(results, closing))
    raise Exit(0 if succeeded(results) else 1)
