"""Torch networks as ONNX graphs with free batch, height and width."""

import copy
import io
import warnings
from typing import Any

import onnx
import onnxslim
import torch
from torch import nn
from ultralytics.nn.modules import C2f, Detect

from workloads.models.card import ModelCard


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
