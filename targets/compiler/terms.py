"""What a routine does to each result before it stores it: scaling, the plan's fused nodes, and rounding."""

from collections.abc import Callable, Sequence

import numpy as np

from targets.compiler.steps import FORMULAS, ROUNDER, Argument, Term, UnsupportedError
from targets.compiler.views import Format, View
from targets.graph.nodes import Array, Node
from targets.graph.traced import Graph

_LARGEST = 3e38
_DEFAULTS = {"LeakyRelu": {"alpha": 0.01}, "HardSigmoid": {"alpha": 0.2, "beta": 0.5}}


def constant_of(graph: Graph, name: str) -> Array:
    if (found := graph.values[name].data) is None:
        raise UnsupportedError(f"{graph.name}: {name!r} must be a constant to be compiled")
    return found


class Terms:
    """Scales are operands and not numbers in the code, so one library serves every calibration."""

    def __init__(self, out: View, first_operand: int = 1) -> None:
        self.out, self._first = out, first_operand
        self.views: list[View] = []  # further operands, at the result's shape
        self.terms: list[Term] = []

    def apply(self, op: str, *arguments: Argument) -> str:
        self.terms.append(Term(f"t{len(self.terms)}", op, arguments))
        return self.terms[-1].name

    def operand(self, view: View) -> int:
        self.views.append(view.broadcast(self.out.shape))
        return self._first + len(self.views) - 1

    def constant(self, values: Array | float, axis: int = -1) -> int:
        """`values` start at that axis of the result."""
        data = np.asarray(values, np.float32)
        later = len(self.out.shape) - axis % len(self.out.shape) - data.ndim if data.ndim else 0
        return self.operand(View.constant(data.reshape(data.shape + (1,) * later)))

    def real(self, stored: Argument, form: Format) -> Argument:
        if not form.step:
            return stored
        if not form.zero:
            return self.apply("Mul", stored, self.constant(form.step))
        return self.apply("Affine", stored, self.constant(form.step), self.constant(-form.step * form.zero))

    def read(self, view: View) -> Argument:
        return self.real(self.operand(view), view.format)

    def store(self, value: Argument) -> None:
        form = self.out.format
        if form.step:
            shifted = (ROUNDER + number for number in (form.zero, form.low, form.low + 255))
            self.apply("Quantise", value, self.constant(1 / form.step), *map(self.constant, shifted))
        elif not self.terms:
            self.apply("Identity", value)

    def move(self, stored: Argument, form: Format) -> None:
        """Store a value of another tensor as it is, or at the result's own scale."""
        if form == self.out.format:
            self.apply("Identity", stored)
        else:
            self.store(self.real(stored, form))

    def follow(
        self, graph: Graph, nodes: Sequence[Node], known: dict[str, Argument], view: Callable[[str], View]
    ) -> None:
        """Apply element-wise nodes to the tensors that are `known` and those that `view` finds. Store the last."""

        def argument(name: str) -> Argument:
            if name not in known:
                single = name not in graph.network.variable and graph.elements(name) == 1
                number = float(np.clip(constant_of(graph, name).item(), -_LARGEST, _LARGEST)) if single else None
                known[name] = self.read(view(name)) if number is None else number
            return known[name]

        value = next(iter(known.values()), 0.0)
        for node in nodes:
            if node.op == "BatchNormalization":
                gain, shift, mean, variance = (constant_of(graph, name) for name in node.inputs[1:])
                gain = gain / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
                by_channel = self.constant(gain, 1), self.constant(shift - mean * gain, 1)
                value = self.apply("Affine", argument(node.inputs[0]), *by_channel)
            else:
                op, arguments = self._formula(node, [argument(name) if name else None for name in node.inputs])
                if op not in FORMULAS or len(arguments) != FORMULAS[op].__code__.co_argcount - 1:
                    raise UnsupportedError(f"{graph.name}: {node} has no TVM kernel")
                value = self.apply(op, *(found for found in arguments if found is not None))
            known[node.outputs[0]] = value
        self.store(value)

    def _formula(self, node: Node, arguments: list[Argument | None]) -> tuple[str, list[Argument | None]]:
        given, first = node.attributes, arguments[0]
        arguments += [given.get(key, usual) for key, usual in _DEFAULTS.get(node.op, {}).items()]
        if node.op == "Clip":
            low, high = [*arguments, None, None][1:3]
            low, high = (
                given.get("min", -_LARGEST) if low is None else low,
                given.get("max", _LARGEST) if high is None else high,
            )
            return "Clip", [first, low, high]
        if node.op == "Pow" and isinstance(arguments[1], float) and arguments[1] in (0.5, 2):
            return ("Mul", [first, first]) if arguments[1] == 2 else ("Sqrt", [first])
        if given.get("approximate", b"none") != b"none" or (node.op == "Swish" and given.get("alpha", 1) != 1):
            return "", []
        swish = "RoughSwish" if self.out.format.step else "Swish"
        return {"LeakyRelu": "PRelu", "Sum": "Add", "Swish": swish}.get(node.op, node.op), arguments
