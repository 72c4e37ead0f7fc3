"""Placed operations joined into kernels."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from targets.graph.traced import Graph, Operation
from targets.plan.kernels import Kernel
from targets.plan.placement import folds_into_filters, is_listed
from targets.plan.setting import Setting


def fused(
    graph: Graph, steps: Sequence[Operation], away: Sequence[bool], results: Mapping[str, int], setting: Setting
) -> list[Kernel]:
    """An element-wise operation joins the kernel before it, if nothing else needs what that would have stored."""
    allowed = None if setting.fused is None else set(setting.fused)
    readers = Counter([*results, *(name for step in steps for name in step.reads)])
    kernels: list[Kernel] = []
    last_steps: list[Operation] = []  # of each kernel
    maker: dict[str, int] = {}
    for step, leaves in zip(steps, away, strict=True):
        node, unit = step.node, setting.fallback.name if leaves and setting.fallback else setting.main.name
        # Only the latest producer can take it: by then its other inputs exist.
        index = max(maker.get(name, -1) for name in step.reads) if step.kind == "pointwise" else -1
        before = last_steps[index] if index >= 0 else None
        if (
            before
            and kernels[index].kind in ("conv", "matmul", "pointwise")
            and (kernels[index].unit, before.node.decoding) == (unit, node.decoding)
            and readers[before.node.outputs[0]] == 1
            and math.prod(before.shape) == math.prod(step.shape)
            and (leaves or is_listed(node.op, allowed) or folds_into_filters(step, before))
        ):
            kernel, last_steps[index] = kernels[index], step
            kernel.nodes.append(node)
            kernel.inputs |= {name: size for name, size in step.reads.items() if maker.get(name) != index}
            kernel.weights += sum(step.weights.values())
            kernel.vector_ops += step.vector_ops
            kernel.passes += 1
        else:
            biased = int(step.kind == "conv" and len(node.inputs) > 2)  # or had a batch norm
            work = (sum(step.weights.values()), step.vector_ops, biased)
            kernel, index = (
                Kernel(step.kind, [node], step.shape, step.product, {**step.reads}, {}, *work, unit),
                len(kernels),
            )
            kernels.append(kernel)
            last_steps.append(step)
        for name in node.outputs:
            maker[name] = index
    for kernel in kernels:
        kernel.outputs = {name: graph.elements(name) for name in kernel.nodes[-1].outputs if name in readers}
    return kernels
