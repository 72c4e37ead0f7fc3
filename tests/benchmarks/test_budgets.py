"""The built-in models through pytest-benchmark. `tox -e bench` runs these; the test suite does not."""

import pytest


@pytest.mark.parametrize("model", ["yolov5s", "yolov5s-lite", "yolo11n", "yolo11n-p2"])
def test_a_scene_takes_under_two_seconds(orbit_predict, model):
    orbit_predict(model, scene="4960x2912", size="2560x1536", overlap=160, batch=2, instances=2).assert_within(
        latency_ms=2000
    )


@pytest.mark.parametrize("backend", ["onnxruntime", "tvm"])
def test_a_tile_takes_under_a_second_here(orbit_measure, backend):
    orbit_measure("yolov5s-lite", backend=backend).assert_within(latency_ms=1000)
