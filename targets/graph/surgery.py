"""Changes to an ONNX file itself, on onnx-ir. Importing that is slow, so pricing a tidy file does without it."""

import logging
from collections.abc import Iterable, Sequence, Set
from itertools import count
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import Sequential, common

from targets.graph.nodes import Array, refusing_damage


class Surgery:
    """A model with its local functions written out and its nodes in running order, open to changes."""

    def __init__(self, name: str, model: onnx.ModelProto) -> None:
        logging.getLogger("onnx_ir").setLevel(logging.ERROR)  # what it warns of is refused, once, by the reader
        with refusing_damage(name):
            self.model = Sequential(common.TopologicalSortPass(), common.InlinePass())(ir.from_proto(model)).model
        self.graph = self.model.graph
        self.values = ir.convenience.create_value_mapping(self.graph, include_subgraphs=False)  # by the file's names
        self._names = (name for number in count() if (name := f"added#{number}") not in self.values)

    def finished(self) -> onnx.ModelProto:
        """Sorted, and without what no output needs."""
        self.graph.sort()
        return ir.to_proto(common.RemoveUnusedNodesPass()(self.model).model)

    def maker(self, name: str) -> ir.Node:
        node = self.values[name].producer()
        assert node is not None
        return node

    def is_constant(self, value: ir.Value) -> bool:
        node = value.producer()
        return value.is_initializer() or (node is not None and node.op_type == "Constant")

    def constant(self, array: Array, name: str = "") -> ir.Value:
        value = ir.Value(name=name or next(self._names), const_value=ir.tensor(array))
        self.graph.register_initializer(value)
        return value

    def add(self, op: str, inputs: Sequence[ir.Value], domain: str = "", **attributes: Any) -> ir.Value:
        node = ir.node(op, inputs, attributes, domain=domain, outputs=[ir.Value(name=next(self._names))])
        self.graph.append(node)
        self.graph.opset_imports.setdefault(domain, 1)
        return node.outputs[0]

    def rewrite(self, node: ir.Node, op: str) -> None:
        """Make a node a plain FP32 operator of its first input."""
        node.op_type, node.domain, node.outputs[0].dtype = op, "", ir.DataType.FLOAT
        node.attributes.clear()
        node.resize_inputs(1)

    def substitute(self, old: ir.Value, new: ir.Value, uses: Iterable[tuple[ir.Node, int]]) -> None:
        """`new` takes the name of `old`, these uses, and its place among the outputs."""
        for node, position in uses:
            node.replace_input_with(position, new)
        old.name, new.name, new.type, new.shape = new.name, old.name, old.type, old.shape
        for position, output in enumerate(self.graph.outputs):
            if output is old:
                self.graph.outputs[position] = new

    def between(self, inputs: Set[str], output: str) -> set[ir.Node]:
        """The nodes that make `output` from the values of `inputs`."""
        found, waiting = set[ir.Node](), [self.values[output]]
        while waiting:
            node = (value := waiting.pop()).producer()
            if node and value.name not in inputs and node not in found and node.op_type not in ("Shape", "Size"):
                found.add(node)
                waiting += filter(None, node.inputs)
        return found

    def widen_halves(self) -> None:
        """Whatever the file holds or computes in FP16 becomes FP32."""
        half, single = ir.DataType.FLOAT16, ir.DataType.FLOAT
        nodes = list(self.graph.all_nodes())
        for value in (*self.values.values(), *(value for node in nodes for value in node.outputs)):
            if value.dtype == half:
                value.dtype = single
            if value.const_value is not None and value.const_value.dtype == half:
                value.const_value = ir.tensor(value.const_value.numpy().astype(np.float32), name=value.name)
        for node in nodes:
            for key, given in list(node.attributes.items()):
                if key == "to" and given.value == half:
                    node.attributes[key] = ir.AttrInt64(key, single)
                elif given.type == ir.AttributeType.TENSOR and given.value.dtype == half:
                    node.attributes[key] = ir.AttrTensor(key, ir.tensor(given.value.numpy().astype(np.float32)))
