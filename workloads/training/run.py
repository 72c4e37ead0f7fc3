"""A training run in its folder: started, resumed, paused or found finished, and left with an ONNX model."""

import hashlib
import json
import os
import shutil
from dataclasses import MISSING, asdict, dataclass, fields, replace
from pathlib import Path
from statistics import median
from typing import Any

import torch

from workloads.data.dataset import Dataset
from workloads.errors import WorkloadError
from workloads.files import read_json
from workloads.models.card import ModelCard
from workloads.models.family import Member, card_of
from workloads.networks.checkpoint import exported, load_checkpoint
from workloads.outputs import new_folder, write_file, write_json
from workloads.scoring.run import require_images
from workloads.training.fit import BEST_FILE, LAST_FILE, Start, Summary, fit
from workloads.training.recipe import Recipe, has_anchors
from workloads.training.samples import prepare

_SUMMARY_FILE, _PAUSED_FILE, _RECORD_FILE = "summary.json", "paused.json", "run.json"


@dataclass(frozen=True)
class Run:
    model: str | Member  # a built-in name, or a member of the family
    recipe: Recipe
    folder: Path
    weights: Path | None = None  # a checkpoint to start from
    teacher: Path | None = None  # a checkpoint to distil from
    prepared: Path | None = None  # a working copy of the images that several runs share

    @property
    def onnx(self) -> Path:
        return self.folder / "model.onnx"

    @property
    def summary(self) -> Summary:
        """Of the finished run, or of the paused one so far. A run that has reached neither has no history."""
        files = [path for name in (_SUMMARY_FILE, _PAUSED_FILE) if (path := self.folder / name).exists()]
        return read_json(files[0]) if files else {"history": []}

    def has_reached(self, epoch: int) -> bool:
        return (self.folder / _SUMMARY_FILE).exists() or len(self.summary["history"]) >= epoch


def train(run: Run, dataset: Dataset, until_epoch: int | None = None) -> Summary:
    """Train, or carry on where the run stopped. Pausing at `until_epoch` changes nothing of what comes after."""
    recipe, folder = run.recipe, run.folder
    if has_anchors(run.model) and (recipe.replay_tau is not None or recipe.class_loss != "bce"):
        raise WorkloadError("replay and Varifocal loss belong to the YOLO11 models")
    if "WORLD_SIZE" in os.environ and not torch.distributed.is_initialized():
        torch.distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    leader = int(os.environ.get("RANK", 0)) == 0
    fitted, held_out = parts_of(dataset, recipe)
    weights, teacher = (load_checkpoint(path).network if path else None for path in (run.weights, run.teacher))
    card, until = _card(run, dataset), min(until_epoch or recipe.epochs, recipe.epochs)
    copy = run.prepared or folder / "prepared"
    if leader:
        _claim(run, dataset)
        if not run.has_reached(until):
            prepare(fitted, recipe, copy, card.scale)
    _wait_for_leader()
    if not run.has_reached(until):
        start = Start(run.model, card, weights, teacher)
        summary = fit(start, prepare(fitted, recipe, copy, card.scale), held_out, recipe, folder, until)
        if leader:
            write_file(run.onnx, exported(folder / BEST_FILE))
            paused = len(summary["history"]) == until < recipe.epochs
            write_json(folder / (_PAUSED_FILE if paused else _SUMMARY_FILE), summary)
            if not paused:
                shutil.rmtree(folder / "prepared", ignore_errors=True)
                for name in (LAST_FILE, _PAUSED_FILE):
                    (folder / name).unlink(missing_ok=True)
        _wait_for_leader()
    return run.summary


def parts_of(dataset: Dataset, recipe: Recipe) -> tuple[Dataset, Dataset]:
    """The images that are trained on, and the fold that chooses."""
    parts = dataset.fold(recipe.fold, recipe.folds)
    if not all(any(len(sample.boxes) for sample in part.samples) for part in parts):
        raise WorkloadError(f"{dataset.path}: needs labelled objects in at least two images to train on")
    return parts


def fingerprint(dataset: Dataset) -> str:
    """Of the images' names and sizes, their labels and the camera. Run folders of every release hold it."""
    require_images(dataset)
    digest = hashlib.sha256(f"{dataset.class_names}{dataset.camera or ''}".encode())
    for sample in dataset.samples:
        digest.update(f"{sample.image.name}{sample.image.stat().st_size}".encode())
        digest.update(sample.boxes.xyxy.tobytes() + sample.boxes.classes.tobytes())
    return digest.hexdigest()


def _card(run: Run, dataset: Dataset) -> ModelCard:
    recipe = run.recipe
    if isinstance(run.model, Member):
        card = card_of(run.model, dataset.class_names, dataset.usual_wh)
    else:
        card = ModelCard(run.model, dataset.class_names, usual_wh=(max(recipe.size_px, 640),) * 2)
    if recipe.fit == "resize":
        card = replace(card, usual_wh=(recipe.size_px, recipe.size_px), fit="resize", scale=1.0)
    stated = [sample.gsd_m for sample in dataset.samples if sample.gsd_m]
    gsd_m = float(median(stated)) if len(stated) == len(dataset.samples) else None
    return replace(card, enhancement=recipe.enhancement, trained_on=dataset.name, gsd_m=gsd_m)


def _wait_for_leader() -> None:
    if torch.distributed.is_initialized():
        torch.distributed.barrier()


def _claim(run: Run, dataset: Dataset) -> None:
    """Make the folder this run's, unless it holds another run or someone's files."""
    files = {"weights": run.weights, "teacher": run.teacher}
    wanted: dict[str, Any] = {
        key: path and hashlib.sha256(path.read_bytes()).hexdigest() for key, path in files.items()
    }
    wanted |= {"model": run.model, "data": fingerprint(dataset)} | asdict(run.recipe)
    wanted = json.loads(json.dumps(wanted, default=asdict))
    record = run.folder / _RECORD_FILE
    if not record.exists():
        with new_folder(run.folder) as folder:
            write_json(folder / _RECORD_FILE, wanted)
        return
    # A field that an older run does not list had its default.
    found = {field.name: field.default for field in fields(Recipe) if field.default is not MISSING} | read_json(record)
    if changed := [key for key in wanted if found.get(key) != wanted[key]]:
        raise WorkloadError(f"{run.folder}: holds a run with another {', '.join(changed)}; choose a new folder")
