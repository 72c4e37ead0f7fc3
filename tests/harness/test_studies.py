import csv
import json
import os
import shutil
import signal
import sys
from pathlib import Path

import onnx
import pytest
from onnx import helper

import harness
from harness.jobs import outcomes_of
from harness.studies import jobs
from targets.chips.store import BUILT_IN, DATA
from tests.graphs import Graph
from workloads.models.catalog import BUILT_IN as MODELS

EXAMPLES = sorted((Path(__file__).parents[2] / "docs/examples").glob("*.toml"))
SMALL = 'models = ["yolo11n", "yolov5s"]\ntargets = ["a1000", "orin-nx"]\nscene = 2000\ntiles = [640, "1024x512"]\n'


def study(text=SMALL, name="study.toml"):
    Path(name).write_text(text)
    return name


@pytest.fixture
def counted(monkeypatch, tmp_path):
    """The titles of the predictions that really run, in an empty folder with an empty cache."""
    monkeypatch.setenv("ORBITBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    titles, real = [], jobs.PredictJob.__call__
    monkeypatch.setattr(jobs.PredictJob, "__call__", lambda job: titles.append(job.title) or real(job))
    return titles


def test_the_default_report_has_every_model_chip_and_precision(command):
    assert "The paper reports about 30 ms" in command("report").out
    with Path("orbitbench-report/results.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    for model in MODELS:
        own = {
            (row["target"], row["precision"])
            for row in rows
            if row["model"] == model and row["map50_evidence"] == "not measured"
        }
        assert (len(own), {target for target, _ in own}) == (14, set(BUILT_IN))
    assert {row["map50_evidence"] for row in rows} == {"measured", "published", "not measured"}
    text = Path("orbitbench-report/report.md").read_text(encoding="utf-8")
    assert all(
        part in text
        for part in ("within noise", "per millisecond", "Space heritage", "Family out", "Sample detections")
    )


def test_each_latency_is_paired_with_the_score_at_its_precision(command, scenes):
    before = {path: path.stat().st_mtime_ns for path in scenes.rglob("*")}
    found = command("report", "--model", "sample", "--model", "yolo11n", "--data", scenes, "--json").json["candidates"]
    scored = [row for row in found if row["model"] == "sample"]
    assert {row["target"] for row in scored} == set(BUILT_IN)
    assert all(row["accuracy"] is None for row in found if row not in scored)
    int8 = harness.evaluate(scenes, "sample", precision="int8").map50_95
    assert {row["precision"] for row in scored if row["accuracy"]["map50_95"]["value"] == int8} == {"int8"}
    assert before == {path: path.stat().st_mtime_ns for path in scenes.rglob("*")}


@pytest.mark.parametrize(("limit", "status", "answer"), [(5000, 0, "Choose"), (1, 1, "Nothing fits")])
def test_the_status_says_whether_anything_fits(command, limit, status, answer):
    assert answer in command("report", study(f"{SMALL}[budget]\nlatency_ms = {limit}"), status=status).out


def test_the_search_picks_the_best_that_fits_the_memory(counted):
    text = (
        'models = "yolov5s"\ntargets = "rtx-4090"\nprecisions = "fp16"\ntiles = 640\nscene = 4000\nbatches = [1, 8]\n'
    )
    (free,), (tight,) = (
        harness.report(study(text + budget), out=None).candidates for budget in ("", "[budget]\nmemory_mb = 80")
    )
    assert (free.instances, tight.batch, tight.instances, tight.verdict.outcome) == (2, 1, 1, "pass")
    assert free.latency_ms.value < tight.latency_ms.value


def test_a_mission_sets_the_pace(counted):
    results = harness.report(
        study(f"{SMALL}[mission]\naltitude_km = 500\ngsd_m = 1\nswath_km = 10\nduty = 0.1"), out=None
    )
    orbit, first = results.workloads[0].orbit, results.candidates[0]
    assert orbit.scene_interval_ms == pytest.approx(1e3 * 4 / (7.06 * 10), rel=0.01)
    assert (first.verdict.checks[0].limit, first.verdict.checks[0].allowed) == (
        "scene interval",
        orbit.scene_interval_ms,
    )
    assert first.energy_wh_per_orbit.value == pytest.approx(
        18 * first.latency_ms.value / 1e3 * orbit.scenes_per_orbit / 3600
    )


def test_a_rerun_does_only_what_changed(counted):
    shutil.copy(DATA / "orin-nx.toml", "mine.toml")
    text = SMALL.replace('"orin-nx"', '"mine.toml"')
    first = harness.report(study(text), out=None)
    assert (harness.report(study(text), out=None).candidates, len(counted)) == (first.candidates, 8)
    Path("mine.toml").write_text(
        Path("mine.toml").read_text(encoding="utf-8").replace("gpu = 918.0", "gpu = 500.0"), encoding="utf-8"
    )
    harness.report(study(text), out=None)
    assert [title.rpartition(" ")[2] for title in counted[8:]] == ["orin-nx"] * 4


def test_a_killed_run_resumes_and_a_damaged_entry_is_redone(counted, monkeypatch, tmp_path):
    counting = jobs.PredictJob.__call__
    monkeypatch.setattr(jobs.PredictJob, "__call__", lambda job: sys.exit(9) if len(counted) == 5 else counting(job))
    with pytest.raises(SystemExit):
        harness.report(study(), out=None)
    entry = next(path for path in (tmp_path / "cache").rglob("*") if path.is_file())
    entry.write_bytes(entry.read_bytes()[:-20])
    monkeypatch.setattr(jobs.PredictJob, "__call__", counting)
    assert (len(harness.report(study(), out=None).candidates), len(counted)) == (16, 9)


def test_one_failed_job_is_reported_and_the_rest_kept(command):
    g = Graph()
    g.nodes.append(helper.make_node("Mystery", [g.conv("image", 3, 8)], ["out"], "odd", domain="x"))
    onnx.save(g.model("out"), "odd.onnx")
    results = command("report", study(SMALL.replace("yolov5s", "odd.onnx")), "--json", status=1).json
    assert (len(results["candidates"]), len(results["failures"])) == (8, 4)
    assert "Mystery" in results["failures"][0]["message"]


def test_a_failed_write_leaves_the_old_report_whole(command, monkeypatch):
    command("report", "--model", "yolo11n", "--target", "a1000", "--out", "out")
    before = {path: path.read_bytes() for path in Path("out").rglob("*.*")}
    real = Path.write_bytes

    def until_full(path, content):
        if path.name.endswith("index.html"):
            real(path, content[:100])
            raise OSError(28, "No space left on device", str(path))
        return real(path, content)

    monkeypatch.setattr(Path, "write_bytes", until_full)
    assert "No space left" in command("report", "--model", "yolov5s", "--target", "a1000", "--out", "out", status=2).err
    assert before == {path: path.read_bytes() for path in Path("out").rglob("*.*")}


def test_compare_fails_on_a_regression(command):
    harness.report(models=["yolo11n"], targets=["a1000"], out="old")
    slower = json.loads(Path("old/results.json").read_bytes())
    slower["candidates"][0]["latency_ms"]["value"] *= 1.2
    Path("new.json").write_text(json.dumps(slower))
    assert command("compare", "old/results.json", "new.json", "--json", status=1).json["regressions"] == 1
    assert "0 of them regressions" in command("compare", "new.json", "old/results.json").out


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ('precisons = ["int8"]', "precisons: unknown key; did you mean precisions"),
        ("[budget]\nlatency = 5", "budget.latency: unknown key; did you mean latency_ms"),
        ("latency_ms = 5", "did you mean latency_ms under [budget]"),
        ("[budget]\nmap50 = 60", "budget.map50"),
        ("[mission]\naltitude_km = 500", "mission.gsd_m"),
        ('[[workloads]]\nscene = "big"', "workloads[0].scene: a size is"),
        ('power_modes = ["99W"]', "power_modes: no chip has '99W'"),
    ],
)
def test_a_mistake_in_a_study_names_the_key(command, mistake, cause):
    assert cause in command("report", study(SMALL + mistake), status=2).err


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_the_examples_find_something_that_fits(path, tmp_path, scenes):
    shutil.copytree(scenes, tmp_path / "scenes")
    outcomes = {
        candidate.verdict.outcome for candidate in harness.report(shutil.copy(path, tmp_path), out=None).candidates
    }
    assert "pass" in outcomes
    assert len(outcomes) > 1


@pytest.mark.slow
def test_a_cluster_gives_the_local_results_even_when_a_worker_dies(tmp_path, monkeypatch, scenes):
    from distributed import LocalCluster

    marker, path = (
        tmp_path / "died",
        study(f'{SMALL}data = "{scenes}"\nprecisions = "int8"'.replace("yolov5s", "sample"), tmp_path / "s.toml"),
    )

    def dies_once():
        if not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return "survived"

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, worker_dashboard_address=None
    ) as cluster:
        outcomes = dict(outcomes_of([dies_once, lambda: 1 / 0, os.getpid], cluster.scheduler_address))
        monkeypatch.setenv("ORBITBENCH_CACHE", str(tmp_path / "remote"))
        remote = harness.report(path, out=None, scheduler=cluster.scheduler_address)
    assert (outcomes[0], type(outcomes[1]), outcomes[2] != os.getpid()) == ("survived", ZeroDivisionError, True)
    monkeypatch.setenv("ORBITBENCH_CACHE", str(tmp_path / "local"))
    assert remote.model_dump(exclude={"provenance"}) == harness.report(path, out=None).model_dump(
        exclude={"provenance"}
    )
    assert any(candidate.accuracy for candidate in remote.candidates)
