"""The same graph with another activation, to price a variant that has not been trained."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from workloads.errors import WorkloadError

_REPLACEMENTS = {"relu": "Relu", "leakyrelu": "LeakyRelu", "clip": "Clip", "relu6": "Clip", "hardswish": "HardSwish"}
_GATES = (["Sigmoid"], ["HardSigmoid"], ["Tanh", "Softplus"])  # x times each is SiLU, hard swish and Mish


def with_activation(proto: onnx.ModelProto, activation: str) -> onnx.ModelProto:
    """Every SiLU, Mish, hard swish and leaky ReLU becomes `activation`."""
    op = _REPLACEMENTS.get("".join(filter(str.isalnum, activation.lower())))
    if op is None:
        raise WorkloadError(f"the activation must be Relu, Relu6, LeakyRelu or HardSwish, not {activation!r}")
    result = onnx.ModelProto()
    result.CopyFrom(proto)
    graph, limits = result.graph, {"relu6_low": 0, "relu6_high": 6} if op == "Clip" else {}
    graph.initializer.extend(numpy_helper.from_array(np.array(at, np.float32), name) for name, at in limits.items())
    makers, gates = {name: node for node in graph.node for name in node.output}, set()
    for node in graph.node:
        source = node.input[0] if node.op_type in ("Swish", "Mish", "HardSwish", "LeakyRelu") else None
        for x, gate in (node.input, node.input[::-1]) if node.op_type == "Mul" else ():
            chain = [makers[gate]] if gate in makers else []
            if chain and chain[0].op_type == "Tanh" and chain[0].input[0] in makers:
                chain.append(makers[chain[0].input[0]])
            if [link.op_type for link in chain] in _GATES and chain[-1].input[0] == x:
                source = x
                gates |= {link.output[0] for link in chain}
        if source:
            node.CopyFrom(helper.make_node(op, [source, *limits], list(node.output), node.name))
    read = {name for node in graph.node if node.output[0] not in gates for name in node.input}
    unused = gates - read - {output.name for output in graph.output}
    for index in reversed(range(len(graph.node))):
        if graph.node[index].output[0] in unused:
            del graph.node[index]
    return result
