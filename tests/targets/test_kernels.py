import math
from functools import partial

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnxruntime.quantization import QuantType

import harness
from harness.loading import model_of
from targets.errors import TargetError
from targets.graph.network import read_network
from targets.graph.operators import KIND_OF
from targets.graph.shapes import trace
from tests.graphs import Graph, kernels, quantised_by_onnx_runtime, reference, small_detector, traced
from workloads.models.catalog import ARCHITECTURES
from workloads.models.store import runnable


def test_height_and_width_are_not_swapped():
    g = Graph()
    found = kernels(g.model(g.conv("image", 3, 8, (1, 3), strides=[2, 1], pads=[0] * 4)), (640, 384), 2)
    assert found.macs == 2 * 192 * 638 * 8 * 3 * 3


def test_products_by_hand():
    g = Graph()
    up = g("ConvTranspose", g.conv("image", 3, 6, group=3), np.ones((6, 4, 2, 2)), strides=[2, 2])
    tokens = g("Reshape", up, [1, 4, 256])
    scores = g("MatMul", g("Transpose", tokens, perm=[0, 2, 1]), tokens)
    mixed = g("Einsum", scores, tokens, equation="bij,bcj->bci")
    found = kernels(g.model(g("Gemm", g("Flatten", mixed), np.ones((10, 1024)), transB=1)), (8, 8))
    assert [k.product.macs for k in found.kernels if k.product.macs] == [
        64 * 6 * 9,
        64 * 6 * 16,
        256 * 256 * 4,
        256 * 256 * 4,
        10240,
    ]


@pytest.mark.parametrize(("op", "domain"), [("Mystery", "com.example"), ("LSTM", ""), ("Loop", "")])
def test_an_unknown_operator_is_refused_by_name(op, domain):
    g = Graph()
    g.nodes.append(helper.make_node(op, [g.conv("image", 3, 8)], ["out"], "the-odd-one", domain=domain))
    with pytest.raises(TargetError, match=f"the-odd-one.*{op}"):
        kernels(g.model(g.conv("out", 8, 8)))


def test_built_in_nms_is_priced():
    g = Graph()
    flat = g("Reshape", g.conv("image", 3, 5), [1, 5, -1])
    boxes, scores = g("Split", flat, [4, 1], axis=1, outputs=2)
    boxes = g("Transpose", boxes, perm=[0, 2, 1])
    chosen = g("Gather", g("NonMaxSuppression", boxes, scores, [100], [0.5]), np.int64(2), axis=1)
    (nms,) = (k for k in kernels(g.model(g("Gather", boxes, chosen, axis=1))).kernels if k.kind == "select")
    assert nms.vector_ops > 64 * 64


@pytest.mark.parametrize(
    ("name", "classes"), [("yolov5s", 3), ("yolov5s-lite", 80), ("yolo11n-p2", 150), ("yolov10n", 80), ("mixnet_s", 7)]
)
def test_traced_shapes_are_the_ones_that_run(name, classes):
    model = runnable(model_of(name, classes))
    shown = onnx.ModelProto()
    shown.CopyFrom(model)
    names = [node.output[0] for node in model.graph.node if node.op_type in ("Conv", "Concat", "Reshape")]
    shown.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name != "output0")
    values = trace(read_network(name, model), (2, 3, 128, 160))
    outputs = reference(shown, np.zeros((2, 3, 128, 160), np.float32))
    assert [values[value.name].shape for value in shown.graph.output] == [output.shape for output in outputs]


@pytest.mark.parametrize(
    ("name", "classes", "millions", "gflops"),
    [("yolov5s", 5, 7.033, 15.79), ("yolov5s", 80, 7.235, 16.43), ("yolov5s-lite", 5, 7.033 - 2.57, 15.79 - 3.87)],
)
def test_yolov5_sizes_are_the_published_ones(name, classes, millions, gflops):
    found = model_of(name, classes).graph()
    assert (found.weights / 1e6, 2 * found.macs / 1e9) == pytest.approx((millions, gflops), rel=0.01)


@pytest.mark.parametrize(
    ("scale", "millions", "gflops"),
    [("n", 2.6, 6.5), ("s", 9.4, 21.5), ("m", 20.1, 68.0), ("l", 25.3, 86.9), ("x", 56.9, 194.9)],
)
def test_yolo11_sizes_are_table_5(scale, millions, gflops):
    """The table counts convolutions only, with batch norm folded in."""
    found = model_of(f"yolo11{scale}", 80).graph()
    convolutions = sum(step.product.macs for step in found.operations if step.node.op == "Conv")
    assert (round(found.weights / 1e6, 1), round(2 * convolutions / 1e9, 1)) == (millions, gflops)


@pytest.mark.parametrize(("form", "operator"), [("QOperator", "QLinearConv"), ("QDQ", "DequantizeLinear")])
def test_quantised_graphs_do_the_same_work(tmp_path, form, operator):
    batch = np.random.default_rng(0).random((1, 3, 64, 64), np.float32)
    model = quantised_by_onnx_runtime(
        small_detector(), batch, tmp_path / "q.onnx", form, activation_type=QuantType.QUInt8
    )
    assert operator in {node.op_type for node in model.graph.node}
    found = harness.simulate(tmp_path / "q.onnx", "orin-nx", size=64)
    assert (found.macs, found.inference.engine.precision) == (traced(small_detector()).macs, "int8")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * bool(at % 12)) for at, name in enumerate(ARCHITECTURES)]
)
def test_every_named_network_is_priced_whole(name):
    """Each filter in the file is used by a kernel that takes time, and does the work that its shape implies."""
    model, inference = model_of(name), harness.simulate(name, "orin-nx").inference
    shapes = inference.plan.graph.values
    priced = {
        k.nodes[0].outputs[0]: (k.product.macs, ms)
        for k, ms in zip(inference.plan.kernels, inference.kernel_ms, strict=True)
    }
    convolutions = [node for node in model.proto.graph.node if node.op_type == "Conv"]
    assert convolutions
    for node in convolutions:
        macs, ms = priced[node.output[0]]
        assert macs == math.prod(shapes[node.output[0]].shape) * math.prod(shapes[node.input[1]].shape[1:])
        assert ms > macs / inference.engine.macs_per_ms / 10


@pytest.mark.parametrize("seed", range(12))
def test_the_fast_shape_rules_agree_with_onnx_runtime(seed):
    rng, g = np.random.default_rng(seed), Graph()
    taps, strides = rng.integers(2, 5, 2).tolist(), rng.integers(1, 4, 2).tolist()
    window = {"strides": strides, "pads": [int(rng.integers(side)) for side in taps * 2]}
    step = int(rng.choice([-2, -1, 1, 3]))
    outputs = [
        g.conv("image", 3, 4, taps, dilations=rng.integers(1, 3, 2).tolist(), **window),
        g("Conv", "image", np.ones((2, 3, *taps)), strides=strides, auto_pad="SAME_UPPER"),
        g("MaxPool", "image", kernel_shape=taps, ceil_mode=1, **window),
        g("AveragePool", "image", kernel_shape=taps, **window),
        g("Resize", "image", "", [1, 1, *rng.uniform(0.3, 2.5, 2)]),
        g("Slice", "image", *([int(end)] for end in rng.integers(-40, 40, 2)), [-1], [step]),
        g("Unsqueeze", g("Reshape", g("Transpose", "image"), [0, -1, 3]), [-1, 1]),
        g("Add", "image", np.ones((4, 1, 3, 1, 1))),
    ]
    model, (width, height) = g.model(*outputs), rng.integers(15, 40, 2).tolist()
    values = traced(model, (width, height)).values
    ran = reference(model, np.zeros((1, 3, height, width), np.float32))
    assert [values[name].shape for name in outputs] == [array.shape for array in ran]


def spelt_for(opset):
    """One network, as torch's exporter writes it at that opset."""
    g = Graph()
    x = g.conv("image", 3, 16)
    x = g.conv(g("HardSwish", x) if opset >= 14 else g("Mul", x, g("HardSigmoid", x, alpha=1 / 6)), 16, 16)
    x = g.conv(g("Mish", x) if opset >= 18 else g("Mul", x, g("Tanh", g("Softplus", x))), 16, 16)
    x = g("Mul", x, g("ReduceMean", x, [2, 3]) if opset >= 18 else g("GlobalAveragePool", x))
    x = g("Transpose", x, perm=[0, 2, 3, 1])
    if opset >= 17:
        x = g("LayerNormalization", x, np.ones(16), np.zeros(16))
    else:
        centred = g("Sub", x, g("ReduceMean", x, axes=[-1]))
        spread = g("Sqrt", g("Add", g("ReduceMean", g("Pow", centred, 2.0), axes=[-1]), 1e-5))
        x = g("Add", g("Mul", g("Div", centred, spread), np.ones(16)), np.zeros(16))
    x = g("MatMul", x, np.eye(16))
    x = g("Gelu", x) if opset >= 20 else g("Mul", g("Mul", x, g("Add", g("Erf", g("Div", x, 2**0.5)), 1.0)), 0.5)
    x = g("Transpose", x, perm=[0, 3, 1, 2])
    x = g("Mul", x, g("ReduceMean", x, [-1, -2]) if opset >= 18 else g("GlobalAveragePool", x))
    x = g("Reshape", g.conv(x, 16, 64), [1, 4, 16, -1])
    if opset >= 13:
        x = g("Softmax", g("Transpose", x, perm=[0, 2, 1, 3]), axis=1)
        x = g("Where", g("IsNaN", x), 0.0, x) if opset >= 18 else x
    else:
        x = g("Transpose", g("Softmax", g("Transpose", x, perm=[0, 3, 1, 2]), axis=3), perm=[0, 3, 2, 1])
    return g.model(g("Conv", x, np.arange(16.0).reshape(1, 16, 1, 1)), opset=opset)


def test_a_network_costs_the_same_at_every_opset(tmp_path):
    batch = np.random.default_rng(0).random((1, 3, 32, 32), np.float32)
    np.testing.assert_allclose(*(reference(spelt_for(opset), batch)[0] for opset in (12, 20)), atol=1e-3)
    for opset in (12, 17, 20):
        onnx.save(spelt_for(opset), tmp_path / f"{opset}.onnx")
    for chip in ("a1000", "orin-nx"):
        first, *rest = (harness.simulate(tmp_path / f"{n}.onnx", chip, size=32).latency_ms for n in (12, 17, 20))
        assert rest == pytest.approx([first] * 2, rel=1e-9)


def test_a_gate_that_is_not_hard_swish_is_not_taken_for_one():
    g = Graph()
    x = g.conv("image", 3, 8)
    found = traced(g.model(g.conv(g("Mul", x, g("HardSigmoid", x)), 8, 8)))  # its slope is 0.2
    assert [step.node.op for step in found.operations] == ["Conv", "HardSigmoid", "Mul", "Conv"]


def test_a_head_that_levels_share_is_stored_once_and_run_for_each():
    g = Graph()
    fine, head = g.conv("image", 3, 8), g.constant(np.ones((5, 8, 1, 1)))
    coarse = g("MaxPool", fine, kernel_shape=[2, 2], strides=[2, 2])
    found = kernels(g.model(g("Conv", fine, head), g("Conv", coarse, g("Identity", head))), (8, 8))
    assert (found.weights, found.weight_bytes) == (8 * 28 + 40, 4 * (8 * 28 + 40))
    assert found.macs == 64 * 8 * 27 + (64 + 16) * 40


def test_nodes_may_come_in_any_order_and_another_domain_first():
    model = small_detector()
    nodes = list(model.graph.node)
    del model.graph.node[:]
    model.graph.node.extend(nodes[index] for index in np.random.default_rng(0).permutation(len(nodes)))
    model.opset_import.insert(0, helper.make_opsetid("ai.onnx.ml", 1))
    assert sorted(k.operators for k in kernels(model).kernels) == sorted(
        k.operators for k in kernels(small_detector()).kernels
    )


def test_a_circle_or_a_missing_tensor_is_refused():
    g = Graph()
    with pytest.raises(TargetError, match="reads 'nowhere', which nothing provides"):
        traced(g.model(g("Add", g.conv("image", 3, 8), "nowhere")))
    g = Graph()
    with pytest.raises(TargetError, match="damaged"):
        traced(g.model(g("Relu", g("Add", g.conv("image", 3, 8), "relu2.0"))))


def branching(inner):
    g = Graph()
    scores = g("Sigmoid", g("Flatten", g.conv("image", 3, 5), axis=0))
    kept = g("GatherND", scores, g("Transpose", g("NonZero", g("Greater", scores, 0.5))))
    node = helper.make_node(inner, [kept] * (1 + (inner == "MatMul")), ["inner"])
    branch = helper.make_graph([node], "branch", [], [helper.make_tensor_value_info("inner", TensorProto.FLOAT, None)])
    return g.model(g("If", g("Equal", g("Size", kept), 0), then_branch=branch, else_branch=branch))


def test_control_flow_is_priced_only_behind_the_network():
    found = kernels(branching("Identity"))
    assert [(k.kind, k.decoding) for k in found.kernels] == [
        ("conv", False),
        ("pointwise", True),
        ("pointwise", True),
        ("select", True),
    ]
    assert found.kernels[-1].vector_ops >= 5 * 64 * 64
    with pytest.raises(TargetError, match=r"\(If\) has no cost model"):
        kernels(branching("MatMul"))


def test_a_damaged_graph_is_priced_or_refused_and_never_crashes():
    rng, refused = np.random.default_rng(0), 0
    for model in (build() for build in (small_detector, partial(spelt_for, 12)) for _ in range(50)):
        node, tensor = (items[rng.integers(len(items))] for items in (model.graph.node, model.graph.initializer))
        node.op_type = rng.choice([node.op_type, *sorted(KIND_OF)], p=[0.7, *[0.3 / len(KIND_OF)] * len(KIND_OF)])
        del (node.attribute, node.input, node.output, tensor.dims)[rng.integers(4)][-1:]
        try:
            assert kernels(model, (32, 32)).columns["macs"].min() >= 0
        except TargetError:
            refused += 1
    assert 30 < refused < 100
