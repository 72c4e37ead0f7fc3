"""The TVM back end on this machine, against ONNX Runtime."""

import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import harness
from harness.execution import open_runner
from harness.loading import model_of
from targets.backends.board import Board
from targets.backends.tvm_runtime import Compiled
from targets.compiler import build
from targets.compiler.isa import NATIVE, isa_named
from targets.compiler.program import lower
from targets.errors import TargetError
from tests.graphs import Graph, constant_detector, reference, small_detector

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the TVM back end needs Linux")


def pixels(*shape):
    return np.random.default_rng(1).random(shape, np.float32)


def assert_agrees(model, batch, folder):
    runner = Compiled("test", model, folder).runner(2, 1)
    runner.run(batch[::-1] * 9)  # nothing may be left over from an earlier call
    for ours, theirs in zip(runner.run(batch), reference(model, batch), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4 * np.abs(theirs).max())


def one_conv():
    g = Graph()
    return g.model(g.conv("image", 3, 4))


def test_every_kind_of_kernel_agrees_at_awkward_sizes(tmp_path):
    assert_agrees(small_detector(), pixels(2, 3, 44, 60), tmp_path)


def test_odd_convolutions_pools_and_products_agree(tmp_path):
    g = Graph()
    x = g("LeakyRelu", g.conv("image", 3, 32, (1, 3), strides=[2, 1], pads=[0, 2, 0, 0]), alpha=0.1)
    wide = g("HardSwish", g.conv(x, 32, 32, dilations=[2, 2], pads=[2] * 4, group=2))
    valid = g("Clip", g.conv(wide, 32, 19, pads=[0, 1, 0, 0]), 0.0, 6.0)
    gate = g("HardSigmoid", g.conv(g("GlobalAveragePool", valid), 19, 19, (1, 1)))
    pooled = g("AveragePool", g("Mul", valid, gate), kernel_shape=[2, 2], strides=[2, 2])
    tokens = g("Reshape", g("Slice", pooled, [1], [17], [1]), [0, 2, 8, -1])
    attention = g("Softmax", g("Mul", g("MatMul", g("Transpose", tokens, perm=[0, 1, 3, 2]), tokens), 0.3), axis=-1)
    mixed = g("MatMul", tokens, g("Transpose", attention, perm=[0, 1, 3, 2]))
    top = g("Flatten", g("GlobalMaxPool", g("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)))
    dense = g("Tanh", g("Gemm", top, g.rng.normal(0, 0.1, (7, 32)), g.rng.normal(0, 1, 7), transB=1))
    assert_agrees(g.model(mixed, dense, valid), pixels(2, 3, 37, 23), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["yolo11n-p2", "resnet18"])
def test_whole_networks_agree(name, tmp_path):
    from workloads.models.store import runnable

    assert_agrees(runnable(model_of(name)), pixels(1, 3, 96, 160), tmp_path)


@pytest.mark.slow
def test_trained_weights_score_the_same(scenes):
    tvm, ort = (harness.evaluate(scenes, "sample", backend=backend) for backend in ("tvm", "onnxruntime"))
    assert (tvm.map50, tvm.map50_95) == pytest.approx((ort.map50, ort.map50_95), abs=0.001)
    assert (tvm.notes, tvm.map50 > 0.9) == ([], True)


def test_concatenation_is_free_and_buffers_are_reused():
    from workloads.models.store import runnable

    program = lower("m", runnable(model_of("yolov5s")), (640, 640), 1, isa_named(NATIVE))
    moving = [program.kernels.kernels[step.kernel] for step in program.steps if step.kernel >= 0]
    assert not [kernel.name for kernel in moving if kernel.concatenates and not kernel.decoding]
    assert program.arena_bytes < 1.2 * 4 * program.kernels.peak_live_elements


def test_a_graph_that_cannot_be_lowered_runs_on_onnx_runtime_and_says_so(tmp_path):
    model = constant_detector(
        tmp_path / "m.onnx", np.full((1, 6, 84), 0.5) * [[[40]] * 4 + [[1]] * 2], names={0: "a", 1: "b"}
    )
    found = harness.detect(model, np.zeros((64, 64), np.uint8), backend="tvm")
    assert (found.backend, len(found.records())) == ("onnxruntime", 1)
    assert re.search("ONNX Runtime.*ReduceMean", found.notes[0])


def test_compiling_is_chosen_only_where_it_pays(monkeypatch):
    monkeypatch.setattr(Compiled, "load", lambda *_: None)
    chosen = [open_runner(model_of("sample"), "auto", 2, [(608, 608)] * count).backend for count in (4, 4000)]
    assert chosen == ["onnxruntime", "tvm"]


def test_the_cache_survives_concurrent_use_and_damage(tmp_path, monkeypatch):
    program = lower("m", one_conv(), (8, 8), 1, isa_named(NATIVE))
    order = build.order_of(program.isa, program.steps)
    with ThreadPoolExecutor(2) as pool:
        (path,) = set(pool.map(lambda _: build.cached_library(order, tmp_path), range(2)))
    path.write_bytes(path.read_bytes()[:3000])
    assert_agrees(one_conv(), pixels(1, 3, 8, 8), tmp_path)
    monkeypatch.delattr(build, "generate")
    assert [build.cached_library(order, tmp_path)] == list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("fault", "cause"), [("crash", "TVM crashed with signal 11"), ("no linker", "needs cc or gcc or clang")]
)
def test_a_crash_or_a_missing_tool_is_a_message_and_leaves_the_cache_empty(tmp_path, monkeypatch, fault, cause):
    if fault == "crash":
        (tmp_path / "python").write_text("#!/bin/sh\nkill -SEGV $$\n")
        (tmp_path / "python").chmod(0o755)
        monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    else:
        monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("ORBITBENCH_CACHE", str(tmp_path))
    onnx.save(one_conv(), tmp_path / "m.onnx")
    with pytest.raises(TargetError, match=cause):
        harness.measure(tmp_path / "m.onnx", size=32, backend="tvm")
    assert not list((tmp_path / "kernels").iterdir())


@pytest.fixture
def board():
    script = (
        "from targets.compiler.imports import quietly as q; s = q('tvm.rpc').Server('127.0.0.1', 19190, 19290); "
        "print(s.port, flush=True); input(); s.terminate()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        yield f"127.0.0.1:{int(server.stdout.readline())}"
        server.communicate("\n", timeout=30)


@pytest.mark.slow
def test_a_board_is_timed_over_rpc_into_a_table_that_calibrate_reads(board, command):
    batch = pixels(1, 3, 32, 32)
    remote = Board(board, lower("m", one_conv(), (32, 32), 1, isa_named(NATIVE)), batch, 1)
    remote.time(0)
    np.testing.assert_allclose(remote.results()[0], reference(one_conv(), batch)[0], atol=1e-5)
    del remote
    onnx.save(one_conv(), "m.onnx")
    found = command(
        "measure",
        "m.onnx",
        "--size",
        256,
        "--board",
        board,
        "--target",
        "host",
        "--seconds",
        0,
        "--kernels",
        "--out",
        "t.csv",
        "--json",
    ).json
    assert (found["environment"]["board"], found["kernels"][1]["operators"]) == (board, "Conv")
    (fit,) = command("calibrate", "t.csv", "--target", "orin-nx", "--out", "b.toml", "--json").json["fits"]
    assert (fit["unit"], fit["runtime"], fit["timings"]) == ("cpu", "tvm", 1)


def test_a_board_that_does_not_answer_is_named(command):
    onnx.save(one_conv(), "m.onnx")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert (
            address in command("measure", "m.onnx", "--size", 32, "--board", address, "--target", "host", status=2).err
        )
