import json
from dataclasses import asdict, replace

import numpy as np
import pytest

import harness
from harness.studies.findings import shipped_errors
from harness.timings import resolver
from targets.calibration.calibrate import calibrate, fitted_runtime, with_runtimes
from targets.calibration.fit import Problem
from targets.calibration.group import Group
from targets.calibration.observations import Published
from targets.calibration.shipped import groups, observed, published
from targets.calibration.steps import check_steps, trials
from targets.calibration.timings import Timing
from targets.calibration.validate import validations
from targets.chips.engine import Engine
from targets.chips.store import BUILT_IN, VALIDATION_PATH, load_chip
from targets.cost.evidence import pooled_errors
from targets.cost.inference import price
from targets.plan import plan
from workloads.papers import published as paper

SHIPPED = {
    (found["chip"], found["unit"], found["runtime"]): found for found in json.loads(VALIDATION_PATH.read_bytes())
}


def group_of(chip, wanted=lambda timing: True):
    return Group(observed([t for t in published() if t.chip == chip and wanted(t)], resolver()), from_priors=True)


def predicted(timing, chip):
    engine = Engine.of(chip, timing.unit, timing.precision, timing.power_mode, timing.runtime)
    return price(plan(resolver()(timing), engine, "raw" if timing.head == "raw" else "decoded"), engine).estimate()


@pytest.mark.slow
def test_the_shipped_files_are_what_the_published_timings_give():
    for group in groups(resolver()):
        for found in group.observations[::9]:
            refitted = price(found.plan, found.engine, group.whole.possibilities)
            assert refitted.main_ms == pytest.approx(price(found.plan, found.engine).main_ms, rel=0.01)
        for found in map(asdict, validations(group, pooled_errors())):
            stored = SHIPPED[found["chip"], found["unit"], found["runtime"]]
            assert found["model_out"] == pytest.approx(stored["model_out"], abs=0.003)


LIMITS = {"agx-orin": 0.06, "orin-nx": 0.06, "rtx-3080-ti": 0.06, "xavier-nx": 0.08, "myriad-x": 0.2, "coral": 0.25}
LIMITS |= dict.fromkeys(["jetson-nano", "tx2", "pi-5", "kv260", "zcu102", "rtx-4090", "sa8155p"], 0.12)


@pytest.mark.parametrize("name", LIMITS)
def test_the_usual_units_error_is_within_its_limit_and_half_the_baselines(name):
    engine = Engine.of(load_chip(name))
    found = SHIPPED[name, engine.unit_name, engine.runtime_name]
    assert found["model_out"] < min(LIMITS[name], found["flops_plus_constant"] / 2)


def test_no_fit_that_loses_to_its_baseline_ships():
    for chip in map(load_chip, BUILT_IN):
        for unit, name, runtime in ((u, *item) for u in chip.units for item in chip.units[u].runtimes.items()):
            if runtime.fit and not runtime.fit.sibling and not (chip.host and unit == "cpu"):
                found = SHIPPED[chip.name, unit, name]
                assert found["model_out"] < (found["flops_plus_constant"] or 1), (chip.name, unit, name)


def test_nine_in_ten_unseen_timings_lie_inside_the_interval_that_a_user_is_shown():
    """Each chip is refitted without a third of its models, which then go through `price` like anyone's."""
    reach = []
    for name in ("rk3588", "tx2"):
        rows = group_of(name, lambda timing: timing.scope == "latency").observations
        twins, engine = sorted({found.twin for found in rows}), rows[0].engine
        for unseen in (twins[0::3], twins[1::3], twins[2::3]):
            seen = Group([found for found in rows if found.twin not in unseen], from_priors=True)
            runtime = fitted_runtime(seen, engine.chip, pooled_errors(), "published")
            chip = with_runtimes(engine.chip, engine.unit_name, {engine.runtime_name: runtime})
            for timing in (found.timing for found in rows if found.twin in unseen):
                told = predicted(timing, chip)
                reach.append(abs(np.log(timing.latency_ms / told.latency_ms)) / np.log(told.high_ms / told.latency_ms))
    assert np.mean(np.array(reach) <= 1) > 0.82
    assert np.mean(np.array(reach) <= 0.4) < 0.82  # so they are not needlessly wide


def test_the_fits_slopes_are_its_derivatives_and_its_value_is_the_price():
    group = group_of("coral")
    problem = Problem(group.observations, group.starts[0], False)
    logs = np.zeros(len(problem._whiten))
    by_price = [o.timed_ms(price(o.plan, o.engine, group.starts[:1])) + o.extras_ms.sum() for o in group.observations]
    assert problem._predict(logs)[0] == pytest.approx(by_price)
    logs += np.random.default_rng(0).normal(0, 0.3, len(logs))
    ms, slopes = problem._predict(logs)
    for index, step in enumerate(np.eye(len(logs))[: slopes.shape[1]] * 1e-6):
        assert (problem._predict(logs + step)[0] - ms) / 1e-6 == pytest.approx(slopes[:, index], abs=1e-3)


def test_a_left_out_model_and_its_twins_do_not_reach_their_own_prediction():
    before = group_of("rk3588")
    tripled = [
        replace(o, timing=o.timing.model_copy(update={"latency_ms": 3 * o.timing.latency_ms}))
        if o.timing.model == "yolov8n-pose"
        else o
        for o in before.observations
    ]
    moved = np.abs(Group(tripled, from_priors=True).model_out.plain_ms / before.model_out.plain_ms - 1)
    is_twin = np.array([found.twin == "yolov8n" for found in tripled])
    assert is_twin.sum() == 4
    assert moved[is_twin].max() < 0.002 < np.median(moved[~is_twin])


def test_the_papers_timing_is_not_in_the_a1000s_fit():
    """The vendor's timings alone give the shipped fit, and the paper's would have moved it."""
    width, height = paper.TILE_WH
    theirs = Published(
        **{"chip": "a1000", "model": "yolov5s-lite", "precision": "int8", "head": "raw", "batch": paper.BATCH},
        **{"width": width, "height": height, "latency_ms": paper.LITE_SCENE_MS / 4},
        source=(vendors := group_of("a1000", lambda t: "sesamex" in t.source)).observations[0].timing.source,
    )
    (found,) = observed([theirs], resolver())
    leaked = Group([*vendors.observations, found], from_priors=True)
    clean_ms, leaked_ms = (price(found.plan, found.engine, g.whole.possibilities).main_ms for g in (vendors, leaked))
    assert clean_ms == pytest.approx(price(found.plan, found.engine).main_ms, rel=0.005)
    assert leaked_ms != pytest.approx(clean_ms, rel=0.05)


def test_a_whole_chip_left_out_lies_inside_its_siblings_intervals():
    small = [
        group_of(name, lambda t: t.unit == "gpu" and t.runtime != "onnxruntime") for name in ("jetson-nano", "tx2")
    ]
    pooled = replace(pooled_errors(), steps={"gpu": pooled_errors().steps["gpu"]})
    (check,) = check_steps(list(trials(small, [])), pooled)
    assert (check.step, check.timings) == ("sibling", 33)
    assert check.inside_interval > 0.75


def board_from(start, actual, choose):
    """Another chip's real timings play a new board, whose file is the `start` chip's, unedited."""
    rows = [t for t in published() if t.chip == actual and "trtutils" in t.source and t.width in (320, 640, 960)]
    rows = [t.model_copy(update={"head": "decoded"}) for t in rows]
    chosen = [t for t in rows if choose(t)]
    chip, (outcome,) = calibrate(load_chip(start), chosen, resolver(), pooled_errors())
    return outcome, [(predicted(t, chip), t.latency_ms) for t in rows if t not in chosen]


BOARDS = [("xavier-nx", "orin-nx"), ("orin-nx", "xavier-nx"), ("rtx-4090", "rtx-3080-ti")]


@pytest.mark.parametrize(("start", "actual"), BOARDS)
def test_six_timings_fit_a_new_gpu(start, actual):
    outcome, rest = board_from(start, actual, lambda t: t.model in ("yolov8n", "yolov8m", "yolov9s") and t.width != 640)
    assert outcome.error_after < outcome.error_before / 3
    assert np.mean([abs(told.latency_ms / ms - 1) for told, ms in rest]) < 0.12


@pytest.mark.parametrize("models", [["yolov8m"], ["yolov8n", "yolox_s", "yolov9s"]])
def test_with_one_to_three_timings_the_interval_still_holds_the_rest(models):
    rests = [board_from(*board, lambda t: t.model in models and t.width == 640)[1] for board in BOARDS]
    assert np.mean([told.low_ms <= ms <= told.high_ms for rest in rests for told, ms in rest]) > 0.85


def test_a_users_chip_has_a_row_in_the_table_of_errors_fitted_or_not(tmp_path):
    (tmp_path / "bare.toml").write_text(
        'host = "pi-5"\npower_modes.on.clock_mhz.npu = 800\nunits.npu = { kind = "npu", tops = 4 }'
    )
    (tmp_path / "kin.toml").write_text('name = "orin-nx"\nbased_on = "orin-nx"')
    rows = [t for t in published() if t.chip == "tx2"]
    own = calibrate(load_chip("tx2"), rows, resolver(), pooled_errors())[0]
    bare, kin, fitted = shipped_errors([*(load_chip(str(tmp_path / f"{n}.toml")) for n in ("bare", "kin")), own])
    assert (bare.chip, bare.model_out, "Not fitted" in bare.note) == ("bare", None, True)
    assert (kin.model_out, "fit of orin-nx" in kin.note) == (None, True)
    assert (fitted.timings, fitted.model_out) == (len(rows), own.units["gpu"].runtimes["tensorrt"].fit.mean_error)


def test_a_users_fit_is_their_board_and_power_modes_stay_apart(tmp_path):
    lines = ["model,width,height,batch,precision,latency_ms,power_mode,runtime"]
    for model in ("yolov5s", "yolo11n", "yolo11m"):
        for mode in ("20W", "10W"):
            ms = 2 * harness.simulate(model, "xavier-nx", power_mode=mode).latency_ms
            lines.append(f"{model},640,640,1,fp16,{ms},{mode},my-runtime")
    (tmp_path / "t.csv").write_text("\n".join(lines))
    (outcome,) = harness.calibrate(tmp_path / "t.csv", "xavier-nx", board := tmp_path / "board.toml").outcomes
    assert (outcome.error_before, outcome.error_after) == pytest.approx((0.5, 0), abs=0.02)
    for mode, grade in (("20W", "calibrated"), ("10W", "calibrated"), ("15W", "proxy")):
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
