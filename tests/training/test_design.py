import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import harness
from harness.chips import chip_of
from harness.design_pricing import Pricing
from harness.loading import model_of
from targets.chips.engine import Engine
from workloads.design import choice
from workloads.design import space as family
from workloads.models.family import Member, card_of
from workloads.networks.build import build
from workloads.networks.checkpoint import load_checkpoint
from workloads.networks.export import to_onnx
from workloads.training import loop
from workloads.training.distil import Teacher
from workloads.training.recipe import SEARCH_SMALL
from workloads.training.run import Run, train

PLAIN = Member((8, 16, 32, 64), (0, 1, 2), (4, 8), stem="patch", block="plain", activation="relu", scale=0.5)
QUICK = ["--profile", "small", "--size", 64, "--epochs", 2, "--set", "images_per_epoch=8"]


@pytest.mark.parametrize("member", [PLAIN, Member((8, 8, 16, 32, 64), (1, 0, 1, 1), (16, 32), stem="3x3")])
def test_a_member_is_priced_as_its_export_is(member, tmp_path):
    card = card_of(member, ("a", "b"), (640, 640))
    (tmp_path / "m.onnx").write_bytes(to_onnx(build(member, 2), card).SerializeToString())
    outlined = Pricing(Engine.of(chip_of("a1000")), (640, 640), 200, 2).predict(member, card.usual_wh)
    exported = harness.simulate(tmp_path / "m.onnx", "a1000", scene=640)
    assert (outlined.macs, outlined.latency_ms) == (exported.macs, pytest.approx(exported.latency_ms, rel=1e-3))


def test_a_pause_changes_nothing(frames, tmp_path):
    recipe = replace(SEARCH_SMALL, size_px=64, epochs=2, images_per_epoch=8, check_every_epochs=1)
    whole, paused = (Run(PLAIN, recipe, tmp_path / name) for name in ("whole", "paused"))
    train(whole, frames)
    assert len(train(paused, frames, 1)["history"]) == 1
    assert len(train(paused, frames)["history"]) == 2
    first, second = (load_checkpoint(run.folder / "best.pt").network.state_dict() for run in (whole, paused))
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_a_student_is_drawn_to_its_teachers_objectness():
    torch.manual_seed(0)
    student, teacher = build(PLAIN, 1), build(replace(PLAIN, heads=(8,), scale=1.0), 1)
    pixels = torch.rand(2, 3, 64, 64)
    for bias, direction in ((20.0, -1), (-20.0, 1)):
        teacher.head.convs[0].bias.data[:] = bias
        maps = student(pixels)
        slopes = torch.autograd.grad(Teacher(teacher, student).loss(pixels, maps), maps)
        assert direction * sum(slope[..., 4].sum() for slope in slopes) > 0


def test_a_killed_design_resumes_and_its_model_takes_the_original_scenes(command, space, monkeypatch):
    monkeypatch.setitem(choice.EFFORTS, "small", choice.Effort(((2, 2), (1, 4)), 0.25))
    for name, value in {"SCALES": (0.75,), "_WIDTHS_AT_8": (24, 64), "_DEPTHS": ((0, 1, 1, 1),)}.items():
        monkeypatch.setattr(family, name, value)
    line = ["design", "--data", space, "--target", "kv260", "--out", "out", "--seeds", 1, *QUICK, "--json"]
    epochs, real = [], loop.Trainer.run_epoch

    def run_epoch(self, epoch, on_step):
        epochs.append(epoch)
        return sys.exit(9) if len(epochs) == 4 else real(self, epoch, on_step)

    monkeypatch.setattr(loop.Trainer, "run_epoch", run_epoch)
    command(*line, status=9)
    printed = command(*line)
    found = json.loads(printed.out)
    assert len(epochs) == 1 + sum(row["epochs"] for row in found["rows"])  # only the killed one was repeated
    assert [row["role"] for row in found["rows"]] == ["chosen", "baseline", "paper", "candidate"]
    assert [row["fallback_kernels"] > 0 for row in found["rows"]] == [False, True, True, False]
    assert "min of training left" in printed.err
    assert "yolov5s-lite" in Path("out/report/index.html").read_text("utf-8")
    assert model_of("out/model.onnx").card.scale == 0.75
    assert harness.detect("out/model.onnx", next(space.rglob("*.png"))).found[0].plan.scene_wh == (72, 72)

    command("train", "out/network.toml", "--data", space, *QUICK, "--gsd", 0.5, "--at-gsd", 1)
    assert model_of("runs/network/model.onnx").card.gsd_m == 1
    Path("out/model.onnx").write_text("mine")
    assert "left alone" in command(*line, status=2).err
