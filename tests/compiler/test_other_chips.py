"""Bundles for other chips, run under qemu, PoCL or a stand-in for CUDA's threads, against ONNX Runtime."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import harness
from harness import compilation
from harness.emulation import calibration_tiles
from harness.loading import model_of
from targets.chips.engine import Engine
from targets.chips.store import load_chip
from targets.compiler.inner_loops import inner_loop, macs_per_cycle
from targets.compiler.isa import isa_named
from tests.compiler.networks import assert_agree, integer_network, pixels, plan_and_answers, saved, tool
from tests.graphs import Graph, reference, small_detector
from workloads.data.load import load_dataset
from workloads.detection.pipeline import Detector
from workloads.imagery.scene import ArrayScene

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent
BATCH = pixels(1, 3, 24, 28)


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    """Calibrated on BATCH itself, so that the emulation has the same scales."""
    monkeypatch.setattr(compilation, "_calibration", lambda model, *_: (model, [BATCH]))

    def compile_(proto, chip, unit, precision):
        onnx.save(proto, path := tmp_path / "m.onnx")
        manifest = harness.compile_kernels(
            path, chip, tmp_path, size=BATCH.shape[:1:-1], unit=unit, precision=precision
        )
        return manifest["units"][0], tmp_path / f"{unit}-{precision}"

    return compile_


def by_example(entry, stem, batch, commands):
    """Each partition, by the command that runs its unit's example."""
    batch.tofile(image := stem.with_suffix(".image"))
    files = [stem.with_suffix(".constants"), image, outputs := stem.with_suffix(".outputs")]
    for index, partition in enumerate(entry["partitions"]):
        shared = [str(index), stem.with_suffix(".shared")] * (len(entry["partitions"]) > 1)
        subprocess.run([*commands[partition["unit"]], *files, *shared], check=True, timeout=600)
    shapes = [found["shape"] for found in entry["results"]]
    parts = np.split(np.fromfile(outputs, np.float32), np.cumsum([np.prod(shape) for shape in shapes])[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def under_qemu(entry, stem, batch):
    commands = {}
    for unit, isa in {partition["unit"]: partition["isa"] for partition in entry["partitions"]}.items():
        name, arm = stem if unit == entry["unit"] else f"{stem}-{unit}", "hexagon" not in isa
        target = ["--target=aarch64-linux-gnu"] if arm else ["--target=hexagon-unknown-linux-musl", "-mv66", "-G0"]
        options = [*target, "-O1", "-Wall", "-Werror", "-ffreestanding", f"-I{HERE / 'libc'}", "-c"]
        for source, made in ((f"{name}-example.c", f"{name}-example.o"), (HERE / "libc/libc.c", f"{name}-libc.o")):
            subprocess.run([tool("clang-19", "clang"), *options, source, "-o", made], check=True)
        objects = [f"{name}{ending}.o" for ending in ("", "-example", "-libc")]
        subprocess.run([tool("ld.lld-19", "ld.lld"), "-static", *objects, "-o", name], check=True)
        # qemu refuses an instruction that the core lacks. It knows these two, which have the others' instructions.
        core = "cortex-a76" if isa_named(isa).dot else "cortex-a53"
        commands[unit] = [tool("qemu-aarch64"), "-cpu", core, name] if arm else [tool("qemu-hexagon"), name]
    return by_example(entry, stem, batch, commands)


def on_cpu_threads(entry, stem, batch):
    source = stem.with_suffix(".cu").read_text()
    stem.with_suffix(".cu").write_text(source[source.index('extern "C" __global__') :].replace(" alignas(64) ", " "))
    options = ["-std=c++20", "-O1", "-march=native", "-w", "-fno-strict-aliasing", "-pthread"]
    example = ["-include", HERE / "one_warp.h", "-xc++", f"{stem}-example.c"]
    subprocess.run([tool("g++"), *options, *example, "-o", stem], check=True)
    return by_example(entry, stem, batch, {entry["unit"]: [stem]})


def under_pocl(entry, stem, batch):
    tool("poclcc", "clinfo")
    import pyopencl as cl

    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    queue, program = cl.CommandQueue(context), cl.Program(context, stem.with_suffix(".cl").read_text()).build(["-w"])
    contents = {name: bytes(size) for name, size in entry["bytes"].items()} | {
        "constants": stem.with_suffix(".constants").read_bytes(),
        "image": batch.tobytes(),
    }
    spaces = {
        name: cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=content) for name, content in contents.items()
    }
    for step in entry["steps"]:
        arguments = [argument for space, start in step["operands"] for argument in (spaces[space], np.int32(start))]
        cl.Kernel(program, step["function"])(
            queue, (step["blocks"] * step["threads"],), (step["threads"],), *arguments, np.int32(step["zeros"])
        )
    results = np.empty(entry["bytes"]["results"], np.uint8)
    cl.enqueue_copy(queue, results, spaces["results"])
    return [
        np.frombuffer(results, np.float32, np.prod(found["shape"]), found["start"]).reshape(found["shape"])
        for found in entry["results"]
    ]


@pytest.mark.parametrize(
    ("chip", "unit", "precision", "run", "instruction"),
    [
        ("a1000", "cpu", "fp32", under_qemu, "fmla"),
        ("jetson-nano", "cpu", "fp32", under_qemu, "fmla"),
        ("sa8155p", "gpu", "fp32", under_pocl, "float4"),
        ("orin-nx", "gpu", "fp16", on_cpu_threads, "mma_sync"),
        ("orin-nx", "gpu", "fp32", on_cpu_threads, "threadIdx"),
        ("sa8155p", "cpu", "int8", under_qemu, "sdot"),
        ("xavier-nx", "cpu", "int8", under_qemu, "smlal"),
        ("sa8155p", "dsp", "int8", under_qemu, "vrmpy"),
        ("xavier-nx", "gpu", "int8", on_cpu_threads, "mma_sync"),
    ],
)
def test_bundles_agree_with_the_plans_emulation(compiled, tmp_path, chip, unit, precision, run, instruction):
    proto = integer_network() if precision == "int8" else small_detector()
    entry, stem = compiled(proto, chip, unit, precision)
    code = next(name for name in entry["files"] if name.endswith((".s", ".cu", ".cl")))
    assert instruction in (tmp_path / code).read_text()
    chosen, expected = plan_and_answers(saved(proto, tmp_path), BATCH, Engine.of(load_chip(chip), unit, precision))
    assert_agree(chosen, run(entry, stem, BATCH), expected)


@pytest.mark.parametrize(("chip", "unit", "units"), [("pi-5", "cpu", ["cpu"]), ("sa8155p", "dsp", ["dsp", "cpu"])])
def test_the_sample_finds_the_hosts_boxes_under_qemu(scenes, tmp_path, chip, unit, units):
    model, settings = model_of("sample"), harness.Settings((160, 160), shrink=False)
    (entry,) = harness.compile_kernels(
        "sample", chip, tmp_path, size=160, unit=unit, precision="int8", calibration=scenes
    )["units"]
    assert [partition["unit"] for partition in entry["partitions"]] == units
    tile = next(calibration_tiles(model.card, load_dataset(scenes), settings))[0]
    scene = ArrayScene(np.rint(255 * tile.transpose(1, 2, 0)).astype(np.uint8))
    runs = (
        lambda batch: under_qemu(entry, tmp_path / f"{unit}-int8", batch),
        lambda batch: reference(model.proto, batch),
    )
    ours, theirs = (Detector(model.card, run).detect(scene, settings).boxes for run in runs)
    for own, other in ((ours, theirs), (theirs, ours)):
        sure = own[own.scores > 0.5]
        assert len(sure) > 0
        off_px, length_px = (
            np.abs(sure.xyxy[:, None] - other.xyxy).max(2).min(1),
            (sure.xyxy[:, 2:] - sure.xyxy[:, :2]).max(1),
        )
        assert (off_px < 0.1 * length_px).all()


@pytest.mark.parametrize(
    ("chip", "precision", "instruction"),
    [("orin-nx", "fp16", "wmma.mma"), ("rtx-3080-ti", "int8", "wmma.mma"), ("rtx-4090", "fp32", "fma")],
)
def test_cuda_and_its_example_go_through_nvcc(compiled, tmp_path, chip, precision, instruction):
    if not shutil.which("nvcc"):
        pytest.skip("nvcc is not installed")
    g = Graph()
    entry, stem = compiled(g.model(g.silu(g.conv(g.conv("image", 3, 32), 32, 8))), chip, "gpu", precision)
    subprocess.run(
        ["nvcc", f"-arch={entry['isa']}", "-w", "-x", "cu", "--ptx", f"{stem}-example.c"], cwd=tmp_path, check=True
    )
    assert instruction in Path(f"{stem}-example.ptx").read_text()


def test_half_precision_opencl_compiles(compiled):
    _, stem = compiled(small_detector(), "sa8155p", "gpu", "fp16")
    assert "half" in stem.with_suffix(".cl").read_text()
    subprocess.run(
        [tool("clang-19", "clang"), "--target=spir", "-w", "-fsyntax-only", stem.with_suffix(".cl")], check=True
    )


def test_the_manifest_places_and_prices_every_kernel_and_int8_needs_scales(tmp_path, command):
    onnx.save(small_detector(), "m.onnx")
    arguments = ("compile", "m.onnx", "--target", "a1000", "--size", 64, "--out", "out")
    assert "--calibration" in command(*arguments, "--precision", "int8", status=2).err
    npu, *cpus = command(*arguments, "--json").json["units"]
    assert (npu["files"], {kernel["unit"] for kernel in npu["kernels"]}) == ([], {"npu", "cpu"})
    assert "no public compiler" in npu["note"]
    assert npu["predicted_ms"] == harness.simulate("m.onnx", "a1000", size=64).latency_ms
    assert {cpu["precision"]: bool(cpu["files"]) for cpu in cpus} == {"fp32": True, "int8": False}
    listed = {"manifest.json", *(name for cpu in cpus for name in cpu["files"])}
    assert {path.name for path in (tmp_path / "out").iterdir()} == listed


def test_compiling_replaces_only_its_own_unchanged_files(tmp_path, command):
    g, out = Graph(), tmp_path / "out"
    onnx.save(g.model(g.conv("image", 3, 4)), "m.onnx")
    arguments = ("compile", "m.onnx", "--target", "pi-5", "--precision", "fp32", "--size", 32, "--out", out)
    out.mkdir()
    (out / "manifest.json").write_text('{"name": "a web app"}')
    assert "manifest.json" in command(*arguments, status=2).err
    released = {
        "format": 1,
        "model": "m",
        "target": "pi-5",
        "size": [8, 8],
        "batch": 1,
        "units": [{"files": ["cpu-fp32.o"]}],
    }
    (out / "manifest.json").write_text(json.dumps(released))
    (out / "cpu-fp32.o").write_text("old")
    command(*arguments)
    (out / "cpu-fp32-example.c").write_text("mine")
    assert "cpu-fp32-example.c" in command(*arguments, status=2).err
    assert (out / "cpu-fp32-example.c").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "instruction"),
    [("haswell", "vpmaddwd"), ("skylake-avx512", "vpmaddwd.*zmm"), ("cascadelake", "vpdpbusd.*zmm")],
)
def test_x86_products_neither_saturate_nor_leave_their_registers(name, instruction):
    loop = inner_loop(isa_named(name), "int8")[0]
    assert (bool(re.search(instruction, loop)), re.search("vpmaddubsw|vpdpbusds|%rsp", loop)) == (True, None)


@pytest.mark.parametrize(("chip", "precision"), [("a1000", "fp32"), ("sa8155p", "int8")])
def test_the_stored_rates_are_the_compiled_loops(chip, precision):
    tool("llvm-mca-19")
    cpu = load_chip(chip).units["cpu"]
    assert macs_per_cycle(isa_named(cpu.isa), precision) == pytest.approx(cpu.loop_macs_per_cycle[precision], rel=0.1)
    assert "[sp" not in inner_loop(isa_named(cpu.isa), precision)[0]  # no sum leaves its register
