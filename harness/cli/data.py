"""dataset: inspect, tile and generate."""

from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from typer import Argument, Option, Typer

from harness.cli import options
from harness.cli.options import AtGsd, Gsd, Split, camera_of, print_json, show
from harness.inputs import size_of
from reports.document import Table
from reports.wording import size
from workloads.boxes import Boxes, area
from workloads.data import synthetic
from workloads.data.listing import counted
from workloads.data.load import left_out, load_dataset
from workloads.data.resolution import checked_gsd, object_sizes, through, with_gsd
from workloads.data.write import tiles_of, write_dataset

app = Typer(name="dataset", no_args_is_help=True, help="Inspect, tile or generate a data set.")
Dataset = Annotated[Path, Argument(metavar="DATASET")]
Out = Annotated[Path, Option(metavar="DIR", help="A new folder.")]


@app.command()
def inspect(dataset: Dataset, split: Split = "valid", gsd: Gsd = None, as_json: options.Json = False) -> None:
    """Count a data set's images and objects, and name the files that are left out."""
    data = with_gsd(load_dataset(dataset, split), gsd)
    boxes, sizes, unread = Boxes.joined([sample.boxes for sample in data.samples]), object_sizes(data), left_out(data)
    sides = {name: np.sqrt(area(boxes.xyxy[boxes.classes == index])) for index, name in enumerate(data.class_names)}
    classes = {
        name: {
            "objects": len(px),
            "median_side_px": round(float(np.median(px)), 1) if len(px) else None,
            "under_32_px": int((px < 32).sum()),
            "length_px": sizes.get(name, {}).get("length_px"),
            "length_m": sizes.get(name, {}).get("length_m"),
        }
        for name, px in sides.items()
    }
    missing = sum(not sample.image.is_file() for sample in data.samples)
    known = [sample.gsd_m for sample in data.samples if sample.gsd_m]
    gsd_m = [min(known), max(known)] if len(known) == len(data.samples) else None
    options.tell(data.notes)
    if as_json:
        counts = {"images": len(data.samples), "missing_images": missing, "objects": len(boxes), "gsd_m": gsd_m}
        files = {"left_out": {why: list(map(str, paths)) for why, paths in unread.items()}, "notes": data.notes}
        print_json({"format": data.format, "usual_size": data.usual_wh, "classes": classes} | counts | files)
        return
    show(
        f"{data.name}: {data.format}, {len(data.samples)} images of about {size(data.usual_wh)}, {len(boxes)} objects"
        + (f", {' to '.join(dict.fromkeys(f'{end:.3g}' for end in gsd_m))} m a pixel" if gsd_m else "")
        + f"; {missing} image files are missing" * bool(missing),
        Table(
            ["Class", "Objects", "Median side (px)", "Under 32 px", "Median length (px)", "Median length (m)"],
            [[name, *("" if x is None else str(x) for x in row.values())] for name, row in classes.items()],
        ),
        *(f"Left out as {why}: {counted(paths, 'file')}." for why, paths in unread.items()),
    )


@app.command()
def tile(
    dataset: Dataset,
    out: Out,
    tile: Annotated[str, Option(metavar="S", help="WIDTHxHEIGHT, or one number.")] = "1024",
    overlap: options.Overlap = None,
    keep: Annotated[
        str | None, Option(metavar="CLASS,...", help="Only these classes; `paper` is the tiled paper's five.")
    ] = None,
    split: Split = "train",
    at_gsd: AtGsd = None,
    gsd: Gsd = None,
) -> None:
    """Cut scenes into tiles, with clipped labels, as a YOLO data set."""
    data = load_dataset(dataset, split).only(options.class_list(keep))
    camera = camera_of(at_gsd)
    data = through(data, camera, gsd) if camera else with_gsd(data, gsd)
    resolutions = {sample.gsd_m for sample in data.samples}
    options.tell(data.notes)
    pictures = tiles_of(data, size_of(tile), overlap)
    write_dataset(out, pictures, data.class_names, resolutions.pop() if len(resolutions) == 1 else None)
    show(f"Wrote {out}.")


@app.command()
def generate(
    out: Out,
    kind: Literal["overhead", "space"] = "overhead",
    count: Annotated[int, Option(min=1, max=1_000_000)] = 8,
    size: Annotated[str, Option(metavar="S")] = "1280",
    seed: Annotated[int, Option(min=0)] = 0,
    gsd: Annotated[
        float | None, Option(metavar="M", help="The metres a pixel that the set states. Default: 0.5 for overhead.")
    ] = None,
) -> None:
    """Draw seeded, labelled scenes, as a YOLO data set."""
    gsd_m = checked_gsd(gsd) or (synthetic.OVERHEAD_GSD_M if kind == "overhead" else None)
    write_dataset(out, synthetic.generate(kind, count, size_of(size), seed), synthetic.class_names(kind), gsd_m)
    show(f"Wrote {out}.")
