"""The latency, the accuracy beside it and the compiled code are of the same network."""

import numpy as np
import onnx
import pytest

import harness
from harness.emulation import calibrated, emulated, planned
from harness.execution import plans_of
from harness.loading import model_of
from targets.chips.engine import Engine
from targets.chips.store import BUILT_IN, load_chip
from targets.compiler.isa import isa_named
from targets.compiler.program import lower
from tests.graphs import Graph

PRECISIONS = {1: "int8", 2: "fp16", 4: "fp32"}
TILE = np.random.default_rng(0).random((1, 3, 16, 16), np.float32)


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    """With a SiLU, a ReLU, a residual and a softmax, which the built-in units all treat differently."""
    g, path = Graph((1, 3, 16, 16)), tmp_path_factory.mktemp("models") / "detector.onnx"
    stem = g.silu(g.conv("image", 3, 32))
    body = g("Add", g("Relu", g.conv(stem, 32, 32)), stem)
    head = g.conv(g("Softmax", g.conv(body, 32, 32), axis=1), 32, 32)
    onnx.save(g.model(g("Sigmoid", g.conv(g("Relu", g.conv(head, 32, 32)), 32, 6))), path)
    return path


def as_priced(inference):
    plan = inference.plan
    rows = zip(plan.kernels, plan.columns["bytes"], inference.kernel_ms, strict=True)
    return {kernel.nodes[-1].outputs[0]: PRECISIONS[size] for kernel, size, ms in rows if ms and not kernel.decoding}


def as_emulated(proto):
    """The file's tensors that are rounded."""
    rounding = {"DequantizeLinear": "int8", "Cast": "fp16"}
    rounded = {node.output[0]: rounding[node.op_type] for node in proto.graph.node if node.op_type in rounding}
    return {name: precision for name, precision in rounded.items() if not name.startswith("added")}


def as_lowered(program):
    """The type that each kernel's last step writes. A CPU with no 8-bit dot product keeps INT8 values in 16 bits."""
    types = {"float32": "fp32", "float16": "fp16", "int8": "int8", "uint8": "int8", "int16": "int8"}
    last = {step.kernel: step.views[0].dtype for step in program.steps}
    kernels = [(program.plan.kernels[at], dtype) for at, dtype in last.items()]
    return {kernel.nodes[-1].outputs[0]: types[dtype] for kernel, dtype in kernels if not kernel.decoding}


@pytest.mark.parametrize("name", BUILT_IN)
def test_pricing_emulation_and_lowering_have_the_same_kernels_and_precisions(detector, name):
    chip, model = load_chip(name), model_of(detector)
    for unit, precision in [(key, found) for key in chip.units for found in chip.units[key].macs_per_cycle]:
        inference = harness.simulate(detector, name, unit=unit, precision=precision).inference
        priced = as_priced(inference)
        assert len(priced) >= 7
        assert priced["conv11.0"] == precision or chip.units[unit].single_cut  # the head's last layer

        scored = emulated(model, planned(model, Engine.of(chip, unit, precision), harness.Settings()), [TILE])
        assert as_emulated(scored.proto) == {tensor: found for tensor, found in priced.items() if found != "fp32"}

        # A unit with no public compiler is lowered for a processor that has its precisions.
        isas = {key: isa_named(found.isa or "sm_87") for key, found in chip.units.items()}
        chosen = plans_of(model, calibrated(model, inference.plan, [TILE]))((16, 16), 1)
        assert as_lowered(lower(chosen, isas)) == priced
