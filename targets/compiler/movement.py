"""Operators that only move elements. Most become views, and cost nothing."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from targets.compiler.steps import UnsupportedError
from targets.compiler.tensors import Tensors
from targets.compiler.views import CHANNELS_LAST, View
from targets.graph.kernels import KernelList
from targets.graph.network import Node


def _parts(tensors: Tensors, whole: View, names: Sequence[str], axis: int) -> list[View]:
    sizes = [tensors.shape(name)[axis] for name in names]
    return [whole.sliced(axis, start, size) for start, size in zip(accumulate(sizes, initial=0), sizes, strict=False)]


def plan_concatenations(tensors: Tensors, kernels: KernelList, dtypes: Sequence[str]) -> None:
    """Have each part written where it will be needed. Later ones go first, since they may contain earlier ones."""
    for kernel, dtype in reversed(list(zip(kernels.kernels, dtypes, strict=True))):
        node = kernel.nodes[0]
        if node.op != "Concat":
            continue
        name, axis = node.outputs[0], node.attributes["axis"]
        if name not in tensors.homes:
            if len(tensors.shape(name)) != 4 or axis not in (1, -3):
                continue
            tensors.homes[name] = View.new("arena", tensors.shape(name), dtype, CHANNELS_LAST, tensors.isa.lanes)
        elif tensors.homes[name].storage.space == "results":
            continue  # its order is the caller's, and seldom the parts'
        for index, (part, home) in enumerate(
            zip(node.inputs, _parts(tensors, tensors.homes[name], node.inputs, axis), strict=True)
        ):
            maker = tensors.maker.get(part)
            if maker and maker.op == "Split" and maker.outputs == node.inputs[index : index + len(maker.outputs)]:
                if maker.attributes.get("axis", 0) == axis:
                    tensors.homes.setdefault(maker.inputs[0], replace(home, shape=tensors.shape(maker.inputs[0])))
            else:
                tensors.homes.setdefault(part, home)


def concatenate(tensors: Tensors, node: Node) -> None:
    parts = [tensors.view(name) for name in node.inputs]
    order = max(parts, key=lambda part: sum(size > 1 for size in part.shape)).order
    whole = tensors.output(node.outputs[0], order, padded=False)
    for part, place in zip(parts, _parts(tensors, whole, node.inputs, node.attributes["axis"]), strict=True):
        tensors.copy(part, place)


def split(tensors: Tensors, node: Node) -> None:
    parts = _parts(tensors, tensors.view(node.inputs[0]), node.outputs, node.attributes.get("axis", 0))
    tensors.views.update(zip(node.outputs, parts, strict=True))


def transpose(tensors: Tensors, node: Node) -> None:
    view = tensors.view(node.inputs[0])
    tensors.views[node.outputs[0]] = view.transposed(node.attributes.get("perm") or range(len(view.shape))[::-1])


def expand(tensors: Tensors, node: Node) -> None:
    tensors.views[node.outputs[0]] = tensors.view(node.inputs[0]).broadcast(tensors.shape(node.outputs[0]))


def take_slice(tensors: Tensors, node: Node) -> None:
    view = tensors.view(node.inputs[0])
    starts, stops, axes, steps = [
        *(tensors.data(name).tolist() if name else None for name in node.inputs[1:]),
        None,
        None,
        None,
        None,
    ][:4]
    if starts is None or stops is None or min(steps or [1]) < 1:
        raise UnsupportedError(f"{tensors.network.name}: {node} has a TVM kernel only forwards, from opset 10")
    for axis, start, stop, step in zip(
        axes or range(len(starts)), starts, stops, steps or [1] * len(starts), strict=True
    ):
        kept = range(view.shape[axis])[start:stop:step]
        view = view.sliced(axis, kept.start, len(kept), step)
    tensors.views[node.outputs[0]] = view


def resize(tensors: Tensors, node: Node) -> None:
    """Nearest, by whole factors: a copy that reads each pixel several times."""
    source, shape, given = tensors.view(node.inputs[0]), tensors.shape(node.outputs[0]), node.attributes
    rule = (
        given.get("coordinate_transformation_mode", b"half_pixel"),
        given.get("nearest_mode", b"round_prefer_floor"),
    )
    repeats = (
        rule in ((b"asymmetric", b"floor"), (b"half_pixel", b"round_prefer_floor"))
        and given.get("mode", b"nearest") == b"nearest"
    )
    scales = tensors.data(node.inputs[2]) if any(node.inputs[2:3]) else None
    whole = all(new % old == 0 for new, old in zip(shape, source.shape, strict=True)) and (
        scales is None or not (scales % 1).any()
    )
    if not repeats or not whole or len(shape) != 4 or shape[:2] != source.shape[:2]:
        raise UnsupportedError(
            f"{tensors.network.name}: {node} has a TVM kernel only for nearest pixels and whole factors"
        )
    batch, channels, height, width = source.shape
    blocks = (batch, channels, height, shape[2] // height, width, shape[3] // width)
    target = tensors.reshaped(tensors.output(node.outputs[0], CHANNELS_LAST), blocks)
    tensors.copy(tensors.reshaped(source, (batch, channels, height, 1, width, 1)), target)


MOVES = {
    "Concat": concatenate,
    "Split": split,
    "Transpose": transpose,
    "Expand": expand,
    "Slice": take_slice,
    "Resize": resize,
}
