"""Softmax, reductions and normalisation layers as steps. They work in floating point."""

import math
from collections.abc import Sequence

from targets.compiler.steps import SUM, Fold, Sliding, Softmax, operands_of
from targets.compiler.tensors import Tensors
from targets.compiler.terms import Terms
from targets.compiler.views import CHANNELS_LAST, FLOAT, View
from targets.compiler.windows import add_window
from targets.graph.nodes import Node


def softmax(tensors: Tensors, nodes: Sequence[Node]) -> None:
    (node,) = nodes
    source, name = tensors.floats(tensors.view(node.inputs[0])), node.outputs[0]
    axis = node.attributes["axis"] % len(source.shape)
    if node.attributes["flattens"] and math.prod(source.shape[axis + 1 :]) > 1:
        raise tensors.unsupported(node, "along one axis")
    order = [*(other for other in source.order if other != axis), axis]
    out = tensors.output(name, order, padded=False)
    exact = View.new("arena", out.shape, FLOAT, order) if out.format.step else out
    views = [view.transposed(order) for view in (exact, source)]
    tensors.add(Softmax(views[0].shape, operands_of(*views), ()), views)
    tensors.copy(exact, out)


def _reduced(tensors: Tensors, source: View, axes: Sequence[int], how: str) -> View:
    """The `Mean`, `Sum` or `Max` over `axes`, each of which keeps a length of one."""
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(source.shape))
    count, reduction = math.prod(source.shape[axis] for axis in axes), "max" if how == "Max" else "sum"
    by_pixel = len(shape) == 4 and sorted(axes) == [2, 3]
    others = [axis for axis in range(len(shape)) if axis not in axes]
    out = View.new("arena", shape, FLOAT, *((CHANNELS_LAST, tensors.isa.lanes) if by_pixel else ()))
    terms = Terms(out, 2)
    terms.apply("Mul", SUM, 1 / count if how == "Mean" else 1.0)
    if by_pixel:
        size_hw = (source.shape[2], source.shape[3])
        add_window(tensors, terms, tensors.channels_last(source), Sliding(size_hw, size_hw), reduction)
    else:
        outer, order = (
            tuple(shape[axis] for axis in others),
            [*others, *(axis for axis in source.order if axis in axes)],
        )
        views = [tensors.reshaped(view.transposed(order), (*outer, size)) for view, size in ((out, 1), (source, count))]
        tensors.add(Fold(views[1].shape, operands_of(*views), tuple(terms.terms), reduction), views)
    return out


def reduce(tensors: Tensors, nodes: Sequence[Node]) -> None:
    (node,) = nodes
    source, listed = tensors.floats(tensors.view(node.inputs[0])), tensors.argument(node, 1, "axes")
    if node.attributes.get("noop_with_empty_axes") and (listed is None or not listed.size):
        raise tensors.unsupported(node, "where it reduces an axis")
    axes = range(len(source.shape)) if listed is None or not listed.size else (listed % len(source.shape)).tolist()
    result = tensors.reshaped(
        _reduced(tensors, source, axes, node.op.removeprefix("Reduce")), tensors.shape(node.outputs[0])
    )
    tensors.copy(result, tensors.output(node.outputs[0], result.order, padded=False))


def normalisation(tensors: Tensors, nodes: Sequence[Node]) -> None:
    """By layer, instance or group. The variance is taken about the mean, so that a large mean loses nothing."""
    (node,) = nodes
    if any(node.outputs[1:]):
        raise tensors.unsupported(node, "with one output")
    source, by_layer = tensors.floats(tensors.view(node.inputs[0])), node.op == "LayerNormalization"
    shape, groups = source.shape, node.attributes.get("num_groups")
    grouped = (shape[0], groups, shape[1] // groups, *shape[2:]) if groups else shape
    source = tensors.reshaped(source, grouped)
    axes = range(node.attributes.get("axis", -1) % len(shape) if by_layer else 2, len(grouped))
    mean = _reduced(tensors, source, axes, "Mean")
    squares = Terms(View.new("arena", grouped, FLOAT, source.order))
    centred = squares.apply("Sub", squares.read(source), squares.read(mean))
    squares.apply("Mul", centred, centred)
    tensors.map(squares)
    variance = _reduced(tensors, squares.out, axes, "Mean")
    spread = Terms(View.new("arena", variance.shape, FLOAT))
    spread.apply("Sqrt", spread.apply("Add", spread.read(variance), float(node.attributes.get("epsilon", 1e-5))))
    tensors.map(spread)
    out = tensors.output(node.outputs[0], tensors.view(node.inputs[0]).order, padded=False)
    terms = Terms(tensors.reshaped(out, grouped))
    value = terms.apply("Div", terms.apply("Sub", terms.read(source), terms.read(mean)), terms.read(spread.out))
    for op, name in zip(("Mul", "Add"), filter(None, node.inputs[1:]), strict=False):
        if by_layer:
            value = terms.apply(op, value, terms.read(tensors.view(name)))
        else:
            value = terms.apply(
                op, value, terms.constant(tensors.data(name).reshape((groups, -1) if groups else -1), 1)
            )
    terms.store(value)
    tensors.map(terms)
