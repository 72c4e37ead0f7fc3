import math

import numpy as np
import onnx
import pytest

import harness
from harness.loading import model_of
from harness.studies.findings import claim_on
from targets.chips.engine import Engine
from targets.chips.store import BUILT_IN, load_chip, read_chip
from targets.cost.inference import price
from targets.cost.parameters import possibilities_of
from targets.cost.terms import table
from targets.errors import TargetError
from targets.plan import plan
from tests.graphs import Graph, traced
from workloads.papers import published

BY_HAND = """
name = "by-hand"
host = "pi-5"
power_modes.default.clock_mhz.npu = 1000
[units.npu]
kind = "npu"
tops = 2.048
channel_align = 32
cache_kib = 1e9
dram_gb_per_s = 10
operators = ["Conv", "Relu"]
fallback = "cpu"
[units.npu.runtimes.own]
fit = { evidence = "calibrated", origin = "user", timings = 9, settings = ["int8/default"], interval = 0.1, \
gmacs = [0, 9], megapixels = [0, 9], batch = [1, 1] }
parameters = { matrix_efficiency = 0.5, dram_efficiency = 0.8, launch_cycles = 2000, call_us = 40, handover_factor = 1 }
"""


@pytest.fixture
def by_hand(tmp_path):
    (tmp_path / "chip.toml").write_text(BY_HAND)
    return Engine.of(read_chip(tmp_path / "chip.toml"))


def priced(graph, engine, head="decoded"):
    engine = Engine.of(load_chip(engine)) if isinstance(engine, str) else engine
    return price(plan(graph, engine, head), engine)


def one_layer(channels, size_wh=(40, 40)):
    g = Graph(("n", channels, "h", "w"))
    return traced(g.model(g.conv("image", channels, channels)), size_wh)


def network(name, side=640, batch=1):
    return model_of(name).graph((side, side), batch)


def test_one_convolution_by_hand(by_hand):
    graph = one_layer(48)
    compute_ms = graph.macs * (64 / 48) ** 2 / 1024e6 / 0.5
    memory_ms = graph.weights / 10e6 / 0.8
    assert priced(graph, by_hand).main_ms == pytest.approx(0.04 + 0.002 + math.hypot(compute_ms, memory_ms))


def test_an_operator_that_leaves_the_npu_makes_three_partitions_and_two_transfers(by_hand):
    g = Graph()
    graph = traced(g.model(g.conv(g("Tanh", g.conv("image", 3, 32)), 32, 32)))
    found = priced(graph, by_hand)
    assert (found.partitions, found.away.tolist()) == (3, [False, True, False])
    assert found.transfer_ms == pytest.approx(2 * (0.1 + 32 * 64 * 64 * (1 + 4) / 17e6))
    assert priced(graph, "orin-nx").partitions == 1


def test_loading_contexts_is_not_blamed_on_the_fallback():
    whole, split = (priced(network(name), "hailo-8") for name in ("yolov8n", "yolo11n"))
    assert (whole.work.split, split.work.split) == (False, True)
    assert split.transfer_ms < whole.transfer_ms  # its raw head has 11 classes, and not 80
    assert split.loading_ms > 10 * split.transfer_ms


def test_attention_runs_where_its_parts_do():
    g = Graph()
    x = g.conv("image", 3, 8)
    graph = traced(g.model(g.conv(g("Attention", x, x, x), 8, 8), opset=23))
    assert [priced(graph, chip).partitions for chip in ("hailo-8", "kv260")] == [1, 3]


def test_a_new_term_is_one_function(monkeypatch, tmp_path):
    (tmp_path / "chip.toml").write_text(BY_HAND.partition("[units.npu.runtimes")[0])
    before = priced(one_layer(48), Engine.of(read_chip(tmp_path / "chip.toml"))).main_ms
    monkeypatch.setattr(table, "TERMS", [*table.TERMS])
    table.terms_of.cache_clear()

    @table.term("hold", npu=7)
    def waking_ms(work):
        return 1.0

    after = priced(one_layer(48), Engine.of(read_chip(tmp_path / "chip.toml"))).main_ms
    table.terms_of.cache_clear()
    assert after == pytest.approx(before + 7)


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_setting_is_priced_grows_with_the_input_and_stays_near_the_peak(name):
    chip = load_chip(name)
    for mode, unit in [(key, on) for key, found in chip.power_modes.items() for on in found.clock_mhz]:
        for precision in chip.units[unit].macs_per_cycle:
            engine = Engine.of(chip, unit, precision, mode)
            small, large = (priced(network("yolov5m", side), engine).estimate() for side in (320, 2048))
            assert 0 < small.low_ms < small.latency_ms < small.high_ms
            assert large.latency_ms > 3 * small.latency_ms
            peak = engine.unit.macs_per_cycle[precision] * engine.cycles_per_ms * (2.25 if unit == "cpu" else 1)
            assert network("yolov5m", 2048).macs / large.latency_ms < peak, engine.setting  # CPUs may use Winograd


@pytest.mark.parametrize("chip", ["kv260", "rk3588", "sa8155p", "orin-nx"])
def test_fewer_channels_are_not_proportionally_faster(chip):
    ms = {channels: priced(one_layer(channels), chip).main_ms for channels in (32, 61, 64)}
    assert ms[61] > 0.97 * ms[64]  # 9% fewer MACs
    assert ms[64] > ms[32] > 0.25 * ms[64]  # a quarter of the MACs


@pytest.mark.parametrize(
    "slowest_first",
    [
        ["orin-nano:7W", "orin-nano:15W", "orin-nx:MAXN", "orin-nx:Super", "agx-orin:MAXN"],
        ["orin-nx:10W", "orin-nx:15W", "orin-nano:15W", "orin-nano:Super", "orin-nx:Super"],
        ["agx-orin:15W", "agx-orin:30W", "agx-orin:50W", "agx-orin:MAXN"],
        ["jetson-nano:5W", "jetson-nano:10W", "tx2:15W"],
        ["pi-5-hailo-8l:", "hailo-8l:", "hailo-8:"],
        ["zcu102:", "kv260:"],
        ["coral:standard", "coral:maximum"],
    ],
    ids=lambda names: names[0],
)
def test_a_strictly_slower_chip_never_comes_out_faster(slowest_first):
    engines = [Engine.of(load_chip(chip), power_mode=mode) for chip, mode in (n.split(":") for n in slowest_first)]
    for name in ("yolo11n", "yolov5m", "mobilenetv2_100", "resnet50"):
        for graph in (network(name, 64), network(name, 320), network(name, 1280, 4)):
            ms = [priced(graph, engine).estimate().latency_ms for engine in engines]
            assert ms == sorted(ms, reverse=True), (name, graph.size_wh)


def test_one_context_streams_and_several_are_loaded_for_every_batch():
    streamed, loaded = (priced(network(name), "hailo-8", "raw") for name in ("yolov8n", "yolo11n"))
    assert (streamed.work.split, loaded.work.split) == (False, True)
    assert streamed.main_ms > 2 * streamed.period_ms
    eights = [priced(network(name, batch=8), "hailo-8", "raw").period_ms for name in ("yolov8n", "yolo11n")]
    assert eights[0] > 7 * streamed.period_ms
    assert eights[1] < 4 * loaded.period_ms


def test_near_the_limit_of_one_context_the_interval_holds_both_outcomes():
    graph = network("yolov8s-seg")  # the vendor's compiler splits it, though it fits YOLOv8s and its pose variant
    estimate = priced(graph, "hailo-8", "raw").estimate()
    assert "near the limit of one context" in estimate.extrapolates
    assert estimate.high_ms / estimate.low_ms > 4


def test_the_edge_tpus_weights_are_a_cliff():
    fits, spills = (priced(network(name, 224), "coral").main_ms for name in ("googlenet", "resnet18"))
    assert spills > 2 * fits  # with 1.2 times the MACs, but 11.7 MB of weights against 6.6


def test_the_versal_always_runs_six_images():
    one, six, seven = (priced(network("resnet50", 224, batch), "vck190").kernel_ms.sum() for batch in (1, 6, 7))
    assert one == pytest.approx(six)
    assert seven > 1.5 * six


def test_a_set_of_structures_gives_their_weighted_mean_and_a_wider_interval():
    engine = Engine.of(load_chip("a1000"))
    planned, possibilities = plan(network("yolov5s", 2048), engine, "raw"), possibilities_of(engine)
    each = [price(planned, engine, [found]) for found in possibilities]
    together = price(planned, engine)
    assert len(each) > 2
    assert together.main_ms == pytest.approx(np.average([e.main_ms for e in each], weights=together.weights))
    assert together.evidence.interval > each[0].evidence.interval


def test_the_a1000s_input_limit_is_enforced():
    assert harness.simulate("yolov5s", "a1000", size="4096x2400").latency_ms > 0
    with pytest.raises(TargetError, match="at most 4096x2400"):
        harness.simulate("yolov5s", "a1000", size="4096x2432")


@pytest.mark.parametrize(
    ("chip", "options", "grade"),
    [
        ("xavier-nx", {}, "calibrated"),
        ("xavier-nx", {"power_mode": "10 w"}, "proxy"),
        ("xavier-nx", {"precision": "FP32"}, "proxy"),
        ("xavier-nx", {"unit": "cpu"}, "datasheet"),
        ("orin-nano", {}, "proxy"),
        ("sa8155p", {"head": "raw"}, "proxy"),
    ],
)
def test_the_grade_is_per_unit_precision_and_power_mode(chip, options, grade):
    assert harness.simulate("yolov5s", chip, **options).evidence == grade


def test_each_step_from_a_fit_widens_the_interval_a_little():
    def factor(chip, **options):
        found = harness.simulate("yolo11s", chip, **options)
        return found.latency_high_ms / found.latency_ms

    assert factor("orin-nx") < factor("orin-nx", power_mode="10W") < factor("orin-nx", power_mode="10W", batch=4) < 1.5
    assert factor("orin-nx") < factor("orin-nano") < factor("orin-nano", power_mode="7W") < 1.5
    assert factor("xavier-nx") < factor("xavier-nx", power_mode="10W") < 1.5


def test_intervals_widen_outside_the_calibrated_range():
    inside, outside = (harness.simulate("yolo11s", "orin-nx", size=size) for size in (640, 4096))
    assert (inside.extrapolates, bool(outside.extrapolates)) == ((), True)
    assert outside.latency_high_ms / outside.latency_ms > 1.1 * inside.latency_high_ms / inside.latency_ms


def test_no_prediction_depends_on_a_name(tmp_path):
    onnx.save(model_of("yolo11n").proto, tmp_path / "anything.onnx")
    assert (
        harness.simulate(tmp_path / "anything.onnx", "orin-nx").latency_ms
        == harness.simulate("yolo11n", "orin-nx").latency_ms
    )


def test_the_papers_figures_are_shown_beside_the_gain_and_never_scale_it(monkeypatch):
    before = claim_on([load_chip("a1000")])
    monkeypatch.setattr(published, "LITE_SCENE_MS", 300.0)
    monkeypatch.setattr(published, "GAIN_MS", 1.0)
    after = claim_on([load_chip("a1000")])
    assert (before.gain_ms.value, after.gain_ms.value, after.gains) == (30, 1, before.gains)


def test_the_gain_is_the_sum_of_its_blocks_and_its_interval_spans_the_structures():
    (gain,) = claim_on([load_chip("a1000")]).gains
    assert math.fsum(old - new for old, new in gain.by_block_ms.values()) == pytest.approx(gain.gain_ms.value, rel=1e-3)
    assert gain.by_block_ms["to16"][0] == gain.by_block_ms["to16"][1]
    engine = Engine.of(load_chip("a1000"))
    plans = [plan(model_of(name).graph(published.TILE_WH, 2), engine, "raw") for name in ("yolov5s", "yolov5s-lite")]
    likely = [found for found in possibilities_of(engine) if found.weight > 0.05]
    each = [2 * np.subtract(*(price(one, engine, [found]).main_ms for one in plans)) for found in likely]
    assert gain.gain_ms.low < min(each) < max(each) < gain.gain_ms.high
