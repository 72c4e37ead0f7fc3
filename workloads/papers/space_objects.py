"""The space-object paper's seven-way ablation, its choice of τ, its small-object subset and its scaling."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from workloads.boxes import Array, area
from workloads.data.dataset import Dataset
from workloads.data.load import load_dataset, load_splits
from workloads.outputs import replacing
from workloads.papers import published
from workloads.papers.ablation import Pair
from workloads.papers.experiment import Experiment, Machinery
from workloads.scoring.operating import confusion_matrix
from workloads.training.recipe import Recipe
from workloads.training.run import Run


@dataclass(frozen=True)
class Sweep:
    """How widely a profile tries values of τ, and which larger scales of YOLO11 it adds."""

    taus: tuple[float, ...]
    tau_folds: int
    tau_epoch_share: float
    larger_scales: str


SWEEPS = {
    "paper": Sweep(tuple(step / 10 for step in range(1, 11)), 10, 1.0, "smlx"),
    "small": Sweep((0.2, 0.4, 0.6), 1, 0.3, ""),
}


def reproduce(
    data: Path,
    out: Path,
    recipe: Recipe,
    profile: str,
    seeds: int,
    machinery: Machinery,
    second: Path | None = None,
) -> list[Path]:
    """`seeds` repeats the baseline alone, to show the noise."""
    sweep = SWEEPS[profile]
    experiments = [_experiment(path, out, machinery) for path in (data, second) if path]
    if len(experiments) > 1 and experiments[0].folder == experiments[1].folder:
        experiments[1].folder = out / f"{experiments[0].folder.name}-second"
    tau, note = choose_tau(experiments[0], recipe, sweep)
    records = []
    for experiment, tables in zip(experiments, (published.SPARK_SCORES, published.SPEED_SCORES), strict=False):
        first = experiment is experiments[0]
        runs = train_variants(experiment, recipe, tau, seeds, sweep.larger_scales if first else "")
        notes = _score(experiment, runs, recipe, tables, published.SPARK_SMALL_SCORES if first else {})
        records.append(experiment.save("space-objects", profile, replace(recipe, replay_tau=tau), [note, *notes]))
    return records


def _experiment(data: Path, out: Path, machinery: Machinery) -> Experiment:
    training, test = load_splits(data)
    if test.format == "spark":  # the paper tests on half of the official validation set
        test = test.fold(0, 2)[1]
    elif test.format.startswith("speed"):
        test = load_dataset(data, "test")
    return Experiment(training, test, out / data.resolve().stem, machinery)


def choose_tau(experiment: Experiment, recipe: Recipe, sweep: Sweep) -> tuple[float, str]:
    """By cross-validation on the training set alone. A tie goes to the value nearest the paper's 0.4."""
    share = sweep.tau_epoch_share
    short = replace(
        recipe,
        epochs=max(1, round(recipe.epochs * share)),
        mosaic_off_epochs=round(recipe.mosaic_off_epochs * share),
    )
    runs = {
        tau: [
            experiment.plan(f"tau{tau:g}-fold{fold}", "yolo11n", replace(short, replay_tau=tau, fold=fold))
            for fold in range(sweep.tau_folds)
        ]
        for tau in sweep.taus
    }
    experiment.train()
    scores = {tau: float(np.mean([run.summary["best"]["map50_95"] for run in folds])) for tau, folds in runs.items()}
    best = max(scores, key=lambda tau: (scores[tau], -abs(tau - 0.4)))
    listed = ", ".join(f"{tau:g}: {score:.3f}" for tau, score in scores.items())
    return best, (
        f"τ = {best:g} had the best mAP50-95 on {sweep.tau_folds} of {recipe.folds} folds of the training set "
        f"after {short.epochs} epochs ({listed})."
    )


def train_variants(
    experiment: Experiment, recipe: Recipe, tau: float, seeds: int, larger_scales: str
) -> dict[str, list[Run]]:
    runs: dict[str, list[Run]] = {}
    for name, (model, bilateral, clahe, extra) in published.SPACE_VARIANTS.items():
        own = replace(recipe, enhancement=replace(recipe.enhancement, bilateral=bilateral, clahe=clahe))
        if extra == "replay":
            own = replace(own, replay_tau=tau)
        elif extra == "random":
            experiment.train()  # the control matches what replay really added
            own = replace(own, random_extra=tuple(row["extra_samples"] for row in runs["replay"][0].summary["history"]))
        runs[name] = [
            experiment.plan(name, model, replace(own, seed=seed)) for seed in range(seeds if name == "baseline" else 1)
        ]
    for scale in larger_scales:
        runs[f"complete-{scale}"] = [
            experiment.plan(f"complete-{scale}", f"yolo11{scale}-p2", runs["complete"][0].recipe)
        ]
    experiment.train()
    return runs


def small_images(dataset: Dataset, recipe: Recipe) -> list[int]:
    """Images whose objects are all small at the network's input."""
    return [
        index
        for index, sample in enumerate(dataset.samples)
        if len(sample.boxes)
        and (area(sample.boxes.xyxy) * (recipe.size_px / max(sample.size_wh)) ** 2 < recipe.small_px**2).all()
    ]


def _score(
    experiment: Experiment,
    runs: dict[str, list[Run]],
    recipe: Recipe,
    table: Mapping[str, Pair],
    small_table: Mapping[str, Pair],
) -> list[str]:
    test, small = experiment.test, small_images(experiment.test, recipe)
    for name, trained in runs.items():
        detections = experiment.score(name, trained, small=small)
        if name == "complete":
            _plot_confusion(confusion_matrix(test, detections), test.class_names, experiment.folder / "confusion.png")

    def gain(scores: Mapping[str, Pair], name: str, against: str) -> Pair | None:
        if name not in scores or against not in scores:
            return None
        return round(scores[name][0] - scores[against][0], 4), round(scores[name][1] - scores[against][1], 4)

    for name, against in [*((name, "baseline") for name in list(runs)[1:]), ("replay", "random-extra")]:
        experiment.compare(name, against, gain(table, name, against))
        if small:
            experiment.compare(name, against, gain(small_table, name, against), "small")
    return [
        f"Small means under {recipe.small_px:g} px a side at the {recipe.size_px} px input: "
        f"{runs['baseline'][0].summary['small_object_share']:.0%} of training objects, "
        f"and {len(small)} of {len(test.samples)} test images."
    ]


def _plot_confusion(matrix: Array, class_names: tuple[str, ...], path: Path) -> None:
    names = [name.replace("$", r"\$") for name in (*class_names, "background")]
    figure = Figure((7.5, 7), layout="constrained")
    axes = figure.subplots()
    axes.imshow(matrix / matrix.sum(1, keepdims=True).clip(1), cmap="Blues", vmin=0, vmax=1.5)
    for row, column in np.argwhere(matrix).tolist():
        axes.text(column, row, matrix[row, column], ha="center", va="center", fontsize=8)
    axes.set_xticks(range(len(names)), names, rotation=90)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Predicted", ylabel="True", title="Complete variant, confidence 0.25, IoU 0.5")
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=110)
