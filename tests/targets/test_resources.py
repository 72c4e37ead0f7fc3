"""Watts and megabytes."""

import numpy as np
import pytest

import harness
from harness.advice import advice
from harness.loading import model_of
from targets.calibration.resources import cycles
from targets.calibration.resources.sums import Prior, Sums, check_of
from targets.chips.store import BUILT_IN, load_chip
from targets.cost.ranges import common

BOARD = """
[power_modes.full]
dram_gb_per_s = 10
clock_mhz = { cpu = 1000 }
[power_modes.half]
dram_gb_per_s = 10
clock_mhz = { cpu = 500 }
[units.cpu]
kind = "cpu"
cores = 2
macs_per_cycle = { fp32 = 8 }
vector_bytes_per_cycle = 16
channel_align = 8
cache_kib = 1024
"""
WATTS = "[power]\nidle_w = 2\nworking_w = 1\nunits.cpu = { clock_mhz = 1000, busy_w = 3 }\n"


def on_board(tmp_path, text, **options):
    (tmp_path / "board.toml").write_text(text)
    return harness.simulate("yolov8m", tmp_path / "board.toml", **options)


def test_power_by_hand(tmp_path):
    full, half = (on_board(tmp_path, BOARD + WATTS, power_mode=mode) for mode in ("full", "half"))
    assert (full.idle_w, full.power_w) == pytest.approx((2, 2 + 1 + 2 * 3), rel=0.01)
    assert half.power_w == pytest.approx(3 + 6 * 0.5 * (0.4 + 0.6 * 0.25), rel=0.01)
    assert full.energy_mj == pytest.approx(full.power_w * full.latency_ms)
    assert full.power.basis == "datasheet"


def test_a_label_only_caps_and_without_one_power_is_unknown(tmp_path):
    def labelled(watts):
        return BOARD.replace("[power_modes.half]", f"power_w = {watts}\n[power_modes.half]")

    assert on_board(tmp_path, labelled(100) + WATTS).power_w < 10
    capped = on_board(tmp_path, labelled(5) + WATTS)
    assert capped.power_w == 5 < capped.power_high_w
    rated = on_board(tmp_path, labelled(20))
    assert rated.idle_w < rated.power_w < 20
    assert rated.power_high_w / rated.power_low_w > 2
    unknown = on_board(tmp_path, BOARD).as_json()
    assert [unknown[key] for key in ("power_w", "power_high_w", "idle_w", "energy_mj")] == [None] * 4


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_setting_draws_more_than_idle(name):
    for mode, settings in load_chip(name).power_modes.items():
        for unit in settings.clock_mhz:
            found = harness.simulate("yolov8n", name, unit=unit, power_mode=mode, scene=1500)
            assert found.idle_w < found.power_w <= found.peak_power.value
            assert found.power_low_w < found.power_w < found.power_high_w
            assert found.memory.low < found.memory_mb < found.memory.high


@pytest.mark.parametrize(
    ("model", "chip", "options", "key", "measured"),
    [  # from calibration/resources/data, where the sources are; the path from simulate to them is what is tested
        ("resnet50", "agx-orin", {"precision": "fp16"}, "power", 36.2 / 0.92),
        ("yolo26m", "jetson-nano", {}, "power", 9.17),
        ("yolo26n", "pi-5-hailo-8l", {}, "power", 5.87),
        ("retinanet-resnext50", "rtx-4090", {"precision": "int8"}, "power", 521 * 0.88),
        ("yolov5s", "jetson-nano", {}, "memory", 697),
        ("yolo11n-pose", "rk3588", {"precision": "fp16"}, "memory", 199),
    ],
)
def test_predictions_hold_published_measurements(model, chip, options, key, measured):
    found = getattr(harness.simulate(model, chip, **options), key)
    assert found.low < measured < found.high < 2.5 * measured
    assert found.basis == "calibrated"


def test_less_evidence_never_narrows_the_interval():
    found = [harness.simulate("yolov8n", name).power for name in ("jetson-nano", "orin-nano", "coral", "vck190")]
    assert [each.basis for each in found] == ["calibrated", "proxy", "datasheet", "datasheet"]
    widths = [round(each.value / each.low, 6) for each in found]
    assert widths == sorted(widths)
    assert widths[0] < widths[-1]


def test_a_sum_is_recovered_and_a_row_left_out_is_not_seen():
    amounts = np.random.default_rng(0).uniform(0.1, 4, (30, 2))
    measured = amounts @ [3.0, 0.5]
    measured[0] *= 2
    problem = Sums({at: Prior(1, {at: 2}) for at in (0, 1)}, [dict(enumerate(row)) for row in amounts], measured, 0.01)
    assert list(problem.solve().values()) == pytest.approx([3, 0.5], rel=0.03)
    check = check_of(("power", "", ""), lambda _: ("", ""), range(30), measured, problem.held_out(range(30)))
    assert check.rows[0].predicted == pytest.approx(measured[0] / 2, rel=0.002)
    assert not check.rows[0].inside_interval


def test_the_stored_stage_costs_are_the_fit():
    assert common().stage_cycles == pytest.approx(cycles.fitted(), rel=0.01)


def test_advice_names_what_leaves_the_unit_and_prices_the_swap():
    found = advice(model_of("yolov8n"), "kv260")
    assert [(each.operator, each.count) for each in found.unsupported] == [("Swish", 57)]
    assert (found.swaps[0].partitions, found.partitions > 50) == (1, True)
    assert found.swaps[0].latency_ms < found.latency_ms - found.fallback_ms / 2
    assert "SiLU does not run on the npu" in " ".join(found.lines())
    assert not advice(model_of("yolov8n"), "orin-nx").unsupported
