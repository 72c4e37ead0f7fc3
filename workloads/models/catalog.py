"""The models that have a name: the papers' detectors, and the networks behind the published timings."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

Anchors = tuple[tuple[tuple[float, float], ...], ...]  # per head, (width, height) in pixels

COCO_ANCHORS: Anchors = (
    ((10, 13), (16, 30), (33, 23)),
    ((30, 61), (62, 45), (59, 119)),
    ((116, 90), (156, 198), (373, 326)),
)
_P6_ANCHORS: Anchors = (*COCO_ANCHORS, ((436, 615), (739, 380), (925, 792)))
PAPER_ANCHORS: Anchors = (((9, 8), (17, 18), (39, 20), (32, 40), (60, 58), (144, 135)),)
DOTA_CLASSES = ("small-vehicle", "large-vehicle", "ship", "plane", "helicopter")


@dataclass(frozen=True)
class Architecture:
    builder: Literal["yolov5", "ultralytics", "timm", "torchvision", "sketch"]
    class_count: int
    summary: str = ""
    anchors: Anchors = ()  # one head means the lightweight form
    depth: float = 0.33
    width: float = 0.5
    task: str = "detect"
    side_px: int = 640  # the usual input
    stride_px: int = 32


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
    *(f"yolov5{scale}u" for scale in "nsmlx"),
]
_TIMM = """
    convnext_tiny cs3darknet_l cs3darknet_m cspdarknet53 darknet53 densenet121 densenet169 densenet201 dla34
    efficientnet_b0 efficientnet_b1 efficientnet_lite0 inception_v3 inception_v4 mixnet_s mixnet_m mixnet_l
    mnasnet_100 mobilenetv1_100 mobilenetv2_050 mobilenetv2_100 mobilenetv2_140 mobilenetv3_large_100
    mobilenetv3_small_100 mobilenetv4_conv_large mobilenetv4_conv_medium mobilenetv4_conv_small mobileone_s0
    mobileone_s4 regnetx_002 regnetx_008 regnetx_032 regnety_002 regnety_004 regnety_006 regnety_008 regnety_032
    resnet101 resnet152 resnet18 resnet34 resnet50 resnet50d resnext101_32x8d resnext50_32x4d vgg11 vgg13 vgg16
    vgg19 wide_resnet101_2 wide_resnet50_2 densenet161 efficientnet_b5 efficientnet_b7 efficientnet_el efficientnet_em
    efficientnet_es efficientnet_lite1 efficientnet_lite2 efficientnet_lite3 efficientnet_lite4 inception_resnet_v2
    legacy_seresnet101 legacy_seresnet152 regnetx_016 repghostnet_100 repghostnet_200 repvgg_a1 repvgg_a2 resnetv2_50
    resnetv2_101 resnetv2_152
"""
_YOLOV5_SCALES = {"n": (0.33, 0.25), "m": (0.67, 0.75), "l": (1.0, 1.0), "x": (1.33, 1.25)}

_TORCHVISION = """
    googlenet mnasnet0_5 mnasnet0_75 mnasnet1_3 shufflenet_v2_x0_5 shufflenet_v2_x1_0 shufflenet_v2_x1_5
    shufflenet_v2_x2_0 squeezenet1_0 squeezenet1_1
"""
_classifier = partial(Architecture, class_count=1000, task="classify", side_px=224, stride_px=1)
_anchored = partial(Architecture, "sketch", 80, anchors=COCO_ANCHORS)

TORCHVISION = {name: _classifier("torchvision") for name in _TORCHVISION.split()}
SKETCHED = {
    **{name: _anchored(side_px=416) for name in ("yolov3", "yolov3-spp", "yolov4")},
    **{name: _anchored(side_px=416, anchors=COCO_ANCHORS[1:]) for name in ("yolov3-tiny", "yolov4-tiny")},
    **{name: _anchored() for name in ("yolov4-csp", "yolov7", "yolov7-tiny", "yolov7-x")},
    **{f"yolov5{scale}-v2.0": _anchored() for scale in "sm"},
    **{f"yolov5{scale}-seg": _anchored(task="segment") for scale in "nsml"},
    **{f"yolov5{scale}6": _anchored(anchors=_P6_ANCHORS, side_px=1280, stride_px=64) for scale in "sm"},
    **{f"yolov6{scale}-v2.0": Architecture("sketch", 80) for scale in "ntsm"},
    **{f"yolov6{scale}-v3.0": Architecture("sketch", 80) for scale in "nsm"},
    **{f"yolox_{scale}": Architecture("sketch", 80, side_px=416) for scale in ("nano", "tiny")},
    **{f"yolox_{scale}": Architecture("sketch", 80) for scale in ("s", "s_wide", "m", "l", "x")},
    "fcos_r50": Architecture("sketch", 80, side_px=896),
    "retinanet-resnet34": Architecture("sketch", 80, side_px=800),
    "retinanet-resnext50": Architecture("sketch", 264, side_px=800),
    "ssd_mobilenet_v1": Architecture("sketch", 91, side_px=300, stride_px=1),
    "ssd_resnet34": Architecture("sketch", 81, side_px=1200, stride_px=1),
    "unet": Architecture("sketch", 19, task="segment", side_px=512, stride_px=16),
    **{name: _classifier("sketch") for name in ("alexnet", "mobilenetv1_025", "mobilenetv1_050")},
}
REFERENCE = {
    **{f"yolov5{key}": Architecture("yolov5", 80, "", COCO_ANCHORS, *scale) for key, scale in _YOLOV5_SCALES.items()},
    **{name: Architecture("ultralytics", 80) for name in _ULTRALYTICS},
    **{f"yolov8{scale}-seg": Architecture("ultralytics", 80, task="segment") for scale in "nsm"},
    **{f"yolo{v}{scale}-pose": Architecture("ultralytics", 1, task="pose") for v in ("v8", 11) for scale in "nsm"},
    "yolov8n-obb": Architecture("ultralytics", 15, task="obb"),
    **{name: _classifier("timm") for name in _TIMM.split()},
    "mobilenetv2_200": _classifier("torchvision", width=2.0),
    "mobilenetv3_large_050": _classifier("torchvision", width=0.5),
    **TORCHVISION,
    **SKETCHED,
}

ARCHITECTURES = BUILT_IN | REFERENCE
SAMPLE = "sample"
