"""`train` and `reproduce`. Importing this needs the `train` extra."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

import workloads.networks  # noqa: F401 - says what to install if torch is missing
from harness.evaluation import Scoring, score_model
from harness.inputs import InputError
from harness.jobs import outcomes_of
from workloads.boxes import Boxes
from workloads.data.dataset import Dataset
from workloads.data.resolution import through, with_gsd
from workloads.detection.plan import Settings
from workloads.files import read_toml, validated
from workloads.imagery.camera import Camera
from workloads.models.family import Member
from workloads.papers import space_objects, tiled_targets
from workloads.papers.experiment import Machinery
from workloads.training.fit import Summary
from workloads.training.recipe import Profile, Recipe, recipe_for
from workloads.training.run import Run
from workloads.training.run import train as train_one

Paper = Literal["tiled-targets", "space-objects"]


def changed_recipe(model: str | Member, profile: Profile, changes: Mapping[str, object]) -> Recipe:
    """`changes` name fields of the recipe, or of its enhancement."""
    fields = asdict(recipe_for(model, profile))
    for key, value in changes.items():
        table = next((table for table in (fields, fields["enhancement"]) if key in table), None)
        if table is None:
            raise InputError(f"a recipe has no {key!r}; it has {', '.join([*fields, *fields['enhancement']])}")
        table[key] = None if value == "none" else value
    return validated(TypeAdapter(Recipe), fields, "the recipe")


def model_to_train(name: str) -> str | Member:
    """A built-in name, or a file that describes a member of the family."""
    if Path(name).suffix.lower() != ".toml":
        return name.lower()
    return validated(TypeAdapter(Member), read_toml(Path(name)), Path(name))


def seen(dataset: Dataset, camera: Camera | None, gsd_m: float | None) -> Dataset:
    return through(dataset, camera, gsd_m) if camera else with_gsd(dataset, gsd_m)


def train(run: Run, dataset: Dataset, every_fold: bool = False) -> list[Summary]:
    """One run's summary, or one for each fold of a cross-validation."""
    folds = (
        replace(run, recipe=replace(run.recipe, fold=fold), folder=run.folder / f"fold{fold}")
        for fold in range(run.recipe.folds)
    )
    return [train_one(each, dataset) for each in (folds if every_fold else [run])]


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
    machinery = Machinery(_detect, partial(finished, scheduler=scheduler))
    data, second = data.absolute(), second and second.absolute()  # a cluster's workers start elsewhere
    if paper == "space-objects":
        return space_objects.reproduce(
            data, out, changed_recipe("yolo11n", profile, changes), profile, seeds, machinery, second
        )
    if second:
        raise InputError("a second data set belongs to space-objects; run tiled-targets once for each")
    return tiled_targets.reproduce(data, out, changed_recipe("yolov5s", profile, changes), profile, seeds, machinery)


def _detect(model: Path, data: Dataset, precision: str, scale: float) -> list[Boxes]:
    return score_model(model, data, Scoring(Settings(scale=scale), precision, backend="onnxruntime")).detections


def finished[T](calls: Sequence[Callable[[], T]], scheduler: str | None) -> Iterator[tuple[int, T]]:
    """Each call's position and result, as it ends. The other calls finish before a failure is raised."""
    errors = []
    for index, outcome in outcomes_of(calls, scheduler):
        if isinstance(outcome, Exception):
            errors.append(outcome)
        else:
            yield index, outcome
    if errors:
        raise errors[0]
