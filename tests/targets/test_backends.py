import numpy as np
import pytest

import harness
from harness.loading import model_of
from targets.backends import timing
from targets.backends.precision import in_fp16, in_int8
from targets.errors import TargetError
from tests.graphs import Graph, kernels, reference


def test_a_slow_first_call_is_reported_apart(monkeypatch):
    clock, costs = [0.0], iter([2.0, 0.5, *[0.01] * 500])
    monkeypatch.setattr(timing.time, "perf_counter", lambda: clock[0])
    timed = timing.time_calls(lambda: clock.__setitem__(0, clock[0] + next(costs)), seconds=1)
    assert (timed.first_call_ms, timed.percentile_ms(100)) == pytest.approx((2000, 10))


def test_a_missing_provider_is_an_error_not_the_cpu():
    with pytest.raises(TargetError, match="no provider 'nonesuch'"):
        harness.measure("yolov5n", size=64, provider="nonesuch")


def test_fp16_rounds_what_a_half_cannot_hold():
    g = Graph((1, 1, 1, 1))
    model = g.model(g("Conv", g("Conv", "image", np.ones((1, 1, 1, 1))), np.full((1, 1, 1, 1), 1 + 2.0**-12)))
    batch = np.full((1, 1, 1, 1), 2049, np.float32)
    assert reference(model, batch)[0].item() == pytest.approx(2049.5, abs=0.01)
    assert reference(in_fp16(model, kernels(model, (1, 1))), batch)[0].item() == 2048


def test_int8_quantises_every_convolution_and_leaves_decoding_in_floating_point(scenes):
    from workloads.imagery.scene import read_rgb

    batch = (read_rgb(next((scenes / "images").iterdir()))[:320, :320].transpose(2, 0, 1)[None] / 255).astype(
        np.float32
    )
    model = model_of("sample").proto
    quantised = in_int8("sample", model, (320, 320), [batch])
    restored = {node.output[0] for node in quantised.graph.node if node.op_type == "DequantizeLinear"}
    assert all(set(node.input[:2]) <= restored for node in quantised.graph.node if node.op_type == "Conv")
    exact, rough = (reference(either, batch)[0][0, :, 4] for either in (model, quantised))
    assert exact.max() > 0.5
    assert 1e-4 < np.abs(exact - rough).max() < 0.2


def test_deployed_precisions_score_near_fp32(scenes):
    fp32, fp16, int8 = (
        harness.evaluate(scenes, "sample", precision=precision, backend="onnxruntime")
        for precision in ("fp32", "fp16", "int8")
    )
    assert fp32.map50 > 0.9
    assert (fp16.map50_95, int8.map50_95) == (
        pytest.approx(fp32.map50_95, abs=0.01),
        pytest.approx(fp32.map50_95, abs=0.05),
    )
    assert int8.map50_95 != fp32.map50_95
