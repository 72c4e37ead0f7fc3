"""One spelling for each operator, so that a network costs the same at every opset and from every exporter.

Needs sorted nodes. The last node of a pattern is replaced and keeps its output's name; the others are left for
`live` to drop, unless something else reads them.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from targets.graph.nodes import Array, Node
from targets.graph.operators import POINTWISE

Constants = Callable[[str], Array | None]  # the value of a small stored tensor
Bound = dict[str, Any]  # a pattern's names → tensors, and its operators → their nodes
Pattern = str | float | tuple[Any, ...]  # a name, a constant, or an operator and its operands

RESHAPED = "#reshaped"  # marks a tensor that the file holds in another shape, under the name before it

_GATE = ("Clip", ("Add", "x", 3.0), 0.0, 6.0)
_ERF = ("Add", ("Erf", ("Div", "x", math.sqrt(2))), 1.0)
_CENTRED = ("Sub", "x", ("ReduceMean", "x"))
_NORMAL = ("Div", _CENTRED, ("Sqrt", ("Add", ("ReduceMean", ("Pow", _CENTRED, 2.0)), "epsilon")))
_PATTERNS: dict[str, list[tuple[str, Pattern]]] = {  # by their last operator
    "Mul": [
        ("Swish", ("Mul", "x", ("Sigmoid", "x"))),
        ("HardSwish", ("Mul", "x", ("HardSigmoid", "x"))),
        ("HardSwish", ("Mul", "x", ("Div", _GATE, 6.0))),
        ("HardSwish", ("Mul", ("Mul", "x", _GATE), 1 / 6)),
        ("Mish", ("Mul", "x", ("Tanh", ("Softplus", "x")))),
        ("Gelu", ("Mul", ("Mul", "x", _ERF), 0.5)),
        ("Gelu", ("Mul", ("Mul", "x", 0.5), _ERF)),
        ("Gelu", ("Mul", "x", ("Mul", _ERF, 0.5))),
    ],
    "Div": [("HardSwish", ("Div", ("Mul", "x", _GATE), 6.0))],
    "Add": [("LayerNormalization", ("Add", ("Mul", _NORMAL, "weight"), "bias"))],
    # PyTorch guards every attention against a row that is wholly masked, which no image gives.
    "Where": [("Softmax", ("Where", ("IsNaN", ("Softmax", "x")), 0.0, ("Softmax", "x")))],
}


def respelt(nodes: Iterable[Node], constants: Constants, opset: int) -> list[Node]:
    speller, result = _Speller(constants, opset), []
    for node in nodes:
        if node.is_constant:
            result.append(node)
            continue
        for written in speller.rewritten(node):
            speller.maker[written.outputs[0]] = written
            result.append(written)
    return result


def live(nodes: Sequence[Node], outputs: Iterable[str]) -> list[Node]:
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.outputs):
            wanted.update(node.inputs)
            kept.append(node)
    return kept[::-1]


class _Speller:
    def __init__(self, constants: Constants, opset: int) -> None:
        self.constants, self.opset = constants, opset
        self.maker: dict[str, Node] = {}

    def rewritten(self, node: Node) -> list[Node]:
        for op, pattern in _PATTERNS.get(node.op, ()):
            if (bound := self.operands_match(pattern, node, {})) and (whole := self.joined(op, node, bound)):
                return [whole]
        if node.op == "Softmax":  # before opset 13 it flattens the later axes into its own
            axis = node.attributes.get("axis", 1 if self.opset < 13 else -1)
            return [replace(node, attributes={"axis": axis, "flattens": self.opset < 13 and axis != -1})]
        if node.op == "Transpose":
            return self.softmax_in_place(node)
        if node.op == "ReduceMean" and sorted(self.axes(node)) in ([2, 3], [-2, -1]) and self.is_map(node.inputs[0]):
            if node.attributes.get("keepdims", 1):
                return [replace(node, op="GlobalAveragePool", inputs=node.inputs[:1], attributes={})]
            pooled = (node.outputs[0] + RESHAPED,)
            return [
                Node(node.name, "GlobalAveragePool", node.inputs[:1], pooled, {}, False),
                replace(node, op="Flatten", inputs=pooled, attributes={}),
            ]
        return [node]

    def is_map(self, name: str) -> bool:
        """Whether a tensor surely has the image's four axes. Ranks are not known yet."""
        node = self.maker.get(name)
        while node and (node.op == "Concat" or node.op in POINTWISE):
            node = next((self.maker[given] for given in node.inputs if given in self.maker), None)
        if node and node.op == "Transpose":
            return len(node.attributes.get("perm", ())) == 4
        return node is not None and node.op == "Conv" and len(node.attributes.get("kernel_shape", "hw")) == 2

    def joined(self, op: str, last: Node, bound: Bound) -> Node | None:
        inputs, attributes = [bound["x"]], bound[op].attributes if op in bound else {}
        if gate := bound.get("HardSigmoid"):
            slope, offset = gate.attributes.get("alpha", 0.2), gate.attributes.get("beta", 0.5)
            if not math.isclose(slope, 1 / 6, rel_tol=1e-3) or offset != 0.5:
                return None
        if op == "LayerNormalization":
            epsilon, mean = self.constants(bound["epsilon"]), bound["ReduceMean"]
            if self.axes(mean) != [-1] or epsilon is None or epsilon.size != 1:
                return None
            inputs, attributes = [*inputs, bound["weight"], bound["bias"]], {"epsilon": epsilon.item()}
        return Node(last.name, op, tuple(inputs), last.outputs, attributes, False)

    def softmax_in_place(self, back: Node) -> list[Node]:
        """Before opset 13, exporters carry a softmax's axis to the end and back."""
        bound = self.operands_match(("Transpose", ("Softmax", "turned")), back, {})
        there = self.maker.get(bound["turned"]) if bound else None
        if not bound or not there or there.op != "Transpose" or not (there.attributes and back.attributes):
            return [back]
        softmax, order = bound["Softmax"], back.attributes["perm"]
        if softmax.attributes["axis"] not in (-1, len(order) - 1):
            return [back]
        both = [there.attributes["perm"][axis] for axis in order]
        moved = replace(there, outputs=(there.outputs[0] + RESHAPED,), attributes={"perm": both})
        first = [moved] if both != sorted(both) else []
        attributes = {"axis": order.index(len(order) - 1), "flattens": False}
        source = moved.outputs if first else there.inputs
        return [*first, Node(softmax.name, "Softmax", source, back.outputs, attributes, False)]

    def axes(self, node: Node) -> list[int]:
        listed = self.constants(node.inputs[1]) if len(node.inputs) > 1 else node.attributes.get("axes")
        return [] if listed is None else [int(axis) for axis in listed]

    def match(self, pattern: Pattern, name: str, bound: Bound) -> Bound | None:
        if isinstance(pattern, tuple):
            node = self.maker.get(name)
            return self.operands_match(pattern, node, bound) if node and node.op == pattern[0] else None
        if isinstance(pattern, str):
            return bound | {pattern: name} if bound.get(pattern, name) == name else None
        value = self.constants(name)
        return bound if value is not None and value.size == 1 and abs(value.item() - pattern) < 1e-3 else None

    def operands_match(self, pattern: Any, node: Node, bound: Bound) -> Bound | None:
        if len(node.inputs) < len(pattern) - 1:
            return None
        for inputs in (node.inputs, node.inputs[::-1]) if node.op in ("Add", "Mul") else (node.inputs,):
            found: Bound | None = bound
            for operand, name in zip(pattern[1:], inputs, strict=False):
                if found is not None:
                    found = self.match(operand, name, found)
            if found is not None:
                return found | {node.op: node}
        return None
