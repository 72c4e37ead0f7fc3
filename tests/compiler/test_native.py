"""The TVM back end as users meet it: choosing it, its cache, its failures, and measuring."""

import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnx
import pytest

import harness
from harness.execution import open_runner, plans_of
from harness.loading import model_of
from targets.backends import onnx_runtime
from targets.backends.board import Board
from targets.backends.converted import in_int8
from targets.backends.runner import Runner
from targets.backends.tvm_runtime import Compiled
from targets.compiler import build
from targets.compiler.isa import NATIVE, isa_named
from targets.compiler.program import lower
from targets.errors import TargetError
from targets.plan import plan
from tests.compiler.networks import pixels, saved
from tests.graphs import Graph, reference

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the TVM back end needs Linux")


def one_conv():
    g = Graph()
    return g.model(g.conv("image", 3, 4))


def lowered(model, size_wh):
    return lower(plans_of(model, plan(model.graph(size_wh), "fp32"))(size_wh, 1), {"cpu": isa_named(NATIVE)})


@pytest.mark.slow
def test_trained_weights_score_the_same_in_fp32_and_as_emulated_in_int8(scenes):
    for precision, tolerance in (("fp32", 0.001), ("int8", 0.005)):
        tvm, ort = (
            harness.evaluate(scenes, "sample", precision=precision, backend=on) for on in ("tvm", "onnxruntime")
        )
        assert tvm.map50 == pytest.approx(ort.map50, abs=tolerance)
        assert (any("ONNX Runtime" in note for note in tvm.notes), tvm.map50 > 0.9) == (False, True)


def test_a_qdq_file_is_compiled_with_its_own_scales(tmp_path):
    g, batch = Graph(), pixels(1, 3, 16, 16)
    floats = g.model(g.conv(g("Relu", g.conv("image", 3, 16)), 16, 8))
    clipping = in_int8("m", floats, [batch / 3], (), on_cpu=True)  # its ranges are too narrow for the batch
    runner = open_runner(saved(clipping, tmp_path), "tvm", 1, [(16, 16)])
    ours, theirs, unclipped = runner.run(batch)[0], reference(clipping, batch)[0], reference(floats, batch)[0]
    assert runner.backend == "tvm"
    assert np.abs(ours - theirs).mean() < 0.05 * np.abs(unclipped - theirs).mean()


def test_a_graph_that_cannot_be_lowered_runs_on_onnx_runtime_and_says_so(tmp_path):
    g = Graph()
    onnx.save(g.model(g("LRN", g.conv("image", 3, 4), size=3)), tmp_path / "m.onnx")
    found = harness.measure(tmp_path / "m.onnx", size=32, backend="tvm", seconds=0)
    assert found.backend == "onnxruntime"
    assert re.search("ONNX Runtime.*LRN", found.notes[0])


@pytest.mark.parametrize(
    ("tiles", "slow", "chosen"), [(4, "", "onnxruntime"), (9000, "tvm", "onnxruntime"), (9000, "onnxruntime", "tvm")]
)
def test_auto_compiles_only_where_it_pays_and_keeps_the_faster(monkeypatch, tmp_path, tiles, slow, chosen):
    idle = Runner(None, None, "", "", "CPU", 1)

    def opener(name):
        return lambda *_: replace(idle, backend=name, run=lambda _: time.sleep(0.1 * (name == slow)))

    monkeypatch.setenv("ORBITBENCH_CACHE", str(tmp_path))
    monkeypatch.setattr(Compiled, "load", lambda *_: slow or pytest.fail("compiled for four tiles"))
    monkeypatch.setattr(Compiled, "runner", opener("tvm"))
    monkeypatch.setattr(onnx_runtime, "open_runner", opener("onnxruntime"))
    assert open_runner(model_of("sample"), "auto", 2, [(608, 608)] * tiles).backend == chosen


def test_the_cache_survives_concurrent_use_and_damage(tmp_path, monkeypatch):
    order, folder = lowered(saved(one_conv(), tmp_path), (8, 8)).order(), tmp_path / "kernels"

    def library(_=None):
        with build.cached_library(order, folder) as path:
            return path

    with ThreadPoolExecutor(2) as pool:
        (path,) = set(pool.map(library, range(2)))
    whole = path.read_bytes()
    path.write_bytes(whole[:3000])
    assert len(library().read_bytes()) == len(whole)
    monkeypatch.delattr(build, "generate")
    assert [library()] == list(folder.iterdir())


def test_tvm_runs_where_the_cache_cannot_be_written(tmp_path, monkeypatch):
    model, batch = saved(one_conv(), tmp_path), pixels(1, 3, 8, 8)
    monkeypatch.setenv("ORBITBENCH_CACHE", str(tmp_path / "m.onnx" / "cache"))
    runner = open_runner(model, "tvm", 1, [(8, 8)])
    np.testing.assert_allclose(runner.run(batch)[0], reference(one_conv(), batch)[0], atol=1e-5)
    assert runner.backend == "tvm"


def test_measure_times_real_integers_and_refuses_an_emulated_half(command, tmp_path):
    g = Graph()
    onnx.save(g.model(g.conv(g("Relu", g.conv("image", 3, 16)), 16, 8)), "m.onnx")
    found = command(
        "measure", "m.onnx", "--size", 32, "--precision", "INT8", "--seconds", 0, "--kernels", "--json"
    ).json
    assert (found["precision"], "QLinearConv" in {kernel["operators"] for kernel in found["kernels"]}) == ("int8", True)
    assert "--provider" in command("measure", "m.onnx", "--size", 32, "--precision", "fp16", status=2).err


def test_a_scene_is_timed_whole_and_its_row_is_the_networks(tmp_path):
    found = harness.measure("sample", size=128, scene="400x300", seconds=0, threads=1, out=tmp_path / "t.csv")
    assert (found.scene_wh, found.tiles > 8, found.latency_ms > found.network_ms) == ((400, 300), True, True)
    assert f",{found.network_ms:.5g}," in (tmp_path / "t.csv").read_text()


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
    assert not list(tmp_path.glob("kernels/*"))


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
def test_a_board_is_timed_over_rpc_into_a_table_that_calibrate_reads(board, command, tmp_path):
    batch = pixels(1, 3, 32, 32)
    remote = Board(board, lowered(saved(one_conv(), tmp_path), (32, 32)), batch, 1)
    remote.time(0)
    np.testing.assert_allclose(remote.results()[0], reference(one_conv(), batch)[0], atol=1e-5)
    del remote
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
    assert (found["environment"]["board"], found["kernels"][0]["operators"]) == (board, "Conv")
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
