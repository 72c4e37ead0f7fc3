"""From a catalogue name to a torch network."""

from typing import Any

from torch import nn
from ultralytics.nn import tasks

from workloads.models.catalog import ARCHITECTURES
from workloads.models.family import Member, member_of
from workloads.networks.yolov5 import YoloV5

# YOLO11's neck carried one level further down and back up. Layers 0 to 16 are stock; 2 is the 4× stage.
_P2_NECK = [
    [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
    [[-1, 2], 1, "Concat", [1]],
    [-1, 2, "C3k2", [128, False]],  # 19: 4×
    [-1, 1, "Conv", [128, 3, 2]],
    [[-1, 16], 1, "Concat", [1]],
    [-1, 2, "C3k2", [256, False]],  # 22: 8×
    [-1, 1, "Conv", [256, 3, 2]],
    [[-1, 13], 1, "Concat", [1]],
    [-1, 2, "C3k2", [512, False]],  # 25: 16×
    [-1, 1, "Conv", [512, 3, 2]],
    [[-1, 10], 1, "Concat", [1]],
    [-1, 2, "C3k2", [1024, True]],  # 28: 32×
    [[19, 22, 25, 28], 1, "Detect", ["nc"]],
]


def build(name: str | Member, class_count: int) -> nn.Module:
    if isinstance(name, Member):
        return YoloV5(name, class_count)
    architecture = ARCHITECTURES[name]
    if architecture.builder == "yolov5":
        return YoloV5(member_of(architecture), class_count, architecture.anchors)
    network: nn.Module
    if architecture.builder == "ultralytics":
        network = _ultralytics(name, class_count)
    elif architecture.builder == "timm":
        import timm.utils

        network = timm.utils.reparameterize_model(timm.create_model(name, num_classes=class_count).eval(), True)
    else:
        from torchvision import models

        builder = models.mobilenet_v2 if name.startswith("mobilenetv2") else models.mobilenet_v3_large
        network = builder(width_mult=architecture.width, num_classes=class_count)
    return network


def _ultralytics(name: str, class_count: int) -> Any:
    config = tasks.yaml_model_load(f"{name.removesuffix('-p2')}.yaml")
    if name.endswith("-p2"):
        config["head"] = config["head"][:6] + _P2_NECK
    kind = {"seg": tasks.SegmentationModel, "pose": tasks.PoseModel}.get(name.partition("-")[2], tasks.DetectionModel)
    network = kind(config, nc=class_count, verbose=False)
    if getattr(network.model[-1], "one2one_cv2", None) is not None:
        network.model[-1].end2end = True  # YOLOv10 and YOLO26 are deployed without NMS
    return network
