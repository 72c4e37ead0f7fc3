"""evaluate."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer

import harness
from harness.cli import options
from harness.cli.options import (
    AtGsd,
    Bits,
    Gsd,
    Mtf,
    SingleBand,
    Snr,
    Split,
    Stretch,
    band_numbers,
    camera_of,
    print_json,
    show,
    stretch_limits,
    tell,
)
from harness.inputs import InputError, optional_size
from reports.document import Table
from reports.wording import number, percent
from workloads.data.detections import COCO_KIND, DOTA_KIND, coco_results, dota_submission
from workloads.data.resolution import in_file_pixels, object_sizes
from workloads.outputs import check_outputs, write_outputs

if TYPE_CHECKING:
    from harness.evaluation import Evaluation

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
        Option(case_sensitive=False, help="The scoring rule. `dota-1.5` also counts objects marked difficult."),
    ] = "coco",
    precision: Annotated[str | None, Option(help="Score as deployed: fp32, fp16 or int8. Default: as stored.")] = None,
    target: Annotated[str | None, Option(help="Round as this chip does, by default in its usual precision.")] = None,
    unit: Annotated[str | None, Option(help="Of that chip. Default: its main accelerator.")] = None,
    calibration: Annotated[
        Path | None,
        Option(metavar="DATASET", help="Images that set INT8 ranges. Default: the training part, if there is one."),
    ] = None,
    split: Split = "valid",
    at_gsd: AtGsd = None,
    gsd: Gsd = None,
    mtf: Mtf = None,
    snr: Snr = None,
    bits: Bits = None,
    single_band: SingleBand = False,
    tile: options.Tile = None,
    overlap: options.Overlap = None,
    nms_iou: options.NmsIou = 0.5,
    merge: options.Merge = "whole",
    fit: options.Fit = None,
    scale: options.Scale = 1.0,
    shrink: options.Shrink = True,
    bands: options.Bands = None,
    stretch: Stretch = None,
    rename: options.Rename = None,
    first_class: Annotated[
        int | None, Option(min=0, max=1, help="Whether saved detections count their classes from 0 or from 1.")
    ] = None,
    threshold: Annotated[
        float, Option(min=0, max=1, help="The confidence for precision, recall and false alarms.")
    ] = 0.25,
    small_px: Annotated[float, Option(min=1, max=1e6, help="An object is small under this squared.")] = 32,
    backend: options.Backend = "auto",
    provider: options.Provider = None,
    coco: options.Coco = None,
    dota: options.Dota = None,
    as_json: options.Json = False,
) -> None:
    """Score a model, or saved detections, on whole scenes."""
    settings = harness.Settings(
        optional_size(tile), overlap, nms_iou=nms_iou, merge=merge, fit=fit, scale=scale, shrink=shrink
    )
    if detections and settings != harness.Settings():
        raise InputError("tiling options apply to a model, not to saved detections")
    if coco and coco == dota:
        raise InputError(f"{coco}: --coco and --dota need a file each")
    inputs = [Path(path) for path in (dataset, model, detections, target) if path]
    check_outputs({path: kind for path, kind in ((coco, COCO_KIND), (dota, DOTA_KIND)) if path}, inputs)
    found = harness.evaluate(
        dataset,
        model,
        settings,
        detections=detections,
        protocol=protocol,
        precision=precision,
        target=target,
        unit=unit,
        calibration=calibration,
        rename=options.pairs(rename, "--rename"),
        small_px=small_px,
        backend=backend,
        bands=band_numbers(bands),
        provider=provider,
        camera=camera_of(at_gsd, mtf, snr, bits, single_band),
        gsd_m=gsd,
        stretch=stretch_limits(stretch),
        first_class=first_class,
        split=split,
    )
    _write(found, coco, dota, inputs)
    tell(found.notes)
    if as_json:
        print_json(found.as_json(threshold))
    else:
        _show(found, threshold)


def _write(found: Evaluation, coco: Path | None, dota: Path | None, inputs: list[Path]) -> None:
    data, files = found.dataset, dict[Path, str | bytes]()
    images = [sample.image for sample in data.samples]
    boxes = list(map(in_file_pixels, found.detections, data.samples, strict=True)) if coco or dota else []
    if coco:
        ids = [sample.coco_id for sample in data.samples]
        files[coco] = coco_results(images, boxes, data.class_names, ids, data.category_ids)
    if dota:
        files[dota] = dota_submission(images, boxes, data.class_names)
    write_outputs(files, [*inputs, *data.files])


def _show(found: Evaluation, threshold: float) -> None:
    data, point, sizes = found.dataset, found.at_threshold(threshold), object_sizes(found.dataset)
    at50, over_all = (
        f"{e.value:.3f} ({e.low:.3f} to {e.high:.3f})" for e in (found.spread.map50, found.spread.map50_95)
    )
    scenes, rows = f"{len(data.samples)} scenes" if len(data.samples) > 1 else "one scene", []
    for name, pair in found.by_class.items():
        objects, px, metres = sizes[name].values()
        rows.append([name, f"{objects:,}", f"{px:g} px" + (f", {metres:.3g} m" if metres else ""), *pair])
    rows += [[f"({name} objects)", "", "", *pair] for name, pair in found.by_size.items()]
    false_alarms = f"{number(point.false_alarms_per_scene)} false alarms a scene"
    if point.false_alarms_per_km2 is not None:
        ends = (number(end or 0) for end in (point.false_alarms_per_km2_low, point.false_alarms_per_km2_high))
        false_alarms += f", {number(point.false_alarms_per_km2)} per km² ({' to '.join(ends)})"
    show(
        f"mAP50 {at50}, mAP50-95 {over_all}: measured on {scenes} from the data set “{data.name}” "
        f"by the {found.protocol} rule"
        + (f", in {found.precision}" if found.precision else "")
        + (f", through a camera of {data.camera}" if data.camera else ""),
        Table(
            ["Class", "Objects", "Median length", "AP50", "AP50-95"],
            [[cell if isinstance(cell, str) else f"{cell:.3f}" for cell in row] for row in rows],
        ),
        f"At confidence {threshold:g}: precision {percent(point.precision)}, recall {percent(point.recall)} "
        f"({percent(point.recall_low)} to {percent(point.recall_high)}), {false_alarms}",
        "Brackets hold 90% intervals.",
    )
