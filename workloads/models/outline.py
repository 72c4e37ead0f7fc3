"""A member as a weight-free ONNX graph, written directly: an export through torch takes seconds."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from workloads.models.family import Layer, Member, stages


class _Writer:
    def __init__(self, member: Member) -> None:
        self.member = member
        self.nodes: list[onnx.NodeProto] = []
        self.stored: list[onnx.TensorProto] = []
        self.channels = {"images": 3}

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        self.channels[name] = self.channels.get(inputs[0], 0)
        return name

    def weight(self, *shape: int) -> str:
        name = f"weight{len(self.stored)}"
        self.stored.append(
            TensorProto(name=name, dims=shape, data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL)
        )
        return name

    def constant(self, *values: float, dtype: type = np.int64) -> str:
        self.stored.append(numpy_helper.from_array(np.array(values, dtype), f"constant{len(self.stored)}"))
        return self.stored[-1].name

    def concat(self, *inputs: str) -> str:
        name = self.node("Concat", *inputs, axis=1)
        self.channels[name] = sum(self.channels[each] for each in inputs)
        return name

    def linear(self, source: str, layer: Layer) -> str:
        side, channels = layer.kernel, layer.channels
        weights = self.weight(channels, self.channels[source], side, side), self.weight(channels)
        shape = {"kernel_shape": [side] * 2, "strides": [layer.stride] * 2, "pads": [layer.padding] * 4}
        name = self.node("Conv", source, *weights, **shape)
        self.channels[name] = channels
        return name

    def conv(self, source: str, channels: int, kernel: int = 1, stride: int = 1) -> str:
        summed = self.linear(source, Layer("conv", channels, kernel, stride))
        if self.member.activation == "relu":
            return self.node("Relu", summed)
        return self.node("Mul", summed, self.node("Sigmoid", summed))

    def layer(self, source: str, layer: Layer) -> str:
        channels, half = layer.channels, layer.channels // 2
        if layer.kind == "conv":
            return self.conv(source, channels, layer.kernel, layer.stride)
        if layer.kind == "sppf":
            pooled = [self.conv(source, half)]
            for _ in range(3):
                pooled.append(self.node("MaxPool", pooled[-1], kernel_shape=[5, 5], strides=[1, 1], pads=[2] * 4))
            return self.conv(self.concat(*pooled), channels)
        is_c3 = layer.kind == "c3"
        main = self.conv(source, half) if is_c3 else source
        for _ in range(layer.depth):
            made = self.conv(self.conv(main, half), half, 3) if is_c3 else self.conv(main, channels, 3)
            main = self.node("Add", main, made) if layer.shortcut else made
        return self.conv(self.concat(main, self.conv(source, half)), channels) if is_c3 else main

    def head(self, source: str, class_count: int) -> str:
        anchors, values = self.member.anchors, class_count + 5
        logits = self.linear(source, Layer("conv", anchors * values))
        batch, grid = self.node("Shape", logits, end=1), self.node("Shape", logits, start=2)
        logits = self.node("Reshape", logits, self.node("Concat", batch, self.constant(anchors, values), grid, axis=0))
        shares = self.node("Sigmoid", self.node("Transpose", logits, perm=[0, 1, 3, 4, 2]))
        xy, wh, scores = (f"{shares}.{part}" for part in ("xy", "wh", "scores"))
        self.nodes.append(
            helper.make_node("Split", [shares, self.constant(2, 2, values - 4)], [xy, wh, scores], axis=4)
        )
        xy = self.node("Add", self.node("Mul", xy, self.weight()), self.weight(2))  # the cells' places, left out
        wh = self.node("Mul", self.node("Mul", wh, wh), self.weight(1, anchors, 1, 1, 2))
        return self.node("Reshape", self.node("Concat", xy, wh, scores, axis=4), self.constant(0, -1, values))


def outline(member: Member, class_count: int) -> onnx.ModelProto:
    """The operators and shapes of the member's export, for pricing."""
    writer, features, made = _Writer(member), "images", dict[str, str]()
    for stage in stages(member):
        if stage.upsample:
            twice = writer.constant(1, 1, 2, 2, dtype=np.float32)
            features = writer.node("Resize", features, "", twice, mode="nearest")
        if stage.joined:
            features = writer.concat(features, made[stage.joined])
        for layer in stage.layers:
            features = writer.layer(features, layer)
        made[stage.name] = features
    rows = [writer.head(made[stage.name], class_count) for stage in stages(member) if stage.has_head]
    result = writer.concat(*rows) if len(rows) > 1 else rows[0]
    image = helper.make_tensor_value_info("images", TensorProto.FLOAT, ["batch", 3, "height", "width"])
    output = helper.make_tensor_value_info(result, TensorProto.FLOAT, ["batch", "rows", class_count + 5])
    graph = helper.make_graph(writer.nodes, member.name, [image], [output], writer.stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
