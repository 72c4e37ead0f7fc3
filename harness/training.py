"""`train` and `reproduce`. Importing this needs the `train` extra."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter

import workloads.networks  # noqa: F401 - says what to install if torch is missing
from harness.execution import at_precision, open_runner
from harness.inputs import InputError
from harness.jobs import outcomes_of
from harness.loading import model_of
from workloads.data.dataset import Dataset
from workloads.data.load import load_dataset
from workloads.detection.pipeline import Detector
from workloads.detection.plan import Settings
from workloads.files import validated
from workloads.papers import space_objects, tiled_targets
from workloads.papers.experiment import Machinery
from workloads.training import run
from workloads.training.recipe import Profile, Recipe, recipe_for

Paper = Literal["tiled-targets", "space-objects"]


def changed_recipe(model: str, profile: Profile, changes: Mapping[str, object]) -> Recipe:
    """`changes` name fields of the recipe, or of its enhancement."""
    fields = asdict(recipe_for(model, profile))
    for key, value in changes.items():
        table = next((table for table in (fields, fields["enhancement"]) if key in table), None)
        if table is None:
            raise InputError(f"a recipe has no {key!r}; it has {', '.join([*fields, *fields['enhancement']])}")
        table[key] = None if value == "none" else value
    return validated(TypeAdapter(Recipe), fields, "the recipe")


def train(
    model: str,
    data: Path,
    out: Path,
    recipe: Recipe,
    weights: Path | None = None,
    classes: Sequence[str] = (),
    every_fold: bool = False,
) -> list[dict[str, Any]]:
    """One run's summary, or one for each fold of a cross-validation."""
    dataset = load_dataset(data, "train").only(classes)
    if not every_fold:
        return [run.train(model, dataset, recipe, out, weights)]
    return [
        run.train(model, dataset, replace(recipe, fold=fold), out / f"fold{fold}", weights)
        for fold in range(recipe.folds)
    ]


def reproduce(
    paper: Paper,
    data: Path,
    out: Path,
    profile: Profile,
    changes: Mapping[str, object],
    seeds: int,
    second: Path | None,
    scheduler: str | None,
) -> list[Path]:
    """Returns each data set's `ablation.json`."""
    machinery = Machinery(_open_detector, partial(_call_all, scheduler=scheduler))
    data, second = data.absolute(), second and second.absolute()  # a cluster's workers start elsewhere
    if paper == "space-objects":
        return space_objects.reproduce(
            data, out, changed_recipe("yolo11n", profile, changes), profile, seeds, machinery, second
        )
    if second:
        raise InputError("a second data set belongs to space-objects; run tiled-targets once for each")
    return tiled_targets.reproduce(data, out, changed_recipe("yolov5s", profile, changes), profile, seeds, machinery)


def _open_detector(path: Path, precision: str, images: Dataset) -> Detector:
    model = at_precision(model_of(path), precision, images, Settings())
    runner = open_runner(model, "onnxruntime", tiles=[model.card.usual_wh] * len(images.samples))
    return Detector(model.card, runner.run, runner.lanes)


def _call_all(calls: Sequence[Callable[[], object]], scheduler: str | None) -> None:
    """The other runs finish before a failure is raised."""
    if errors := [outcome for _, outcome in outcomes_of(calls, scheduler) if isinstance(outcome, Exception)]:
        raise errors[0]
