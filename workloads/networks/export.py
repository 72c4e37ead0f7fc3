"""Torch networks as ONNX graphs with free batch, height and width."""

import copy
import io
import lzma
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxslim
import torch
from torch import nn
from ultralytics.nn.modules import C2f, Detect

from workloads.files import write_file
from workloads.models.card import ModelCard
from workloads.models.catalog import ARCHITECTURES
from workloads.models.store import CLASS_WIDTH_KEY, PLACEHOLDER_CLASSES, graph_path
from workloads.networks.build import build

_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "BatchNormalization", "LayerNormalization")


def deployable(network: nn.Module) -> nn.Module:
    """A copy that returns only its decoded output, with its training-time branches merged."""
    copied: Any = copy.deepcopy(network).cpu().float().eval().to(memory_format=torch.contiguous_format)
    if hasattr(copied, "fuse"):
        copied = copied.fuse(verbose=False)
    for module in copied.modules():
        if isinstance(module, Detect):
            module.export, module.dynamic, module.format = True, True, "onnx"
        elif isinstance(module, C2f):
            module.forward = module.forward_split  # one Split instead of arithmetic on shapes
    result: nn.Module = copied
    return result


def to_onnx(network: nn.Module, card: ModelCard) -> onnx.ModelProto:
    buffer: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            deployable(network),
            (torch.zeros(1, card.channels, 256, 256),),
            buffer,
            input_names=["images"],
            output_names=["output0"],
            dynamic_axes={"images": {0: "batch", 2: "height", 3: "width"}},
            opset_version=17,
            dynamo=False,
        )
    model: onnx.ModelProto = onnxslim.slim(onnx.load_from_string(buffer.getvalue()))
    del model.graph.value_info[:]
    for output in model.graph.output:
        for axis, dim in enumerate(output.type.tensor_type.shape.dim):
            if not dim.dim_value or not card.has_weights:
                dim.dim_param = f"{output.name}_{axis}" if axis else "batch"
    onnx.helper.set_model_props(model, card.metadata())
    return model


def weight_free_graph(name: str) -> onnx.ModelProto:
    torch.manual_seed(0)
    network: Any = build(name, PLACEHOLDER_CLASSES)
    for module in network.modules():  # equal tensors would be stored, and so counted, once
        if isinstance(module, nn.BatchNorm2d):
            for values in (module.weight, module.bias, module.running_mean, module.running_var):
                nn.init.uniform_(values, 0.5, 1.5)  # type: ignore[arg-type]
    for parameter in network.parameters():
        if parameter.ndim == 1:
            parameter.data += 0.01 * torch.rand_like(parameter)
    builder = ARCHITECTURES[name].builder
    if builder in ("timm", "torchvision"):
        card = ModelCard(name, task="classify", has_weights=False, stride_px=1, usual_wh=(224, 224))
    else:
        task = {"seg": "segment", "pose": "pose"}.get(name.partition("-")[2], "detect")
        card = ModelCard(name, task=task, has_weights=False)
    model = to_onnx(network, card)
    if builder == "ultralytics":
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
