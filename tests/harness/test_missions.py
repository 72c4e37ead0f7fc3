import json
import math
import shlex
import subprocess
import tomllib
from pathlib import Path

import onnx
import pytest
import tomli_w

import harness
from harness.studies import scoring
from harness.studies.ledger import Flight
from harness.studies.spec import Study
from reports.record import Budget, Candidate, Figure, Mission
from tests.graphs import Graph
from workloads.data import synthetic
from workloads.data.write import write_dataset
from workloads.models.store import SAMPLE_PATH
from workloads.orbit import Track

CUBESAT = Path(__file__).parents[2] / "docs/examples/cubesat.toml"
MISSION = {"altitude_km": 500, "gsd_m": 4.7, "line_pixels": 4096, "bits_per_pixel": 10, "duty": 0.3}
ORIN = {"models": "yolo11n", "targets": "orin-nx", "units": "gpu", "precisions": "int8", "tiles": 640, "batches": 1}
# At 500 km: 2π√(6871³ / 398,600.44) s, in which 40,030 km of ground pass.
PERIOD_S, LINES_PER_S = 5668.1, 40_030_174 / 5668.1 / 4.7
INTERVAL_S = (4096 - 64) / LINES_PER_S


def exactly(value, high=None):
    return Figure(value=value, low=value, high=high or value, grade="calibrated")


def computer(ms=1000, watts=8, **fields):
    figures = {"latency_ms": ms, "energy_mj": ms * watts, "power_w": 9, "idle_w": 2, "startup_ms": 60_000}
    return Candidate(model="m", target="t", **{name: exactly(value) for name, value in figures.items()} | fields)


def flown(candidate, budget=None, first=None, **keys):
    mission = Mission(**MISSION | {"false_alarms_per_km2": 0.01} | keys)
    flight = Flight(mission, Budget(**budget or {}), (4096, 4096), 0.05 * (4096 * 4.7e-3) ** 2)
    flight.fly(candidate, 64, first)
    flight.send(candidate)
    return candidate


def run(**keys):
    results = harness.report(Study.model_validate(keys), out=None)
    return results, results.workloads[0]


def applied(keys, remedy):
    """The study, with each of the remedy's lines read as TOML."""
    keys = keys | {table: dict(keys[table]) for table in ("mission", "budget") if table in keys}
    for edit in remedy.edits:
        (keys[edit.table] if edit.table else keys).update(tomllib.loads(edit.line))
    return keys


def test_the_period_of_sentinel_2s_orbit():
    """At 786 km it is published as 100.6 minutes."""
    assert Track(786, 10, 29_000, 24).period_s / 60 == pytest.approx(100.6, rel=0.003)


def test_the_ledger_matches_a_hand_calculation():
    budget = {"average_power_w": 3.125, "margin": 0.2}
    found = flown(computer(weight_bytes=2_600_000), budget, upsets_per_bit_day=4e-7)
    busy = 0.3 / INTERVAL_S  # the share of the orbit spent computing, at 1 s a scene
    left_on_w = 8 * busy + 2 * (1 - busy)
    detections = (0.05 + 0.01) * (4096 * 4.7e-3) * (LINES_PER_S * 4.7e-3) * 86_400 * 0.3
    ledger = found.ledger
    assert [
        ledger.lines_per_s.value,
        ledger.buffer_mb.value,
        found.average_power_w.value,
        ledger.switched_off_w.value,
        found.energy_wh_per_orbit.value,
        ledger.greatest_duty,
        found.downlink_gb_per_day.value,
        found.radiator_m2.value,
        ledger.upsets_per_day,
    ] == pytest.approx(
        [
            4032,
            (4096 + LINES_PER_S) * 4096 * 10 / 8e6,
            left_on_w,
            8 * busy + 2 * (0.3 - busy) + 9 * 60 / PERIOD_S,
            left_on_w * PERIOD_S / 3600,
            (2.5 - 2) / (8 - 2) * INTERVAL_S,
            detections * (20 + 64 * 64 * 10 / 8) / 1e9,
            left_on_w / (0.85 * 5.6704e-8 * (293.15**4 - 200**4)),
            8.32,
        ],
        rel=1e-4,
    )


def test_the_worst_case_pays_for_the_screen_and_the_average_for_the_clear_share():
    plain, screened = flown(computer()), flown(computer(), first=computer(100), screen="c", cloud_share=0.6)
    busy = 0.3 * (0.1 + 0.4) / INTERVAL_S
    assert (screened.latency_ms.value, screened.ledger.mean_latency_ms) == pytest.approx((1100, 500))
    assert screened.average_power_w.value == pytest.approx(8 * busy + 2 * (1 - busy), rel=1e-4)
    assert screened.downlink_gb_per_day.value == pytest.approx(0.4 * plain.downlink_gb_per_day.value)


def test_a_computer_that_falls_behind_piles_up_lines_and_never_rests():
    found = flown(computer(ms=10_000), between_passes="off")
    backlog = 0.3 * PERIOD_S * (LINES_PER_S - 4032 / 10)
    assert found.ledger.buffer_mb.value == pytest.approx((4096 + backlog) * 4096 * 10 / 8e6, rel=1e-4)
    assert found.average_power_w.value == pytest.approx(8)


def test_unknown_false_alarms_may_cost_every_pixel():
    downlink = flown(computer(), false_alarms_per_km2=None).downlink_gb_per_day
    assert downlink.high == pytest.approx(LINES_PER_S * 4096 * 10 / 8 * 86_400 * 0.3 / 1e9, rel=1e-4)


def test_a_study_prices_its_screen_on_the_same_chip():
    keys = ORIN | {"power_modes": "15W"}
    (plain,), (screened,) = (
        run(**keys, mission=MISSION | extra)[0].candidates for extra in ({}, {"screen": "resnet18", "cloud_share": 0.9})
    )
    assert screened.latency_ms.value == pytest.approx(plain.latency_ms.value + screened.ledger.screen_ms.value)
    assert plain.ledger.mean_latency_ms * 0.1 < screened.ledger.mean_latency_ms < screened.latency_ms.value


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"models": "sample", "data": True}, "data_gsd_m"),
        ({"models": "sample", "data": True, "data_gsd_m": 10}, "coarser"),
        ({"variants": "airbus-aircraft"}, "data_gsd_m"),
        ({"variants": "airbus-aircraft", "data_gsd_m": 0.5}, "scored at 0.5 m"),
    ],
)
def test_a_score_at_another_resolution_passes_nothing(keys, cause, scenes):
    keys = {key: str(scenes) if value is True else value for key, value in keys.items()}
    results, workload = run(
        **keys, targets="rtx-4090", units="gpu", precisions="fp16", mission=MISSION, budget={"map50": 0}
    )
    assert (workload.decision.outcome, {c.map50 for c in results.candidates}) == ("unknown", {None})
    assert cause in workload.decision.next_steps[0].text


@pytest.mark.parametrize(
    ("keys", "changed"),
    [
        ({"power_modes": "MAXN", "budget": {"power_w": 16}}, {"power_modes"}),
        ({"mission": MISSION | {"duty": 0.1}, "budget": {"average_power_w": 3}}, {"between_passes"}),
        ({"mission": MISSION | {"duty": 1}, "budget": {"average_power_w": 3}}, {"between_passes", "duty"}),
        ({"mission": MISSION | {"gsd_m": 0.2}, "budget": {"power_w": 40}}, {"line_pixels"}),
        ({"models": "yolo11x", "scene": 1200, "budget": {"latency_ms": 60}}, {"models"}),
        ({"scene": 100_000, "power_modes": "15W", "budget": {"power_w": 40}}, {"scene"}),
        ({"budget": {"power_w": 0.5}}, {"power_w"}),
    ],
)
def test_each_remedy_passes_when_it_is_applied(keys, changed):
    keys = ORIN | keys
    decision = run(**keys)[1].decision
    assert decision.outcome != "pass"
    assert changed in [{edit.key for edit in remedy.edits} for remedy in decision.remedies]
    assert {run(**applied(keys, remedy))[1].decision.outcome for remedy in decision.remedies} == {"pass"}


def test_without_a_remedy_each_limit_gets_a_change_that_meets_it():
    budget = {"average_power_w": 2, "downlink_gb_per_day": 0.01, "map50": 0.5}  # with no data, no score can pass
    keys = ORIN | {"mission": MISSION | {"duty": 0.05, "false_alarms_per_km2": 0.01}, "budget": budget}
    decision = run(**keys)[1].decision
    changes = {shortfall.limit: shortfall.change for shortfall in decision.shortfalls}
    assert (decision.remedies, changes.pop("map50"), len(changes)) == ([], "", 2)
    for limit, change in changes.items():
        edit = tomllib.loads(change.rpartition("(")[2].removesuffix(")."))
        candidates = run(**keys | {"mission": keys["mission"] | edit})[0].candidates
        assert any(check.outcome == "pass" for c in candidates for check in c.verdict.checks if check.limit == limit)


def test_an_uncertain_verdict_gives_commands_that_a_shell_reads_rightly(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "-my $(model) 'one'.onnx"
    onnx.save(onnx.load(SAMPLE_PATH), name)
    keys = ORIN | {"models": name, "power_modes": "15W", "scene": 1200}
    limit_ms = run(**keys)[0].candidates[0].latency_ms.value
    decision = run(**keys, budget={"latency_ms": limit_ms})[1].decision
    *timings, calibrating = filter(None, (shlex.split(line, comments=True) for line in decision.next_steps[0].commands))
    assert decision.outcome == "too close"
    assert {tuple(words[1:3]) for words in timings} == {("measure", f"./{name}")}
    assert calibrating[1:7] == ["calibrate", timings[0][-1], "--target", "orin-nx", "--power-mode", "15W"]


def test_a_file_is_judged_at_the_batch_that_it_runs_and_a_remedy_may_export_it_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = onnx.load(SAMPLE_PATH)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    onnx.save(model, "one.onnx")
    keys = ORIN | {"models": "one.onnx", "power_modes": "15W", "scene": 1200, "tiles": 128}
    del keys["batches"]
    own, four = (run(**keys, **given)[0].candidates[0] for given in ({}, {"batches": 4}))
    assert (own.batch, four.batch) == (1, 4)
    remedies = run(**keys, budget={"latency_ms": 1.01 * four.latency_ms.high})[1].decision.remedies
    assert ["batches = 4"] in [[edit.line for edit in remedy.edits] for remedy in remedies]
    (step,) = run(**keys | {"batches": 4}, budget={"latency_ms": four.latency_ms.value})[1].decision.next_steps
    assert step.commands[0] == "# First export the model for batches of 4."
    grouping = {"targets": "vck190", "units": "npu", "power_modes": "all"}
    assert run(**keys | grouping)[0].candidates[0].batch == 4


def test_the_terminal_says_what_would_settle_an_uncertain_verdict(command):
    study = ORIN | {"mission": MISSION | {"objects_per_km2": 0.01}, "budget": {"downlink_gb_per_day": 1}}
    Path("study.toml").write_text(tomli_w.dumps(study))
    assert "`false_alarms_per_km2`" in command("report", "study.toml", status=1).out


def test_the_runs_that_a_study_asks_for_settle_it_and_compare_follows_the_chip(command):
    keys = {"models": "yolov5s", "targets": "hailo-8", "units": "npu", "scene": 1200, "tiles": 640, "batches": 1}
    predicted = run(**keys)[0].candidates[0].latency_ms
    keys["budget"] = {"latency_ms": 0.99 * predicted.high}
    (step,) = harness.report(Study(**keys), out="before").workloads[0].decision.next_steps
    subprocess.run(["sh", "-c", "\n".join(line for line in step.commands if "orbitbench" not in line)], check=True)
    (table,) = Path().glob("timings-*.csv")
    header, *rows = table.read_text().splitlines()
    for index, row in enumerate(rows):
        model, width, height, batch = row.split(",")[:4]
        expected = harness.simulate(model, "hailo-8", size=f"{width}x{height}", batch=int(batch))
        rows[index] += f"{0.7 * expected.latency_ms}"
    table.write_text("\n".join([header, *rows]))
    command(*shlex.split(step.commands[-2])[1:])
    after = harness.report(Study(**keys), targets=["my-board.toml"], out="after")
    changes = {change.quantity: change for change in harness.compare("before/results.json", "after/results.json")}
    assert after.workloads[0].decision.outcome == "pass"
    assert (changes["verdict"].old, changes["latency_ms"].inside_interval is None) == ("too close", False)


def test_a_classifier_of_the_users_own_can_be_the_screen(tmp_path):
    g = Graph()
    g.nodes.append(onnx.helper.make_node("GlobalAveragePool", [g.conv("image", 3, 2)], ["pooled"]))
    g.nodes.append(onnx.helper.make_node("Flatten", ["pooled"], ["cloudy"]))
    onnx.save(g.model("cloudy"), tmp_path / "clouds.onnx")
    results, _ = run(**ORIN, mission=MISSION | {"screen": str(tmp_path / "clouds.onnx"), "cloud_share": 0.6})
    assert all(0 < c.ledger.screen_ms.value < c.latency_ms.value for c in results.candidates)
    assert "clouds.onnx" in [found.name for found in results.inputs]


@pytest.mark.slow
def test_the_cubesat_passes_with_a_fine_camera_and_is_told_what_to_change_with_a_coarse_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ORBITBENCH_CACHE", str(tmp_path / "cache"))
    drawn = synthetic.generate("overhead", 3, (448, 448), 7)
    write_dataset(Path("scenes"), drawn, synthetic.class_names("overhead"))
    keys = tomllib.loads(CUBESAT.read_text(encoding="utf-8")) | {
        "targets": "orin-nano",
        "precisions": "int8",
        "units": "gpu",
    }
    monkeypatch.setattr(scoring.UpsetJob, "__call__", lambda job: exactly(0.02, 0.05).model_dump_json().encode())
    results, fine = run(**keys)
    harmful_per_day = 4e-7 * 8 * results.candidates[0].weight_bytes * 0.05
    assert fine.decision.outcome == "pass"
    assert 1 - math.exp(-harmful_per_day * fine.reload.interval_h.low / 24) == pytest.approx(0.01)
    keys["mission"]["gsd_m"] = 4.7
    results, coarse = run(**keys)
    assert (coarse.decision.outcome, coarse.decision.shortfalls[0].limit) == ("fail", "recall")
    assert {candidate.scale for candidate in results.candidates} == {1, 3.07, 9.4}
    assert [point.accuracy.gsd_m for point in coarse.resolutions] == [0.5, 1, 2, 4.7]
    assert all(size.pixels == pytest.approx(size.metres / 4.7, abs=0.1) for size in coarse.object_sizes)
    assert run(**applied(keys, coarse.decision.remedies[0]))[1].decision.outcome == "pass"


def test_a_designs_scores_count_only_in_their_own_arithmetic_and_at_their_own_threshold(tmp_path):
    score = {"value": 0.8, "low": 0.7, "high": 0.9}
    deployed = {"fp16": dict.fromkeys(("map50", "map50_95", "recall", "false_alarms_per_km2"), score)}
    trained = {
        "name": "n",
        "role": "chosen",
        "member": {"widths": [8, 16, 32], "depths": [1, 1]},
        "tile_wh": [640, 640],
    }
    trained |= {"epochs": 1, "fold_map50": 1, "map50": score, "map50_95": score, "seeds": [], "deployed": deployed}
    design = {"dataset": "d", "gsd_m": 4.7, "class_count": 1, "scene_wh": [640, 640], "objects_per_scene": 1}
    design |= {"chip": dict.fromkeys(("target", "unit", "precision", "power_mode"), ""), "profile": "", "recipe": {}}
    design |= {"aim": "", "met": True, "priced": 1, "training_minutes": 1, "trained": [trained], "map50_gain": score}
    (tmp_path / "design.json").write_text(json.dumps(design))
    keys = {"variants": str(tmp_path / "design.json"), "targets": "rtx-4090", "units": "gpu", "mission": MISSION}
    usual, stricter = (run(**keys, confidence=confidence)[0].candidates for confidence in (0.25, 0.5))
    assert [(c.model, c.precision, c.recall.value) for c in usual if c.accuracy] == [("designed-yolo", "fp16", 0.8)]
    assert [(c.map50.value, c.recall) for c in stricter if c.accuracy] == [(0.8, None)]
