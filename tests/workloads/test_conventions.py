"""Model files, `inspect`, and finding how a model is fed."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import harness
from harness.loading import model_of
from tests.graphs import Graph, constant_detector
from tests.workloads.pictures import write_rgb
from workloads.boxes import iou
from workloads.data.load import load_dataset
from workloads.detection.plan import plan_for
from workloads.errors import WorkloadError
from workloads.models.card import ModelCard

ORANGE = np.array([230, 140, 30])
SEEN = {
    "0-1": ORANGE / 255,
    "0-255": ORANGE * 1.0,
    "imagenet": (ORANGE / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225],
    "-1-1": ORANGE / 127.5 - 1,
}
BLACK = np.zeros((64, 64, 3), np.uint8)


def colour_detector(path, colour, **metadata):
    """Finds the 16 px cells of its 64 px input that have these values."""
    g = Graph((1, 3, 64, 64))
    means = g("Conv", "image", np.eye(3)[..., None, None] * np.full((16, 16), 1 / 256), strides=[16, 16])
    errors = g("Div", g("Sub", means, colour.reshape(3, 1, 1)), 0.1 * np.abs(colour).max())
    scores = g("Exp", g("Neg", g("ReduceMean", g("Mul", errors, errors), axes=[1])))
    boxes = np.vstack([np.indices((4, 4))[::-1].reshape(2, 16) * 16 + 8.0, np.full((2, 16), 16)])
    output = g("Concat", boxes[None], g("Reshape", scores, [1, 1, 16]), axis=1)
    onnx.save(g.model(output, names={0: "roof"}, **metadata), path)
    return path


def roofs(folder, side):
    """Scenes of 4 × 4 cells, three of which are orange."""
    (folder / "labels").mkdir(parents=True)
    (folder / "classes.txt").write_text("roof\n")
    for seed in range(4):
        cells = np.zeros((16, 3), np.uint8)
        cells[chosen := np.random.default_rng(seed).choice(16, 3, replace=False)] = ORANGE
        write_rgb(folder / f"images/{seed}.png", cells.reshape(4, 4, 3).repeat(side // 4, 0).repeat(side // 4, 1))
        lines = [f"0 {(cell % 4 + 0.5) / 4} {(cell // 4 + 0.5) / 4} 0.25 0.25\n" for cell in chosen]
        (folder / f"labels/{seed}.txt").write_text("".join(lines))
    return folder


@pytest.mark.parametrize(
    ("pixels", "colour", "side"),
    [("0-1", "rgb", 192), ("0-255", "bgr", 64), ("imagenet", "rgb", 64), ("-1-1", "bgr", 192), ("imagenet", "bgr", 32)],
)
def test_conventions_are_found_from_labelled_scenes(tmp_path, pixels, colour, side):
    model = colour_detector(tmp_path / "m.onnx", SEEN[pixels][:: 1 if colour == "rgb" else -1])
    found = harness.evaluate(roofs(tmp_path / "roofs", side), model, backend="onnxruntime")
    assert found.map50 == 1
    (note,) = [note for note in found.notes if "trials" in note]
    assert colour.upper() in note
    assert ("resized" in note) == (side != 64)


def test_what_is_stated_is_not_tried(tmp_path):
    model, data = colour_detector(tmp_path / "m.onnx", SEEN["0-1"], stride=32), roofs(tmp_path / "roofs", 192)
    assert harness.evaluate(data, model).map50 == 1
    assert harness.evaluate(data, model, harness.Settings(fit="tile")).map50 == 0
    (tmp_path / "m.toml").write_text('onnx = "m.onnx"\nfit = "tile"')
    assert harness.evaluate(data, tmp_path / "m.toml").map50 == 0


def test_inspect_writes_a_model_file_that_needs_no_data(command, tmp_path):
    colour_detector(tmp_path / "m.onnx", SEEN["0-255"][::-1])
    image = roofs(tmp_path / "roofs", 192) / "images/0.png"
    blind = command("detect", "m.onnx", image, "--json").json
    assert (blind["detections"], "Assumed: pixels 0-1, RGB, scenes cut into tiles" in blind["notes"][0]) == ([], True)

    command("inspect", "m.onnx", "--out", "out/m.toml")
    assert model_of("out/m.toml").card.unstated == model_of("m.onnx").card.unstated  # a guess is not written down

    found = command("inspect", "m.onnx", "--data", "roofs", "--out", "out/m.toml", "--json").json
    assert [found[key] for key in ("layout", "pixels", "colour", "fit")] == ["yolov8", "0-255", "bgr", "resize"]
    seeing = command("detect", "out/m.toml", image, "--json").json
    assert (len(seeing["detections"]), seeing["notes"]) == (3, [])
    assert command("simulate", "out/m.toml", "--target", "orin-nx", "--scene", "192", "--json").json["tiles"] == 1

    Path("out/m.toml").write_text(Path("out/m.toml").read_text() + "gsd_m = 0.5\n")
    assert "left alone" in command("inspect", "m.onnx", "--out", "out/m.toml", status=2).err


def test_inspect_says_what_a_chip_lacks(command):
    shown = command("inspect", "yolo11n", "--target", "hailo-8", "--json").json
    assert (shown["layout"], shown["size"], bool(shown["target"])) == (None, [640, 640], True)


@pytest.mark.parametrize(
    "levels",
    [
        "{ mean = [0.485, 0.456, 0.406], std = [0.229, 0.224, 0.225] }",
        "{ mean = [123.675, 116.28, 103.53], std = [58.395, 57.12, 57.375] }",
        '"ImageNet"',
    ],
)
def test_a_mean_and_std_are_read_in_either_unit(tmp_path, levels):
    colour_detector(tmp_path / "m.onnx", SEEN["imagenet"])
    (tmp_path / "m.toml").write_text(f'onnx = "m.onnx"\npixels = {levels}')
    found = harness.detect(tmp_path / "m.toml", BLACK + ORANGE.astype(np.uint8)).records()
    assert [row["score"] for row in found] == [pytest.approx(1)] * 16


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('layout = "yolox"', "must name its network"),
        ('onnx = "other.onnx"', "other.onnx, which is not there"),
        ('onnx = "m.onnx"\nclases = ["a"]', "did you mean classes"),
        ('onnx = "m.onnx"\nlayout = "yolo99"', "choose yolov8"),
        ('onnx = "m.onnx"\nlayout = "detr"', "are not boxes"),
        ('onnx = "m.onnx"\npixels = "0-100"', '"imagenet"'),
        ('onnx = "m.onnx"\npixels = { mean = 0, std = 1 }', "leave the range open"),
        ('onnx = "m.onnx"\npixels = { mean = [1, 2], std = 9 }', "3 bands"),
        ('onnx = "m.onnx"\npixels = { mean = 1, std = 0 }', "greater than 0"),
        ('onnx = "m.onnx"\ngsd_m = true', "gsd_m"),
        ('onnx = "m.onnx"\nclasses = ["a", "b", "c"]', "3 classes"),
        ('onnx = "m.onnx"\ninputs = { size = 1 }', "has no input 'size'"),
        ('onnx = "m.onnx"\nlayout = "absent:decode"', "no absent.py"),
        ('onnx = "m.onnx"\nlayout = "mine:absent"', "no function absent"),
        ('onnx = "m.onnx"\nlayout = "mine:fails"', "mine.py, line 1: IndexError"),
        ('onnx = "m.onnx"\nlayout = "mine:swaps"', "in that order"),
    ],
)
def test_a_bad_model_file_names_its_fault(tmp_path, text, cause):
    colour_detector(tmp_path / "m.onnx", SEEN["0-1"])
    (tmp_path / "mine.py").write_text(
        "def fails(outputs, size): return outputs[9]\ndef swaps(outputs, size): return [[0, 0, 9, 9]], [3], [0.5]"
    )
    (tmp_path / "m.toml").write_text(text)
    with pytest.raises(WorkloadError, match=re.escape(cause)):
        harness.detect(tmp_path / "m.toml", BLACK)


def test_metadata_cannot_name_code(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    ours = json.dumps({"layout": "mine:decode", "decoder": ["mine.py", "raise SystemExit"]})
    model = colour_detector(tmp_path / "m.onnx", SEEN["0-1"], layout="mine:decode", orbitbench=ours)
    assert len(harness.detect(model, BLACK + ORANGE.astype(np.uint8)).records()) == 16


def test_the_digest_follows_every_file_and_no_path(tmp_path):
    def made(folder, gain=1.0, score=0.5, line=""):
        folder.mkdir(exist_ok=True)
        (folder / "weights").unlink(missing_ok=True)
        model = onnx.load(colour_detector(tmp_path / "whole.onnx", gain * SEEN["0-1"]))
        onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
        files = {
            "weights": (tmp_path / "weights").read_bytes(),
            "m.onnx": (tmp_path / "m.onnx").read_bytes(),
            "mine.py": f"def decode(outputs, size): return [[0, 0, 9, 9]], [{score}], [0]".encode(),
            "m.toml": f'onnx = "m.onnx"\nlayout = "mine:decode"\n{line}'.encode(),
        }
        (tmp_path / "weights").unlink()
        for name, content in files.items():
            if not (folder / name).exists() or (folder / name).read_bytes() != content:
                (folder / name).write_bytes(content)
        assert harness.detect(folder / "m.toml", BLACK).records()[0]["score"] == score
        assert {file.name for file in model_of(folder / "m.toml").files} == set(files)
        return model_of(folder / "m.toml").digest

    here = tmp_path / "here"
    assert made(here) == made(tmp_path / "there")
    assert len({made(here), made(here, 2), made(here, 2, 0.75), made(here, 2, 0.75, 'colour = "bgr"')}) == 4


def test_a_scale_travels_in_the_metadata_and_format_1_opens(tmp_path):
    card = ModelCard("m", ("roof",), scale=1 / 3, gsd_m=0.5, usual_wh=(64, 64))
    model = colour_detector(tmp_path / "m.onnx", SEEN["0-1"], orbitbench=card.metadata()["orbitbench"])
    assert (plan_for(model_of(model).card, (192, 192), harness.Settings()).scene_wh, model_of(model).card.gsd_m) == (
        (64, 64),
        0.5,
    )
    assert harness.evaluate(roofs(tmp_path / "roofs", 192), model).map50 == 1
    old = model_of(
        colour_detector(tmp_path / "old.onnx", SEEN["0-1"], orbitbench='{"format": 1, "fit": "resize"}')
    ).card
    assert (old.fit, old.scale, old.unstated) == ("resize", 1, ())


def test_labels_that_count_from_one_are_found_out(tmp_path):
    data = roofs(tmp_path / "roofs", 64)
    for label in (data / "labels").iterdir():
        label.write_text("0 0.5 0.5 0.5 0.5\n")
    (data / "classes.txt").write_text("roof\ntree\n")
    model = constant_detector(tmp_path / "m.onnx", [[16, 16, 48, 48]], [0.9], [1])
    assert harness.evaluate(data, model).map50 == 1


def found_share(model, sample):
    """Of the labelled vehicles. These models learned cars from the side, and give one from above any class."""
    boxes = harness.detect(model, sample.image, harness.Settings(confidence=0.1), backend="onnxruntime").found[0].boxes
    return (iou(sample.boxes.xyxy[:, None], boxes.xyxy[None]).max(1, initial=0) > 0.5).mean()


def test_yolox_finds_vehicles_with_no_model_file(real_data):
    sample = load_dataset(real_data / "aerial-cars/minsk").samples[0]
    assert found_share(real_data / "detectors/yolox_nano.onnx", sample) > 0.3


def test_the_manuals_decode_function_reads_nanodet(real_data, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/models.md").read_text()
    code, settings = re.findall(r"```(?:python|toml)\n(.*?)```", manual, re.DOTALL)[-2:]
    (tmp_path / "nanodet.py").write_text(code)
    (tmp_path / "nanodet.toml").write_text(settings)
    (tmp_path / "nanodet_m_320.onnx").symlink_to(real_data / "detectors/nanodet_m_320.onnx")
    assert found_share(tmp_path / "nanodet.toml", load_dataset(real_data / "aerial-cars/minsk").samples[0]) > 0.3
