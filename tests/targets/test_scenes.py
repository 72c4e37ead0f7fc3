from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness.prediction import SceneSpec
from targets.cost.schedule import Task, least_ms, simulated, total_ms
from workloads.imagery.enhance import Enhancement


def test_a_pipeline_by_hand():
    steps = [Task("cut", "cpu", 1, 1), Task("network", "npu", 4, 4), Task("nms", "cpu", 1, 1)]
    assert total_ms(steps, 4, 1, {}) == 24
    assert total_ms(steps, 4, 2, {}) == 1 + 16 + 1
    assert total_ms(steps, 4, 2, {"npu": 2}) == 14  # the third cut waits for the second NMS
    assert total_ms([Task("network", "npu", 4, 4, 4)], 4, 2, {"npu": 2}) == 16  # they share the DRAM
    assert total_ms([Task("network", "npu", 3, 1)], 10, 4, {}) == 3 + 9  # a result every millisecond


@given(st.lists(st.floats(0.1, 9), min_size=3, max_size=3), st.integers(1, 300), st.integers(1, 8))
def test_counting_later_rounds_matches_simulating_them(times, batches, lanes):
    steps = [
        Task(str(at), unit, ms, ms) for at, (unit, ms) in enumerate(zip(("cpu", "npu", "cpu"), times, strict=True))
    ]
    spans = []
    whole_ms = simulated(steps, batches, lanes, {}, spans)[-1]
    assert total_ms(steps, batches, lanes, {}) == pytest.approx(whole_ms, rel=0.05)
    assert least_ms(steps, batches, lanes, {}) - 1e-6 <= whole_ms <= batches * sum(times) + 1e-6
    on_npu = sorted((span.start_ms, span.end_ms) for span in spans if span.stage == "1")
    assert all(end <= start + 1e-9 for (_, end), (start, _) in pairwise(on_npu))


def test_a_scene_is_its_raw_tiles_and_the_cpus_stages():
    options = {"size": "2560x1536"}
    raw, decoded = (harness.simulate("yolov5s", "a1000", head=head, **options) for head in ("raw", "decoded"))
    scene = harness.simulate("yolov5s", "a1000", scene="4960x2912", **options)
    assert (scene.macs, scene.network_ms) == (4 * raw.macs, pytest.approx(4 * raw.latency_ms))
    assert scene.latency_ms == pytest.approx(sum(stage.busy_ms for stage in scene.scene.stages))
    assert harness.simulate("yolov5s", "a1000", scene="4960x2912", instances=2, **options).latency_ms < scene.latency_ms
    # Thresholding first is far cheaper than decoding every cell, even on fewer cores.
    assert busy_ms(scene)["decode"] < 4 * (decoded.latency_ms - raw.latency_ms) / 2


def busy_ms(prediction):
    return {stage.name: stage.busy_ms for stage in prediction.scene.stages}


def framed(model, head="decoded", **options):
    scene = SceneSpec((1024, 1024), harness.Settings(fit="resize"), **options)
    return harness.simulate(model, "orin-nx", scene=scene, head=head)


def test_objects_enhancement_and_the_p2_head_cost_cpu_time():
    plain, p2 = framed("yolo11n"), framed("yolo11n-p2")
    assert (plain.work.scores, p2.work.scores) == (8400 * 11, 34_000 * 11)
    assert busy_ms(p2)["decode"] / busy_ms(plain)["decode"] == pytest.approx(34_000 / 8400, rel=0.01)
    assert busy_ms(framed("yolo11n", objects=20_000))["nms"] == pytest.approx(100 * busy_ms(plain)["nms"])
    both, one = (busy_ms(framed("yolo11n", enhancement=Enhancement(on, True)))["enhance"] for on in (True, False))
    assert "enhance" not in busy_ms(plain)
    assert both > one > 0


def test_raw_heads_and_classifiers_have_no_boxes_to_suppress():
    assert not {"decode", "nms"} & busy_ms(framed("yolo11n", "raw")).keys()
    assert "nms" not in busy_ms(framed("resnet18"))
    assert framed("yolov5s").work.scores == 25_200  # only the score for any object is read at first


def test_tiles_stream_through_a_pipeline_and_spread_over_cores():
    one, scene = (harness.simulate("resnet50", "hailo-8", scene=side) for side in (None, 4000))
    assert one.as_json()["period_ms"] <= scene.network_ms / scene.work.tiles < one.latency_ms / 1.5
    single, usual = (harness.simulate("yolov8s", "rk3588", scene=8000, instances=count) for count in (1, None))
    assert usual.scene.instances == 3
    assert single.latency_ms / 3.5 < usual.latency_ms < single.latency_ms / 2
    assert usual.peak_power.value > single.peak_power.value
    assert usual.memory_mb > single.memory_mb
