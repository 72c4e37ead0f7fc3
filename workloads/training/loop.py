"""The optimisation itself: one epoch at a time, with all of its state ready to be saved."""

import contextlib
import os
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim.swa_utils import update_bn
from torch.utils.data import DataLoader, Dataset
from ultralytics.utils.torch_utils import ModelEMA

from workloads.boxes import Array
from workloads.errors import WorkloadError
from workloads.networks.yolov5 import YoloV5
from workloads.training.anchor_loss import AnchorLoss
from workloads.training.distil import Teacher
from workloads.training.recipe import Recipe
from workloads.training.replay import Replay
from workloads.training.samples import Key, Samples
from workloads.training.split_loss import SplitLoss

_STATISTICS_SAMPLES = 128


def learning_rate(recipe: Recipe, epoch: int, step: int, steps_per_epoch: int) -> float:
    done, total = epoch * steps_per_epoch + step, recipe.epochs * steps_per_epoch
    warm_up = min(1.0, (done + 1) / min(3 * steps_per_epoch, 0.05 * total + 1))
    decay = 0.1 ** (epoch // recipe.step_epochs) if recipe.step_epochs else 1 - 0.99 * done / total
    return recipe.learning_rate * warm_up * decay


class _Epoch(Dataset[tuple[list[Key], Array, Array]]):
    """One process's share of each batch."""

    def __init__(self, samples: Samples, batch: int, epoch: int, rank: int, ranks: int) -> None:
        self._samples, self._batch, self._epoch, self._rank, self._ranks = samples, batch, epoch, rank, ranks

    def __len__(self) -> int:
        return self._samples.steps_per_epoch

    def __getitem__(self, step: int) -> tuple[list[Key], Array, Array]:
        keys = [(self._epoch, step * self._batch + k) for k in range(self._rank, self._batch, self._ranks)]
        return keys, *self._samples.batch(keys, self._samples.side_px(self._epoch, step))


def _unchanged(item: Any) -> Any:
    return item


class Trainer:
    def __init__(self, network: nn.Module, samples: Samples, recipe: Recipe, teacher: nn.Module | None = None) -> None:
        self.recipe, self.samples = recipe, samples
        grouped = torch.distributed.is_initialized()
        self.rank, self.ranks = (
            (torch.distributed.get_rank(), torch.distributed.get_world_size()) if grouped else (0, 1)
        )
        if recipe.batch % self.ranks:
            raise WorkloadError(f"a batch of {recipe.batch} does not divide among {self.ranks} processes")
        self.device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")
        self.network = network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.loss = AnchorLoss(network.head, recipe) if isinstance(network, YoloV5) else SplitLoss(network, recipe)
        self._teacher = None
        if isinstance(teacher, YoloV5) and isinstance(network, YoloV5):
            self._teacher = Teacher(teacher.to(self.device), network)
        # The average's memory shrinks with the run, or a short one would end on its early weights.
        self.ema = ModelEMA(network, tau=2000, decay=1 - 1 / (1 + 0.03 * recipe.epochs * samples.steps_per_epoch))
        self.replay = Replay(recipe, samples.steps_per_epoch)
        self._forward = nn.parallel.DistributedDataParallel(network) if grouped else network
        trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
        groups = [
            {"params": [p for p in trained if p.ndim > 1], "weight_decay": recipe.weight_decay},
            {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self.optimiser = (
            torch.optim.SGD(groups, recipe.learning_rate, recipe.momentum, fused=True)
            if recipe.optimiser == "sgd"
            else torch.optim.AdamW(groups, recipe.learning_rate, (recipe.momentum, 0.999), fused=True)
        )
        native = (
            torch.cuda.is_bf16_supported(False) if self.device.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
        )
        self.precision = "bf16" if native else "fp32"

    def run_epoch(self, epoch: int, on_step: Callable[[], None]) -> dict[str, float]:
        """Mean loss terms, and the counts of extra samples and of steps under τ."""
        samples, replay = self.samples, self.replay
        self.network.train()
        if epoch and samples.has_mosaic(epoch - 1) != samples.has_mosaic(epoch):
            replay.pool.clear()  # or mosaics would come back through replay
        workers = min(8, (os.process_cpu_count() or 1) // self.ranks) if self.device.type == "cuda" else 0
        batches = _Epoch(samples, self.recipe.batch, epoch, self.rank, self.ranks)
        totals: Counter[str] = Counter(extra_samples=0)
        means = np.zeros(3)
        for step, (keys, images, labels) in enumerate(
            DataLoader(batches, None, num_workers=workers, collate_fn=_unchanged)
        ):
            extras = replay.extras(epoch, step)
            if self.recipe.random_extra:
                extras = extras[self.rank :: self.ranks]
            if extras:
                more_images, more_labels = samples.batch(extras, images.shape[1])
                more_labels[:, 0] += len(keys)
                images, labels = np.concatenate([images, more_images]), np.concatenate([labels, more_labels])
            for group in self.optimiser.param_groups:
                group["lr"] = learning_rate(self.recipe, epoch, step, len(batches))
            means += self.step(images, labels) / len(batches)
            totals["extra_samples"] += len(extras)
            if self.recipe.replay_tau is not None and isinstance(self.loss, SplitLoss):
                totals["steps_under_tau"] += replay.observe(keys, labels, self.loss.parts().small_share)
            on_step()
        if self.ranks > 1:
            counts = torch.tensor(list(totals.values()), device=self.device)
            torch.distributed.all_reduce(counts)
            totals = Counter(dict(zip(totals, counts.tolist(), strict=True)))
        return {f"{name}_loss": float(mean) for name, mean in zip(self.loss.names, means, strict=True)} | dict(totals)

    def step(self, images: Array, labels: Array) -> Array:
        pixels = self._pixels(images)
        mixed = (
            torch.autocast(self.device.type, torch.bfloat16) if self.precision == "bf16" else contextlib.nullcontext()
        )
        with mixed:
            outputs = self._forward(pixels)
        terms = self.loss(outputs, torch.from_numpy(labels).to(self.device), images.shape[1])
        if not terms.isfinite().all():
            raise WorkloadError("the loss is no longer finite; try a lower learning rate")
        self.optimiser.zero_grad()
        taught = self._teacher.loss(pixels, outputs) if self._teacher else 0
        ((terms.sum() + taught) * self.ranks).backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(self.network.parameters(), 10.0, foreach=True)
        self.optimiser.step()
        self.ema.update(self.network)
        per_image: Array = terms.detach().cpu().numpy() / len(images)
        return per_image

    @torch.no_grad()
    def refresh_statistics(self) -> None:
        """Measure the averaged network's normalisation afresh. While the rate is high, the running figures lag so far
        behind the weights that a sound network can score nothing.
        """
        recipe, network = self.recipe, self.ema.ema
        keys = [
            (0, position) for position in range(min(_STATISTICS_SAMPLES, self.samples.steps_per_epoch * recipe.batch))
        ]
        batches = (self.samples.batch(keys[k : k + 16], recipe.size_px)[0] for k in range(0, len(keys), 16))
        update_bn(map(self._pixels, batches), network)

    def _pixels(self, images: Array) -> torch.Tensor:
        return torch.from_numpy(images).to(self.device).permute(0, 3, 1, 2).float() / 255

    def state(self) -> dict[str, Any]:
        replays = [(list(self.replay.pool), self.replay.pending)] * self.ranks
        if self.ranks > 1:
            torch.distributed.all_gather_object(replays, replays[0])
        return {
            "network": self.network.state_dict(),
            "ema": self.ema.ema.state_dict(),
            "ema_updates": self.ema.updates,
            "optimiser": self.optimiser.state_dict(),
            "replays": replays,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.ema.ema.load_state_dict(state["ema"])
        self.ema.updates = state["ema_updates"]
        self.optimiser.load_state_dict(state["optimiser"])
        pool, pending = state["replays"][self.rank % len(state["replays"])]
        self.replay = Replay(self.recipe, self.samples.steps_per_epoch, pool, pending)
