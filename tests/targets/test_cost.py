import math
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness.prediction import SceneSpec
from harness.studies.findings import claim_on
from targets.chips.engine import Engine
from targets.chips.store import BUILT_IN, load_chip
from targets.cost.inference import price
from targets.cost.schedule import Task, schedule
from targets.errors import TargetError
from tests.graphs import Graph, kernels
from workloads.imagery.enhance import Enhancement
from workloads.papers import published

SETTINGS = [
    (chip.name, unit, precision, mode)
    for chip in map(load_chip, BUILT_IN)
    for unit in chip.units
    for precision in chip.units[unit].macs_per_cycle
    for mode in chip.power_modes
]


def test_every_setting_is_priced_grows_with_the_input_and_stays_under_the_peak():
    for chip, unit, precision, mode in SETTINGS:
        small, large = (
            harness.simulate("yolo11x", chip, size=size, unit=unit, precision=precision, power_mode=mode)
            for size in (320, 2048)
        )
        assert 0 < small.latency_low_ms < small.latency_ms < small.latency_high_ms
        assert large.latency_ms > 3 * small.latency_ms
        engine = large.inference.engine
        winograd = 2.25 if unit == "cpu" else 1  # the phone runtimes that were timed use it
        assert (
            large.macs / large.latency_ms < winograd * engine.unit.macs_per_cycle[precision] * engine.cycles_per_ms
        ), (chip, unit, precision)


@pytest.mark.parametrize("chip", ["a1000", "sa8155p", "orin-nx"])
def test_fewer_channels_are_not_proportionally_faster(chip):
    def ms(channels):
        g = Graph(("n", channels, "h", "w"))
        return (
            price(kernels(g.model(g.conv("image", channels, channels)), (40, 40)), Engine.of(load_chip(chip)))
            .estimate()
            .latency_ms
        )

    assert ms(61) > 0.98 * ms(64)  # 9% fewer MACs
    assert ms(64) > ms(32) > 0.3 * ms(64)  # 75% fewer


def test_an_operator_that_leaves_the_npu_makes_three_partitions_and_two_transfers():
    g = Graph()
    model = g.model(g.conv(g("Softmax", g.conv("image", 3, 32), axis=1), 32, 32))
    found = price(kernels(model), Engine.of(load_chip("a1000")))
    assert (found.partitions, found.away.tolist()) == (3, [False, True, False])
    assert found.transfer_ms == pytest.approx(2 * (0.1 + 32 * 64 * 64 * (1 + 4) / 29.9e6))
    assert price(kernels(model), Engine.of(load_chip("orin-nx"))).partitions == 1


def test_the_a1000s_input_limit_is_enforced():
    assert harness.simulate("yolov5s", "a1000", size="4096x2400").latency_ms > 0
    with pytest.raises(TargetError, match="at most 4096x2400"):
        harness.simulate("yolov5s", "a1000", size="4096x2432")


@pytest.mark.parametrize(
    ("chip", "options", "grade"),
    [
        ("xavier-nx", {}, "calibrated"),
        ("xavier-nx", {"power_mode": "10 w"}, "datasheet"),
        ("xavier-nx", {"precision": "FP32"}, "datasheet"),
        ("xavier-nx", {"unit": "dla"}, "datasheet"),
        ("sa8155p", {}, "proxy"),
    ],
)
def test_the_grade_is_per_unit_precision_and_power_mode(chip, options, grade):
    assert harness.simulate("yolov5s", chip, **options).evidence == grade


def test_intervals_widen_outside_the_calibrated_range():
    inside, outside = (harness.simulate("yolo11s", "orin-nx", size=size) for size in (640, 4096))
    assert (inside.extrapolates, bool(outside.extrapolates)) == ((), True)
    assert outside.latency_high_ms / outside.latency_ms > 1.1 * inside.latency_high_ms / inside.latency_ms


def test_energy_is_power_by_time_or_unknown():
    found = harness.simulate("yolov5s", "xavier-nx", power_mode="15W")
    assert found.energy_mj == pytest.approx(15 * found.latency_ms)
    assert harness.simulate("yolov5s", "sa8155p").energy_mj is None


def test_no_prediction_depends_on_a_name(tmp_path):
    import onnx

    from harness.loading import model_of

    onnx.save(model_of("yolo11n").proto, tmp_path / "anything.onnx")
    assert (
        harness.simulate(tmp_path / "anything.onnx", "orin-nx").latency_ms
        == harness.simulate("yolo11n", "orin-nx").latency_ms
    )


def test_a_pipeline_by_hand():
    steps = [Task("cut", "cpu", 1), Task("network", "npu", 4), Task("nms", "cpu", 1)]
    assert schedule(steps, 4, 1, {}).total_ms == 24
    assert schedule(steps, 4, 2, {}).total_ms == 1 + 16 + 1
    assert schedule(steps, 4, 2, {"npu": 2}).total_ms == 14  # the third cut waits for the second NMS
    assert schedule([Task("network", "npu", 4, 4)], 4, 2, {"npu": 2}).total_ms == 16  # they share the DRAM


@given(st.lists(st.floats(0.1, 9), min_size=3, max_size=3), st.integers(1, 300), st.integers(1, 4))
def test_counting_later_rounds_matches_simulating_them(times, batches, instances):
    steps = [
        Task(str(index), unit, ms) for index, (unit, ms) in enumerate(zip(("cpu", "npu", "cpu"), times, strict=True))
    ]
    whole = schedule(steps, batches, instances, {}, rounds=1000)
    assert schedule(steps, batches, instances, {}).total_ms == pytest.approx(whole.total_ms, rel=0.05)
    assert batches * max(times[1], times[0] + times[2]) - 1e-6 <= whole.total_ms <= batches * sum(times) + 1e-6
    on_npu = sorted((span.start_ms, span.end_ms) for span in whole.spans if span.stage == "1")
    assert all(end <= start + 1e-9 for (_, end), (start, _) in pairwise(on_npu))


def test_a_scene_is_its_tiles_and_the_cpus_stages():
    one = harness.simulate("yolov5s", "a1000", size="2560x1536")
    scene = harness.simulate("yolov5s", "a1000", size="2560x1536", scene="4960x2912")
    assert (scene.macs, scene.network_ms) == (4 * one.macs, pytest.approx(4 * one.latency_ms))
    assert scene.latency_ms == pytest.approx(sum(stage.busy_ms for stage in scene.scene.stages))
    assert (
        harness.simulate("yolov5s", "a1000", size="2560x1536", scene="4960x2912", instances=2).latency_ms
        < scene.latency_ms
    )


def test_objects_enhancement_and_the_p2_head_cost_cpu_time():
    def stages(model, **options):
        found = harness.simulate(
            model, "orin-nx", scene=SceneSpec((1024, 1024), harness.Settings(fit="resize"), **options)
        )
        return {stage.name: stage.busy_ms for stage in found.scene.stages}, found.work.candidates

    (plain, candidates), (p2, more) = stages("yolo11n"), stages("yolo11n-p2")
    assert (more / candidates, p2["decode"] / plain["decode"]) == pytest.approx((34_000 / 8400,) * 2)
    assert stages("yolo11n", objects=20_000)[0]["nms"] > 100 * plain["nms"]
    assert "enhance" not in plain
    assert (
        stages("yolo11n", enhancement=Enhancement(True, True))[0]["enhance"]
        > stages("yolo11n", enhancement=Enhancement(clahe=True))[0]["enhance"]
    )


def test_the_papers_timings_change_no_prediction(monkeypatch):
    chips = [load_chip(name) for name in BUILT_IN]
    before = claim_on(chips)
    monkeypatch.setattr(published, "LITE_SCENE_MS", 300.0)
    monkeypatch.setattr(published, "GAIN_MS", 1.0)
    after = claim_on(chips)
    assert (before.gain_ms.value, after.gain_ms.value) == (30, 1)
    for old, new in zip(before.gains, after.gains, strict=True):
        assert old.model_dump(exclude={"gain_on_paper_ms"}) == new.model_dump(exclude={"gain_on_paper_ms"})
        assert new.gain_on_paper_ms.value == pytest.approx(3 * old.gain_on_paper_ms.value)


def test_the_gain_is_the_sum_of_its_blocks_and_shared_ones_cancel():
    (gain,) = claim_on([load_chip("a1000")]).gains
    assert math.fsum(old - new for old, new in gain.by_block_ms.values()) == pytest.approx(gain.gain_ms.value, rel=1e-3)
    assert gain.by_block_ms["to16"][0] == gain.by_block_ms["to16"][1]
    assert 0 < gain.gain_ms.high - gain.gain_ms.low < gain.scene_ms[0].high - gain.scene_ms[0].low
