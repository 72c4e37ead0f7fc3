"""Convolutions and matrix products as steps."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from targets.compiler.schedule import Layer, schedule_for
from targets.compiler.steps import SUM, Argument, Operand, Product, Sliding, operands_of
from targets.compiler.tensors import Tensors
from targets.compiler.terms import Terms
from targets.compiler.views import CHANNELS_LAST, FLOAT, Format, View, rounded_up
from targets.compiler.weights import Filters
from targets.compiler.windows import add_window, sliding_of
from targets.compiler.winograd import FORMS
from targets.graph.nodes import Array, Node
from targets.plan.scales import filters_of, quantised

_THIN = 8  # channels


def _operands(tensors: Tensors, node: Node) -> tuple[View, Format, Array, Array | None]:
    """A learned layer's input and the format to read it in, then its weights and their steps."""
    precision, (name, axis) = tensors.plan.kernels[tensors.kernel].precision, filters_of(tensors.graph, node)
    source, form, values = tensors.view(node.inputs[0]), tensors.format(node.inputs[0], precision), tensors.data(name)
    if precision == "int8":
        return source, form, *quantised(values, axis, tensors.plan.quantiser)
    return source, form, values, None


def _bias(tensors: Tensors, node: Node, channels: int) -> Array:
    bias = tensors.argument(node, 2)
    return np.broadcast_to(np.zeros(1) if bias is None else bias.ravel(), channels)


def _scaled(terms: Terms, filters: Filters, source: Format, axis: int, gain: int = 1) -> Argument:
    """A channel's sum as a real number, with its bias."""
    if filters.steps is None:
        return terms.apply("Add", SUM, terms.constant(filters.bias, axis))
    steps = filters.steps.astype(float) * source.step
    bias = filters.bias - steps * source.zero * filters.values.sum((1, 2, 3))
    return terms.apply("Affine", SUM, terms.constant(steps / gain, axis), terms.constant(bias, axis))


def convolution(tensors: Tensors, nodes: Sequence[Node]) -> None:
    node = nodes[0]
    source, form, values, steps = _operands(tensors, node)
    filters = Filters(values, steps, _bias(tensors, node, len(values)), node.attributes.get("group", 1))
    sliding, out = sliding_of(tensors, node, values.shape[2:]), tensors.output(nodes[-1].outputs[0], CHANNELS_LAST)
    if filters.groups == len(values) == source.shape[1] > 1:
        terms, source = Terms(out, 3), tensors.channels_last(source, form)
        tensors.follow(terms, nodes, _scaled(terms, filters, form, 1), 1)
        by_tap = np.ascontiguousarray(
            values.reshape(len(values), -1).T, "int8" if tensors.isa.is_hexagon else "float32"
        )
        add_window(tensors, terms, source, sliding, "filter", View.constant(by_tap))
        return
    if source.shape[1] < _THIN and sliding.dilation == (1, 1) and filters.groups == 1:
        source, sliding, filters = _rows_of_taps(tensors, source, form, sliding, filters, out.shape[3])
    else:
        source = tensors.channels_last(source, form)
    _product(tensors, nodes, source, filters, sliding, out, 1, lambda view: view.transposed(CHANNELS_LAST))


def _rows_of_taps(
    tensors: Tensors, image: View, form: Format, sliding: Sliding, filters: Filters, out_width: int
) -> tuple[View, Sliding, Filters]:
    """Three channels are too thin a reduction. With the image's sides padded, a filter's whole row is one run."""
    batch, channels, height, width = image.shape
    depth, left, taps = rounded_up(channels, 4 if tensors.isa.is_hexagon else 1), sliding.pad[1], sliding.taps[1]
    wide = max(left + width, (out_width - 1) * sliding.stride[1] + taps)
    padded = View.new("arena", (batch, depth, height, wide), form, CHANNELS_LAST)
    tensors.copy(image, padded.sliced(3, left, width).sliced(1, 0, channels))
    for start, count in ((0, left), (left + width, wide - left - width)):
        tensors.fill(padded.sliced(3, start, count))
    values = np.pad(filters.values, [(0, 0), (0, depth - channels), (0, 0), (0, 0)])
    runs = replace(filters, values=values.transpose(0, 3, 1, 2).reshape(len(values), taps * depth, -1, 1))
    return padded, replace(sliding, source_hw=(height, wide), taps=(sliding.taps[0], 1), pad=(sliding.pad[0], 0)), runs


def transposed_convolution(tensors: Tensors, nodes: Sequence[Node]) -> None:
    """One convolution for each phase of the stride, which writes every so many pixels of the result."""
    node, groups = nodes[0], nodes[0].attributes.get("group", 1)
    source, form, values, steps = _operands(tensors, node)
    whole = sliding_of(tensors, node, values.shape[2:])
    if whole.dilation != (1, 1) or "output_shape" in node.attributes or b"SAME" in node.attributes.get("auto_pad", b""):
        raise tensors.unsupported(node, "with explicit padding and no dilation")
    values = values.reshape(groups, -1, *values.shape[1:]).swapaxes(1, 2)
    values, steps = values.reshape(-1, *values.shape[2:]), None if steps is None else np.tile(steps, groups)
    values = np.pad(
        values, [(0, 0), (0, 0), *((0, max(0, s - k)) for k, s in zip(whole.taps, whole.stride, strict=True))]
    )
    source, out = tensors.channels_last(source, form), tensors.output(nodes[-1].outputs[0], CHANNELS_LAST)
    for phase in itertools.product(*map(range, map(min, whole.stride, out.shape[2:], strict=True))):
        axes = list(zip(phase, whole.stride, whole.pad, values.shape[2:], strict=True))
        rows, columns = (range((at + pad) % stride, taps, stride)[::-1] for at, stride, pad, taps in axes)
        top, left = (
            (own[0] - at - pad) // stride for own, (at, stride, pad, _) in zip((rows, columns), axes, strict=True)
        )

        def arranged(view: View, phase: Sequence[int] = phase) -> View:
            for axis, (at, stride) in enumerate(zip(phase, whole.stride, strict=True), 2):
                view = view.sliced(axis, at, len(range(at, view.shape[axis], stride)), stride)
            return view.transposed(CHANNELS_LAST)

        filters = Filters(values[:, :, rows][..., columns], steps, _bias(tensors, node, len(values)), groups)
        sliding = Sliding(whole.source_hw, (len(rows), len(columns)), pad=(top, left))
        _product(tensors, nodes, source, filters, sliding, out, 1, arranged)


def _product(
    tensors: Tensors,
    nodes: Sequence[Node],
    source: View,
    filters: Filters,
    sliding: Sliding,
    out: View,
    axis: int,
    arranged: Callable[[View], View],
) -> None:
    """The result's channels lie along `axis`. `arranged` gives a view of its shape as image, row, column, channel."""
    filters, form = filters.merged(tensors.isa.lanes), source.format
    groups, (images, height, width, channels), depth = filters.groups, arranged(out).shape, filters.values.shape[1]
    layer = Layer((images, height, width, channels // groups), depth, sliding, form.dtype)
    schedule = schedule_for(tensors.isa, layer, filters.exact_forms())
    terms, dtype, gain = Terms(out, 3), form.dtype.removeprefix("u"), 1
    if schedule.winograd and form.step:  # its kernel takes the zero point off
        form, dtype, gain = form._replace(zero=0), "int16", FORMS[schedule.winograd].power_of_two
    tensors.follow(terms, nodes, _scaled(terms, filters, form, axis, gain), axis)
    panels = View.constant(filters.packed(schedule, dtype))

    def grouped(view: View, each: int) -> View:
        return replace(view, shape=(groups, *view.shape[:3], each), strides=(each * view.strides[3], *view.strides))

    result, *others = (grouped(arranged(view), channels // groups) for view in (out, *terms.views))
    views = [result, grouped(source.transposed(CHANNELS_LAST), depth), panels, *others]
    operands = list(operands_of(*views))
    operands[2] = Operand(dtype, (*panels.strides[:2], schedule.columns))
    tensors.add(Product(result.shape, tuple(operands), tuple(terms.terms), sliding, depth, schedule), views)


def matrix_product(tensors: Tensors, nodes: Sequence[Node]) -> None:
    node, given = nodes[0], nodes[0].attributes
    ranks = [len(tensors.shape(name)) for name in node.inputs[:2]]
    if (
        min(ranks) < 2
        or max(ranks) > 4
        or (given.get("alpha", 1), given.get("beta", 1), given.get("transA", 0)) != (1, 1, 0)
    ):
        raise tensors.unsupported(node, "for unscaled matrices of up to four axes")
    is_dense = ranks[1] == 2 and tensors.graph.network.variable.isdisjoint(node.inputs[1:])
    if is_dense and all(math.prod(tensors.shape(name)[:-1]) == 1 for name in node.inputs[2:] if name):
        _dense(tensors, nodes)
    else:
        _of_activations(tensors, nodes)


def _four_axes(view: View) -> View:
    return view.broadcast((1,) * (4 - len(view.shape)) + view.shape)


def _dense(tensors: Tensors, nodes: Sequence[Node]) -> None:
    """A 1×1 convolution."""
    source, form, values, steps = _operands(tensors, nodes[0])
    values = values if nodes[0].attributes.get("transB") else values.T
    filters = Filters(values[..., None, None], steps, _bias(tensors, nodes[0], len(values)))
    out = tensors.output(nodes[-1].outputs[0], range(len(source.shape)))
    source = tensors.channels_last(_four_axes(source).transposed((0, 3, 1, 2)), form)
    _product(tensors, nodes, source, filters, Sliding((source.shape[2], source.shape[3])), out, -1, _four_axes)


def _of_activations(tensors: Tensors, nodes: Sequence[Node]) -> None:
    node, shape = nodes[0], tensors.shape(nodes[0].outputs[0])
    left, right = (tensors.floats(tensors.view(name)) for name in node.inputs[:2])
    right = right.transposed((1, 0)) if node.attributes.get("transB") else right
    left, right = (view.broadcast((*shape[:-2], *view.shape[-2:])) for view in (left, right))
    order = list(range(len(shape)))
    if left.shape[-2] < right.shape[-1]:  # the right side is repacked, so it should be the smaller: (AB)ᵀ = BᵀAᵀ
        order[-2:] = order[:-3:-1]
        left, right = right.transposed(order), left.transposed(order)
    (rows, depth), columns = left.shape[-2:], right.shape[-1]
    schedule = schedule_for(tensors.isa, Layer((1, 1, rows, columns), depth, Sliding((1, rows)), "float32"))
    right = tensors.copied(right, range(len(shape)), FLOAT, schedule.columns)
    terms = Terms(tensors.output(nodes[-1].outputs[0], order), 3)
    value = terms.apply("Add", SUM, terms.read(tensors.view(node.inputs[2]))) if any(node.inputs[2:]) else SUM
    tensors.follow(terms, nodes, value, order[-1])
    views = [terms.out.transposed(order), left, right, *(view.transposed(order) for view in terms.views)]
    for image in range(_four_axes(views[0]).shape[0]):
        own = [_four_axes(view).sliced(0, image, 1) for view in views]
        operands = [Operand(view.dtype, (view.strides[1], 0, 0, *view.strides[2:])) for view in own]
        operands[2] = Operand("float32", (own[2].strides[1], schedule.columns, own[2].strides[2]))
        whole = (own[0].shape[1], 1, 1, rows, columns)
        tensors.add(Product(whole, tuple(operands), tuple(terms.terms), Sliding((1, rows)), depth, schedule), own)
