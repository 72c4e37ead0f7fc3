"""The models that have a name: the papers' detectors, and the networks behind the published timings."""

from dataclasses import dataclass
from typing import Literal

Anchors = tuple[tuple[tuple[float, float], ...], ...]  # per head, (width, height) in pixels

COCO_ANCHORS: Anchors = (
    ((10, 13), (16, 30), (33, 23)),
    ((30, 61), (62, 45), (59, 119)),
    ((116, 90), (156, 198), (373, 326)),
)
PAPER_ANCHORS: Anchors = (((9, 8), (17, 18), (39, 20), (32, 40), (60, 58), (144, 135)),)
DOTA_CLASSES = ("small-vehicle", "large-vehicle", "ship", "plane", "helicopter")


@dataclass(frozen=True)
class Architecture:
    builder: Literal["yolov5", "ultralytics", "timm", "torchvision"]
    class_count: int
    summary: str = ""
    anchors: Anchors = ()  # one head means the lightweight form
    depth: float = 0.33
    width: float = 0.5


BUILT_IN = {
    "yolov5s": Architecture("yolov5", 5, "Anchor-based YOLOv5s v6", COCO_ANCHORS),
    "yolov5s-lite": Architecture("yolov5", 5, "The tiled paper's: one 8× head, six anchors", PAPER_ANCHORS),
    "yolov5s-lite-3": Architecture("yolov5", 5, "The same with three anchors", COCO_ANCHORS[:1]),
    **{f"yolo11{scale}": Architecture("ultralytics", 11, "Stock YOLO11") for scale in "nsmlx"},
    **{f"yolo11{scale}-p2": Architecture("ultralytics", 11, "With the 4× path and head") for scale in "nsmlx"},
}

_ULTRALYTICS = [
    *(f"yolov8{scale}" for scale in "nsmlx"),
    *(f"yolov9{scale}" for scale in "tsmce"),
    *(f"yolov10{scale}" for scale in "nsmblx"),
    *(f"yolo{version}{scale}" for version in (12, 26) for scale in "nsmlx"),
    "yolov8n-seg",
    "yolov8n-pose",
]
_TIMM = """
    convnext_tiny cs3darknet_l cs3darknet_m cspdarknet53 darknet53 densenet121 densenet169 densenet201 dla34
    efficientnet_b0 efficientnet_b1 efficientnet_lite0 inception_v3 inception_v4 mixnet_s mixnet_m mixnet_l
    mnasnet_100 mobilenetv1_100 mobilenetv2_050 mobilenetv2_100 mobilenetv2_140 mobilenetv3_large_100
    mobilenetv3_small_100 mobilenetv4_conv_large mobilenetv4_conv_medium mobilenetv4_conv_small mobileone_s0
    mobileone_s4 regnetx_002 regnetx_008 regnetx_032 regnety_002 regnety_004 regnety_006 regnety_008 regnety_032
    resnet101 resnet152 resnet18 resnet34 resnet50 resnet50d resnext101_32x8d resnext50_32x4d vgg11 vgg13 vgg16
    vgg19 wide_resnet101_2 wide_resnet50_2
"""
_YOLOV5_SCALES = {"n": (0.33, 0.25), "m": (0.67, 0.75), "l": (1.0, 1.0), "x": (1.33, 1.25)}

REFERENCE = {
    **{f"yolov5{key}": Architecture("yolov5", 80, "", COCO_ANCHORS, *scale) for key, scale in _YOLOV5_SCALES.items()},
    **{name: Architecture("ultralytics", 1 if name.endswith("pose") else 80) for name in _ULTRALYTICS},
    **{name: Architecture("timm", 1000) for name in _TIMM.split()},
    "mobilenetv2_200": Architecture("torchvision", 1000, width=2.0),
    "mobilenetv3_large_050": Architecture("torchvision", 1000, width=0.5),
}

ARCHITECTURES = BUILT_IN | REFERENCE
SAMPLE = "sample"
