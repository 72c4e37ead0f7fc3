"""Fitting a network epoch by epoch, with checks on held-out images and a checkpoint after each."""

import sys
import time
from dataclasses import dataclass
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
from workloads.models.card import ModelCard
from workloads.models.family import Member
from workloads.networks.build import build
from workloads.networks.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from workloads.networks.export import deployable
from workloads.networks.yolov5 import YoloV5
from workloads.progress import progress
from workloads.scoring.precision import score
from workloads.scoring.run import detect_all
from workloads.training.anchors import kmeans_anchors
from workloads.training.curves import plot_curves
from workloads.training.loop import Trainer
from workloads.training.recipe import Recipe
from workloads.training.samples import Samples

Summary = dict[str, Any]  # what `summary.json` holds
BEST_FILE, LAST_FILE = "best.pt", "last.pt"
_SLOW_ON_CPU_PIXELS = 2e10
_CHECK_CONFIDENCE = 0.005  # early networks put thousands of boxes under this, to no effect on the ranking


@dataclass(frozen=True)
class Start:
    model: str | Member
    card: ModelCard
    weights: nn.Module | None = None
    teacher: nn.Module | None = None


def fit(start: Start, prepared: Dataset, held_out: Dataset, recipe: Recipe, folder: Path, until_epoch: int) -> Summary:
    card = start.card
    sizes_wh = np.concatenate([to_centres(sample.boxes.xyxy)[:, 2:] for sample in prepared.samples])
    trainer = Trainer(_initial_network(start, sizes_wh, recipe.seed), Samples(prepared, recipe), recipe, start.teacher)
    history: list[dict[str, float]] = []
    if (folder / LAST_FILE).exists() and (saved := load_checkpoint(folder / LAST_FILE).resume):
        trainer.restore(saved)
        history = saved["history"]
    steps = trainer.samples.steps_per_epoch
    if trainer.device.type == "cpu" and recipe.epochs * steps * recipe.batch * recipe.size_px**2 > _SLOW_ON_CPU_PIXELS:
        print("This recipe takes many hours without a GPU; the small profile takes minutes.", file=sys.stderr)
    with progress(f"Training {card.name}", until_epoch * steps, len(history) * steps, trainer.rank > 0) as bar:
        while len(history) < until_epoch and not _out_of_patience(history, recipe):
            epoch, began = len(history) + 1, time.monotonic()
            row = {"epoch": epoch, **trainer.run_epoch(epoch - 1, bar.advance)}
            if (recipe.epochs - epoch) % recipe.check_every_epochs == 0:
                if epoch < recipe.epochs:
                    trainer.refresh_statistics()
                row |= _check(trainer, card, held_out)
            history.append(row | {"seconds": round(time.monotonic() - began, 1)})
            state = trainer.state() | {"history": history}
            if trainer.rank == 0:
                if _best(history)["epoch"] == epoch:
                    save_checkpoint(folder / BEST_FILE, Checkpoint(trainer.ema.ema, card))
                save_checkpoint(folder / LAST_FILE, Checkpoint(trainer.ema.ema, card, state))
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


def _initial_network(start: Start, sizes_wh: Array, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    card = start.card
    network = build(start.model, len(card.class_names))
    if isinstance(network, YoloV5):
        anchors = network.head.anchors_px
        anchors.copy_(torch.from_numpy(kmeans_anchors(sizes_wh, anchors.numel() // 2)).view_as(anchors))
    if start.weights is not None:
        own, given = network.state_dict(), start.weights.state_dict()
        fitting = {key: value for key, value in given.items() if key in own and own[key].shape == value.shape}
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
    scores = score(held_out, [result.boxes for result in found])
    result = [{"map50": scores.map50, "map50_95": scores.map50_95}]
    if trainer.ranks > 1:  # so that every process stops at the same epoch
        torch.distributed.broadcast_object_list(result)
    return result[0]


def _best(history: list[dict[str, float]]) -> dict[str, float]:
    return max(history[::-1], key=lambda row: row.get("map50", -1) + row.get("map50_95", -1))


def _out_of_patience(history: list[dict[str, float]], recipe: Recipe) -> bool:
    return bool(history and recipe.patience_epochs and len(history) - _best(history)["epoch"] >= recipe.patience_epochs)
