"""Code for other chips, run under qemu, PoCL or a stand-in for CUDA's threads, against NumPy."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

import harness
from targets.chips.store import DATA, load_chip
from targets.compiler.inner_loops import inner_loop, macs_per_cycle
from targets.compiler.isa import isa_named
from tests.graphs import Graph, small_detector

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent
BATCH = np.random.default_rng(1).integers(0, 33, (1, 3, 24, 28)).astype(np.float32) / 16


def tool(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    if found is None:
        (pytest.fail if os.environ.get("ORBITBENCH_TEST_TOOLS") else pytest.skip)(f"{names[0]} is not installed")
    return found


def compiled(folder, model, chip, unit, precision):
    onnx.save(model, folder / "m.onnx")
    if unit == "dsp":  # with no fallback, the copies in and out run there too
        text = (DATA / f"{chip}.toml").read_text(encoding="utf-8")
        (chip := folder / "chip.toml").write_text(
            re.sub(r'(?s)operators = \[.*?\]\nfallback = "cpu"\n', "", text), encoding="utf-8"
        )
    (entry,) = harness.compile_kernels(
        folder / "m.onnx", chip, folder, size=BATCH.shape[:1:-1], unit=unit, precision=precision
    )["units"]
    return entry, folder / f"{unit}-{precision}"


def unpacked(entry, results):
    return [
        np.frombuffer(results, np.float32, np.prod(found["shape"]), found["start"]).reshape(found["shape"])
        for found in entry["results"]
    ]


def piped(command, entry, stem):
    given = stem.with_suffix(".constants").read_bytes() + BATCH.tobytes()
    return unpacked(entry, subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True, timeout=200).stdout)


def under_qemu(entry, stem):
    arm = "hexagon" not in entry["isa"]
    target = ["--target=aarch64-linux-gnu"] if arm else ["--target=hexagon-unknown-linux-musl", "-mv66", "-G0"]
    lengths = "-DLENGTHS=" + ",".join(map(str, entry["bytes"].values()))
    subprocess.run(
        [
            tool("clang-19", "clang"),
            *target,
            "-O1",
            "-ffreestanding",
            lengths,
            "-c",
            HERE / "driver.c",
            "-o",
            f"{stem}-driver.o",
        ],
        check=True,
    )
    subprocess.run(
        [tool("ld.lld-19", "ld.lld"), "-static", f"{stem}-driver.o", stem.with_suffix(".o"), "-o", stem], check=True
    )
    return piped(
        [tool("qemu-aarch64"), "-cpu", "cortex-a76", stem] if arm else [tool("qemu-hexagon"), stem], entry, stem
    )


def on_cpu_threads(entry, stem):
    source = stem.with_suffix(".cu").read_text()
    calls = []
    for step in entry["steps"]:
        pointers = "".join(f"Pointer{{{space} + {start}}}, " for space, start in step["operands"])
        calls.append(f"launch({step['blocks']}, [] {{ {step['function']}({pointers}{step['zeros']}); }});")
    sizes = entry["bytes"]
    main = (
        f"fread(constants, 1, {sizes['constants']}, stdin); fread(image, 1, {sizes['image']}, "
        f"stdin);{''.join(calls)} fwrite(results, 1, {sizes['results']}, stdout);"
    )
    kernels = (
        source[source.index('extern "C" __global__') :].replace(" alignas(32) ", " ").replace("__shared__", "static")
    )
    program = f'#include "{HERE / "one_warp.h"}"\n{kernels}\nint main() {{ {main} }}'
    subprocess.run(
        [
            tool("g++"),
            "-std=c++20",
            "-O1",
            "-march=native",
            "-w",
            "-fno-strict-aliasing",
            "-pthread",
            "-xc++",
            "-",
            "-o",
            stem,
        ],
        input=program,
        text=True,
        check=True,
    )
    return piped([stem], entry, stem)


def under_pocl(entry, stem):
    tool("poclcc", "clinfo")
    import pyopencl as cl

    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    queue, program = cl.CommandQueue(context), cl.Program(context, stem.with_suffix(".cl").read_text()).build(["-w"])
    contents = {name: bytes(size) for name, size in entry["bytes"].items()} | {
        "constants": stem.with_suffix(".constants").read_bytes(),
        "image": BATCH.tobytes(),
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
    return unpacked(entry, results)


@pytest.mark.parametrize(
    ("chip", "unit", "precision", "run", "instruction", "tolerance"),
    [
        ("a1000", "cpu", "fp32", under_qemu, "fmla", 1e-4),
        ("xavier-nx", "cpu", "fp32", under_qemu, "fmla", 1e-4),
        ("sa8155p", "gpu", "fp32", under_pocl, "float4", 1e-4),
        ("orin-nx", "gpu", "fp16", on_cpu_threads, "mma_sync", 5e-3),
        ("orin-nx", "gpu", "fp32", on_cpu_threads, "threadIdx", 1e-4),
    ],
)
def test_floating_point_kernels_match_numpy(tmp_path, chip, unit, precision, run, instruction, tolerance):
    entry, stem = compiled(tmp_path, small_detector(), chip, unit, precision)
    assert instruction in (tmp_path / entry["files"][-2]).read_text()
    for ours, expected in zip(
        run(entry, stem), ReferenceEvaluator(small_detector()).run(None, {"image": BATCH}), strict=True
    ):
        np.testing.assert_allclose(ours, expected, atol=tolerance * np.abs(expected).max())


def integer_network():
    g = Graph()
    first = g.silu(g.conv("image", 3, 32, strides=[2, 2]))
    residual = g("Add", first, g("Relu", g.conv(first, 32, 32)))
    pooled = g("MaxPool", g.conv(residual, 32, 32, group=32), kernel_shape=[3, 3], pads=[1] * 4)
    return g.model(g.conv(g("Concat", pooled, first, axis=1), 64, 21, (1, 1)))


def in_sixteenths(model):
    """The same graph in NumPy, with 8-bit filters and every kernel's result rounded to sixteenths."""

    def rounded(values):
        return (np.floor(values * 16 + 0.5).clip(-128, 127) / 16).astype(np.float32)

    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer} | {"image": BATCH}
    for node in model.graph.node:
        given = {name: values[name] for name in node.input}
        if node.op_type == "Conv":
            scale = np.abs(given[node.input[1]]).max((1, 2, 3), keepdims=True) / 127
            given[node.input[1]] = np.rint(given[node.input[1]] / scale) * scale
        (result,) = ReferenceEvaluator(node).run(None, given)
        values[node.output[0]] = result if node.op_type == "Sigmoid" else rounded(result)
    return values[model.graph.output[0].name]


@pytest.mark.parametrize(
    ("chip", "unit", "run", "instruction"),
    [
        ("a1000", "cpu", under_qemu, "sdot"),
        ("sa8155p", "cpu", under_qemu, "sdot"),
        ("xavier-nx", "cpu", under_qemu, "smlal|mla"),
        ("sa8155p", "dsp", under_qemu, "vrmpy"),
        ("xavier-nx", "gpu", on_cpu_threads, "mma_sync"),
    ],
)
def test_int8_kernels_match_numpy(tmp_path, chip, unit, run, instruction):
    entry, stem = compiled(tmp_path, integer_network(), chip, unit, "int8")
    assert re.search(instruction, (tmp_path / entry["files"][-2]).read_text())
    expected = in_sixteenths(integer_network())
    steps = 16 * np.abs(run(entry, stem)[0] - expected)
    # Fixed-point multipliers round a few ties the other way.
    assert (expected.std() > 0.5, steps.max() <= 2, (steps > 0).mean() < 0.15) == (True, True, True), (
        steps.max(),
        (steps > 0).mean(),
    )


@pytest.mark.parametrize(
    ("chip", "precision", "instruction"),
    [("orin-nx", "fp16", "wmma.mma"), ("rtx-3080-ti", "int8", "wmma.mma"), ("rtx-4090", "fp32", "fma")],
)
def test_cuda_goes_through_nvcc(tmp_path, chip, precision, instruction):
    if not shutil.which("nvcc"):
        pytest.skip("nvcc is not installed")
    entry, stem = compiled(tmp_path, small_detector(), chip, "gpu", precision)
    subprocess.run(
        ["nvcc", f"-arch={entry['isa']}", "-w", "--cubin", "--keep", stem.with_suffix(".cu")], cwd=tmp_path, check=True
    )
    assert instruction in stem.with_suffix(".ptx").read_text()


def test_half_precision_opencl_compiles(tmp_path):
    _, stem = compiled(tmp_path, small_detector(), "sa8155p", "gpu", "fp16")
    assert "half" in stem.with_suffix(".cl").read_text()
    subprocess.run(
        [tool("clang-19", "clang"), "--target=spir", "-w", "-fsyntax-only", stem.with_suffix(".cl")], check=True
    )


def test_the_manifest_places_and_prices_every_kernel(tmp_path, command):
    onnx.save(small_detector(), "m.onnx")
    npu, *cpus = command("compile", "m.onnx", "--target", "a1000", "--size", 64, "--out", "out", "--json").json["units"]
    assert (npu["files"], {kernel["unit"] for kernel in npu["kernels"]}) == ([], {"npu", "cpu"})
    assert "no public compiler" in npu["note"]
    assert npu["predicted_ms"] == harness.simulate("m.onnx", "a1000", size=64).latency_ms
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "manifest.json",
        *(name for cpu in cpus for name in cpu["files"]),
    }


@pytest.mark.parametrize(("chip", "precision"), [("a1000", "fp32"), ("sa8155p", "int8")])
def test_the_stored_rates_are_the_compiled_loops(chip, precision):
    tool("llvm-mca-19")
    cpu = load_chip(chip).units["cpu"]
    assert macs_per_cycle(isa_named(cpu.isa), precision) == pytest.approx(cpu.loop_macs_per_cycle[precision], rel=0.1)
    assert "[sp" not in inner_loop(isa_named(cpu.isa), precision)[0]  # no sum leaves its register
