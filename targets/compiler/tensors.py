"""The state of a lowering: where each tensor lies, and the steps so far."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from targets.compiler.isa import Isa
from targets.compiler.steps import Argument, Map, Routine, Step, UnsupportedError, operands_of
from targets.compiler.terms import Terms, constant_of
from targets.compiler.views import CHANNELS_LAST, FLOAT, Format, View
from targets.graph.nodes import Array, Node, Shape
from targets.plan import Plan

_FLOATS = {"fp32": FLOAT, "fp16": Format("float16")}


class Tensors:
    def __init__(self, plan: Plan, isas: Mapping[str, Isa]) -> None:
        self.plan, self.graph, self._isas = plan, plan.graph, isas
        self.steps: list[Step] = []
        self.kernel = 0  # that is being lowered
        self.views: dict[str, View] = {}
        self.homes: dict[str, View] = {}  # where a tensor should be written, to save a copy
        self.maker = {name: node for node in self.graph.network.nodes for name in node.outputs}

    @property
    def isa(self) -> Isa:
        return self._isas[self.plan.kernels[self.kernel].unit]

    def unsupported(self, node: Node, limit: str) -> UnsupportedError:
        return UnsupportedError(f"{self.plan.name}: {node} has a TVM kernel only {limit}")

    def shape(self, name: str) -> Shape:
        return self.graph.values[name].shape

    def data(self, name: str) -> Array:
        return constant_of(self.graph, name)

    def argument(self, node: Node, position: int, attribute: str = "") -> Array | None:
        """What later opsets give as an optional input, and earlier ones as an attribute."""
        if any(node.inputs[position : position + 1]):
            return self.data(node.inputs[position])
        return np.array(node.attributes[attribute]) if attribute in node.attributes else None

    def format(self, name: str, precision: str | None = None) -> Format:
        """Of a tensor at the plan's precision and scale, on this kernel's unit. Values inside a kernel are FP32."""
        precision = precision or self.plan.precisions.get(name, "fp32")
        if precision != "int8":
            return _FLOATS[precision]
        if name not in self.plan.scales:
            raise UnsupportedError(f"{self.plan.name}: states no INT8 scale for {name!r}; give --calibration")
        step, zero = self.plan.scales[name]
        # 16 bits have room to take the zero point off, and VNNI's bytes have no sign.
        shift = {"int16": -zero, "uint8": 128, "int8": 0}[self.isa.integers]
        return Format(self.isa.integers, step, zero + shift, shift - 128)

    def view(self, name: str) -> View:
        if name not in self.views:
            if name not in self.graph.network.variable:
                self.views[name] = View.constant(self.data(name).astype(np.float32))
            elif name in self.maker:  # a reshape, which no kernel stands for
                self.views[name] = self.reshaped(self.view(self.maker[name].inputs[0]), self.shape(name))
            else:
                raise UnsupportedError(f"{self.plan.name}: takes a second input, {name!r}")
        return self.views[name]

    def output(self, name: str, order: Sequence[int], padded: bool = True) -> View:
        """Storage for a result: its home, if that suits a kernel that writes whole vectors."""
        home, form = self.homes.get(name), self.format(name)
        if home is None or home.format != form or (padded and not self._takes_vectors(home, order[-1])):
            home = View.new("arena", self.shape(name), form, order, self.isa.lanes if padded else 1)
        self.views[name] = home
        return home

    def _takes_vectors(self, view: View, axis: int) -> bool:
        return view.strides[axis] == 1 and view.shape[axis] % self.isa.lanes == 0

    def reshaped(self, view: View, shape: Shape) -> View:
        moved = view.reshaped(shape) or self.copied(view, range(len(view.shape)), view.format).reshaped(shape)
        assert moved is not None  # a contiguous copy takes any shape
        return moved

    def channels_last(self, view: View, form: Format | None = None) -> View:
        """As a window or a product reads it: in the arena, channel by channel."""
        form, word = form or view.format, 4 if self.isa.is_hexagon else 1
        aligned = not any(value % word for value in (view.offset, *(view.strides[axis] for axis in (0, 2, 3))))
        if view.is_dense_along(1) and view.format == form and view.storage.space == "arena" and aligned:
            return view
        return self.copied(view, CHANNELS_LAST, form, self.isa.lanes)

    def floats(self, view: View) -> View:
        return self.copied(view, view.order, FLOAT) if view.format.step else view

    def copied(self, view: View, order: Sequence[int], form: Format, lanes: int = 1) -> View:
        self.copy(view, target := View.new("arena", view.shape, form, order, lanes))
        return target

    def copy(self, source: View, target: View) -> None:
        if source != target:
            terms = Terms(target)
            terms.move(terms.operand(source), source.format)
            self.map(terms)

    def fill(self, target: View, value: float = 0.0) -> None:
        self.copy(View.constant(np.array(value, np.float32)), target)

    def follow(self, terms: Terms, nodes: Sequence[Node], value: Argument, axis: int | None = None) -> None:
        """Add the nodes behind the first, whose result is `value`. With `axis`, whole vectors are read along it."""

        def view(name: str) -> View:
            own = self.view(name)
            if axis is None or own.broadcast(terms.out.shape).strides[axis] in (0, 1):
                return own
            return self.copied(own.broadcast(terms.out.shape), terms.out.order, own.format, self.isa.lanes)

        terms.follow(self.graph, nodes[1:], {nodes[0].outputs[0]: value}, view)

    def add(self, routine: Routine, views: Sequence[View]) -> None:
        self.steps.append(Step(self.kernel, routine, tuple(views)))

    def map(self, terms: Terms) -> None:
        """Axes go in the order of the result's storage, and are merged where every operand allows."""
        views = [terms.out, *terms.views]
        if not math.prod(views[0].shape):
            return
        views = [view.transposed([axis for axis in views[0].order if view.shape[axis] > 1]) for view in views]
        for axis in reversed(range(len(views[0].shape) - 1)):
            shape = views[0].shape
            if all(view.strides[axis] == view.strides[axis + 1] * shape[axis + 1] for view in views):
                shape = (*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :])
                views = [
                    replace(view, shape=shape, strides=view.strides[:axis] + view.strides[axis + 1 :]) for view in views
                ]
        views = [view.broadcast((1,) * (2 - len(view.shape)) + view.shape) for view in views]
        self.add(Map(views[0].shape, operands_of(*views), tuple(terms.terms)), views)
