"""detect and inspect."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

import harness
from harness.cli import options
from harness.cli.options import Stretch, band_numbers, print_json, show, stretch_limits, tell
from harness.cli.outputs import Wanted
from harness.detection import sources_of
from harness.inputs import optional_size
from harness.inspection import inspect as inspected
from harness.loading import model_of
from reports.document import Items, Table
from reports.wording import size
from workloads.data.listing import some
from workloads.detection.layouts.table import LAYOUTS
from workloads.imagery.scene import open_scene

if TYPE_CHECKING:
    from harness.detection import Detections
    from harness.inspection import Inspection


app = Typer()


@app.command()
def detect(
    model: options.Model,
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="Image files, or folders of them.")],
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
    stretch: Stretch = None,
    precision: Annotated[str | None, Option(help="Run in fp32, fp16 or int8. Default: as stored.")] = None,
    calibration: Annotated[
        Path | None, Option(metavar="DATASET", help="Images that set INT8 ranges. Default: those given.")
    ] = None,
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
    settings = harness.Settings(optional_size(tile), overlap, confidence, nms_iou, merge, fit, scale, shrink)
    chosen, limits, loaded = band_numbers(bands), stretch_limits(stretch), model_of(model)
    wanted = Wanted([Path(str(image)) for image in sources_of(images)[0]], loaded.files, draw, coco, dota, geojson)
    wanted.check()
    found = harness.detect(
        model,
        images,
        settings,
        precision=precision,
        calibration=calibration,
        backend=backend,
        bands=chosen,
        stretch=limits,
        threads=threads,
        provider=provider,
    )
    shown = chosen if loaded.card.channels in (1, 3) else None  # a drawing is RGB, whatever the model takes
    wanted.write(found, lambda image: open_scene(image, shown, 3, limits))
    tell(found.notes)
    if as_json:
        print_json({"detections": found.records(), "backend": found.backend, "notes": found.notes})
    else:
        _show_counts(found)


def _show_counts(detections: Detections) -> None:
    rows = []
    for image, found in zip(detections.images, detections.found, strict=True):
        counts = Counter(detections.class_names[index] for index in found.boxes.classes)
        listed = ", ".join(f"{count} {'of class ' * name.isdigit()}{name}" for name, count in counts.most_common())
        rows.append([str(image), f"{len(found.plan)} × {size(found.plan.tile_wh)}", listed or "nothing"])
    show(Table(["Image", "Tiles", "Found"], rows), f"Run on {detections.backend}. --json lists the boxes.")


@app.command()
def inspect(
    model: options.Model,
    data: Annotated[
        Path | None, Option(metavar="DATASET", help="Labelled scenes, on which each way of feeding it is tried.")
    ] = None,
    target: Annotated[str | None, Option(help="A chip: shows what would not run there, and what to swap.")] = None,
    out: Annotated[Path | None, Option(metavar="MODEL.toml", help="Write what was found as a model file.")] = None,
    size: options.Size = None,
    rename: options.Rename = None,
    bands: options.Bands = None,
    as_json: options.Json = False,
) -> None:
    """Show how a model is fed and read."""
    found = inspected(
        model, data, target, out, size=size, rename=options.pairs(rename, "--rename"), bands=band_numbers(bands)
    )
    if as_json:
        print_json(found.as_json())
    else:
        _show_inspection(found)
    tell([*found.notes, *([f"Wrote {out}. Give it wherever a command takes a model."] if out else [])])


def _show_inspection(found: Inspection) -> None:
    card, way = found.card, found.conventions
    sources = {"stated": "as its files state", "tried": "found by trials", "assumed": "assumed; --data checks it"}
    layout = LAYOUTS[card.layout].summary if card.layout in LAYOUTS else "your own function"
    facts = {
        "Input": found.model.original_input,
        "Size": f"{size(card.input_size(None))}, {'fixed' if card.fixed_wh else 'or any other'}",
        "Stored in": found.model.precision.upper(),
        **{
            key.capitalize(): f"{way.words()[key]} ({sources[source]})"
            for key, source in found.sources.items()
            if key != "colour" or card.channels == 3
        },
        "Scale": card.scale != 1 and f"scenes are resized by {card.scale:g} first",
        "Trained at": card.gsd_m and f"{card.gsd_m:g} m a pixel",
        "Outputs": ", ".join(f"{name} {shape}" for name, shape in found.outputs.items()),
        "Layout": card.layout and f"{card.layout}: {layout}" + "; the boxes are oriented" * card.oriented,
        "Classes": some(card.class_names) or "not named",
    }
    blocks: list[Table | Items] = [Table(["Model", card.name], [[key, text] for key, text in facts.items() if text])]
    if way.trials:
        rows = [[tried.described(), f"{map50:.3f}", "chosen" * (tried == way)] for tried, map50 in way.trials]
        blocks.append(Table(["Way of feeding it", "mAP50", ""], rows))
    show(*blocks, *([Items(found.advice.lines())] if found.advice else []))
