"""Pooling and resizing as steps."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from targets.compiler.steps import SUM, Resample, Sliding, Window, operands_of
from targets.compiler.tensors import Tensors
from targets.compiler.terms import Terms
from targets.compiler.views import CHANNELS_LAST, View
from targets.graph.nodes import Array, Node

# Where each result lies in the source, from its index, the scale, and the two lengths.
_COORDINATES: dict[bytes, Callable[[Array, np.float32, int, int], Array]] = {
    b"asymmetric": lambda at, scale, old, new: at / scale,
    b"half_pixel": lambda at, scale, old, new: (at + 0.5) / scale - 0.5,
    b"pytorch_half_pixel": lambda at, scale, old, new: ((at + 0.5) / scale - 0.5) * (new > 1),
    b"tf_half_pixel_for_nn": lambda at, scale, old, new: (at + 0.5) / scale,
    b"align_corners": lambda at, scale, old, new: at * (old - 1) / max(new - 1, 1),
}
_NEAREST: dict[bytes, Callable[[Array], Array]] = {
    b"floor": np.floor,
    b"ceil": np.ceil,
    b"round_prefer_floor": lambda at: np.ceil(at - 0.5),
    b"round_prefer_ceil": lambda at: np.floor(at + 0.5),
}


def sliding_of(tensors: Tensors, node: Node, taps: Sequence[int]) -> Sliding:
    given, shape = node.attributes, tensors.shape(node.inputs[0])
    if len(shape) != 4 or len(node.outputs) > 1:
        raise tensors.unsupported(node, "in two dimensions, with one output")
    strides, gaps, pads = given.get("strides", (1, 1)), given.get("dilations", (1, 1)), given.get("pads", (0, 0))
    if (rule := given.get("auto_pad", b"")).startswith(b"SAME"):
        spans = (np.array(tensors.shape(node.outputs[0])[2:]) - 1) * strides + (np.array(taps) - 1) * gaps + 1
        pads = ((np.maximum(spans - shape[2:], 0) + (rule == b"SAME_LOWER")) // 2).tolist()
    return Sliding(*((pair[0], pair[1]) for pair in (shape[2:], taps, strides, pads, gaps)))


def _by_pixel(terms: Terms, source: View, *tables: View) -> list[View]:
    out, source, *others = (view.transposed(CHANNELS_LAST) for view in (terms.out, source, *terms.views))
    return [out, source, *tables, *others]


def add_window(tensors: Tensors, terms: Terms, source: View, sliding: Sliding, reduction: str, *filters: View) -> None:
    views = _by_pixel(terms, source, *filters)
    tensors.add(Window(views[0].shape, operands_of(*views), tuple(terms.terms), sliding, reduction), views)


def pooling(tensors: Tensors, nodes: Sequence[Node]) -> None:
    (node,) = nodes
    sliding = sliding_of(tensors, node, node.attributes.get("kernel_shape") or tensors.shape(node.inputs[0])[2:])
    if sliding.dilation != (1, 1):
        raise tensors.unsupported(node, "without dilation")
    source = tensors.channels_last(tensors.view(node.inputs[0]))
    terms, form = Terms(tensors.output(node.outputs[0], CHANNELS_LAST), 2), source.format
    if "Max" in node.op:
        terms.move(SUM, form)
    else:
        total = terms.real(SUM, form._replace(zero=form.zero * math.prod(sliding.taps)))
        terms.store(terms.apply("Mul", total, terms.constant(1 / _counts(node, sliding, terms.out.shape[2:]), 2)))
    add_window(tensors, terms, source, sliding, "max" if "Max" in node.op else "sum")


def _counts(node: Node, sliding: Sliding, out_hw: Sequence[int]) -> Array:
    """What each mean divides by: the pixels under its window, with the stated padding if that counts."""
    counts, padded = [], bool(node.attributes.get("count_include_pad"))
    for axis, size in enumerate(sliding.source_hw):
        starts = np.arange(out_hw[axis]) * sliding.stride[axis] - sliding.pad[axis]
        after = node.attributes["pads"][axis + 2] if "pads" in node.attributes else 0
        after = sliding.taps[axis] if b"SAME" in node.attributes.get("auto_pad", b"") else after
        counts.append(
            (starts + sliding.taps[axis]).clip(max=size + after * padded) - starts.clip(-sliding.pad[axis] * padded)
        )
    return np.asarray(np.outer(*counts))


def resize(tensors: Tensors, nodes: Sequence[Node]) -> None:
    (node,) = nodes
    given, old, new = node.attributes, tensors.shape(node.inputs[0]), tensors.shape(node.outputs[0])
    early = node.op == "Upsample" or tensors.graph.network.opset < 11
    rule = given.get("coordinate_transformation_mode", b"asymmetric" if early else b"half_pixel")
    mode, rare = given.get("mode", b"nearest"), given.get("antialias") or "axes" in given
    rare = rare or given.get("keep_aspect_ratio_policy", b"stretch") != b"stretch"
    if mode not in (b"nearest", b"linear") or rule not in _COORDINATES or rare or len(new) != 4 or new[:2] != old[:2]:
        raise tensors.unsupported(node, "for nearest or bilinear resizing of rows and columns")
    scales = tensors.argument(node, 1 if early else 2, "scales")
    scales = np.divide(new, old) if scales is None or not scales.size else scales
    places, weights = [], []
    for scale, before, after in zip(scales.astype(np.float32)[2:], old[2:], new[2:], strict=True):
        at = np.arange(after, dtype=np.float32)
        at = at if scale == 1 else _COORDINATES[rule](at, scale, before, after).clip(0, before - 1)
        if mode == b"linear":
            places.append(np.stack([np.floor(at), np.ceil(at)], 1))
            weights.append(np.stack([1 - at % 1, at % 1], 1))
        else:  # before opset 11 no rule is written down, and this is ONNX Runtime's
            usual = b"round_prefer_floor" if not early else b"ceil" if scale < 1 else b"floor"
            places.append(_NEAREST[given.get("nearest_mode", usual)](at)[:, None])
    tables = [np.concatenate(places).astype(np.int32), np.concatenate(weights or places).astype(np.float32)]
    source = tensors.channels_last(tensors.view(node.inputs[0]))
    terms = Terms(tensors.output(node.outputs[0], CHANNELS_LAST), 4)
    if weights:
        terms.store(terms.real(SUM, source.format))
    else:
        terms.move(SUM, source.format)
    views = _by_pixel(terms, source, *map(View.constant, tables))
    tensors.add(Resample(views[0].shape, operands_of(*views), tuple(terms.terms), tables[0].shape[1]), views)
