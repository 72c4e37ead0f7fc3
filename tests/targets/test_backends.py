import numpy as np
import pytest
from onnxruntime.quantization import QuantType

import harness
from targets.backends import timing
from targets.errors import TargetError
from tests.graphs import Graph, quantised_by_onnx_runtime, reference


def test_a_slow_first_call_is_reported_apart(monkeypatch):
    clock, costs = [0.0], iter([2.0, 0.5, *[0.01] * 500])
    monkeypatch.setattr(timing.time, "perf_counter", lambda: clock[0])
    timed = timing.time_calls(lambda: clock.__setitem__(0, clock[0] + next(costs)), seconds=1)
    assert (timed.first_call_ms, timed.percentile_ms(100)) == pytest.approx((2000, 10))


def test_a_missing_provider_is_an_error_not_the_cpu():
    with pytest.raises(TargetError, match="no provider 'nonesuch'"):
        harness.measure("yolov5n", size=64, provider="nonesuch")


def test_a_quantised_files_sums_do_not_saturate(tmp_path):
    g, batch = Graph(), np.ones((1, 3, 8, 8), np.float32)
    model = g.model(g("Conv", "image", np.ones((4, 3, 3, 3))))
    file = quantised_by_onnx_runtime(model, batch, tmp_path / "q.onnx", activation_type=QuantType.QUInt8)
    assert reference(file, batch)[0] == pytest.approx(27, abs=0.2)
