"""Which operations leave the main unit."""

import math
from collections.abc import Sequence, Set

from targets.graph.operators import PARTS
from targets.graph.traced import Operation
from targets.plan.setting import Setting


def operator_of(step: Operation) -> str:
    """The name that a chip file lists it by."""
    if step.node.op in ("Einsum", "Gemm", "MatMul"):
        return "Gemm" if step.kind == "conv" else "MatMul"
    return step.node.op


def folds_into_filters(step: Operation, before: Operation) -> bool:
    """A constant for each channel straight after a convolution, as in batch norm, is no operator to a compiler."""
    if before.kind != "conv" or len(step.reads) != 1:
        return False
    by_channel = sum(step.weights.values()) * before.product.rows <= math.prod(step.shape)
    return step.node.op == "BatchNormalization" or (
        step.node.op in ("Add", "Mul") and bool(step.weights) and by_channel
    )


def is_listed(op: str, listed: Set[str] | None) -> bool:
    return listed is None or op in listed or (op in PARTS and PARTS[op] <= listed)


def placed_away(steps: Sequence[Operation], setting: Setting) -> list[bool]:
    """What the unit lacks, box decoding, and any light work that lies wholly among them."""
    if setting.fallback is None:
        return [False] * len(steps)
    operators = None if setting.operators is None else set(setting.operators)
    fused = set(setting.fused or ())
    maker = {name: index for index, step in enumerate(steps) for name in step.node.outputs}
    sources = [[maker[name] for name in step.reads if name in maker] for step in steps]
    away: list[bool] = []
    in_convolution: list[bool] = []  # is one, or may be fused behind one
    stranded: list[bool] = []  # is away, or is light work on nothing but what is
    for step, made in zip(steps, sources, strict=True):
        op = operator_of(step)
        behind = bool(made) and step.kind == "pointwise" and in_convolution[max(made)]
        runs = (
            is_listed(op, operators)
            or (op == "Transpose" and step.kind == "copy")
            or (behind and (op in fused or folds_into_filters(step, steps[max(made)])))
        )
        away.append(step.node.decoding or not runs or (setting.single_cut and any(away[index] for index in made)))
        in_convolution.append(not away[-1] and (step.kind == "conv" or behind))
        is_light = step.kind in ("copy", "pointwise") and bool(made)
        stranded.append(away[-1] or (is_light and all(stranded[index] for index in made)))
    for index in reversed(range(len(steps))):
        for source in sources[index] if away[index] else ():
            away[source] = stranded[source]
    return away
