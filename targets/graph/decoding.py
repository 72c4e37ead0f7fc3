"""Where the network ends and box decoding begins. Needs sorted, live nodes."""

import math
from collections.abc import Mapping, Sequence, Set

from targets.graph.nodes import Node, Shape
from targets.graph.operators import CONTROL_FLOW, KIND_OF, OF_UNKNOWN_LENGTH, SELECTION, VIEWS

# These finish the layer before them. A sigmoid there makes scores, which is decoding.
_FINISHING = frozenset("Add BatchNormalization Clip Elu Gelu HardSwish LeakyRelu Mish PRelu Relu Swish".split())
_BOX_MATRIX_ELEMENTS = 16  # some exports turn centres into corners by a 4 × 4 product


def mark_decoding(nodes: Sequence[Node], variable: Set[str], stored: Mapping[str, Shape]) -> None:
    """Decoding is whatever feeds no learned layer. DFL's fixed product with a softmax is not one."""
    working = [node for node in nodes if not node.is_constant]
    softmaxes: set[str] = set()
    for node in working:
        if node.op == "Softmax" or ((node.op in VIEWS or node.op == "Transpose") and node.inputs[0] in softmaxes):
            softmaxes.add(node.outputs[0])

    def is_learned(node: Node) -> bool:
        if KIND_OF.get(node.op) not in ("conv", "matmul") or not softmaxes.isdisjoint(node.inputs):
            return node.attributes.get("learned", False)  # type: ignore[no-any-return]
        weights = [name for name in node.inputs[:2] if name not in variable]
        small = any(math.prod(stored[name]) <= _BOX_MATRIX_ELEMENTS for name in weights if name in stored)
        return bool(weights) and not (node.op == "MatMul" and small)

    feeds: set[str] = set()
    for node in reversed(working):
        node.decoding = feeds.isdisjoint(node.outputs) and not is_learned(node)
        if not node.decoding:
            feeds.update(node.inputs)
    layers: set[str] = set()
    for node in working:
        if node.decoding and node.op in _FINISHING:
            node.decoding = not all(name in layers for name in node.inputs if name in variable)
        if not node.decoding:
            layers.update(node.outputs)


def without_control_flow(nodes: list[Node], variable: Set[str], outputs: Mapping[str, Shape]) -> list[Node]:
    """Where decoding branches or loops, all that follows its first selection becomes one node.

    Lengths there depend on the picture, so it cannot be traced. `outputs` are the graph's, with their shapes.
    """
    if not any(node.op in CONTROL_FLOW and node.decoding for node in nodes):
        return nodes
    made: set[str] = set()
    kept: list[Node] = []
    read: dict[str, None] = {}
    for node in nodes:
        starts = node.op in CONTROL_FLOW or node.op in OF_UNKNOWN_LENGTH
        if (node.decoding and starts) or ((node.decoding or node.is_constant) and not made.isdisjoint(node.inputs)):
            made.update(filter(None, node.outputs))
            if node.op not in ("Shape", "Size"):
                read |= dict.fromkeys(name for name in node.inputs if name in variable and name not in made)
        else:
            kept.append(node)
    last = {name: shape for name, shape in outputs.items() if name in made}
    return [
        *kept,
        Node("post-processing", SELECTION, tuple(read), tuple(last), {"shapes": [*last.values()]}, False, True),
    ]
