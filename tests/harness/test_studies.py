import json
import os
import shutil
import signal
import sys
import tomllib
from pathlib import Path

import onnx
import pytest
from onnx import helper

import harness
from harness.jobs import outcomes_of
from harness.studies import pricing, scoring
from harness.studies.spec import Study
from targets.chips.store import BUILT_IN, FIRST_SIX, chip_text, load_chip
from tests.graphs import Graph
from workloads.data import synthetic
from workloads.data.write import write_dataset

EXAMPLES = [Path(__file__).parents[2] / f"docs/examples/{name}.toml" for name in ("budget", "mission", "scored")]
SMALL = 'models = ["yolo11n", "yolov5s"]\ntargets = ["a1000", "orin-nx"]\nscene = 2000\ntiles = [640, "1024x512"]\n'
ONE_SCORE = 'models = "sample"\ntargets = "rtx-4090"\nunits = "gpu"\nprecisions = "fp32"\n'


def study(text=SMALL, name="study.toml"):
    Path(name).write_text(text)
    return name


@pytest.fixture
def counted(monkeypatch, tmp_path):
    """The titles of the predictions that really run, in an empty folder with an empty cache."""
    monkeypatch.setenv("ORBITBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    titles, real = [], pricing.PriceJob.__call__
    monkeypatch.setattr(pricing.PriceJob, "__call__", lambda job: titles.append(job.title) or real(job))
    return titles


@pytest.fixture
def scored(monkeypatch, counted):
    """The scoring jobs that really run."""
    jobs, real = [], scoring.ScoreJob.__call__
    monkeypatch.setattr(scoring.ScoreJob, "__call__", lambda job: jobs.append(job) or real(job))
    return jobs


@pytest.fixture(scope="module")
def small_scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "small"
    write_dataset(folder, synthetic.generate("overhead", 2, (256, 256), 7), synthetic.class_names("overhead"))
    return folder


def test_the_default_report_decides_an_example_mission_on_every_chip():
    results = harness.report(out=None)
    example = results.workloads[0]
    assert {candidate.target for candidate in results.of(example)} == set(BUILT_IN)
    assert example.decision.outcome == "pass"
    assert example.decision.counts["fail"] > example.decision.counts["pass"]
    assert all({c.target for c in results.of(paper)} == set(FIRST_SIX) for paper in results.workloads[1:])


def test_each_arithmetic_is_scored_once_for_all_chips_that_share_it(scored, small_scenes):
    text = f'models = ["sample", "yolo11n"]\ndata = "{small_scenes}"\ntargets = ["a1000", "orin-nx", "kv260"]\n'
    found = harness.report(study(text + 'precisions = ["int8", "fp32"]'), out=None).candidates
    assert all((c.accuracy is None) == (c.model == "yolo11n") for c in found)
    int8 = {c.target: c.accuracy for c in found if c.accuracy and c.precision == "int8"}
    assert int8["a1000"] == int8["orin-nx"] != int8["kv260"]
    assert int8["kv260"].map50_95.value == harness.evaluate(small_scenes, "sample", target="kv260").map50_95
    assert len(scored) == 3


def test_a_resized_scene_is_scored_at_the_scale_that_is_priced(small_scenes):
    text = f'{ONE_SCORE}data = "{small_scenes}"\nfit = "resize"\ntiles = 256'
    same, larger = (
        harness.report(Study(**tomllib.loads(text), scene=side), out=None).candidates[0] for side in (256, 2048)
    )
    assert larger.map50.value < 0.1 < 0.7 < same.map50.value


def test_a_score_is_of_the_bytes_that_its_key_names(scored, small_scenes, monkeypatch, command):
    image = next(Path(shutil.copytree(small_scenes, "data")).rglob("images/**/*.*"))
    text, own, counting = ONE_SCORE + 'data = "data"', image.read_bytes(), scoring.ScoreJob.__call__

    def swapped(job):
        shutil.copy(max(image.parent.iterdir(), key=lambda other: other != image), image)
        try:
            return counting(job)
        finally:
            image.write_bytes(own)

    monkeypatch.setattr(scoring.ScoreJob, "__call__", swapped)
    assert "changed while it was in use" in harness.report(study(text), out=None).failures[0].message
    monkeypatch.setattr(scoring.ScoreJob, "__call__", counting)
    for out in ("old", "again"):
        assert harness.report(study(text), out=out).candidates[0].map50.value > 0.7
    assert len(scored) == 2
    monkeypatch.setattr(scoring, "library_versions", lambda: ["onnxruntime 99"])
    harness.report(study(text), out=None)
    assert len(scored) == 3
    label = next(Path("data").rglob("labels/**/*.txt"))
    label.write_text("".join(label.read_text().splitlines(True)[1:]))
    harness.report(study(text), out="new")
    assert "other data" in command("compare", "old/results.json", "new/results.json", status=1).out


def test_pictures_are_made_only_when_asked_for_and_never_cached(command, counted, small_scenes, tmp_path):
    path = study(f'{ONE_SCORE}data = "{small_scenes}"')
    assert command("report", path, "--json").json["pictures"] == []
    (picture,) = command("report", path, "--pictures", "--json").json["pictures"]
    entries = [entry.read_bytes() for entry in (tmp_path / "cache").rglob("*") if entry.is_file()]
    assert entries
    assert all(picture["jpeg_base64"][:200].encode() not in entry for entry in entries)


def test_a_budget_searches_every_unit_and_mode_unless_some_are_named():
    def settings(**keys):
        found = harness.report(Study(models="yolo11n", targets="orin-nx", scene=640, **keys), out=None).candidates
        return {c.unit for c in found}, {c.power_mode for c in found}

    chip = load_chip("orin-nx")
    assert settings() == ({"gpu"}, {next(iter(chip.power_modes))})
    assert settings(budget={"latency_ms": 1e4}) == (set(chip.units), set(chip.power_modes))
    assert settings(budget={"latency_ms": 1e4}, units="DLA", power_modes="10w") == ({"dla"}, {"10W"})


@pytest.mark.parametrize(("limit", "status", "answer"), [(5000, 0, "Choose"), (1, 1, "Nothing")])
def test_the_status_says_whether_anything_fits(command, limit, status, answer):
    assert answer in command("report", study(f"{SMALL}batches = 1\n[budget]\nlatency_ms = {limit}"), status=status).out


def test_the_search_picks_the_best_that_fits_the_memory():
    def best(**keys):
        keys |= {"targets": "rtx-4090", "units": "gpu", "precisions": "fp16", "tiles": 640, "batches": [1, 8]}
        return harness.report(Study(models="yolov5s", scene=4000, **keys), out=None).candidates[0]

    free = best()
    tight = best(budget={"memory_mb": 0.99 * free.memory_mb.high})
    assert (tight.batch * tight.instances < free.batch * free.instances, tight.verdict.outcome) == (True, "pass")
    assert free.latency_ms.value < tight.latency_ms.value


def test_a_rerun_does_only_what_changed(counted):
    Path("mine.toml").write_text(chip_text(load_chip("orin-nx")), encoding="utf-8")
    text = SMALL.replace('"orin-nx"', '"mine.toml"')
    first = harness.report(study(text), out=None)
    assert (harness.report(study(text), out=None).candidates, len(counted)) == (first.candidates, 8)
    Path("mine.toml").write_text(
        Path("mine.toml").read_text(encoding="utf-8").replace("918.0", "500.0"), encoding="utf-8"
    )
    harness.report(study(text), out=None)
    assert [title.rpartition(" ")[2] for title in counted[8:]] == ["orin-nx"] * 4


def test_a_killed_run_resumes_and_a_damaged_entry_is_redone(counted, monkeypatch, tmp_path):
    counting = pricing.PriceJob.__call__
    monkeypatch.setattr(pricing.PriceJob, "__call__", lambda job: sys.exit(9) if len(counted) == 5 else counting(job))
    with pytest.raises(SystemExit):
        harness.report(study(), out=None)
    entry = next(path for path in (tmp_path / "cache").rglob("*") if path.is_file())
    entry.write_bytes(entry.read_bytes()[:-20])
    monkeypatch.setattr(pricing.PriceJob, "__call__", counting)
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
        ("[budget]\nlatency_ms = true", "budget.latency_ms: should be a number, not true"),
        ("[budget]\nlatency_ms = 1e-320", "budget.latency_ms"),
        ("[mission]\naltitude_km = 1e200\ngsd_m = 1\nswath_km = 1", "mission.altitude_km"),
        ("[mission]\naltitude_km = 500\ngsd_m = 1", "either line_pixels or swath_km"),
        ('power_modes = ["1.5W"]', "no chip has '1.5W'"),
        ('power_modes = ["99W"]', "power_modes: no chip has '99W'"),
    ],
)
def test_a_mistake_in_a_study_names_the_key(command, mistake, cause):
    assert cause in command("report", study(SMALL + mistake), status=2).err


@pytest.mark.slow
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_the_examples_find_something_that_fits(path, tmp_path, scenes):
    shutil.copytree(scenes, tmp_path / "scenes")
    found = harness.report(shutil.copy(path, tmp_path), targets=["xavier-nx", "orin-nx"], out=None).candidates
    outcomes = {candidate.verdict.outcome for candidate in found}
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


def test_compare_holds_a_measured_scene_against_its_prediction(command):
    work = ("yolov5n", "--size", 64, "--scene", 100, "--precision", "fp32", "--json")
    predicted, measured = command("simulate", *work, "--target", "pi-5"), command("measure", *work, "--seconds", 0)
    for name, share in (("inside.json", 1), ("slow.json", 50)):
        Path(name).write_text(json.dumps(measured.json | {"latency_ms": share * predicted.json["latency_ms"]}))
    Path("predicted.json").write_text(predicted.out)
    assert "1 of 1 fell inside" in command("compare", "predicted.json", "inside.json").out
    assert "outside the interval" in command("compare", "predicted.json", "slow.json", status=1).out
