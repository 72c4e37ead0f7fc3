"""A unit's quantiser: the scales of its tensors, and its weights as integers."""

from collections.abc import Mapping, Sequence

import numpy as np
from onnx import TensorProto

from targets.chips.rules import Quantiser
from targets.errors import TargetError
from targets.graph.nodes import Array, Node, Scale
from targets.graph.traced import Graph
from targets.plan.kernels import Kernel

Ranges = Mapping[str, tuple[float, float]]  # tensor → the least and greatest value to hold
_LEAST_STEP = 1e-9


def scale_for(low: float, high: float, quantiser: Quantiser) -> Scale:
    """Zero is always held exactly, since padding is made of it."""
    low, high = min(low, 0.0), max(high, 0.0)
    step = float(_allowed(np.array((high - low) / 255 if quantiser.zero_points else max(-low, high) / 127), quantiser))
    return Scale(step, min(127, round(-low / step) - 128) if quantiser.zero_points else 0)


def quantised(weights: Array, axis: int, quantiser: Quantiser) -> tuple[Array, Array]:
    """Integers from −127 to 127, and the step of each output channel. Those lie along `axis`."""
    channels = np.moveaxis(weights.astype(np.float32, copy=False), axis, 0)
    largest = np.abs(channels).reshape(len(channels), -1).max(1)
    steps = _allowed(
        (largest if quantiser.weights == "channel" else np.full_like(largest, largest.max())) / 127, quantiser
    )
    small = np.rint(channels / steps.reshape(-1, *[1] * (weights.ndim - 1))).clip(-127, 127)
    return np.moveaxis(small.astype(np.int8), 0, axis), steps


def filters_of(graph: Graph, node: Node) -> tuple[str, int]:
    """The weights of a convolution or dense layer, and the axis of their output channels."""
    position = int(node.inputs[0] in graph.network.variable)
    if node.op in ("Conv", "ConvTranspose"):
        return node.inputs[position], int(node.op == "ConvTranspose")
    name, turned = node.inputs[position], node.attributes.get("transB" if position else "transA", 0)
    return name, max(len(graph.values[name].shape) - (1 if position != turned else 2), 0)


def _allowed(steps: Array, quantiser: Quantiser) -> Array:
    steps = np.maximum(steps, _LEAST_STEP)
    if quantiser.scales == "power-of-two":  # the next one up, so that nothing is clipped
        steps = 2.0 ** np.ceil(np.log2(steps) - 1e-6)
    return steps.astype(np.float32)


def _of(group: Sequence[str], ranges: Ranges) -> list[tuple[float, float]]:
    return [ranges[member] for member in group if member in ranges]


def scaled_tensors(graph: Graph, kernels: Sequence[Kernel]) -> list[str]:
    """What INT8 kernels read and write, and the values inside them, which a look-up table needs."""
    small = [kernel for kernel in kernels if kernel.precision == "int8"]
    names = (name for k in small for name in (*k.inputs, *(name for node in k.nodes for name in node.outputs if name)))
    return [name for name in dict.fromkeys(names) if graph.values[name].dtype == TensorProto.FLOAT]


def scales_for(graph: Graph, kernels: Sequence[Kernel], ranges: Ranges, quantiser: Quantiser) -> dict[str, Scale]:
    """Tensors between which values are only moved share a scale, so a concatenation can be written in place."""
    groups = {name: [name] for name in scaled_tensors(graph, kernels)}
    for kernel in kernels:
        if kernel.precision == "int8" and kernel.only_moves:
            names = (name for name in (*kernel.inputs, *kernel.outputs) if name in groups)
            joined = list(dict.fromkeys(member for name in names for member in groups[name]))
            groups |= dict.fromkeys(joined, joined)
    stated = {graph.buffer_of.get(name, name): scale.range for name, scale in graph.network.stated_scales.items()}
    scales: dict[str, Scale] = {}
    for name, group in groups.items():
        if name not in scales and (known := _of(group, stated) or _of(group, ranges)):
            if not np.isfinite(known).all():
                raise TargetError(f"{graph.name}: {name!r} holds values that are not finite, so it has no INT8 scale")
            scales |= dict.fromkeys(
                group, scale_for(min(low for low, _ in known), max(high for _, high in known), quantiser)
            )
    return scales | {view: scales[buffer] for view, buffer in graph.buffer_of.items() if buffer in scales}
