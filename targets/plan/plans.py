"""A plan, and what follows from it."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Literal, NamedTuple, Self, get_args

import numpy as np

from targets.chips.rules import BYTES, Precision, Quantiser
from targets.graph.nodes import Array, Scale
from targets.graph.operators import Kind
from targets.graph.traced import Cut, Graph
from targets.graph.work import MatrixWork
from targets.plan.kernels import Kernel
from targets.plan.scales import Ranges, scales_for
from targets.plan.setting import Setting

Head = Literal["decoded", "raw"]
_KINDS = get_args(Kind)
_COUNTED = "read written width weights vector_ops passes decoding smooth concatenates shuffles bytes away kind".split()


class Partition(NamedTuple):
    unit: str
    kernels: range


@dataclass(frozen=True)
class Arithmetic:
    """Equal for all units that round one model alike, so that it is scored once for them."""

    key: str
    precision: Precision = field(compare=False)
    setting: Setting = field(compare=False, repr=False)  # of one such unit

    def __str__(self) -> str:
        return f"int8 ({self.setting.quantiser})" if self.precision == "int8" else self.precision


@dataclass(frozen=True, eq=False)
class Plan:
    graph: Graph
    setting: Setting = field(repr=False)
    head: Head
    kernels: tuple[Kernel, ...] = field(repr=False)  # in running order
    results: dict[str, int] = field(repr=False)  # what the caller gets → elements
    scales: dict[str, Scale] = field(default_factory=dict, repr=False)  # empty until `scaled`

    @property
    def name(self) -> str:
        return self.graph.name

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.graph.size_wh

    @property
    def batch(self) -> int:
        return self.graph.batch

    @property
    def image(self) -> str:
        return self.graph.image

    @property
    def image_elements(self) -> int:
        return self.graph.image_elements

    @property
    def weights(self) -> int:
        return self.graph.weights

    @property
    def cut(self) -> Cut:
        return self.graph.cut

    @property
    def unit(self) -> str:
        return self.setting.main.name

    @property
    def precision(self) -> Precision:
        return self.setting.main.usual

    @property
    def quantiser(self) -> Quantiser:
        return self.setting.quantiser

    @cached_property
    def fallback(self) -> str | None:
        """The other unit, if any kernel runs there."""
        return next((part.unit for part in self.partitions if part.unit != self.unit), None)

    @cached_property
    def macs(self) -> int:
        return sum(kernel.product.macs for kernel in self.kernels)

    @cached_property
    def partitions(self) -> tuple[Partition, ...]:
        runs = [(unit, [*run]) for unit, run in groupby(range(len(self.kernels)), lambda at: self.kernels[at].unit)]
        return tuple(Partition(unit, range(run[0], run[-1] + 1)) for unit, run in runs)

    @cached_property
    def columns(self) -> dict[str, Array]:
        """One array per quantity, for pricing all kernels at once."""
        rows = [
            (
                *k.product,
                sum(k.inputs.values()),
                sum(k.outputs.values()),
                k.output_shape[3] if len(k.output_shape) == 4 else 1,
                k.weights,
                k.vector_ops,
                k.passes,
                k.decoding,
                k.smooth,
                k.nodes[0].op == "Concat",
                k.shuffles,
                BYTES[k.precision],
                k.unit != self.unit,
                _KINDS.index(k.kind),
            )
            for k in self.kernels
        ]
        table = dict(zip((*MatrixWork._fields, *_COUNTED), np.array(rows, float).T.copy(), strict=True))
        kinds, table["away"] = table.pop("kind"), table["away"] > 0
        table["macs"] = table["groups"] * table["rows"] * table["columns"] * table["depth"] * table["taps"]
        table |= {f"is_{precision}": table["bytes"] == size for precision, size in BYTES.items()}
        return table | {f"is_{kind}": kinds == index for index, kind in enumerate(_KINDS)}

    @cached_property
    def precisions(self) -> dict[str, Precision]:
        """Of each tensor and view as it is stored: a kernel writes its own, and converts what it reads."""
        stored = {self.image: self.precision} | {name: k.precision for k in self.kernels for name in k.outputs}
        return stored | {view: stored[buffer] for view, buffer in self.graph.buffer_of.items() if buffer in stored}

    @cached_property
    def edges(self) -> Array:
        """Rows of producer, consumer, tensor number, elements. −1 stands for the caller."""
        made = {name: (index, size) for index, k in enumerate(self.kernels) for name, size in k.outputs.items()}
        made[self.image] = (-1, self.image_elements)
        numbers = {name: number for number, name in enumerate(made)}
        uses = [(index, name) for index, kernel in enumerate(self.kernels) for name in kernel.inputs]
        uses += [(-1, name) for name in self.results]
        return np.array([(made[name][0], index, numbers[name], made[name][1]) for index, name in uses if name in made])

    @cached_property
    def lifetimes(self) -> dict[str, range]:
        """The kernels during which each stored tensor must be kept."""
        first = {self.image: 0} | {name: index for index, k in enumerate(self.kernels) for name in k.outputs}
        last = {name: index for index, kernel in enumerate(self.kernels) for name in kernel.inputs}
        last |= dict.fromkeys(self.results, len(self.kernels) - 1)
        return {name: range(start, last.get(name, start) + 1) for name, start in first.items()}

    @cached_property
    def peak_live_bytes(self) -> int:
        change = [0] * (len(self.kernels) + 1)
        for name, life in self.lifetimes.items():
            size = self.graph.elements(name) * BYTES[self.precisions[name]]
            change[life.start] += size
            change[life.stop] -= size
        return int(np.cumsum(change).max())

    @cached_property
    def weight_bytes(self) -> int:
        """Each learned tensor once, at the precision of its kernel."""
        width = {node: BYTES[k.precision] for k in self.kernels if k.weights and not k.decoding for node in k.nodes}
        steps = [step for step in self.graph.operations if step.node in width]
        return sum({name: size * width[step.node] for step in steps for name, size in step.weights.items()}.values())

    @cached_property
    def crossing(self) -> dict[str, int]:
        """The tensors that pass between units → elements."""
        return {name: self.graph.elements(name) for name in self._crossing_as}

    @cached_property
    def crossing_bytes(self) -> int:
        """Each is read in one unit's format and written in the other's."""
        widths = ((name, BYTES[self.precisions[name]] + BYTES[to]) for name, to in self._crossing_as.items())
        return sum(self.crossing[name] * width for name, width in widths)

    @cached_property
    def _crossing_as(self) -> dict[str, Precision]:
        home = {name: kernel.unit for kernel in self.kernels for name in kernel.outputs} if self.fallback else {}
        return {name: k.precision for k in self.kernels for name in k.inputs if home.get(name, k.unit) != k.unit}

    @cached_property
    def arithmetic(self) -> Arithmetic:
        """Of the network alone: a scene's boxes are decoded in FP32, once a threshold has picked them."""
        rounding = sorted(
            (k.nodes[-1].outputs, k.precision) for k in self.kernels if k.precision != "fp32" and not k.decoding
        )
        described = repr((rounding, self.precision == "int8" and self.quantiser))
        return Arithmetic(
            f"{self.precision}-{hashlib.sha256(described.encode()).hexdigest()[:12]}", self.precision, self.setting
        )

    def scaled(self, ranges: Ranges) -> Self:
        """With a scale for each tensor that INT8 touches and that has a range. A Q/DQ file's own come first."""
        return replace(self, scales=scales_for(self.graph, self.kernels, ranges, self.quantiser))
