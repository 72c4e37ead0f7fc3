import pickle

import numpy as np
import pytest
from pydantic import ValidationError

from harness.loading import model_of
from targets.chips.engine import Engine
from targets.chips.rules import Rules
from targets.chips.store import load_chip
from targets.plan import plan
from tests.graphs import Graph, kernels, small_detector, traced


def npu(**rules):
    """An INT8 unit with these rules, which falls back to an FP32 CPU."""
    chip = load_chip("a1000")
    units = {
        "npu": chip.units["npu"].model_copy(update=dict(Rules(fallback="cpu", **rules))),
        "cpu": chip.units["cpu"].model_copy(update={"macs_per_cycle": {"fp32": 8}}),
    }
    return Engine.of(chip.model_copy(update={"units": units}))


def layout(found):
    return [(part.unit, [found.kernels[at].operators for at in part.kernels]) for part in found.partitions]


def silu_then_relu():
    g = Graph()
    return traced(g.model(g.conv(g("Relu", g.conv(g.silu(g.conv("image", 3, 8)), 8, 8)), 8, 4)), (10, 10))


def test_activations_and_residuals_fuse_and_lifetimes_set_the_peak():
    g = Graph()
    first = g.silu(g.conv("image", 3, 8))
    found = kernels(g.model(g("Add", first, g("Relu", g.conv(g.conv(first, 8, 2), 2, 8)))), (10, 10))
    assert [kernel.operators for kernel in found.kernels] == ["Conv+Swish", "Conv", "Conv+Relu+Add"]
    assert (found.lifetimes[first], found.peak_live_bytes) == (range(3), 4 * 100 * (8 + 2 + 8))


def test_a_result_that_another_kernel_needs_is_not_fused_away():
    g = Graph()
    shared = g.conv("image", 3, 8)
    found = kernels(g.model(g.conv(g("Relu", shared), 8, 4), g.conv(shared, 8, 4)))
    assert [kernel.operators for kernel in found.kernels] == ["Conv", "Relu", "Conv", "Conv"]


def test_a_unit_with_relu_but_no_silu_hands_it_over_and_takes_the_result_back():
    found = plan(silu_then_relu(), npu(operators=["Conv"], fused_activations=["Relu"]))
    assert layout(found) == [("npu", ["Conv"]), ("cpu", ["Swish"]), ("npu", ["Conv+Relu", "Conv"])]
    assert [kernel.precision for kernel in found.kernels] == ["int8", "fp32", "int8", "int8"]
    assert found.crossing_bytes == 2 * 800 * (1 + 4)


def test_a_single_cut_takes_nothing_back():
    found = plan(silu_then_relu(), npu(operators=["Conv", "Relu"], single_cut=True))
    assert layout(found) == [("npu", ["Conv"]), ("cpu", ["Swish", "Conv+Relu", "Conv"])]


def test_an_activation_that_runs_by_its_parts_but_does_not_fuse_is_a_kernel():
    found = plan(silu_then_relu(), npu(operators=["conv", "SIGMOID", "Mul"], fused_activations=["relu"]))
    assert layout(found) == [("npu", ["Conv", "Swish", "Conv+Relu", "Conv"])]


def test_batch_norm_needs_no_operator():
    g = Graph()
    normal = g("BatchNormalization", g.conv("image", 3, 8), *np.ones((4, 8)))
    found = plan(traced(g.model(g.conv(normal, 8, 4))), npu(operators=["Conv"], fused_activations=[]))
    assert layout(found) == [("npu", ["Conv+BatchNormalization", "Conv"])]


def test_side_by_side_branches_share_their_partitions():
    g = Graph()
    model = g.model(*(g.conv(g.silu(g.conv("image", 3, 8)), 8, 4) for _ in range(3)))
    assert layout(plan(traced(model), npu(operators=["Conv"]))) == [
        ("npu", ["Conv"] * 3),
        ("cpu", ["Swish"] * 3),
        ("npu", ["Conv"] * 3),
    ]


def test_format_1_listed_kinds_and_a_misspelt_operator_is_refused():
    old = set(Rules(operators=["conv", "pool"]).operators)
    assert {"Conv", "ConvTranspose", "Gemm", "MaxPool"} <= old
    assert old.isdisjoint({"MatMul", "Relu"})
    assert Rules(operators=["SiLU", "ReLU6"]).operators == ("Swish", "Clip")
    with pytest.raises(ValidationError, match="did you mean LeakyRelu"):
        Rules(operators=["Conv", "Leaky_Relu"])


def test_the_cut_lies_behind_the_heads_last_convolutions():
    graph = model_of("yolo11n", 80).graph((640, 640))
    whole, raw = (plan(graph, npu(), head) for head in ("decoded", "raw"))
    assert (graph.cut.cells, graph.cut.elements) == (8400, 8400 * (64 + 80))
    assert (sum(raw.results.values()), sum(whole.results.values())) == (8400 * 144, 8400 * 84)
    assert [part.unit for part in whole.partitions] == ["npu", "cpu"]
    assert (len(raw.kernels), raw.fallback) == (len(whole.partitions[0].kernels), None)
    assert {whole.precisions[name] for name in graph.cut.tensors} == {"int8"}
    assert {whole.precisions[name] for name in whole.results} == {"fp32"}


def test_corners_by_a_fixed_matrix_are_decoding():
    g = Graph()
    boxes = g("Sigmoid", g("Reshape", g.conv("image", 3, 4), [1, -1, 4]))
    assert [k.decoding for k in kernels(g.model(g("MatMul", boxes, np.eye(4)))).kernels] == [False, True, True]


def test_attention_stays_in_floats_where_the_unit_has_them():
    graph = model_of("yolo11n").graph()
    for engine, expected in ((Engine.of(load_chip("orin-nx"), "gpu", "int8"), "fp16"), (npu(), "int8")):
        network = plan(graph, engine, "raw").kernels
        assert {k.precision for k in network if k.kind in ("matmul", "reduce")} == {expected}
        assert {k.precision for k in network if k.kind == "conv"} == {"int8"}


def test_plans_and_arithmetic_are_shared_by_what_they_depend_on():
    graph, chip = traced(small_detector()), load_chip("orin-nx")
    first, second = (plan(graph, Engine.of(chip, "gpu", "int8", mode)) for mode in list(chip.power_modes)[:2])
    assert first is second
    assert plan(graph, pickle.loads(pickle.dumps(first.arithmetic))) is first
    assert plan(graph, npu()).arithmetic == plan(traced(small_detector(), (96, 32)), "int8").arithmetic
    unlike = [npu(), npu(quantiser={"weights": "tensor"}), npu(fused_activations=["Relu"]), "fp16", "fp32"]
    assert len({plan(graph, target).arithmetic.key for target in unlike}) == len(unlike)
