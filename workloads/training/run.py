"""A training run in its folder: started, resumed or found finished, and left with an ONNX model."""

import hashlib
import json
import os
import shutil
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from workloads.boxes import Array, to_centres
from workloads.data.dataset import Dataset
from workloads.detection.pipeline import Detector
from workloads.detection.plan import Settings
from workloads.errors import WorkloadError
from workloads.files import read_json, write_json
from workloads.models.card import ModelCard
from workloads.models.catalog import BUILT_IN
from workloads.networks.build import build
from workloads.networks.checkpoint import Checkpoint, export_checkpoint, load_checkpoint, save_checkpoint
from workloads.networks.export import deployable
from workloads.networks.yolov5 import YoloV5
from workloads.progress import progress
from workloads.scoring.coco import score_coco
from workloads.scoring.run import detect_all
from workloads.training.anchors import kmeans_anchors
from workloads.training.curves import plot_curves
from workloads.training.loop import Trainer
from workloads.training.recipe import Recipe
from workloads.training.samples import Samples, prepare

MODEL_FILE, SUMMARY_FILE = "model.onnx", "summary.json"
_SLOW_ON_CPU_PIXELS = 2e10
_CHECK_CONFIDENCE = 0.005  # early networks put thousands of boxes under this, to no effect on the ranking


def train(model: str, dataset: Dataset, recipe: Recipe, folder: Path, weights: Path | None = None) -> dict[str, Any]:
    """Train, or carry on where a killed run stopped. Returns what `summary.json` holds."""
    if BUILT_IN[model].anchors and (recipe.replay_tau is not None or recipe.class_loss != "bce"):
        raise WorkloadError(f"{model}: replay and Varifocal loss belong to the YOLO11 models")
    if "WORLD_SIZE" in os.environ and not torch.distributed.is_initialized():
        torch.distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    leader = int(os.environ.get("RANK", 0)) == 0
    fitted, held_out = dataset.fold(recipe.fold, recipe.folds)
    if not all(any(len(sample.boxes) for sample in part.samples) for part in (fitted, held_out)):
        raise WorkloadError(f"{dataset.path}: needs labelled objects in at least two images to train on")
    start = load_checkpoint(weights).network if weights else None
    if leader:
        _claim(folder, model, dataset, recipe, weights)
        if not (folder / SUMMARY_FILE).exists():
            prepare(fitted, recipe, folder / "prepared")
    _wait_for_leader()
    if not (folder / SUMMARY_FILE).exists():
        usual_px = max(recipe.size_px, 640) if recipe.fit == "tile" else recipe.size_px
        card = ModelCard(
            model,
            dataset.class_names,
            usual_wh=(usual_px, usual_px),
            fit=recipe.fit,
            enhancement=recipe.enhancement,
            trained_on=dataset.name,
        )
        summary = _fit(card, prepare(fitted, recipe, folder / "prepared"), held_out, recipe, folder, start)
        if leader:
            export_checkpoint(folder / "best.pt", folder / MODEL_FILE)
            write_json(folder / SUMMARY_FILE, summary)
            shutil.rmtree(folder / "prepared")
            (folder / "last.pt").unlink()
        _wait_for_leader()
    finished: dict[str, Any] = read_json(folder / SUMMARY_FILE)
    return finished


def _wait_for_leader() -> None:
    if torch.distributed.is_initialized():
        torch.distributed.barrier()


def _claim(folder: Path, model: str, dataset: Dataset, recipe: Recipe, weights: Path | None) -> None:
    """Make the folder this run's, unless it holds another run or someone's files."""
    digest = hashlib.sha256(repr(dataset.class_names).encode())
    for sample in dataset.samples:
        if not sample.image.is_file():
            raise WorkloadError(f"{sample.image}: no such image file")
        digest.update(f"{sample.image.name}{sample.image.stat().st_size}".encode())
        digest.update(sample.boxes.xyxy.tobytes() + sample.boxes.classes.tobytes())
    start = weights and hashlib.sha256(weights.read_bytes()).hexdigest()
    wanted = json.loads(json.dumps({"model": model, "data": digest.hexdigest(), "weights": start} | asdict(recipe)))
    record = folder / "run.json"
    if record.exists():
        found = read_json(record)
        if changed := [key for key in wanted if key in found and found[key] != wanted[key]]:
            raise WorkloadError(f"{folder}: holds a run with another {', '.join(changed)}; choose a new folder")
    elif folder.is_file() or (folder.exists() and any(folder.iterdir())):
        raise WorkloadError(f"{folder}: already exists and is not a training run; choose a new folder")
    else:
        write_json(record, wanted)


def _fit(
    card: ModelCard,
    prepared: Dataset,
    held_out: Dataset,
    recipe: Recipe,
    folder: Path,
    start: nn.Module | None,
) -> dict[str, Any]:
    sizes_wh = np.concatenate([to_centres(sample.boxes.xyxy)[:, 2:] for sample in prepared.samples])
    trainer = Trainer(_initial_network(card, sizes_wh, recipe.seed, start), Samples(prepared, recipe), recipe)
    history: list[dict[str, float]] = []
    if (folder / "last.pt").exists() and (saved := load_checkpoint(folder / "last.pt").resume):
        trainer.restore(saved)
        history = saved["history"]
    steps = trainer.samples.steps_per_epoch
    if trainer.device.type == "cpu" and recipe.epochs * steps * recipe.batch * recipe.size_px**2 > _SLOW_ON_CPU_PIXELS:
        print("This recipe takes many hours without a GPU; the small profile takes minutes.", file=sys.stderr)
    with progress(f"Training {card.name}", recipe.epochs * steps, len(history) * steps, trainer.rank > 0) as bar:
        while len(history) < recipe.epochs and not _out_of_patience(history, recipe):
            epoch, began = len(history) + 1, time.monotonic()
            row = {"epoch": epoch, **trainer.run_epoch(epoch - 1, bar.advance)}
            if (recipe.epochs - epoch) % recipe.check_every_epochs == 0:
                row |= _check(trainer, card, held_out)
            history.append(row | {"seconds": round(time.monotonic() - began, 1)})
            state = trainer.state() | {"history": history}
            if trainer.rank == 0:
                if _best(history)["epoch"] == epoch:
                    save_checkpoint(folder / "best.pt", Checkpoint(trainer.ema.ema, card))
                save_checkpoint(folder / "last.pt", Checkpoint(trainer.ema.ema, card, state))
                if "map50" in row:
                    plot_curves(history, folder / "curves.png")
            bar.log("  ".join(f"{key} {value:.4g}" for key, value in row.items()))
    small_share = float((sizes_wh.prod(1) < recipe.small_px**2).mean())
    extra = sum(row["extra_samples"] for row in history)
    notes = []
    if recipe.replay_tau is not None and not extra:
        notes.append(f"Nothing could be replayed: {small_share:.0%} of objects are under {recipe.small_px:g} px.")
    return {
        "model": card.name,
        "trained_on": card.trained_on,
        "best": _best(history),
        "held_out_images": len(held_out.samples),
        "images_seen": len(history) * steps * recipe.batch + extra,
        "steps_per_epoch": steps,
        "small_object_share": small_share,
        "device": f"{trainer.device.type}, {trainer.precision}",
        "notes": notes,
        "history": history,
    }


def _initial_network(card: ModelCard, sizes_wh: Array, seed: int, start: nn.Module | None) -> nn.Module:
    torch.manual_seed(seed)
    network = build(card.name, len(card.class_names))
    if isinstance(network, YoloV5):
        anchors = network.head.anchors_px
        anchors.copy_(torch.from_numpy(kmeans_anchors(sizes_wh, anchors.numel() // 2)).view_as(anchors))
    if start is not None:
        own = network.state_dict()
        fitting = {
            key: value for key, value in start.state_dict().items() if key in own and own[key].shape == value.shape
        }
        if len(fitting) < len(own) / 4:
            raise WorkloadError(f"only {len(fitting)} of the given weights fit {card.name}'s {len(own)} tensors")
        if len(fitting) < len(own):  # a new head needs anchors from the new data
            fitting.pop("head.anchors_px", None)
        network.load_state_dict(fitting, strict=False)
    return network


def _check(trainer: Trainer, card: ModelCard, held_out: Dataset) -> dict[str, float]:
    """Score the averaged weights on whole held-out images, through the pipeline that users run."""
    network = deployable(trainer.ema.ema).to(trainer.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.no_grad()
    def run(batch: Array) -> list[Array]:
        return [network(torch.from_numpy(batch).to(trainer.device)).cpu().numpy()]

    found = detect_all(Detector(card, run), held_out, Settings(confidence=_CHECK_CONFIDENCE), quiet=True)
    scores = score_coco(held_out, [result.boxes for result in found])
    result = [{"map50": scores.map50, "map50_95": scores.map50_95}]
    if trainer.ranks > 1:  # so that every process stops at the same epoch
        torch.distributed.broadcast_object_list(result)
    return result[0]


def _best(history: list[dict[str, float]]) -> dict[str, float]:
    return max(history[::-1], key=lambda row: row.get("map50", -1) + row.get("map50_95", -1))


def _out_of_patience(history: list[dict[str, float]], recipe: Recipe) -> bool:
    return bool(history and recipe.patience_epochs and len(history) - _best(history)["epoch"] >= recipe.patience_epochs)
