import numpy as np
import onnx
import pytest
from onnx import helper

import harness
from harness.loading import model_of
from targets.backends.precision import in_int8
from targets.errors import TargetError
from targets.graph.network import read_network
from targets.graph.shapes import trace
from tests.graphs import Graph, kernels, reference, small_detector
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


def test_activations_and_residuals_fuse_and_lifetimes_set_the_peak():
    g = Graph()
    first = g.silu(g.conv("image", 3, 8))
    found = kernels(g.model(g("Add", first, g("Relu", g.conv(g.conv(first, 8, 2), 2, 8)))), (10, 10))
    assert [kernel.operators for kernel in found.kernels] == ["Conv+Swish", "Conv", "Conv+Relu+Add"]
    assert found.peak_live_elements == 100 * (8 + 2 + 8)


@pytest.mark.parametrize(("op", "domain"), [("Mystery", "com.example"), ("LSTM", ""), ("Loop", "")])
def test_an_unknown_operator_is_refused_by_name(op, domain):
    g = Graph()
    g.nodes.append(helper.make_node(op, [g.conv("image", 3, 8)], ["out"], "the-odd-one", domain=domain))
    with pytest.raises(TargetError, match=f"the-odd-one.*{op}"):
        kernels(g.model(g.conv("out", 8, 8)))


def test_quantised_graphs_do_the_same_work(tmp_path):
    from onnxruntime import quantization

    model, batches = small_detector(), [np.random.default_rng(0).random((1, 3, 64, 64), np.float32)]
    model = onnx.shape_inference.infer_shapes(model)
    feeds = iter([{"image": batches[0]}])
    reader = type("Reader", (quantization.CalibrationDataReader,), {"get_next": lambda _: next(feeds, None)})()
    quantization.quantize_static(
        small_detector(),
        tmp_path / "q.onnx",
        reader,
        quantization.QuantFormat.QOperator,
        activation_type=quantization.QuantType.QUInt8,
    )
    onnx.save(in_int8("m", model, (64, 64), batches), tmp_path / "qdq.onnx")
    assert "QLinearConv" in {node.op_type for node in onnx.load(tmp_path / "q.onnx").graph.node}
    for name in ("q", "qdq"):
        found = harness.simulate(tmp_path / f"{name}.onnx", "orin-nx", size=64)
        assert (found.macs, found.inference.engine.precision) == (kernels(model).macs, "int8")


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
    traced = trace(read_network(name, model), (2, 3, 128, 160))
    outputs = reference(shown, np.zeros((2, 3, 128, 160), np.float32))
    assert [traced[value.name].shape for value in shown.graph.output] == [output.shape for output in outputs]


def test_every_named_network_is_priced_whole():
    for name in ARCHITECTURES:
        found = harness.simulate(name, "a1000")
        assert (found.inference.kernel_ms > 0).all(), name


@pytest.mark.parametrize(
    ("name", "classes", "millions", "gflops"),
    [("yolov5s", 5, 7.033, 15.79), ("yolov5s", 80, 7.235, 16.43), ("yolov5s-lite", 5, 7.033 - 2.57, 15.79 - 3.87)],
)
def test_yolov5_sizes_are_the_published_ones(name, classes, millions, gflops):
    found = model_of(name, classes).kernels()
    assert (found.weights / 1e6, 2 * found.macs / 1e9) == pytest.approx((millions, gflops), rel=0.01)


@pytest.mark.parametrize(
    ("scale", "millions", "gflops"),
    [("n", 2.6, 6.5), ("s", 9.4, 21.5), ("m", 20.1, 68.0), ("l", 25.3, 86.9), ("x", 56.9, 194.9)],
)
def test_yolo11_sizes_are_table_5(scale, millions, gflops):
    """The table counts convolutions only, with batch norm folded in."""
    found = model_of(f"yolo11{scale}", 80).kernels()
    convolutions = sum(kernel.product.macs for kernel in found.kernels if kernel.nodes[0].op == "Conv")
    assert (round(found.weights / 1e6, 1), round(2 * convolutions / 1e9, 1)) == (millions, gflops)
