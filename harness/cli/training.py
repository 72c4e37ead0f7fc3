"""train, reproduce and export."""

import os
from pathlib import Path
from statistics import fmean
from typing import Annotated, Literal

from typer import Argument, Option, Typer

import harness
from harness.cli import options
from harness.cli.options import AtGsd, Bits, Gsd, Mtf, SingleBand, Snr, camera_of, pairs, print_json, show, tell
from harness.inputs import InputError
from harness.studies.reporting import check_folder
from harness.studies.spec import Study, WorkloadSpec
from reports.sections.papers import ablations
from workloads.data.load import load_dataset
from workloads.outputs import check_outputs, write_outputs

Data = Annotated[Path, Option(metavar="DATASET", help="Labelled imagery.")]
Profile = Annotated[Literal["paper", "small"], Option(help="The paper's recipe, or one that takes minutes on a CPU.")]
Epochs = Annotated[int | None, Option(min=1)]
SidePx = Annotated[int | None, Option(metavar="PX", help="The side of the training input.")]
Keep = Annotated[str | None, Option(metavar="CLASS,...", help="Only these classes; `paper` is the tiled paper's five.")]
Changes = Annotated[list[str] | None, Option("--set", metavar="FIELD=VALUE", help="Any field of the recipe.")]

app = Typer()


@app.command()
def train(
    model: Annotated[
        str, Argument(metavar="MODEL", help="A built-in name, or a network file such as `design` writes.")
    ],
    data: Data,
    weights: Annotated[
        Path | None, Option(metavar="FILE", help="Start from this checkpoint, ours or ultralytics'.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: runs/MODEL. A run there is resumed.")] = None,
    profile: Profile = "paper",
    epochs: Epochs = None,
    size: SidePx = None,
    batch: Annotated[int | None, Option(min=1)] = None,
    seed: Annotated[int | None, Option(min=0)] = None,
    keep: Keep = None,
    at_gsd: AtGsd = None,
    gsd: Gsd = None,
    mtf: Mtf = None,
    snr: Snr = None,
    bits: Bits = None,
    single_band: SingleBand = False,
    cross_validate: Annotated[bool, Option("--cross-validate", help="Train once for each fold.")] = False,
    changes: Changes = None,
    as_json: options.Json = False,
) -> None:
    """Train a model by its paper's recipe, and export it as ONNX."""
    from harness import training
    from workloads.training.run import Run

    network, camera = training.model_to_train(model), camera_of(at_gsd, mtf, snr, bits, single_band)
    given = recipe_changes(changes, epochs=epochs, size_px=size, batch=batch, seed=seed)
    out = out or Path("runs") / Path(model).stem
    run = Run(network, training.changed_recipe(network, profile, given), out, weights)
    dataset = training.seen(load_dataset(data, "train").only(options.class_list(keep)), camera, gsd)
    if os.environ.get("RANK", "0") == "0":
        tell(dataset.notes)
    summaries = training.train(run, dataset, cross_validate)
    if os.environ.get("RANK", "0") != "0":
        return
    tell(dict.fromkeys(note for summary in summaries for note in summary["notes"]))
    scores = {key: fmean(summary["best"][key] for summary in summaries) for key in ("map50", "map50_95")}
    written = out / "fold*" / "model.onnx" if cross_validate else out / "model.onnx"
    if as_json:
        print_json({"model": str(written), **scores, "runs": summaries})
    else:
        show(
            f"mAP50 {scores['map50']:.3f}, mAP50-95 {scores['map50_95']:.3f} on the images that "
            f"chose the checkpoint. Wrote {written}."
        )


@app.command()
def reproduce(
    paper: Annotated[Literal["tiled-targets", "space-objects"], Argument(metavar="PAPER")],
    data: Data,
    second_data: Annotated[
        Path | None, Option(metavar="DATASET", help="space-objects: repeat the ablation on this too.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: runs/PAPER. Runs there are resumed.")] = None,
    profile: Profile = "paper",
    seeds: Annotated[int, Option(min=1, help="Of each tiled-targets variant, or of space-objects' baseline.")] = 2,
    epochs: Epochs = None,
    size: SidePx = None,
    changes: Changes = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Run a paper's whole ablation, and report it beside the paper's figures."""
    from harness import training

    out = out or Path("runs") / paper
    check_folder(out / "report")
    files = training.reproduce(
        paper,
        data,
        out,
        profile,
        recipe_changes(changes, epochs=epochs, size_px=size),
        seeds,
        second_data,
        scheduler,
    )
    workloads = [WorkloadSpec(name=path.parent.name, variants=str(path)) for path in files]
    results = harness.report(
        Study(title=f"{paper}, reproduced", claim=paper == "tiled-targets", workloads=workloads),
        out=out / "report",
    )
    show(
        *ablations(results.ablations),
        f"Wrote {', '.join(map(str, files))} and {out / 'report' / 'index.html'}.",
    )


@app.command()
def export(
    checkpoint: Annotated[Path, Argument(metavar="CHECKPOINT", help="An ultralytics .pt, or one of ours.")],
    out: Annotated[Path | None, Option(metavar="FILE.onnx", help="Default: the checkpoint's name, as .onnx.")] = None,
) -> None:
    """Turn a checkpoint into ONNX with free batch, height and width."""
    from workloads.networks.checkpoint import exported

    written = out or checkpoint.with_suffix(".onnx")
    if not out and written.exists():
        raise InputError(f"{written}: already exists; name the new file with --out")
    check_outputs({written: "model"}, [checkpoint])
    write_outputs({written: exported(checkpoint)}, [checkpoint])
    show(f"Wrote {written}.")


def recipe_changes(changes: list[str] | None, **given: int | None) -> dict[str, object]:
    return {**{key: value for key, value in given.items() if value is not None}, **pairs(changes, "--set")}
