"""design."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option, Typer

from harness.chips import chip_of
from harness.cli import options
from harness.cli.options import AtGsd, Gsd, print_json, show
from harness.cli.training import Changes, Data, Epochs, Keep, Profile, SidePx, recipe_changes
from harness.design.aim import Aim
from harness.design_pricing import sheet_of
from harness.inputs import InputError
from harness.studies.reporting import check_folder, write_report
from reports.record import Results
from reports.sections.designs import in_short, network_table
from targets.chips.engine import Engine
from workloads.data.load import load_splits
from workloads.imagery.camera import Camera
from workloads.models.catalog import BUILT_IN
from workloads.models.family import member_of

app = Typer()


@app.command()
def design(
    data: Data,
    target: options.Target,
    out: Annotated[Path, Option(metavar="DIR", help="For the model and its report. A search there is resumed.")],
    profile: Profile = "paper",
    study: Annotated[Path | None, Option(metavar="STUDY.toml", help="Aim at its budget and mission.")] = None,
    minimise: Annotated[Literal["time", "energy"], Option(help="What a scene should take least of.")] = "time",
    unit: Annotated[str | None, Option(help="Default: the chip's first.")] = None,
    precision: Annotated[str | None, Option(help="Default: int8, where the unit has it.")] = None,
    power_mode: Annotated[str | None, Option(help="Default: the chip's first.")] = None,
    at_gsd: AtGsd = None,
    gsd: Gsd = None,
    keep: Keep = None,
    seeds: Annotated[int, Option(min=1, max=100, help="Of the baseline.")] = 2,
    original: Annotated[bool, Option(help="Train yolov5s too, for the report. The choice does not need it.")] = True,
    every_chip: Annotated[
        bool, Option("--every-chip", help="Also score the result and the baseline in each built-in chip's arithmetic.")
    ] = False,
    epochs: Epochs = None,
    size: SidePx = None,
    changes: Changes = None,
    runs: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the training runs here, for other searches to reuse.")
    ] = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Find and train the fastest detector for a chip that keeps the accuracy."""
    from harness import training
    from harness.design import designing

    aim, chip = Aim.of(minimise, study), chip_of(target)
    has_int8 = "int8" in Engine.of(chip, unit).unit.macs_per_cycle
    engine = Engine.of(chip, unit, precision or ("int8" if has_int8 else None), power_mode)
    if aim.camera and at_gsd is not None:
        raise InputError(f"{study}: its mission already gives the camera, so leave out --at-gsd")
    camera = aim.camera if at_gsd is None else Camera(at_gsd)
    recipe = training.changed_recipe(
        member_of(BUILT_IN["yolov5s-lite"]), profile, recipe_changes(changes, epochs=epochs, size_px=size)
    )
    parts = (  # absolute, since a cluster's workers start elsewhere
        training.seen(part.only(options.class_list(keep)), camera, gsd or aim.study.data_gsd_m)
        for part in load_splits(data.absolute())
    )
    check_folder(out / "report")
    brief = designing.Brief(next(parts), next(parts), engine, aim, profile, recipe, seeds, original, every_chip)
    sheet = sheet_of(designing.design(brief, out, runs or out / "runs", scheduler), engine)
    title = f"A detector for {sheet.dataset} on {sheet.target}"
    write_report(Results(title=title, workloads=[], candidates=[], designs=[sheet]), out / "report")
    written = {"model": str(out / "model.onnx"), "report": str(out / "report" / "index.html")}
    if as_json:
        chosen, baseline = sheet.rows[:2]
        figures = {
            f"{prefix}{name}": getattr(row, name).value
            for prefix, row in (("", chosen), ("baseline_", baseline))
            for name in ("map50", "map50_95", "latency_ms")
        }
        print_json(written | figures | {"speed_up": chosen.speed_up} | sheet.model_dump(mode="json"))
    else:
        show(in_short(sheet), network_table(sheet), *sheet.notes, f"Wrote {' and '.join(written.values())}.")
