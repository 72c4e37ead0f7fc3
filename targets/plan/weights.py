"""The learned layers' filters and biases, as a plan's kernels store them."""

from typing import NamedTuple

import numpy as np

from targets.errors import TargetError
from targets.graph.nodes import Array
from targets.graph.traced import Graph
from targets.plan.kernels import Kernel
from targets.plan.plans import Plan
from targets.plan.scales import filters_of, quantised

_FLOATS = {"fp32": np.float32, "fp16": np.float16}


class Stored(NamedTuple):
    name: str  # one for all the layers that share it
    codes: Array  # what lies in memory
    steps: Array  # what each code is multiplied by; it broadcasts

    def real(self) -> Array:
        with np.errstate(all="ignore"):  # a flipped bit makes any number at all
            result: Array = np.multiply(self.codes, self.steps, dtype=np.float32)
        return result


def stored_weights(plan: Plan, weighted: Graph) -> dict[tuple[str, int], Stored]:
    """By the layer's output and the position among its inputs. `weighted` is the plan's graph, read with weights."""
    stored: dict[tuple[str, int], Stored] = {}
    for kernel in plan.kernels:
        if kernel.kind == "conv" and kernel.weights and not kernel.decoding:
            node = kernel.nodes[0]
            found = _in_int8(plan, weighted, kernel) if kernel.precision == "int8" else _in_floats(weighted, kernel)
            stored |= {(node.outputs[0], node.inputs.index(name)): weights for name, weights in found.items()}
    return stored


def _in_floats(graph: Graph, kernel: Kernel) -> dict[str, Stored]:
    names = [name for name in kernel.nodes[0].inputs if name and name not in graph.network.variable]
    dtype, one = _FLOATS[kernel.precision], np.ones((), np.float32)
    return {name: Stored(f"{name}#{kernel.precision}", _data(graph, name).astype(dtype), one) for name in names}


def _in_int8(plan: Plan, graph: Graph, kernel: Kernel) -> dict[str, Stored]:
    node, *tail = kernel.nodes
    name, axis = filters_of(graph, node)
    filters, label = _data(graph, name), f"{name}#int8"
    along = [-1 if index == axis else 1 for index in range(filters.ndim)]
    gains = np.ones(1, np.float32)
    if tail and tail[0].op == "BatchNormalization" and node.op == "Conv":  # folded in before the rounding
        gain, variance = _data(graph, tail[0].inputs[1]), _data(graph, tail[0].inputs[4])
        gains = np.maximum(np.abs(gain), 1e-12) / np.sqrt(variance + tail[0].attributes.get("epsilon", 1e-5))
        label = f"{node.outputs[0]}#filters"
    codes, steps = quantised(filters * gains.reshape(along), axis, plan.quantiser)
    steps = steps / gains
    stored = {name: Stored(label, codes, steps.reshape(along))}
    biases = [bias for bias in node.inputs[2:] if bias and bias not in graph.network.variable]
    for bias in biases:
        values = _data(graph, bias)
        # It is added to the 32-bit sum, so it takes the sum's step, unless it would not fit.
        step = plan.scales[node.inputs[0]].step * (steps if values.shape == steps.shape else steps.min())
        step = np.maximum(step, np.abs(values) / 2**30)
        stored[bias] = Stored(f"{node.outputs[0]}#bias", np.rint(values / step).astype(np.int32), step)
    return stored


def _data(graph: Graph, name: str) -> Array:
    if (data := graph.values[name].data) is None:
        raise TargetError(f"{graph.name}: the weights {name!r} have no values")
    return data.astype(np.float32, copy=False)
