import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import harness
from harness.loading import model_of
from tests.watching import network_calls
from workloads.errors import WorkloadError
from workloads.imagery.enhance import Enhancement
from workloads.networks.checkpoint import load_checkpoint
from workloads.papers import space_objects
from workloads.training import loop
from workloads.training.run import Run, train

QUICK = ["--profile", "small", "--size", 64, "--epochs", 1, "--set", "images_per_epoch=8", "--set", "batch=4"]


def weights(folder):
    return load_checkpoint(folder / "best.pt").network.state_dict()


def test_a_killed_run_resumes_to_the_same_weights_replay_included(frames, tiny, tmp_path, monkeypatch):
    recipe, real = (
        replace(tiny, replay_tau=0.9, enhancement=Enhancement(True, True, clip_limit=3.0)),
        loop.Trainer.run_epoch,
    )
    whole = train(Run("yolo11n", recipe, tmp_path / "whole"), frames)
    with monkeypatch.context() as patch:
        patch.setattr(
            loop.Trainer, "run_epoch", lambda self, epoch, step: sys.exit() if epoch else real(self, epoch, step)
        )
        with pytest.raises(SystemExit):
            train(Run("yolo11n", recipe, tmp_path / "killed"), frames)
    assert train(Run("yolo11n", recipe, tmp_path / "killed"), frames)["images_seen"] == whole["images_seen"] > 16
    torch.testing.assert_close(weights(tmp_path / "killed"), weights(tmp_path / "whole"), rtol=0, atol=0)
    card = model_of(tmp_path / "whole/model.onnx").card
    assert (card.enhancement, card.fit) == (recipe.enhancement, "resize")
    assert "enhance" in [
        stage.name for stage in harness.simulate(tmp_path / "whole/model.onnx", "a1000", scene=1024).scene.stages
    ]
    with pytest.raises(WorkloadError, match="another epochs"):
        train(Run("yolo11n", replace(recipe, epochs=3), tmp_path / "whole"), frames)


def test_with_no_small_objects_training_is_ordinary_and_says_so(frames, tiny, tmp_path):
    plain = replace(tiny, small_px=1.0)
    summary = train(Run("yolo11n", replace(plain, replay_tau=0.4), tmp_path / "replay"), frames)
    train(Run("yolo11n", plain, tmp_path / "plain"), frames)
    assert "Nothing could be replayed" in summary["notes"][0]
    torch.testing.assert_close(weights(tmp_path / "replay"), weights(tmp_path / "plain"), rtol=0, atol=0)


def test_the_anchor_model_learns(command, scenes):
    command(
        "train",
        "yolov5s-lite",
        "--data",
        scenes,
        "--profile",
        "small",
        "--size",
        96,
        "--epochs",
        1,
        "--set",
        "images_per_epoch=1600",
    )
    assert harness.evaluate(scenes, "runs/yolov5s-lite/model.onnx").map50 > 0.1
    assert Path("runs/yolov5s-lite/curves.png").is_file()
    command(
        "train",
        "yolov5s-lite",
        "--data",
        scenes,
        *QUICK,
        "--set",
        "learning_rate=1e-9",
        "--weights",
        "runs/yolov5s-lite/best.pt",
        "--out",
        "again",
    )
    assert harness.evaluate(scenes, "again/model.onnx").map50 > 0.05


def test_training_downloads_nothing_runs_nothing_and_leaves_the_data_alone(space, tmp_path):
    data = shutil.copytree(space, tmp_path / "data")
    (data / "data.yaml").write_text(
        "train: train/images\nval: valid/images\nnames: [a, b, c]\ndownload: open('ran', 'w')\n"
    )
    before = {path: path.stat().st_mtime_ns for path in data.rglob("*")}
    assert (
        network_calls(tmp_path, ["train", "yolo11n", "--data", data, *QUICK], ["export", "runs/yolo11n/best.pt"]) == []
    )
    assert before == {path: path.stat().st_mtime_ns for path in data.rglob("*")}
    assert not list(tmp_path.rglob("ran"))


def test_two_processes_share_a_run(space, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        "--master-port=29641",
        "-m",
        "harness",
    ]
    options = [
        "train",
        "yolo11n",
        "--data",
        space,
        "--out",
        tmp_path / "run",
        *QUICK,
        "--set",
        "replay_tau=0.9",
        "--json",
    ]
    printed = subprocess.check_output([*launch, *map(str, options)], timeout=240)
    assert json.loads(printed)["runs"][0]["images_seen"] >= 8


def test_the_tiled_paper_is_reproduced_in_one_command(command, space):
    found = command("reproduce", "tiled-targets", "--data", space, *QUICK, "--seeds", 1)
    assert "yolov5s-lite − yolov5s-lite-3" in found.out
    ablation = json.loads(Path("runs/tiled-targets/space/ablation.json").read_bytes())
    assert {(variant["images_seen"], *variant["deployed"]) for variant in ablation["variants"]} == {(8, "fp16", "int8")}
    assert Path("runs/tiled-targets/report/index.html").is_file()


def test_the_space_paper_is_reproduced_in_one_command(command, space, monkeypatch):
    monkeypatch.setitem(space_objects.SWEEPS, "small", space_objects.Sweep((1.0,), 1, 1.0, ""))
    command("reproduce", "space-objects", "--data", space, *QUICK, "--seeds", 1)
    ablation = json.loads(Path("runs/space-objects/space/ablation.json").read_bytes())
    extra = {variant["name"]: variant["extra_samples"] for variant in ablation["variants"]}
    assert (len(extra), extra["baseline"], extra["replay"]) == (7, 0, extra["random-extra"])
    assert extra["replay"] > 0
    assert {variant["subset"] for variant in ablation["variants"]} == {"all", "small"}
    assert Path("runs/space-objects/space/confusion.png").is_file()


def test_a_format_1_checkpoint_still_opens(tmp_path):
    """The saved sample lists each tensor's name and shape, since the weights themselves would be 18 MB."""
    content = json.loads((Path(__file__).parents[1] / "saved/checkpoint-format-1.json").read_bytes())
    content["weights"] = {name: torch.full(shape, 3) for name, shape in content["weights"].items()}
    torch.save(content, tmp_path / "old.pt")
    found = load_checkpoint(tmp_path / "old.pt")
    assert (found.card.name, bool((found.network.head.anchors_px == 3).all())) == ("yolov5s-lite", True)
