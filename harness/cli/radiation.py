"""upsets."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

import harness
from harness import radiation
from harness.cli import options
from harness.cli.options import band_numbers, print_json, show, tell
from harness.inputs import InputError, optional_size
from reports.document import Table
from reports.wording import number
from workloads.orbit import reload_interval_h

if TYPE_CHECKING:
    from harness.radiation import Upsets

app = Typer()
_RISK = 0.01


@app.command()
def upsets(
    model: options.Model,
    data: Annotated[Path, Option(metavar="DATASET", help="Labelled scenes.")],
    precision: Annotated[
        str | None, Option(help="Of the stored weights: fp32, fp16 or int8. Default: the chip's, or else the file's.")
    ] = None,
    target: Annotated[str | None, Option(help="Round as this chip does.")] = None,
    flips: Annotated[int, Option(help="How many single flips to try.")] = 500,
    accumulate: Annotated[bool, Option(help="Also score the model after 10 to 10,000 flips.")] = True,
    rate: Annotated[
        float | None, Option(metavar="PER_BIT_DAY", help="Upsets per bit and day; gives how often to reload.")
    ] = None,
    seed: int = 0,
    threshold: Annotated[float, Option(min=0, max=1, help="The confidence at which a detection counts.")] = 0.25,
    tile: options.Tile = None,
    fit: options.Fit = None,
    bands: options.Bands = None,
    rename: options.Rename = None,
    as_json: options.Json = False,
) -> None:
    """Flip seeded bits in the stored weights, as radiation does, and measure the harm."""
    if rate is not None and not 1e-30 < rate <= 1:
        raise InputError(f"--rate is the upsets of one bit in a day, such as 4e-7, not {rate:g}")
    found = radiation.upsets(
        model,
        data,
        harness.Settings(optional_size(tile), confidence=threshold, fit=fit),
        precision=precision,
        target=target,
        flips=flips,
        totals=radiation.TOTALS if accumulate else (),
        seed=seed,
        rename=options.pairs(rename, "--rename"),
        bands=band_numbers(bands),
    )
    daily = rate and rate * found.bits
    hours = daily and reload_interval_h(daily, found.harmful_high, _RISK)
    tell(found.notes)
    if as_json:
        print_json(found.as_json() | {"upsets_per_day": daily, "reload_h": hours})
    else:
        _show(found, daily, hours)


def _show(found: Upsets, daily: float | None, hours: float | None) -> None:
    show(
        f"{found.harmful_share:.1%} of single flips spoil the detections "
        f"(90% interval {found.harmful_low:.1%} to {found.harmful_high:.1%}).",
        f"Measured with {found.flips:,} of the {found.bits:,} bits of {found.model} in {found.arithmetic}, each on "
        f"one of {found.tiles} tiles, at {number(found.flips_per_s)} flips a second.",
        Table(
            ["Flips", f"mAP50 on {found.scenes} scene{'s' * (found.scenes > 1)}", "Worst draw", "Best draw"],
            [
                [f"{at.flips:,}", *(f"{v:.3f}" for v in (at.map50, at.map50_low, at.map50_high))]
                for at in found.accuracy
            ],
        ),
    )
    if daily and hours:
        show(
            f"The weights take {number(daily)} upsets a day. Reload them every {number(hours)} hours to keep the "
            f"chance of a harmful one under {_RISK:.0%}."
        )
