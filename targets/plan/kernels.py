"""One launch on one unit."""

import math
from dataclasses import dataclass

from targets.chips.rules import Precision
from targets.graph.nodes import Node, Shape
from targets.graph.operators import POINTWISE, Kind
from targets.graph.work import MatrixWork


@dataclass(slots=True)
class Kernel:
    kind: Kind
    nodes: list[Node]  # the first does the work; the rest are element-wise, and only the last one's result is stored
    output_shape: Shape
    product: MatrixWork
    inputs: dict[str, int]  # tensor → elements read
    outputs: dict[str, int]
    weights: int  # elements read
    vector_ops: int
    passes: int  # further trips through the output that a runtime without fusion makes
    unit: str
    precision: Precision = "fp32"

    @property
    def name(self) -> str:
        return self.nodes[0].name

    @property
    def operators(self) -> str:
        return "+".join(node.op for node in self.nodes)

    @property
    def decoding(self) -> bool:
        return self.nodes[0].decoding

    @property
    def smooth(self) -> bool:
        """A convolution with a transcendental activation, such as SiLU."""
        return self.kind == "conv" and any(POINTWISE[node.op] > 1 for node in self.nodes[1:])

    @property
    def shuffles(self) -> int:
        """Trips through its tensor out of order. A softmax along an inner axis is transposed there and back."""
        node = self.nodes[0]
        if node.op == "Softmax" and not node.attributes["flattens"]:
            return 2 * (math.prod(self.output_shape[node.attributes["axis"] :][1:]) > 1)
        return int(self.kind in ("shuffle", "select"))

    @property
    def only_moves(self) -> bool:
        """Every value that it writes is one that it read, so INT8 needs no rounding."""
        node = self.nodes[0]
        if self.kind == "resize":
            return bool(node.attributes.get("mode", b"nearest") == b"nearest")
        return self.kind == "copy" or node.op in _MOVES


_MOVES = frozenset("DepthToSpace Gather GatherElements GatherND GlobalMaxPool MaxPool SpaceToDepth Transpose".split())
