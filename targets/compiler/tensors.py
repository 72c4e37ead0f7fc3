"""The state of a lowering: where each tensor lies, and the steps so far."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from targets.compiler.isa import Isa
from targets.compiler.steps import Map, Step, Term, UnsupportedError, operands_of
from targets.compiler.views import CHANNELS_LAST, View
from targets.graph.kernels import Array
from targets.graph.network import Network, Node, Shape, Value


class Tensors:
    def __init__(self, network: Network, values: Mapping[str, Value], isa: Isa) -> None:
        self.network, self.values, self.isa = network, values, isa
        self.steps: list[Step] = []
        self.kernel, self.dtype = -1, "float32"  # of the kernel being lowered
        self.views = {network.image: View.new("image", self.shape(network.image), "float32")}
        self.homes: dict[str, View] = {}  # where a tensor should be written, to save a copy
        self.maker = {name: node for node in network.nodes for name in node.outputs}
        self.readers: dict[str, list[Node]] = defaultdict(list)
        for node in network.nodes:
            for name in () if node.is_constant else node.inputs:
                self.readers[name].append(node)

    def shape(self, name: str) -> Shape:
        return self.values[name].shape

    def data(self, name: str) -> Array:
        if (found := self.values[name].data) is None:
            raise UnsupportedError(f"{self.network.name}: {name!r} must be a constant to be compiled")
        return found

    def view(self, name: str) -> View:
        if name not in self.views:
            if name not in self.network.variable:
                self.views[name] = View.constant(self.data(name).astype(np.float32))
            elif name in self.maker:  # a reshape, which no kernel stands for
                self.views[name] = self.reshaped(self.view(self.maker[name].inputs[0]), self.shape(name))
            else:
                raise UnsupportedError(f"{self.network.name}: takes a second input, {name!r}")
        return self.views[name]

    def output(self, name: str, order: Sequence[int], padded: bool = True) -> View:
        """Storage for a result: its home, if that suits a kernel that writes whole vectors."""
        home = self.homes.get(name)
        if home is None or home.dtype != self.dtype or (padded and not self._takes_vectors(home, order[-1])):
            home = View.new("arena", self.shape(name), self.dtype, order, self.isa.lanes if padded else 1)
        self.views[name] = home
        return home

    def _takes_vectors(self, view: View, axis: int) -> bool:
        return view.strides[axis] == 1 and view.shape[axis] % self.isa.lanes == 0

    def reshaped(self, view: View, shape: Shape) -> View:
        moved = view.reshaped(shape) or self.copied(view, range(len(view.shape)), view.dtype, 1).reshaped(shape)
        assert moved is not None  # a contiguous copy takes any shape
        return moved

    def channels_last(self, view: View) -> View:
        """As a window or a product reads it: in the arena, in this kernel's type, channel by channel."""
        step = 4 if self.dtype == "int8" else 1  # dot products read aligned words
        aligned = not any(value % step for value in (view.offset, *(view.strides[axis] for axis in (0, 2, 3))))
        if view.is_dense_along(1) and view.dtype == self.dtype and view.storage.space == "arena" and aligned:
            return view
        return self.copied(view, CHANNELS_LAST, self.dtype, max(self.isa.lanes, step))

    def copied(self, view: View, order: Sequence[int], dtype: str, lanes: int) -> View:
        self.copy(view, target := View.new("arena", view.shape, dtype, order, lanes))
        return target

    def copy(self, source: View, target: View) -> None:
        if source != target:
            self.map([target, source.broadcast(target.shape)], [Term("t0", "Identity", (1,))])

    def map(self, views: Sequence[View], terms: Sequence[Term]) -> None:
        """Axes go in the order of the result's storage, and are merged where every operand allows."""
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
        self.steps.append(Step(self.kernel, Map(views[0].shape, operands_of(*views), tuple(terms)), tuple(views)))
