"""The kernels on this machine, against ONNX Runtime: FP32 as it is, and INT8 as the plan's emulation rounds."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from harness.loading import model_of
from targets.backends import tvm_runtime
from targets.backends.tvm_runtime import Compiled
from targets.compiler import build, layers, schedule
from targets.compiler.isa import NATIVE, isa_named
from targets.compiler.program import lower
from targets.compiler.schedule import Layer, schedule_for
from targets.compiler.steps import Product, Sliding
from targets.compiler.weights import Filters
from targets.compiler.winograd import FORMS
from tests.compiler.networks import assert_agree, integer_network, pixels, plan_and_answers, saved, tool
from tests.graphs import Graph, small_detector

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the TVM back end needs Linux")


def run(chosen, batch, folder, levels=None):
    runner = Compiled(lambda *_: chosen, folder, 2, 1, levels).runner()
    runner.run(batch[::-1] * 9)  # nothing may be left over from an earlier call
    return runner.run(batch)


def assert_agrees(model, batch, folder, precision="fp32"):
    chosen, expected = plan_and_answers(saved(model, folder), batch, precision)
    assert_agree(chosen, run(chosen, batch, folder), expected)


def test_every_kernel_of_a_yolo_agrees_at_awkward_sizes(tmp_path):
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
def test_upsampling_and_normalisation_agree(tmp_path):
    g = Graph()
    x = g("Add", g.conv("image", 3, 12), 3.0)
    gain, shift = g.rng.uniform(0.5, 2, (2, 12))
    spread = [
        g("ConvTranspose", x, g.rng.normal(0, 0.2, (12, 5, *taps)), **attributes)
        for taps, attributes in [
            ((2, 2), {"strides": [2, 2]}),
            ((4, 3), {"strides": [2, 3], "pads": [1, 2, 1, 0], "output_padding": [1, 0], "group": 2}),
            ((1, 3), {"strides": [2, 1]}),
        ]
    ]
    resized = [
        g("Resize", x, "", [1.0, 1.0, 1.7, 0.6], mode=mode, coordinate_transformation_mode=rule)
        for mode in ("nearest", "linear")
        for rule in ("half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel")
    ]
    grouped = g("InstanceNormalization", g("Reshape", x, [0, 3, -1]), gain[:3], shift[:3])
    normal = [
        g("InstanceNormalization", x, gain, shift),
        g("Reshape", grouped, g("Shape", x)),
        g("GroupNormalization", x, gain, shift, num_groups=4),
        g("LayerNormalization", g("Transpose", x, perm=[0, 2, 3, 1]), gain, shift),
        g("BatchNormalization", x, gain, shift, shift, gain),
        g("ReduceMax", x, [1], keepdims=0),
    ]
    padded = g("Pad", g("Gather", x, [1, 3, 5], axis=1), [0, 0, 1, 2, 0, 1, 0, 3], 0.5)
    others = [
        g("Gelu", g.conv(padded, 4, 12, group=2, strides=[2, 2], pads=None, auto_pad="SAME_UPPER")),
        g("Mish", g("PRelu", g.conv(x, 12, 24, group=12), g.rng.uniform(0, 1, (24, 1, 1)))),
        g("AveragePool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1),
    ]
    assert_agrees(g.model(*spread, *resized, *normal, *others, opset=21), pixels(2, 3, 10, 13), tmp_path)


def test_early_opsets_pool_and_resize_as_onnx_runtime_does(tmp_path):
    g = Graph()
    x = g.conv("image", 3, 8)
    pooled = g("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2], pads=[1] * 4, ceil_mode=1)
    scales = ([1.0, 1.0, 2.1, 2.05], [1.0, 1.0, 0.6, 1.5])
    resized = [g("Resize", x, scale, mode=mode) for scale in scales for mode in ("nearest", "linear")]
    assert_agrees(g.model(pooled, *resized, opset=10), pixels(1, 3, 9, 7), tmp_path)


def test_int8_rounds_as_the_plan_says(tmp_path):
    assert_agrees(integer_network(), pixels(2, 3, 46, 70), tmp_path, "int8")


@pytest.mark.parametrize("precision", ["fp32", pytest.param("int8", marks=pytest.mark.slow)])
def test_each_winograd_form_gives_the_direct_product(tmp_path, monkeypatch, precision):
    """On integers it must do so exactly, even with every filter and input at its limit."""
    g, rng = Graph(("n", 50, "h", "w")), np.random.default_rng(2)
    forms = ["", "2x2", "4x4", "", "4x4, strided", "6x6" * (precision == "fp32")]
    filters = rng.choice([-1.0, 1.0], (19, 50, 3, 3))
    filters[0], filters[1] = 1, -1
    model = g.model(*(g("Conv", "image", filters, pads=[1] * 4, strides=[step] * 2) for step in (1, 1, 1, 2, 2, 1)))
    batch = rng.choice([0.0, 1.0], (2, 50, 13, 18)).astype(np.float32)
    batch[0, :, :5] = 1
    chosen, expected = plan_and_answers(saved(model, tmp_path), batch, precision)
    wanted = iter(forms)
    direct = schedule._direct
    monkeypatch.setattr(schedule, "_direct", lambda *_: (np.inf, None))

    def forced(isa, layer, exact):
        form = next(wanted)
        assert form in ("", *exact)
        return schedule_for(isa, layer, [form]) if form else direct(isa, layer)[1]

    monkeypatch.setattr(layers, "schedule_for", forced)
    ours = run(chosen, batch, tmp_path)
    assert_agree(chosen, ours, expected)
    if precision == "int8":
        assert [np.array_equal(ours[own], ours[plain]) for own, plain in ((1, 0), (2, 0), (4, 3))] == [True] * 3


def test_a_form_whose_sums_could_overflow_is_not_used():
    def forms(depth):
        return Filters(np.full((1, depth, 3, 3), 127, np.int8), np.ones(1), np.zeros(1)).exact_forms()

    assert ("4x4" in forms(115), "4x4" in forms(116)) == (True, False)  # 115 × 9 × 127 × 255 is just under 2²⁵


def test_blocks_follow_the_cache_and_winograd_follows_the_layer():
    def chosen(side, depth, cache_kib=512):
        layer = Layer((1, side, side, depth), depth, Sliding((side, side), (3, 3), pad=(1, 1)), "float32")
        return schedule_for(replace(isa_named("haswell"), cache_bytes=cache_kib << 10), layer, FORMS)

    assert chosen(160, 32, 2048).block > 2 * chosen(160, 32, 256).block
    assert [chosen(*layer).winograd for layer in ((96, 128), (16, 128), (2, 1024))] == ["6x6", "4x4", ""]


@pytest.mark.parametrize("levels", [((0.0,) * 3, (255.0,) * 3), ((124.0, 116.0, 104.0), (58.0, 57.0, 56.0))])
def test_bytes_are_scaled_as_the_model_expects(tmp_path, levels):
    g, tile = Graph(), np.random.default_rng(0).integers(0, 256, (1, 9, 21, 3), np.uint8)
    model, batch = g.model(g.conv("image", 3, 5)), ((tile - np.array(levels[0])) / levels[1]).transpose(0, 3, 1, 2)
    chosen, expected = plan_and_answers(saved(model, tmp_path), batch.astype(np.float32), "fp32")
    assert_agree(chosen, run(chosen, tile, tmp_path, levels), expected)


# VNNI's two instructions in AVX2's, with the two spare vectors kept in memory. `ymm0` and `ymm1` may be operands.
_VNNI = """
.macro vpdpbusd signed, unsigned, total
  spare \\signed, \\unsigned, \\total
  vpsrlw $8, %ymm1, %ymm1; vpsraw $8, %ymm0, %ymm0; accumulate
  vmovdqu held(%rip), %ymm0; vmovdqu held+32(%rip), %ymm1
  vpsllw $8, %ymm1, %ymm1; vpsrlw $8, %ymm1, %ymm1; vpsllw $8, %ymm0, %ymm0; vpsraw $8, %ymm0, %ymm0; accumulate
  restore \\total
.endm
.macro vpdpwssd signed, other, total
  spare \\signed, \\other, \\total; accumulate; restore \\total
.endm
.macro spare first, second, total
  vmovdqu %ymm0, held+96(%rip); vmovdqu %ymm1, held+128(%rip)
  vmovdqu \\second, held+32(%rip); vmovdqu \\total, held+64(%rip)
  vmovdqu \\first, %ymm0; vmovdqu %ymm0, held(%rip); vmovdqu held+32(%rip), %ymm1
.endm
.macro accumulate
  vpmaddwd %ymm0, %ymm1, %ymm0; vpaddd held+64(%rip), %ymm0, %ymm0; vmovdqu %ymm0, held+64(%rip)
.endm
.macro restore total
  vmovdqu held+96(%rip), %ymm0; vmovdqu held+128(%rip), %ymm1; vmovdqu held+64(%rip), \\total
.endm
.lcomm held, 160
"""


@pytest.mark.slow
@pytest.mark.skipif(
    "+avx2" not in isa_named(NATIVE).target["mattr"] if sys.platform == "linux" else True, reason="no AVX2"
)
def test_vnni_kernels_agree_when_the_assembler_stands_in_for_vnni(tmp_path, monkeypatch):
    generate, listing = build.generate, tmp_path / "vnni.s"

    def assembled(order, path):
        generate(order, listing)
        text = re.sub(r"\{vex\}\s*(vpdp\w+)\s+(\S*\(\S*\)|%\w+),", r'\1 "\2",', listing.read_text())
        text = _VNNI + re.sub(r"(?m)^\s*\.(addrsig|prefalign|file|loc)\b.*", "", text)
        subprocess.run([tool("gcc"), "-c", "-xassembler", "-", "-o", path], input=text, text=True, check=True)

    monkeypatch.setattr(build, "generate", assembled)
    monkeypatch.setattr(tvm_runtime, "isa_named", lambda _: isa_named("alderlake"))
    g, batch = Graph(), pixels(1, 3, 64, 70)
    deep = g.model(g.conv(g.silu(g.conv("image", 3, 256, (1, 1))), 256, 256))
    for model, instruction in ((integer_network(), "vpdpbusd"), (deep, "vpdpwssd")):
        chosen, expected = plan_and_answers(saved(model, tmp_path), batch, "int8")
        assert_agree(chosen, Compiled(lambda *_, p=chosen: p, tmp_path, 1).runner().run(batch), expected)
        assert instruction in listing.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["yolo11n-p2", "resnet18"])
def test_whole_networks_agree(name, tmp_path):
    chosen, expected = plan_and_answers(model_of(name), batch := pixels(1, 3, 96, 160), "fp32")
    assert_agree(chosen, run(chosen, batch, tmp_path), expected)


def test_the_steps_are_the_plans_kernels_and_concatenation_is_free():
    chosen, _ = plan_and_answers(model_of("sample"), pixels(1, 3, 256, 256), "int8")
    program = lower(chosen, {"cpu": isa_named("cortex-a76")})
    products = {step.kernel: step.views[2].dtype for step in program.steps if isinstance(step.routine, Product)}
    assert products == {index: "int8" for index, kernel in enumerate(chosen.kernels) if kernel.kind == "conv"}
    busy = [chosen.kernels[step.kernel] for step in program.steps]
    assert not [kernel.name for kernel in busy if kernel.operators == "Concat" and not kernel.decoding]
    assert program.arena_bytes < 1.5 * chosen.peak_live_bytes
