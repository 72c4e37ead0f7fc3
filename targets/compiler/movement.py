"""Operators that only move elements. Most become views, and cost nothing."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from targets.compiler.tensors import Tensors
from targets.compiler.views import CHANNELS_LAST, View
from targets.graph.nodes import Node


def _parts(tensors: Tensors, whole: View, names: Sequence[str], axis: int) -> list[View]:
    sizes = [tensors.shape(name)[axis] for name in names]
    return [whole.sliced(axis, start, size) for start, size in zip(accumulate(sizes, initial=0), sizes, strict=False)]


def house_concatenations(tensors: Tensors) -> None:
    """Have each part written where it will be needed. Later ones go first, since they may contain earlier ones."""
    for position, kernel in reversed(list(enumerate(tensors.plan.kernels))):
        tensors.kernel, node = position, kernel.nodes[0]
        if node.op != "Concat":
            continue
        name, axis, form = node.outputs[0], node.attributes["axis"], tensors.format(node.outputs[0])
        if name not in tensors.homes or tensors.homes[name].format != form:
            if len(tensors.shape(name)) != 4 or axis not in (1, -3):
                continue
            tensors.homes[name] = View.new("arena", tensors.shape(name), form, CHANNELS_LAST, tensors.isa.lanes)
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


def _concatenate(tensors: Tensors, node: Node) -> None:
    parts = [tensors.view(name) for name in node.inputs]
    order = max(parts, key=lambda part: sum(size > 1 for size in part.shape)).order
    whole = tensors.output(node.outputs[0], order, padded=False)
    for part, place in zip(parts, _parts(tensors, whole, node.inputs, node.attributes["axis"]), strict=True):
        tensors.copy(part, place)


def _split(tensors: Tensors, node: Node) -> None:
    parts = _parts(tensors, tensors.view(node.inputs[0]), node.outputs, node.attributes.get("axis", 0))
    tensors.views.update(zip(node.outputs, parts, strict=True))


def _transpose(tensors: Tensors, node: Node) -> None:
    view = tensors.view(node.inputs[0])
    tensors.views[node.outputs[0]] = view.transposed(node.attributes.get("perm") or range(len(view.shape))[::-1])


def _expand(tensors: Tensors, node: Node) -> None:
    tensors.views[node.outputs[0]] = tensors.view(node.inputs[0]).broadcast(tensors.shape(node.outputs[0]))


def _slice(tensors: Tensors, node: Node) -> None:
    view = tensors.view(node.inputs[0])
    given = (tensors.argument(node, *place) for place in enumerate(("starts", "ends", "axes", "steps"), 1))
    lists: list[list[int]] = [[] if values is None else values.tolist() for values in given]
    starts, stops, axes, steps = lists
    if min(steps or [1]) < 1:
        raise tensors.unsupported(node, "forwards")
    for axis, start, stop, step in zip(
        axes or range(len(starts)), starts, stops, steps or [1] * len(starts), strict=True
    ):
        kept = range(view.shape[axis])[start:stop:step]
        view = view.sliced(axis, kept.start, len(kept), step)
    tensors.views[node.outputs[0]] = view


def _gather(tensors: Tensors, node: Node) -> None:
    view, axis = tensors.view(node.inputs[0]), node.attributes.get("axis", 0)
    indices = tensors.data(node.inputs[1]).ravel() % view.shape[axis]
    step = int(indices[1] - indices[0]) if len(indices) > 1 else 1
    if step < 1 or not len(indices) or (np.diff(indices) != step).any():
        raise tensors.unsupported(node, "for evenly rising indices")
    kept = view.sliced(axis, int(indices[0]), len(indices), step)
    tensors.views[node.outputs[0]] = tensors.reshaped(kept, tensors.shape(node.outputs[0]))


def _pad(tensors: Tensors, node: Node) -> None:
    source, pads, value = (
        tensors.view(node.inputs[0]),
        tensors.argument(node, 1, "pads"),
        tensors.argument(node, 2, "value"),
    )
    if (
        pads is None
        or pads.min() < 0
        or node.attributes.get("mode", b"constant") != b"constant"
        or any(node.inputs[3:])
    ):
        raise tensors.unsupported(node, "for a constant border, listed for every axis")
    inner = tensors.output(node.outputs[0], source.order, padded=False)
    for axis, (before, size) in enumerate(zip(pads.tolist(), source.shape, strict=False)):
        for start, stop in ((0, before), (before + size, inner.shape[axis])):
            tensors.fill(inner.sliced(axis, start, stop - start), 0.0 if value is None else value.item())
        inner = inner.sliced(axis, before, size)
    tensors.copy(source, inner)


MOVES = {
    "Concat": _concatenate,
    "Split": _split,
    "Transpose": _transpose,
    "Expand": _expand,
    "Slice": _slice,
    "Gather": _gather,
    "Pad": _pad,
}
