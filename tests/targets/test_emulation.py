import itertools

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import harness
from harness.emulation import calibrated, emulated, planned
from harness.inputs import InputError
from harness.loading import model_of
from targets.backends.emulation import emulate, measured_ranges
from targets.errors import TargetError
from targets.plan import plan
from tests.graphs import Graph, quantised_by_onnx_runtime, reference, small_detector, traced
from tests.targets.test_plan import npu

BATCH = np.random.default_rng(0).random((1, 3, 64, 64), np.float32)


def run_as(target, model, batch=BATCH):
    chosen = plan(traced(model, batch.shape[:1:-1]), target)
    if chosen.precision == "int8":
        chosen = chosen.scaled(measured_ranges(chosen, model, [batch]))
    return chosen, reference(emulate(chosen, model), batch)


def test_fp16_rounds_what_a_half_cannot_hold():
    g = Graph((1, 1, 1, 1))
    model = g.model(g("Conv", g("Conv", "image", np.full((1, 1, 1, 1), 3.0)), np.full((1, 1, 1, 1), 1 + 2.0**-12)))
    batch = np.full((1, 1, 1, 1), 683, np.float32)
    assert reference(model, batch)[0].item() == pytest.approx(2049.5, abs=0.01)
    assert run_as("fp16", model, batch)[1][0].item() == 2048


@pytest.mark.parametrize(
    ("weights", "scales", "zero_points"),
    [*itertools.product(["channel", "tensor"], ["free", "power-of-two"], [True, False])],
)
def test_int8_is_the_integer_arithmetic_of_the_units_quantiser(weights, scales, zero_points):
    rng, g = np.random.default_rng(1), Graph()
    layers = [rng.standard_normal((8, depth)) * np.geomspace(0.1, 1, 8)[:, None] for depth in (3, 8)]
    hidden = g("Relu", g("Conv", "image", layers[0][..., None, None]))
    model = g.model(g("Conv", hidden, layers[1][..., None, None]))
    _, (ours,) = run_as(npu(quantiser={"weights": weights, "scales": scales, "zero_points": zero_points}), model)

    def allowed(step):
        return step if scales == "free" else 2 ** np.ceil(np.log2(step))

    def integers(values, exact):
        low, high = min(exact.min(), 0), exact.max()
        step = allowed((high - low) / 255 if zero_points else max(-low, high) / 127)
        zero = round(-low / step) - 128 if zero_points else 0
        return (np.rint(values / step) + zero).clip(-128, 127).astype(int) - zero, step

    exact = BATCH.reshape(3, -1).astype(float)
    small, step = integers(exact, exact)
    for filters, floor in zip(layers, (0, -np.inf), strict=True):
        steps = allowed(np.abs(filters).max(1 if weights == "channel" else None, keepdims=True) / 127)
        sums, exact = np.rint(filters / steps).astype(int) @ small, np.maximum(filters @ exact, floor)
        small, step = integers(np.maximum(sums * steps * step, floor), exact)
    assert (np.abs(ours.reshape(8, -1) / step - small) < 0.01).mean() > 0.995  # all but ties


def test_the_head_is_int8_and_decoding_is_not():
    chosen, (decoded, head) = run_as("int8", small_detector())
    assert len(np.unique(head)) <= 256 < len(np.unique(decoded))
    exact = reference(small_detector(), BATCH)
    assert 1e-3 < np.abs(head - exact[1]).max() / np.abs(exact[1]).max() < 0.05
    for kernel in chosen.kernels:
        if kernel.nodes[0].op == "Concat" and not kernel.decoding:
            assert len({chosen.scales[name] for name in (*kernel.inputs, *kernel.outputs)}) == 1


def test_batch_norm_is_folded_in_before_the_weights_are_rounded():
    filters, gains = np.random.default_rng(0).standard_normal((4, 3, 1, 1)), np.array([1, 0.1, 0.01, 0.001])
    apart, folded = Graph(), Graph()
    normal = apart("BatchNormalization", apart("Conv", "image", filters), gains, np.zeros(4), np.zeros(4), np.ones(4))
    models = apart.model(normal), folded.model(folded("Conv", "image", filters * gains.reshape(4, 1, 1, 1)))
    first, second = (run_as(npu(quantiser={"weights": "tensor"}), model)[1][0] for model in models)
    assert np.isclose(first, second, rtol=1e-3).mean() > 0.995


def test_a_range_that_is_not_finite_is_refused():
    g = Graph()
    with pytest.raises(TargetError, match="not finite"):
        run_as("int8", g.model(g.conv(g("Div", g.conv("image", 3, 4), np.zeros((1, 4, 1, 1))), 4, 4)))


def test_a_qdq_file_keeps_its_own_scales_and_the_relu_that_they_stand_for(tmp_path):
    g = Graph()
    model = g.model(g.conv(g("Add", g("Relu", g.conv("image", 3, 3)), "image"), 3, 4))
    file = quantised_by_onnx_runtime(model, BATCH, tmp_path / "q.onnx", per_channel=True)
    assert "Relu" not in {node.op_type for node in file.graph.node}
    loaded = model_of(tmp_path / "q.onnx")
    chosen = calibrated(loaded, planned(loaded, "int8", harness.Settings((64, 64))), [BATCH / 10])
    assert chosen.kernels[0].operators.startswith("Conv+Relu+Add")
    assert chosen.scales["image"] == pytest.approx((BATCH.max() / 255, -128))
    ours, exact = reference(emulated(loaded, chosen).proto, BATCH)[0], reference(model, BATCH)[0]
    assert np.abs(ours - exact).max() < 0.02 * np.ptp(exact)
    with pytest.raises(InputError, match="stored in int8"):
        planned(loaded, "fp16", harness.Settings())


@pytest.mark.parametrize("opset", [9, 17])
def test_halves_old_opsets_and_other_domains_can_be_scored_in_int8(opset):
    g = Graph()
    filters = np.random.default_rng(0).standard_normal((4, 3, 1, 1)).astype(np.float16)
    model = g.model(g("Cast", g("Conv", g("Cast", "image", to=TensorProto.FLOAT16), filters), to=1), opset=opset)
    model.opset_import.insert(0, helper.make_opsetid("ai.onnx.ml", 1))
    (ours,) = run_as("int8", onnx.shape_inference.infer_shapes(model))[1]
    exact = np.einsum("oc,nchw->nohw", filters[..., 0, 0].astype(float), BATCH)
    assert len(np.unique(ours)) <= 256
    assert np.abs(ours - exact).max() < 0.02 * np.ptp(exact)


def test_deployed_precisions_score_near_fp32(scenes):
    fp32, fp16, int8 = (
        harness.evaluate(scenes, "sample", precision=precision, backend="onnxruntime")
        for precision in ("fp32", "fp16", "int8")
    )
    assert fp32.map50 > 0.9
    assert fp16.map50_95 == pytest.approx(fp32.map50_95, abs=0.01)
    assert 0 < abs(int8.map50_95 - fp32.map50_95) < 0.05
