"""An ONNX file rewritten to round as a plan says: stored weights, and each kernel's result. Sums stay exact."""

from collections.abc import Iterable, Mapping
from itertools import chain

import numpy as np
import onnx
import onnx_ir as ir

from targets.backends.onnx_runtime import AS_WRITTEN, open_runner
from targets.backends.runner import usable_cores
from targets.chips.rules import Precision
from targets.errors import TargetError
from targets.graph.network import read_network
from targets.graph.nodes import Array, Scale
from targets.graph.spelling import RESHAPED
from targets.graph.surgery import Surgery
from targets.graph.traced import traced
from targets.plan import Kernel, Plan
from targets.plan.scales import Ranges, scaled_tensors
from targets.plan.weights import Stored, stored_weights

_CONTRIBUTED = "com.microsoft"  # ONNX Runtime's own Q and DQ exist at every opset


def measured_ranges(plan: Plan, model: onnx.ModelProto, batches: Iterable[Array]) -> Ranges:
    """The least and greatest value, in FP32 over `batches`, of every tensor that needs a scale."""
    batches = iter(batches)
    if (first := next(batches, None)) is None:
        return {}
    file, names = _in_fp32(plan, model), scaled_tensors(plan.graph, plan.kernels)
    tensors = [file.values[name.removesuffix(RESHAPED)] for name in names]
    ends = [file.add(op, [tensor], keepdims=0) for op in ("ReduceMin", "ReduceMax") for tensor in tensors]
    file.graph.outputs[:] = ends
    run = open_runner(plan.name, file.finished(), usable_cores()).run
    lows, highs = np.split(np.array([run(batch) for batch in chain([first], batches)]), 2, 1)
    return dict(zip(names, zip(lows.min(0).tolist(), highs.max(0).tolist(), strict=True), strict=True))


def weights_of(plan: Plan, model: onnx.ModelProto) -> dict[tuple[str, int], Stored]:
    return stored_weights(plan, traced(read_network(plan.name, model, weights=True), plan.size_wh, plan.batch))


def emulate(
    plan: Plan, model: onnx.ModelProto, weights: Mapping[tuple[str, int], Stored] | None = None
) -> onnx.ModelProto:
    """`plan` must have its scales. The result takes every size that `model` takes."""
    file, placed = _in_fp32(plan, model), dict[str, ir.Value]()
    for (layer, position), stored in (weights or weights_of(plan, model)).items():
        if stored.name not in placed:
            placed[stored.name] = file.constant(stored.real(), stored.name)
        file.maker(layer).replace_input_with(position, placed[stored.name])
    rounding = [kernel for kernel in plan.kernels if kernel.precision != "fp32"]
    for kernel in rounding:
        _round_inputs(file, plan, kernel)
    for kernel in rounding:
        for name in () if kernel.only_moves else kernel.outputs:
            if _is_real(plan, name):
                value = file.values[name.removesuffix(RESHAPED)]
                uses = list(value.uses())
                file.substitute(value, _rounded(file, value, kernel.precision, plan.scales.get(name)), uses)
    file.model.metadata_props[AS_WRITTEN] = "1"
    return file.finished()


def _round_inputs(file: Surgery, plan: Plan, kernel: Kernel) -> None:
    """A kernel converts what is stored in a wider type. Other readers of the same tensor are not affected."""
    narrow = ("int8", kernel.precision)
    wide = [name for name in kernel.inputs if name == plan.image or plan.precisions.get(name) not in narrow]
    wide = [name for name in wide if _is_real(plan, name)]
    if wide:
        inputs = {name.removesuffix(RESHAPED) for name in kernel.inputs}
        nodes = file.between(inputs, kernel.nodes[-1].outputs[0].removesuffix(RESHAPED))
        for name in wide:
            value = file.values[name.removesuffix(RESHAPED)]
            uses = [use for use in value.uses() if use.node in nodes]
            rounded = _rounded(file, value, kernel.precision, plan.scales.get(name))
            for node, position in uses:
                node.replace_input_with(position, rounded)


def _is_real(plan: Plan, name: str) -> bool:
    return bool(plan.graph.values[name].dtype == onnx.TensorProto.FLOAT)


def _rounded(file: Surgery, value: ir.Value, precision: Precision, scale: Scale | None) -> ir.Value:
    if precision == "fp16":
        return file.add("Cast", [file.add("Cast", [value], to=onnx.TensorProto.FLOAT16)], to=onnx.TensorProto.FLOAT)
    if scale is None:
        raise TargetError(f"{value.name!r} has no INT8 scale; give images to take its range from")
    grid = [file.constant(np.array(scale.step, np.float32)), file.constant(np.array(scale.zero, np.int8))]
    return file.add("DequantizeLinear", [file.add("QuantizeLinear", [value, *grid], _CONTRIBUTED), *grid], _CONTRIBUTED)


def _in_fp32(plan: Plan, model: onnx.ModelProto) -> Surgery:
    """Without the file's own rounding. A Q/DQ pair keeps only its floor, where that stands for a ReLU."""
    file = Surgery(plan.name, model)
    file.widen_halves()
    restored = {node.outputs[0]: node for node in plan.graph.network.nodes if node.op in ("Relu", "Clip")}
    for node in list(file.graph):
        source, name = node.inputs[0] if node.inputs else None, str(node.outputs[0].name)
        if node.op_type == "QuantizeLinear" and source and not file.is_constant(source):
            for reader in node.outputs[0].consumers():
                file.rewrite(reader, "Identity")
            file.rewrite(node, "Relu" if name in restored else "Identity")
    return file
