import json
from dataclasses import asdict

import numpy as np
import pytest

import harness
from harness.timings import resolver
from targets.calibration.calibrate import calibrate
from targets.calibration.shipped import published
from targets.calibration.timings import Timing
from targets.calibration.validate import validate
from targets.chips.engine import Engine
from targets.chips.store import BUILT_IN, VALIDATION_PATH, load_chip
from targets.cost.evidence import pooled_errors
from targets.cost.inference import price

SHIPPED = {
    (found["chip"], found["unit"], found["runtime"]): found for found in json.loads(VALIDATION_PATH.read_bytes())
}


def error(rows, key="predicted_ms"):
    return np.mean([abs(row[key] / row["measured_ms"] - 1) for row in rows])


@pytest.mark.slow
@pytest.mark.parametrize("name", BUILT_IN)
def test_the_shipped_files_are_what_the_published_timings_give(name):
    chip, timings = published()[name]
    refitted = calibrate(chip, timings, resolver(), pooled_errors(), "published")[0]
    kernels = resolver()(timings[0])
    for unit in chip.units:
        for runtime in chip.units[unit].runtimes:
            old, new = (
                price(kernels, Engine.of(either, unit, runtime=runtime)).estimate() for either in (chip, refitted)
            )
            assert (new.latency_ms, new.high_ms) == pytest.approx((old.latency_ms, old.high_ms), rel=0.01)
    for found in validate(chip, timings, resolver()):
        assert error(asdict(found)["rows"]) == pytest.approx(
            error(SHIPPED[name, found.unit, found.runtime]["rows"]), abs=0.002
        )


@pytest.mark.parametrize(
    ("key", "source", "limit"),
    [
        (("xavier-nx", "gpu", "tensorrt"), "trtutils", 0.07),
        (("orin-nx", "gpu", "tensorrt"), "trtutils", 0.07),
        (("rtx-3080-ti", "gpu", "tensorrt"), "trtutils", 0.07),
        (("rtx-4090", "gpu", "tensorrt"), "", 0.12),
        (("rtx-4090", "gpu", "pytorch-eager"), "", 0.12),
        (("rtx-4090", "gpu", "torch-compile"), "", 0.12),
        (("a1000", "npu", "bsnn"), "", 0.2),
        (("sa8155p", "dsp", "hexagon-nn"), "", 0.2),
    ],
)
def test_held_out_error_is_within_its_limit_and_beats_the_baseline(key, source, limit):
    rows = [row for row in SHIPPED[key]["rows"] if source in row["source"]]
    assert error(rows) < min(limit, error(rows, "baseline_ms"))


def test_nine_in_ten_timings_lie_inside_their_interval():
    assert 0.85 <= np.mean([row["inside_interval"] for found in SHIPPED.values() for row in found["rows"]]) <= 0.97


def test_a_left_out_model_and_its_twins_do_not_reach_their_own_prediction():
    chip, timings = published()["a1000"]
    changed = [
        t.model_copy(update={"latency_ms": 3 * t.latency_ms}) if t.model == "yolov8n-pose" else t for t in timings
    ]
    (before,), (after,) = (validate(chip, rows, resolver()) for rows in (timings, changed))
    same = [old.model for old, new in zip(before.rows, after.rows, strict=True) if old.predicted_ms == new.predicted_ms]
    assert same == ["yolov8n", "yolov8n-seg", "yolov8n-pose"]


def board_from(start, actual, choose):
    """Another chip's real timings play a new board, whose file is the `start` chip's, unedited."""
    rows = [t.model_copy(update={"head": "decoded"}) for t in published()[actual][1] if "trtutils" in t.source]
    six = choose(rows)
    chip, (outcome,) = calibrate(load_chip(start), six, resolver(), pooled_errors())
    others = [t for t in rows if t not in six]
    return outcome, np.mean(
        [abs(price(resolver()(t), Engine.of(chip)).estimate().latency_ms / t.latency_ms - 1) for t in others]
    )


@pytest.mark.parametrize(
    ("start", "actual"), [("xavier-nx", "orin-nx"), ("orin-nx", "xavier-nx"), ("rtx-4090", "rtx-3080-ti")]
)
def test_six_timings_fit_a_new_gpu(start, actual):
    pairs = {(model, side) for model in ("yolov8n", "yolov8m", "yolov9s") for side in (320, 960)}
    outcome, unseen = board_from(start, actual, lambda rows: [t for t in rows if (t.model, t.width) in pairs])
    assert outcome.error_after < outcome.error_before / 3
    assert unseen < 0.1


def test_a_users_fit_is_their_board_and_power_modes_stay_apart(tmp_path):
    lines = ["model,width,height,batch,precision,latency_ms,power_mode,runtime"]
    for model in ("yolov5s", "yolo11n", "yolo11m"):
        for mode in ("20W", "10W"):
            ms = 2 * harness.simulate(model, "xavier-nx", power_mode=mode).latency_ms
            lines.append(f"{model},640,640,1,fp16,{ms},{mode},my-runtime")
    (tmp_path / "t.csv").write_text("\n".join(lines))
    (outcome,) = harness.calibrate(tmp_path / "t.csv", "xavier-nx", board := tmp_path / "board.toml").outcomes
    assert (outcome.error_before, outcome.error_after) == pytest.approx((0.5, 0), abs=0.02)
    for mode, grade in (("20W", "calibrated"), ("10W", "calibrated"), ("15W", "datasheet")):
        found = harness.simulate("yolo11s", board, power_mode=mode)
        assert found.evidence == grade
        assert found.latency_ms == pytest.approx(
            2 * harness.simulate("yolo11s", "xavier-nx", power_mode=mode).latency_ms, rel=0.03
        )
    assert harness.simulate("yolo11s", board, runtime="tensorrt").evidence == "proxy"


def test_one_timing_is_enough_to_fit_but_not_to_validate():
    timing = Timing(model="yolov5s", width=640, height=640, batch=1, precision="int8", latency_ms=9.0)
    _, (outcome,) = calibrate(load_chip("a1000"), [timing], resolver(), pooled_errors())
    assert (outcome.error_after < 0.02, outcome.error_held_out) == (True, None)


def test_the_host_times_itself_once(monkeypatch, tmp_path):
    from harness import host

    monkeypatch.setenv("ORBITBENCH_CACHE", str(tmp_path))
    monkeypatch.setattr(host, "FITTED", {"yolov5n": [(64, 64), (160, 160)], "resnet18": [(64, 64)]})
    first = harness.simulate("yolov5n", "host", size=128)
    monkeypatch.delattr(host, "time_networks")
    assert (first.evidence, harness.simulate("yolov5n", "host", size=128).latency_ms) == (
        "calibrated",
        first.latency_ms,
    )
