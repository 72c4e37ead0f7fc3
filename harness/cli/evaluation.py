"""evaluate."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

import harness
from harness.cli import options
from harness.cli.options import band_numbers, print_json, show, tell
from harness.inputs import InputError, optional_size

app = Typer()


@app.command()
def evaluate(
    dataset: Annotated[
        Path,
        Argument(metavar="DATASET", help="A folder or label file: YOLO, COCO, DOTA, VOC, SPARK or SPEED."),
    ],
    model: Annotated[str | None, Option(help="A trained model to run.")] = None,
    detections: Annotated[
        Path | None, Option(metavar="FILE", help="What `detect --json` printed, or COCO results.")
    ] = None,
    protocol: Annotated[
        Literal["coco", "dota", "dota-1.5"],
        Option(case_sensitive=False, help="`dota` ignores difficult objects."),
    ] = "coco",
    precision: Annotated[str | None, Option(help="Score as deployed: fp32, fp16 or int8. Default: as stored.")] = None,
    calibration: Annotated[
        Path | None, Option(metavar="DATASET", help="Images that set INT8 ranges. Default: those scored.")
    ] = None,
    tile: options.Tile = None,
    overlap: options.Overlap = None,
    nms_iou: options.NmsIou = 0.5,
    merge: options.Merge = "whole",
    fit: options.Fit = None,
    scale: options.Scale = 1.0,
    shrink: options.Shrink = True,
    bands: options.Bands = None,
    rename: options.Rename = None,
    threshold: Annotated[
        float, Option(min=0, max=1, help="The confidence for precision, recall and false alarms.")
    ] = 0.25,
    gsd: Annotated[float | None, Option(min=1e-6, max=1e6, help="Metres a pixel, for false alarms per km².")] = None,
    small_px: Annotated[float, Option(min=1, help="An object is small under this squared.")] = 32,
    backend: options.Backend = "auto",
    provider: options.Provider = None,
    coco: options.Coco = None,
    dota: options.Dota = None,
    as_json: options.Json = False,
) -> None:
    """Score a model, or saved detections, on whole scenes."""
    from harness.cli.outputs import write_scored
    from reports.document import Table
    from reports.wording import number, percent

    settings = harness.Settings(
        optional_size(tile), overlap, nms_iou=nms_iou, merge=merge, fit=fit, scale=scale, shrink=shrink
    )
    if detections and settings != harness.Settings():
        raise InputError("tiling options apply to a model, not to saved detections")
    found = harness.evaluate(
        dataset,
        model,
        settings,
        detections=detections,
        protocol=protocol,
        precision=precision,
        calibration=calibration,
        rename=options.pairs(rename, "--rename"),
        small_px=small_px,
        backend=backend,
        bands=band_numbers(bands),
        provider=provider,
    )
    write_scored(found, coco, dota)
    tell(found.notes)
    if as_json:
        print_json(found.as_json(threshold, gsd))
        return
    point = found.at_threshold(threshold, gsd)
    groups = [*found.by_class.items(), *((f"({name} objects)", pair) for name, pair in found.by_size.items())]
    per_km2 = "" if point.false_alarms_per_km2 is None else f", {number(point.false_alarms_per_km2)} per km²"
    show(
        f"mAP50 {found.map50:.3f}, mAP50-95 {found.map50_95:.3f}: measured on the "
        f"{len(found.dataset.samples)} scenes of "
        f"{found.dataset.name} by the {protocol} rule" + (f", in {found.precision}" if found.precision else ""),
        Table(
            ["Class", "AP50", "AP50-95"],
            [[name, f"{at50:.3f}", f"{over_all:.3f}"] for name, (at50, over_all) in groups],
        ),
        f"At confidence {threshold:g}: precision {percent(point.precision)}, recall {percent(point.recall)}, "
        f"{number(point.false_alarms_per_scene)} false alarms a scene{per_km2}",
    )
