"""dataset: inspect, tile and generate."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer

from harness.cli import options
from harness.cli.options import print_json, show
from harness.inputs import InputError, size_of

if TYPE_CHECKING:
    from workloads.imagery.camera import Camera

app = Typer(no_args_is_help=True, help="Inspect, tile or generate a data set.")
Dataset = Annotated[Path, Argument(metavar="DATASET")]
Split = Annotated[Literal["train", "valid", "test"], Option(help="Where the path holds several.")]
Out = Annotated[Path, Option(metavar="DIR", help="A new folder.")]
AtGsd = Annotated[float | None, Option(metavar="M", help="See the data through a camera of this many metres a pixel.")]
Gsd = Annotated[float | None, Option(metavar="M", help="The data's own metres a pixel, where its files do not say.")]
Mtf = Annotated[float | None, Option(help="That camera's MTF at Nyquist, such as 0.2. Default: no blur.")]
Snr = Annotated[float | None, Option(help="That camera's signal-to-noise ratio. Default: no noise.")]
Bits = Annotated[int | None, Option(help="That camera's bits a pixel.")]
SingleBand = Annotated[bool, Option("--single-band", help="That camera is panchromatic.")]
Stretch = Annotated[
    str | None, Option(metavar="LOW,HIGH", help="The pixel values taken as black and white. Default: each scene's.")
]


def camera_of(
    at_gsd: float | None, mtf: float | None, snr: float | None, bits: int | None, single_band: bool
) -> "Camera | None":
    from workloads.imagery.camera import Camera

    if at_gsd is None and (single_band or any(value is not None for value in (mtf, snr, bits))):
        raise InputError("--mtf, --snr, --bits and --single-band describe a camera; give its resolution with --at-gsd")
    return None if at_gsd is None else Camera(at_gsd, mtf, snr, bits, single_band)


def stretch_limits(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise InputError(f"--stretch takes two numbers such as 200,3000, not {text!r}") from None
    return low, high


@app.command()
def inspect(dataset: Dataset, split: Split = "valid", as_json: options.Json = False) -> None:
    """Count a data set's images and objects."""
    import numpy as np

    from reports.document import Table
    from reports.wording import size
    from workloads.boxes import Boxes, area
    from workloads.data.load import load_dataset

    data = load_dataset(dataset, split)
    boxes = Boxes.joined([sample.boxes for sample in data.samples])
    sides = {name: np.sqrt(area(boxes.xyxy[boxes.classes == index])) for index, name in enumerate(data.class_names)}
    classes = {
        name: {
            "objects": len(px),
            "median_side_px": round(float(np.median(px)), 1) if len(px) else None,
            "under_32_px": int((px < 32).sum()),
        }
        for name, px in sides.items()
    }
    missing = sum(not sample.image.is_file() for sample in data.samples)
    if as_json:
        counts = {"images": len(data.samples), "missing_images": missing, "objects": len(boxes)}
        print_json({"format": data.format, "usual_size": data.usual_wh, "classes": classes} | counts)
        return
    show(
        f"{data.name}: {data.format}, {len(data.samples)} images of about {size(data.usual_wh)}, {len(boxes)} objects"
        + f"; {missing} image files are missing" * bool(missing),
        Table(
            ["Class", "Objects", "Median side (px)", "Under 32 px"],
            [[name, *(str(x or 0) for x in row.values())] for name, row in classes.items()],
        ),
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
) -> None:
    """Cut scenes into tiles, with clipped labels, as a YOLO data set."""
    from workloads.data.load import load_dataset
    from workloads.data.write import tiles_of, write_dataset

    data = load_dataset(dataset, split).only(options.class_list(keep))
    write_dataset(out, tiles_of(data, size_of(tile), overlap), data.class_names)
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
    from workloads.data import synthetic
    from workloads.data.resolution import checked_gsd
    from workloads.data.write import write_dataset

    gsd_m = checked_gsd(gsd) or (synthetic.OVERHEAD_GSD_M if kind == "overhead" else None)
    write_dataset(out, synthetic.generate(kind, count, size_of(size), seed), synthetic.class_names(kind), gsd_m)
    show(f"Wrote {out}.")
