"""Convolutions, matrix products and pooling as steps."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from targets.compiler import weights
from targets.compiler.fusion import Tail, tail_of
from targets.compiler.steps import SUM, Operand, Product, Sliding, Step, Term, UnsupportedError, Window, operands_of
from targets.compiler.tensors import Tensors
from targets.compiler.views import CHANNELS_LAST, View, rounded_up
from targets.graph.kernels import Array
from targets.graph.network import Node

_WINOGRAD_DEPTHS = range(16, 769)  # thinner layers are all transform; thicker ones outgrow a thread's stack


def convolution(tensors: Tensors, nodes: Sequence[Node]) -> Sequence[Node]:
    node, isa = nodes[0], tensors.isa
    filters, groups = tensors.data(node.inputs[1]), node.attributes.get("group", 1)
    sliding, source = _sliding(tensors, node, filters.shape[2:]), tensors.view(node.inputs[0])
    channels, depth = filters.shape[:2]
    filters, constants = _in_type(
        tensors, filters, tensors.data(node.inputs[2]) if any(node.inputs[2:]) else np.zeros(channels)
    )
    tail = tail_of(tensors, nodes, 1, 3, constants)
    if groups == channels > 1 and depth == 1 and source.shape[1] == channels:
        by_tap = View.constant(np.ascontiguousarray(filters.reshape(channels, -1).T))
        return _window(tensors, sliding, "filter", source, tail, by_tap)
    if groups > 1 and (channels // groups % isa.lanes or depth % 4):
        raise UnsupportedError(f"{tensors.network.name}: {node} has groups that are not whole vectors")
    tile = isa.tile(channels // groups, tensors.dtype)
    if source.storage.space == "image" and sliding.dilation == (1, 1) and groups == 1:
        source, sliding, filters = _rows_of_taps(tensors, source, sliding, filters, tensors.shape(tail.result)[3])
    else:
        source = tensors.channels_last(source)
    depth = filters.shape[1]
    winograd = (
        (isa.kind, tensors.dtype, groups) == ("llvm", "float32", 1)
        and (sliding.taps, sliding.stride, sliding.dilation) == ((3, 3), (1, 1), (1, 1))
        and depth in _WINOGRAD_DEPTHS
        and math.prod(tensors.shape(tail.result)[2:]) >= 144
    )
    filters = weights.winograd_filters(filters) if winograd else filters
    panels = View.constant(weights.packed(filters.reshape(groups, channels // groups, depth, -1), tile))
    out = tensors.output(tail.result, CHANNELS_LAST)

    def grouped(view: View, each: int) -> View:
        if view.shape == (256,):  # a table
            return view
        moved = view.transposed(CHANNELS_LAST)
        return replace(moved, shape=(groups, *moved.shape[:3], each), strides=(each * moved.strides[3], *moved.strides))

    views = [
        grouped(out, channels // groups),
        grouped(source, depth),
        panels,
        *(grouped(view, channels // groups) for view in tail.views),
    ]
    operands = list(operands_of(*views))
    operands[2] = Operand(panels.dtype, (*panels.strides[:2], tile.columns))
    routine = Product(views[0].shape, tuple(operands), tuple(tail.terms), sliding, depth, tile, winograd)
    tensors.steps.append(Step(tensors.kernel, routine, tuple(views)))
    return tail.rest


def _in_type(tensors: Tensors, filters: Array, bias: Array) -> tuple[Array, list[Array]]:
    if tensors.dtype == "int8":
        return weights.quantised(filters, bias)
    return filters.astype(tensors.dtype, copy=False), [bias.astype(np.float32)]


def _sliding(tensors: Tensors, node: Node, taps: Sequence[int]) -> Sliding:
    given, shape = node.attributes, tensors.shape(node.inputs[0])
    if len(shape) != 4 or given.get("auto_pad", b"NOTSET") not in (b"NOTSET", b"VALID") or len(node.outputs) > 1:
        raise UnsupportedError(
            f"{tensors.network.name}: {node} has a TVM kernel only in two dimensions, with explicit padding"
        )
    pairs = (shape[2:], taps, given.get("strides", (1, 1)), given.get("pads", (0, 0)), given.get("dilations", (1, 1)))
    return Sliding(*((pair[0], pair[1]) for pair in pairs))


def _rows_of_taps(
    tensors: Tensors, image: View, sliding: Sliding, filters: Array, out_width: int
) -> tuple[View, Sliding, Array]:
    """Three channels are too thin a reduction. With the image's sides padded, a filter's whole row is one run."""
    batch, channels, height, width = image.shape
    depth, left, taps = rounded_up(channels, 4 if tensors.dtype == "int8" else 1), sliding.pad[1], sliding.taps[1]
    wide = max(left + width, (out_width - 1) * sliding.stride[1] + taps)
    padded, zero = (
        View.new("arena", (batch, depth, height, wide), tensors.dtype, CHANNELS_LAST),
        View.constant(np.zeros((), tensors.dtype)),
    )
    kernel, tensors.kernel = tensors.kernel, -1
    tensors.copy(image, padded.sliced(3, left, width).sliced(1, 0, channels))
    for start, count in ((0, left), (left + width, wide - left - width)):
        tensors.copy(zero, padded.sliced(3, start, count))
    tensors.kernel = kernel
    filters = np.pad(filters, [(0, 0), (0, depth - channels), (0, 0), (0, 0)])
    runs = filters.transpose(0, 3, 1, 2).reshape(len(filters), taps * depth, -1, 1)
    return padded, replace(sliding, source_hw=(height, wide), taps=(sliding.taps[0], 1), pad=(sliding.pad[0], 0)), runs


def pooling(tensors: Tensors, nodes: Sequence[Node]) -> Sequence[Node]:
    node, given = nodes[0], nodes[0].attributes
    sliding = _sliding(tensors, node, given.get("kernel_shape") or tensors.shape(node.inputs[0])[2:])
    is_mean, count = "Average" in node.op, math.prod(sliding.taps)
    uneven = is_mean and (given.get("ceil_mode") or (any(given.get("pads", ())) and not given.get("count_include_pad")))
    if uneven or sliding.dilation != (1, 1):
        raise UnsupportedError(f"{tensors.network.name}: {node} has no TVM kernel for windows of uneven size")
    scaling = (
        weights.quantised(np.full((1, 1), 127 / count), np.zeros(1))[1] if is_mean and tensors.dtype == "int8" else []
    )
    tail = tail_of(tensors, nodes, 1, 2, scaling)
    if is_mean and not scaling:
        tail.terms.append(Term("t0", "Mul", (SUM, 1 / count)))
    return _window(tensors, sliding, "sum" if is_mean else "max", tensors.view(node.inputs[0]), tail)


def _window(
    tensors: Tensors, sliding: Sliding, reduction: str, source: View, tail: Tail, *filters: View
) -> Sequence[Node]:
    source = tensors.channels_last(source)
    views = [tensors.output(tail.result, CHANNELS_LAST), source, *filters, *tail.views]
    views = [view.transposed(CHANNELS_LAST) if len(view.shape) == 4 else view for view in views]
    routine = Window(views[0].shape, operands_of(*views), tuple(tail.terms), sliding, reduction)
    tensors.steps.append(Step(tensors.kernel, routine, tuple(views)))
    return tail.rest


def matrix_product(tensors: Tensors, nodes: Sequence[Node]) -> Sequence[Node]:
    node, given = nodes[0], nodes[0].attributes
    left, right = (tensors.view(name) for name in node.inputs[:2])
    shape = tensors.shape(node.outputs[0])
    rank = len(shape)
    if (
        min(len(left.shape), len(right.shape)) < 2
        or rank > 4
        or (given.get("alpha", 1), given.get("beta", 1)) != (1, 1)
    ):
        raise UnsupportedError(
            f"{tensors.network.name}: {node} has a TVM kernel only for unscaled matrices of up to four axes"
        )
    left, right = (
        view.transposed((1, 0)) if given.get(key) else view for view, key in ((left, "transA"), (right, "transB"))
    )
    left, right = (view.broadcast((*shape[:-2], *view.shape[-2:])) for view in (left, right))
    order = list(range(rank))
    # The right side is repacked, so it should be the smaller: (AB)ᵀ = BᵀAᵀ.
    if left.shape[-2] < right.shape[-1] and right.storage.space != "constants":
        order[-2:] = order[:-3:-1]
        left, right = right.transposed(order), left.transposed(order)
    tile = tensors.isa.tile(right.shape[-1], "float32")
    right = tensors.copied(right, range(rank), "float32", tile.columns)
    biased = [replace(node, op="Add", inputs=(node.outputs[0], node.inputs[2]))] if any(node.inputs[2:]) else []
    tail = tail_of(tensors, nodes[:1] if biased else nodes, order[-1], 3)
    if biased:
        tail.views, tail.terms, tail.rest = (
            [tensors.view(node.inputs[2]).broadcast(shape)],
            [Term("t0", "Add", (SUM, 3))],
            nodes[1:],
        )
    out = tensors.output(tail.result, order)
    views = [out.transposed(order), left, right, *(view.transposed(order) for view in tail.views)]
    views = [view.broadcast((1,) * (4 - rank) + view.shape) for view in views]
    for image in range(views[0].shape[0]):
        own = [view.sliced(0, image, 1) for view in views]
        operands = [Operand(view.dtype, (view.strides[1], 0, 0, *view.strides[2:])) for view in own]
        operands[2] = Operand("float32", (own[2].strides[1], tile.columns, own[2].strides[2]))
        _, heads, rows, columns = own[0].shape
        routine = Product(
            (heads, 1, 1, rows, columns), tuple(operands), tuple(tail.terms), Sliding((1, rows)), left.shape[-1], tile
        )
        tensors.steps.append(Step(tensors.kernel, routine, tuple(own)))
    return tail.rest
