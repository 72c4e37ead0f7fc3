"""models and simulate."""

from typing import Annotated, Literal

from typer import Option, Typer

import harness
from harness.cli import options
from harness.cli.options import print_json, show
from harness.cli.summary import summary
from harness.grading import layers_of
from harness.inputs import InputError, optional_size, size_of
from harness.loading import model_of
from harness.prediction import SceneSpec
from reports.document import Table
from reports.wording import size
from workloads.detection.plan import Settings
from workloads.imagery.enhance import Enhancement
from workloads.models.catalog import ARCHITECTURES, BUILT_IN, SAMPLE

app = Typer()


@app.command()
def models(
    every: Annotated[bool, Option("--all", help="Add the networks behind the published timings.")] = False,
    as_json: options.Json = False,
) -> None:
    """List the built-in models."""
    summaries = {name: found.summary for name, found in (ARCHITECTURES if every else BUILT_IN).items()}
    summaries[SAMPLE] = "yolov5s-lite, trained on generated scenes and aerial cars"
    listed, rows = [], []
    for name, line in summaries.items():
        card, graph = model_of(name).card, model_of(name).graph()
        counts = {
            "classes": len(card.class_names),
            "size": graph.size_wh,
            "parameters": graph.weights,
            "macs": graph.macs,
        }
        listed.append({"name": name, "trained": card.has_weights, "summary": line} | counts)
        rows.append(
            [
                name,
                str(counts["classes"]),
                size(graph.size_wh),
                f"{graph.weights / 1e6:.2f}",
                f"{graph.macs / 5e8:.2f}",
                line,
            ]
        )
    print_json({"models": listed}) if as_json else show(
        Table(["Model", "Classes", "Input", "M weights", "GFLOPs", ""], rows)
    )


@app.command()
def simulate(
    model: options.Model,
    target: options.Target,
    size: options.Size = None,
    batch: options.Batch = None,
    precision: Annotated[str | None, Option(help="fp32, fp16 or int8. Default: the unit's usual one.")] = None,
    unit: Annotated[str | None, Option(help="Default: the chip's main accelerator.")] = None,
    power_mode: Annotated[str | None, Option(help="Default: the chip's first.")] = None,
    runtime: Annotated[str | None, Option(help="Default: the unit's first.")] = None,
    classes: options.Classes = None,
    scene: Annotated[
        str | None, Option(metavar="S", help="Predict a whole scene of this size, in tiles of --size.")
    ] = None,
    overlap: options.Overlap = None,
    instances: Annotated[
        int | None, Option(help="Copies of the model that work side by side. Default: one for each engine of the unit.")
    ] = None,
    head: Annotated[
        Literal["decoded", "raw"], Option(case_sensitive=False, help="raw: without box decoding, as vendors time it.")
    ] = "decoded",
    objects: Annotated[float, Option(help="Objects in the scene.")] = 200,
    fit: options.Fit = None,
    shrink: options.Shrink = False,
    bilateral: Annotated[bool, Option("--bilateral", help="Add the bilateral filter to the scene's stages.")] = False,
    clahe: Annotated[bool, Option("--clahe", help="Add CLAHE.")] = False,
    compressed: Annotated[bool, Option("--compressed", help="The scene is a JPEG file, not a raw frame.")] = False,
    layers: Annotated[bool, Option("--layers", help="List every kernel.")] = False,
    as_json: options.Json = False,
) -> None:
    """Predict one inference, or a whole scene, on a chip."""
    spec = None
    if scene is not None:
        enhancement = Enhancement(bilateral, clahe) if bilateral or clahe else None
        spec = SceneSpec(
            size_of(scene),
            Settings(optional_size(size), overlap, fit=fit, shrink=shrink),
            objects,
            compressed,
            enhancement,
        )
    elif fit or shrink or bilateral or clahe or compressed:
        raise InputError("--fit, --shrink, --bilateral, --clahe and --compressed need --scene")
    prediction = harness.simulate(
        model,
        target,
        size=size,
        batch=batch,
        precision=precision,
        unit=unit,
        power_mode=power_mode,
        runtime=runtime,
        classes=classes,
        scene=spec,
        overlap=overlap,
        instances=instances,
        head=head,
    )
    if not as_json:
        show(*summary(prediction, layers))
    elif layers:
        print_json(prediction.as_json() | {"layers": [layer.model_dump() for layer in layers_of(prediction.inference)]})
    else:
        print_json(prediction.as_json())
