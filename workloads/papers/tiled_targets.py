"""The tiled paper's three comparisons: lightweight or original, six anchors or three, tiled or scaled."""

from dataclasses import replace
from pathlib import Path

from workloads.data.dataset import match_names
from workloads.data.load import load_splits
from workloads.models.catalog import DOTA_CLASSES
from workloads.papers import published
from workloads.papers.experiment import Experiment, Machinery
from workloads.training.recipe import Recipe

MODELS = ("yolov5s-lite", "yolov5s", "yolov5s-lite-3")


def reproduce(data: Path, out: Path, recipe: Recipe, profile: str, seeds: int, machinery: Machinery) -> list[Path]:
    training, test = load_splits(data)
    notes = []
    if (match_names(DOTA_CLASSES, training.class_names) >= 0).sum() > 2:
        training, test = training.with_classes(DOTA_CLASSES), test.with_classes(DOTA_CLASSES)
        notes.append("Only the paper's five DOTA classes were kept.")
    experiment = Experiment(training, test, out / data.resolve().stem, machinery)
    runs = {
        model: [experiment.plan(model, model, replace(recipe, seed=seed)) for seed in range(seeds)] for model in MODELS
    }
    experiment.train()
    for model, trained in runs.items():
        experiment.score(model, trained)
    scale = published.SCALED_WH[0] / published.SCENE_WH[0]
    experiment.score("yolov5s-scaled", runs["yolov5s"], scale)
    experiment.compare("yolov5s-lite", "yolov5s", published.LITE_MINUS_ORIGINAL)
    experiment.compare("yolov5s-lite", "yolov5s-lite-3", published.SIX_MINUS_THREE_ANCHORS)
    experiment.compare("yolov5s", "yolov5s-scaled", None)
    notes.append(f"yolov5s-scaled is yolov5s on scenes shrunk to {scale:.1%}, as 4960×2912 is to 4096×2400.")
    return [experiment.save("tiled-targets", profile, recipe, notes)]
