"""detect."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

import harness
from harness.cli import options
from harness.cli.options import band_numbers, print_json, show, tell
from harness.inputs import optional_size

if TYPE_CHECKING:
    from harness.detection import Detections


app = Typer()


@app.command()
def detect(
    model: options.Model,
    images: Annotated[
        list[Path], Argument(metavar="IMAGE...", help="JPEG, PNG, BMP or TIFF files, or folders of them.")
    ],
    tile: options.Tile = None,
    overlap: options.Overlap = None,
    confidence: Annotated[
        float, Option(help="The lowest score kept. Use 0.001 for detections that will be scored.")
    ] = 0.25,
    nms_iou: options.NmsIou = 0.5,
    merge: options.Merge = "whole",
    fit: options.Fit = None,
    scale: options.Scale = 1.0,
    shrink: options.Shrink = True,
    bands: options.Bands = None,
    backend: options.Backend = "auto",
    provider: options.Provider = None,
    threads: options.Threads = None,
    draw: Annotated[Path | None, Option(metavar="PATH", help="Draw the boxes: a picture's name, or a folder.")] = None,
    coco: options.Coco = None,
    dota: options.Dota = None,
    geojson: Annotated[
        Path | None, Option(metavar="FILE", help="Also write GeoJSON, for georeferenced scenes.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Find objects in whole scenes, tile by tile."""
    from harness.cli.outputs import write_outputs

    settings = harness.Settings(optional_size(tile), overlap, confidence, nms_iou, merge, fit, scale, shrink)
    found = harness.detect(
        model,
        images,
        settings,
        backend=backend,
        bands=band_numbers(bands),
        threads=threads,
        provider=provider,
    )
    write_outputs(found, band_numbers(bands), draw, coco, dota, geojson)
    tell(found.notes)
    if as_json:
        print_json({"detections": found.records(), "backend": found.backend, "notes": found.notes})
    else:
        _show_counts(found)


def _show_counts(detections: "Detections") -> None:
    from reports.document import Table
    from reports.wording import size

    rows = []
    for image, found in zip(detections.images, detections.found, strict=True):
        counts = Counter(detections.class_names[index] for index in found.boxes.classes)
        listed = ", ".join(f"{count} {name}" for name, count in counts.most_common())
        rows.append([str(image), f"{len(found.plan)} × {size(found.plan.tile_wh)}", listed or "nothing"])
    show(Table(["Image", "Tiles", "Found"], rows), f"Run on {detections.backend}. --json lists the boxes.")
