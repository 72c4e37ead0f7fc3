"""Our checkpoints and ultralytics', loaded without running anything that they hold."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn
from ultralytics.nn.tasks import guess_model_task, torch_safe_load

from workloads.errors import WorkloadError
from workloads.imagery.enhance import Enhancement
from workloads.models.card import ModelCard
from workloads.models.family import Member
from workloads.networks.build import build
from workloads.networks.export import to_onnx
from workloads.networks.yolov5 import YoloV5
from workloads.outputs import mark, replacing

FORMAT = 1


@dataclass(frozen=True)
class Checkpoint:
    network: nn.Module
    card: ModelCard
    resume: dict[str, Any] | None = None  # the rest of a training run's state


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    network, card = checkpoint.network, checkpoint.card
    content = {
        "orbitbench_format": FORMAT,
        "card": vars(card) | {"enhancement": vars(card.enhancement)},
        "member": vars(network.member) if isinstance(network, YoloV5) else None,
        "weights": network.state_dict(),
        "resume": checkpoint.resume,
    }
    with replacing(path) as scratch:
        torch.save(content, scratch)


def load_checkpoint(path: Path) -> Checkpoint:
    if not path.is_file():
        raise WorkloadError(f"{path}: no such checkpoint")
    try:
        is_plain = not torch.serialization.get_unsafe_globals_in_checkpoint(path)
        content = torch.load(path, map_location="cpu", weights_only=True) if is_plain else {}
        if "orbitbench_format" not in content:
            return _from_ultralytics(path)
        if content["orbitbench_format"] > FORMAT:
            raise ValueError("it was written by a newer orbitbench")
        card = ModelCard(**content["card"] | {"enhancement": Enhancement(**content["card"]["enhancement"])})
        network = build(Member(**content["member"]) if content.get("member") else card.name, len(card.class_names))
        network.load_state_dict(content["weights"])
    except (
        pickle.UnpicklingError,
        AttributeError,
        ImportError,
        LookupError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise WorkloadError(f"{path}: not a checkpoint of orbitbench or ultralytics, or damaged: {cause}") from None
    return Checkpoint(network, card, content["resume"])


def exported(path: Path) -> bytes:
    """The checkpoint as an ONNX file."""
    checkpoint = load_checkpoint(path)
    model = to_onnx(checkpoint.network, checkpoint.card)
    model.metadata_props.add(key="generator", value=mark("model"))
    return model.SerializeToString()


def _from_ultralytics(path: Path) -> Checkpoint:
    content, _ = torch_safe_load(str(path.absolute()), safe_only=True)
    network = (content.get("ema") or content["model"]).float()
    size = content.get("train_args", {}).get("imgsz", 640)
    card = ModelCard(
        path.stem,
        class_names=tuple(network.names.values() if isinstance(network.names, dict) else network.names),
        task=guess_model_task(network),
        channels=network.yaml.get("channels", 3),
        stride_px=max(32, int(network.stride.max())),
        usual_wh=(size, size) if isinstance(size, int) else (size[1], size[0]),
    )
    return Checkpoint(network, card)
