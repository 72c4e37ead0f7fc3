"""measure and compile."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option, Typer

import harness
from harness.cli import options
from harness.cli.options import print_json, show, tell
from reports import wording
from reports.document import Cell, Table
from reports.wording import number

app = Typer()


@app.command()
def measure(
    model: options.Model,
    backend: Annotated[
        Literal["onnxruntime", "tvm"] | None, Option(help="Default: onnxruntime, or on a board tvm.")
    ] = None,
    size: options.Size = None,
    batch: options.Batch = None,
    classes: options.Classes = None,
    precision: Annotated[str | None, Option(help="fp32, int8, or on a GPU fp16. Default: as stored.")] = None,
    scene: Annotated[
        str | None, Option(metavar="S", help="Time the detection of a whole frame of this size, in tiles of --size.")
    ] = None,
    threads: options.Threads = None,
    provider: options.Provider = None,
    board: Annotated[str | None, Option(metavar="HOST:PORT", help="A TVM RPC server, whose CPU is timed.")] = None,
    target: Annotated[str | None, Option(help="The board's chip.")] = None,
    seconds: Annotated[float, Option(help="How long to time for. At least ten runs are made.")] = 2.0,
    kernels: Annotated[bool, Option("--kernels", help="Also time each kernel.")] = False,
    out: Annotated[Path | None, Option(metavar="TIMINGS.csv", help="Add a row to this table, for `calibrate`.")] = None,
    as_json: options.Json = False,
) -> None:
    """Time a network on this machine, or on a board."""
    found = harness.measure(
        model,
        backend=backend,
        size=size,
        batch=batch,
        classes=classes,
        precision=precision,
        scene=scene,
        threads=threads,
        provider=provider,
        seconds=seconds,
        kernels=kernels,
        out=out,
        board=board,
        target=target,
    )
    tell(found.notes)
    if as_json:
        print_json(found.as_json())
        return
    show(
        f"{found.model}, {wording.size(found.size)}, batch {found.batch}, {found.precision}, on "
        f"{found.backend} with {found.threads} threads",
        f"Latency  {number(found.latency_ms)} ms, measured: the median of {len(found.samples_ms)} "
        f"runs after {found.warm_up_runs} to warm up",
        *[
            f"Scene    {wording.size(found.scene_wh or found.size)} in {found.tiles} tiles; "
            f"the network alone takes {number(found.network_ms)} ms a batch"
        ]
        * bool(found.scene_wh),
        f"Tail     p90 {number(found.p90_ms)}, p99 {number(found.p99_ms)}; fastest {number(found.min_ms)} ms",
        f"Start    loading {number(found.load_ms)} ms, first call {number(found.first_call_ms)} ms",
        "On       " + ", ".join(f"{name} {value}" for name, value in found.environment.items()),
        *[
            Table(
                ["Kernel", "Operators", "ms"],
                [[name, operators, number(ms)] for name, operators, ms in found.kernels],
            )
        ]
        * kernels,
    )


@app.command("compile")
def compile_kernels(
    model: options.Model,
    target: options.Target,
    out: Annotated[Path, Option(metavar="DIR", help="Where the kernels and their manifest go.")],
    size: options.Size = None,
    batch: options.Batch = None,
    classes: options.Classes = None,
    unit: Annotated[str | None, Option(help="Default: every unit.")] = None,
    precision: Annotated[str | None, Option(help="Default: every one that has kernels.")] = None,
    calibration: Annotated[
        Path | None, Option(metavar="DATASET", help="Your imagery, which sets the scales of INT8 kernels.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Generate TVM kernels, with a C header and an example, for each programmable unit of a chip."""
    manifest = harness.compile_kernels(
        model,
        target,
        out,
        size=size,
        batch=batch,
        classes=classes,
        unit=unit,
        precision=precision,
        calibration=calibration,
    )
    if as_json:
        print_json(manifest)
        return
    rows = [
        [
            u["unit"],
            u["precision"],
            u["isa"] or "",
            Cell(number(u["predicted_ms"]), tag=u["evidence"]),
            " ".join(u["files"]),
            u["note"],
        ]
        for u in manifest["units"]
    ]
    show(
        Table(["Unit", "Precision", "Code", "Predicted (ms)", "Files", ""], rows),
        f"Wrote {out / 'manifest.json'}. Predictions are for each unit's usual runtime, not timings of these kernels.",
    )
