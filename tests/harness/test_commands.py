import csv
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from workloads.models.store import SAMPLE_PATH


def test_simulate_prints_the_promised_keys_and_one_screen(command):
    found = command(
        "simulate", "yolov5s-lite", "--target", "a1000", "--scene", "4960x2912", "--size", "2560x1536", "--json"
    ).json
    assert found["latency_low_ms"] < found["network_ms"] < found["latency_ms"] < found["latency_high_ms"]
    assert {"evidence", "macs", "energy_mj", "memory_mb"} < found.keys()
    for scene in ([], ["--scene", 4000, "--instances", 2]):
        text = command("simulate", "yolo11n", "--target", "a1000", *scene).out
        assert "Softmax" in text
        assert len(text.splitlines()) <= 30


def test_the_lists_name_what_is_built_in(command):
    assert [chip["name"] for chip in command("targets", "--json").json["targets"]][-2:] == ["pi-5", "host"]
    assert len(command("models", "--json").json["models"]) == 14


def test_detections_score_the_same_from_every_file_that_we_write(command, scenes):
    direct = command("evaluate", scenes, "--model", "sample", "--tile", 320, "--json").json
    found = command(
        "detect",
        "sample",
        scenes / "images",
        "--tile",
        320,
        "--confidence",
        0.001,
        "--json",
        "--coco",
        "coco.json",
        "--dota",
        "d.zip",
        "--draw",
        "drawn",
    )
    Path("ours.json").write_text(found.out)
    for name in ("ours.json", "coco.json"):
        assert command("evaluate", scenes, "--detections", name, "--json").json["map50_95"] == pytest.approx(
            direct["map50_95"], abs=1e-3
        )
    assert direct["map50"] > 0.9
    with zipfile.ZipFile("d.zip") as archive:
        assert archive.read("Task2_ship.txt").count(b"\n") == sum(
            row["class"] == "ship" for row in found.json["detections"]
        )
    assert len(list(Path("drawn").iterdir())) == 3


def test_data_sets_are_generated_tiled_and_inspected(command):
    command("dataset", "generate", "--out", "a", "--count", 2, "--size", "500x300")
    command("dataset", "tile", "a", "--out", "b", "--tile", 300, "--keep", "paper")
    whole, tiled = (command("dataset", "inspect", name, "--json").json for name in "ab")
    assert (whole["images"], tiled["images"], tiled["usual_size"]) == (2, 4, [300, 300])
    assert tiled["objects"] >= whole["objects"] > 0


def test_measure_adds_rows_that_calibrate_reads(command):
    for size in (64, 128):
        found = command(
            "measure", "yolov5n", "--size", size, "--seconds", 0, "--kernels", "--out", "t.csv", "--json"
        ).json
    assert found["min_ms"] <= found["latency_ms"] <= found["p99_ms"]
    assert "Conv" in {kernel["operators"] for kernel in found["kernels"]}
    rows = list(csv.DictReader(Path("t.csv").read_text().splitlines()))
    assert float(rows[1]["latency_ms"]) == pytest.approx(found["latency_ms"], rel=1e-3)
    with Path("t.csv").open("w", newline="") as file:  # a busy machine's own times fit no chip
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(row | {"latency_ms": ms} for row, ms in zip(rows, (1.5, 3), strict=True))
    assert (
        command("calibrate", "t.csv", "--target", "host", "--out", "mine.toml", "--json").json["fits"][0]["timings"]
        == 2
    )
    assert command("simulate", "yolov5n", "--target", "mine.toml", "--json").json["evidence"] == "calibrated"


def test_validate_reports_both_errors_and_draws_only_when_asked(command):
    (found,) = command("validate", "--target", "a1000", "--json").json["validations"]
    assert not list(Path().iterdir())
    command("validate", "--target", "a1000", "--plot", "plot.svg")
    assert max(found["model_out"], found["family_out"]) < found["flops_plus_constant"] / 2
    assert "left out" in Path("plot.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("simulate yolo11q --target a1000", "yolo11q: no such model"),
        ("simulate junk.onnx --target a1000", "junk.onnx: not an ONNX model"),
        ("simulate half.onnx --target a1000", "half.onnx: not an ONNX model"),
        ("simulate yolo11n --target a2000", "a2000: no such chip"),
        ("simulate yolo11n --target a1000 --size 100", "multiples of 32"),
        ("simulate yolo11n --target a1000 --size big", "WIDTHxHEIGHT"),
        ("simulate yolo11n --target a1000 --precision fp16", "it has int8"),
        ("simulate yolo11n --target a1000 --batch 0", "batch must be"),
        ("simulate yolo11n --target a1000 --scene 2000 --overlap 900", "overlap"),
        ("simulate yolo11n --target a1000 --scene 2000 --instances 0", "instances"),
        ("simulate yolo11n --target a1000 --scene 2000 --objects nan", "objects"),
        ("detect yolo11n a.png", "no trained weights"),
        ("detect sample missing.png", "missing.png: no such image"),
        ("detect sample junk.onnx", "junk.onnx: damaged, cut short, or not an image"),
        ("detect sample a.png --confidence 2", "confidence"),
        ("detect sample a.png --draw a.png", "one of the inputs"),
        ("detect sample a.png --geojson a.json", "no map position"),
        ("detect sample a.png --coco a.png/b.json", "a.png"),
        ("evaluate nowhere --model sample", "nowhere: no such data set"),
        ("evaluate . --model sample", "no YOLO, COCO"),
        ("evaluate SCENES", "either a model or"),
        ("evaluate SCENES --detections junk.onnx", "not valid JSON"),
        ("evaluate SCENES --model sample --precision int4", "no precision 'int4'"),
        ("measure yolo11n --batch 100000", "must hold 1 to"),
        ("measure sample --size 64 --seconds 0 --out junk.onnx", "already exists"),
        ("report --model missing.onnx", "missing.onnx: no such model"),
        ("report --model sample --data nowhere", "no such data set"),
        ("report --model sample --out a.png", "is a file"),
        ("report junk.onnx", "not valid TOML"),
        ("compare junk.onnx junk.onnx", "not valid JSON"),
        ("dataset generate --out .", "not empty"),
        ("compile sample --target a1000 --out out --precision fp16", "no unit with fp16"),
    ],
)
def test_bad_input_is_one_message_and_status_2(command, scenes, line, cause):
    Path("junk.onnx").write_text("not a model")
    Path("half.onnx").write_bytes(SAMPLE_PATH.read_bytes()[:100_000])
    picture = shutil.copy(next((scenes / "images").iterdir()), "a.png")
    before = Path(picture).read_bytes()
    found = command(*(scenes if word == "SCENES" else word for word in line.split()), status=2)
    assert (found.out, len(found.err.splitlines()), Path(picture).read_bytes() == before) == ("", 1, True)
    assert cause in found.err


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import harness.pytest_plugin", "numpy onnx pydantic typer"),
        (
            "import harness; harness.simulate('yolo11n', 'a1000', scene=2000)",
            "cv2 matplotlib onnxruntime scipy torch tvm",
        ),
    ],
)
def test_heavy_libraries_load_only_where_they_are_needed(code, unwanted):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import json, sys; print(json.dumps(list(sys.modules)))"]
    )
    assert set(unwanted.split()).isdisjoint(json.loads(loaded))


def test_every_listed_command_exists_and_a_misspelt_one_is_refused(command):
    names = [line.split()[0] for line in command("--help").out.partition("Commands:")[2].strip().splitlines()]
    assert len(names) == 19
    for name in names:
        assert len(command(name, "--help").out.partition("Options:")[2].strip().splitlines()) > 1, name
    assert "simulate" in command("simulat", status=2).err
