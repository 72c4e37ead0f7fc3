"""Making the weight-free graphs that ship."""

import lzma
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import torchvision
from torch import Tensor, nn
from ultralytics.nn.tasks import DetectionModel

from workloads.models.card import ModelCard
from workloads.models.catalog import ARCHITECTURES, SKETCHED, TORCHVISION
from workloads.models.store import CLASS_WIDTH_KEY, PLACEHOLDER_CLASSES, graph_path
from workloads.networks.build import build
from workloads.networks.export import to_onnx
from workloads.networks.timed import classics, darknets, pyramids
from workloads.networks.timed.sketch import Sketch
from workloads.outputs import write_file

_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "BatchNormalization", "LayerNormalization")
_SCALES = {"n": (1, 16), "s": (1, 32), "m": (2, 48), "l": (3, 64), "x": (4, 80)}  # blocks in a row, first width

_SKETCHES: dict[str, Callable[[Sketch, Tensor], Any]] = {
    "yolov3": darknets.yolov3,
    "yolov3-spp": partial(darknets.yolov3, spp=True),
    "yolov3-tiny": darknets.yolov3_tiny,
    "yolov4": darknets.yolov4,
    "yolov4-csp": darknets.yolov4_csp,
    "yolov4-tiny": darknets.yolov4_tiny,
    "yolov7": darknets.yolov7,
    "yolov7-tiny": darknets.yolov7_tiny,
    "yolov7-x": partial(darknets.yolov7, extra=True),
    **{
        name.format(scale): partial(draw, depth=depth, base=base)
        for name, draw in (
            ("yolox_{}", pyramids.yolox),
            ("yolov5{}6", pyramids.yolov5),
            ("yolov5{}-seg", partial(pyramids.yolov5, masks=True)),
            ("yolov5{}-v2.0", pyramids.early_yolov5),
        )
        for scale, (depth, base) in _SCALES.items()
    },
    "yolox_nano": partial(pyramids.yolox, depth=1, base=16, separable=True),
    "yolox_tiny": partial(pyramids.yolox, depth=1, base=24),
    "yolox_s_wide": partial(pyramids.yolox, depth=1, base=48),
    **{
        f"yolov6{scale}-v{release}.0": partial(pyramids.yolov6, base=base, release=release, stacked=scale == "m")
        for scale, base in (("n", 16), ("t", 24), ("s", 32), ("m", 48))
        for release in (2, 3)
    },
    "fcos_r50": classics.fcos,
    "retinanet-resnet34": partial(classics.retinanet, backbone="resnet34"),
    "retinanet-resnext50": partial(classics.retinanet, backbone="resnext50_32x4d"),
    "ssd_mobilenet_v1": classics.ssd_mobilenet,
    "ssd_resnet34": classics.ssd_resnet,
    "unet": classics.unet,
    "alexnet": classics.alexnet,
    "mobilenetv1_025": partial(classics.mobilenet, base=8),
    "mobilenetv1_050": partial(classics.mobilenet, base=16),
}


def network_of(name: str, class_count: int) -> Any:
    if name in SKETCHED:
        return Sketch(_SKETCHES[name], class_count, SKETCHED[name].anchors)
    if name in TORCHVISION:
        options = {"aux_logits": False, "init_weights": False} if name == "googlenet" else {}
        return torchvision.models.get_model(name, num_classes=class_count, **options)
    if name.startswith("yolov5") and name.endswith("u"):  # ultralytics' anchor-free form
        return DetectionModel(f"{name[:-1]}.yaml", nc=class_count, verbose=False)
    return build(name, class_count)


def weight_free_graph(name: str) -> onnx.ModelProto:
    torch.manual_seed(0)
    architecture, network = ARCHITECTURES[name], network_of(name, PLACEHOLDER_CLASSES)
    for module in network.modules():  # equal tensors would be stored, and so counted, once
        if isinstance(module, nn.BatchNorm2d):
            for values in (module.weight, module.bias, module.running_mean, module.running_var):
                nn.init.uniform_(values, 0.5, 1.5)  # type: ignore[arg-type]
    for parameter in network.parameters():
        if parameter.ndim == 1:
            parameter.data += 0.01 * torch.rand_like(parameter)
    card = ModelCard(
        name,
        task=architecture.task,
        has_weights=False,
        stride_px=architecture.stride_px,
        usual_wh=(architecture.side_px, architecture.side_px),
    )
    model = to_onnx(network, card)
    if architecture.builder == "ultralytics":
        model.metadata_props.add(key=CLASS_WIDTH_KEY, value=str(network.model[-1].cv2[0][0].conv.in_channels))
    weights = {tensor for node in model.graph.node if node.op_type in _WEIGHTED for tensor in node.input}
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and (tensor.name in weights or np.prod(tensor.dims) > 24):
            tensor.ClearField("raw_data")
            tensor.data_location = onnx.TensorProto.EXTERNAL
    model.producer_version = ""
    return model


def regenerate_graph(name: str) -> Path:
    write_file(graph_path(name), lzma.compress(weight_free_graph(name).SerializeToString()))
    return graph_path(name)
