"""targets and calibrate."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import harness
from harness.chip_facts import CHIP_FILE, facts, fit_tables, listing
from harness.chips import chip_of
from harness.cli import options
from harness.cli.options import print_json, show, tell
from harness.inputs import InputError
from targets.backends.runner import usable_cores
from targets.chips.host import unfitted_host
from targets.chips.store import BUILT_IN, chip_text, load_chip
from workloads.outputs import sealed, write_outputs

app = Typer()


@app.command()
def targets(
    name: Annotated[str | None, Argument(help="A built-in chip or a chip file. Default: list them all.")] = None,
    out: Annotated[Path | None, Option(metavar="CHIP.toml", help="Write its file, to start your own from.")] = None,
    as_json: options.Json = False,
) -> None:
    """List the built-in chips, or show one chip's facts, error and sources."""
    if name is None:
        if out:
            raise InputError("--out needs the name of a chip, as in `orbitbench targets orin-nx --out my-board.toml`")
        chips = [*map(load_chip, BUILT_IN), unfitted_host(usable_cores())]
        if as_json:
            print_json({"targets": [chip.model_dump(mode="json") for chip in chips]})
        else:
            show(listing(chips), "The first of each is the default. `orbitbench targets NAME` shows one chip in full.")
        return
    chip = chip_of(name)
    if out:
        write_outputs({out: sealed(CHIP_FILE, chip_text(chip))}, [Path(name)])
    print_json(chip.model_dump(mode="json")) if as_json else show(*facts(chip))
    tell([f"Wrote {out}."] * bool(out))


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
    head: Annotated[str | None, Option(help="raw if box decoding was not timed, or decoded if it was.")] = None,
    as_json: options.Json = False,
) -> None:
    """Fit a chip to your board: model,width,height,batch,precision, then latency_ms or fps, power_w, memory_mb."""
    if timings and not out:
        raise InputError("give --out, the chip file to write")
    found = harness.calibrate(
        timings, target, out, name, model=model, precision=precision, power_mode=power_mode, head=head
    )
    if as_json:
        print_json({"chip": out and str(out)} | found.as_json())
    else:
        show(*fit_tables(found), f"Wrote {out}." if out else "")
    tell(found.notes)


@app.command()
def validate(
    timings: Annotated[Path | None, Argument(metavar="[TIMINGS.csv]", help="Your own timings of one chip.")] = None,
    target: Annotated[list[str] | None, Option(help="Only this chip; `host` is really timed. Repeat for more.")] = None,
    plot: Annotated[Path | None, Option(metavar="FILE.svg", help="Also draw predicted against measured.")] = None,
    as_json: options.Json = False,
) -> None:
    """Show the error of latency, power and memory on measurements left out of the fits, beside simple baselines."""
    from harness.cli.validation import show_validation

    if plot and plot.suffix.lower() != ".svg":
        raise InputError(f"{plot}: the plot is SVG, so its name must end in .svg")
    show_validation(target or (), timings, plot, as_json)
