"""A kernel's element-wise nodes, as the terms that a routine applies before it stores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from onnx import TensorProto

from targets.compiler.steps import FORMULAS, SUM, Term, UnsupportedError
from targets.compiler.tensors import Tensors
from targets.compiler.views import View
from targets.compiler.weights import table_of
from targets.graph.kernels import Array
from targets.graph.network import Node

_ATTRIBUTES = {"LeakyRelu": {"alpha": 0.01}, "HardSigmoid": {"alpha": 0.2, "beta": 0.5}}
_LARGEST = 3e38


@dataclass
class Tail:
    result: str  # the tensor that is stored
    views: list[View] = field(default_factory=list)  # further operands, at the result's shape
    terms: list[Term] = field(default_factory=list)
    rest: Sequence[Node] = ()  # what could not be fused


def fusable(tensors: Tensors, nodes: Sequence[Node], accepts: Callable[[View], bool]) -> int:
    """How many of the nodes can be one routine: all of one shape, with only the last one's result stored."""
    shape, inside, count = tensors.shape(nodes[0].outputs[0]), {nodes[0].outputs[0]}, 1
    for position, node in enumerate(nodes[1:], 2):
        outside = [name for name in node.inputs if name and name not in inside]
        if tensors.shape(node.outputs[0]) != shape or any(
            _waits(tensors, name) or not accepts(tensors.view(name).broadcast(shape)) for name in outside
        ):
            break
        if all(
            name not in tensors.network.outputs and set(tensors.readers[name]) <= set(nodes[:position])
            for name in inside
        ):
            count = position
        inside.add(node.outputs[0])
    return count


def _waits(tensors: Tensors, name: str) -> bool:
    """Whether a tensor is a reshape of one that is not stored yet."""
    while name not in tensors.views and name in tensors.network.variable:
        node = tensors.maker.get(name)
        if node is None or node.op not in ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout"):
            return True
        name = node.inputs[0]
    return False


def terms_for(tensors: Tensors, nodes: Sequence[Node], tail: Tail, first_operand: int, source: str = "") -> None:
    """Add the nodes to `tail`. The tensor named `source` is the tail's value so far."""
    known = {source: tail.terms[-1].name if tail.terms else SUM}

    def argument(name: str) -> int | str | float:
        data = None if name in tensors.network.variable else tensors.data(name)
        if name in known or (data is not None and data.size == 1):
            return known[name] if data is None else float(np.clip(data.item(), -_LARGEST, _LARGEST))
        tail.views.append(tensors.view(name).broadcast(tensors.shape(tail.result)))
        return first_operand + len(tail.views) - 1

    for node in nodes:
        op, given = node.op, node.attributes
        arguments = [argument(name) if name else None for name in node.inputs]
        arguments += [given.get(key, usual) for key, usual in _ATTRIBUTES.get(op, {}).items()]
        if op == "Clip":
            a, low, high = [*arguments, None, None][:3]
            arguments = [
                a,
                given.get("min", -_LARGEST) if low is None else low,
                given.get("max", _LARGEST) if high is None else high,
            ]
        elif op == "Pow" and isinstance(arguments[1], float) and arguments[1] == 2:
            op, arguments = "Mul", arguments[:1] * 2
        elif op == "Cast" and given["to"] == TensorProto.FLOAT:
            op = "Identity"
        if op not in FORMULAS or len(arguments) != FORMULAS[op].__code__.co_argcount - 1:
            raise UnsupportedError(f"{tensors.network.name}: {node} has no TVM kernel")
        known[node.outputs[0]] = f"t{len(tail.terms)}"
        tail.terms.append(Term(known[node.outputs[0]], op, tuple(found for found in arguments if found is not None)))


def tail_of(
    tensors: Tensors, nodes: Sequence[Node], axis: int, first_operand: int, constants: Sequence[Array] = ()
) -> Tail:
    """What follows `nodes[0]`, whose vectors lie along `axis`. `constants` are its bias, or its INT8 scaling."""
    integer = tensors.dtype == "int8"
    count = fusable(
        tensors,
        nodes,
        lambda view: (
            view.strides[axis] in (0, 1) and (not integer or view.storage.elements == 1 or view.dtype == "int8")
        ),
    )
    while True:
        shape = tensors.shape(nodes[0].outputs[0])
        along = tuple(-1 if position == axis % len(shape) else 1 for position in range(len(shape)))
        tail = Tail(
            nodes[count - 1].outputs[0],
            [View.constant(data.reshape(along)).broadcast(shape) for data in constants],
            rest=nodes[count:],
        )
        if constants:
            tail.terms.append(
                Term(
                    "t0",
                    "Requantise" if integer else "Add",
                    (SUM, *range(first_operand, first_operand + len(constants))),
                )
            )
        terms_for(tensors, nodes[1:count], tail, first_operand, nodes[0].outputs[0])
        if not integer or _as_integers(tail, bool(constants), first_operand):
            return tail
        count = 1


def _as_integers(tail: Tail, scaled: bool, first_operand: int) -> bool:
    """An activation becomes a table, and a residual a saturating sum. Says whether nothing else was there."""
    head, terms = tail.terms[:scaled], tail.terms[scaled:]
    source = head[0].name if head else SUM
    last = terms[-1] if terms else None
    residual = (
        [terms.pop()]
        if last and last.op == "Add" and sorted(type(given).__name__ for given in last.arguments) == ["int", "str"]
        else []
    )
    if any(isinstance(given, int) for term in terms for given in term.arguments):
        return False
    if terms:
        tail.views.append(View.constant(table_of([Term(source, "Identity", (SUM,)), *terms])))
        head.append(Term(terms[-1].name, "Table", (source, first_operand + len(tail.views) - 1)))
    tail.terms = head + residual
    return True
