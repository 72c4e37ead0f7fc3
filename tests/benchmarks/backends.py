"""TVM against the faster of ONNX Runtime and OpenVINO, at each precision. Needs `openvino` and `nncf`."""

import os
import statistics
from functools import partial

import numpy as np
import onnx

from harness.cache import cache_folder
from harness.execution import Rounding, open_runner, seeded_batch
from harness.inputs import size_of
from harness.loading import model_of
from targets.backends import onnx_runtime
from targets.backends.converted import in_int8, only_timed
from targets.backends.runner import usable_cores
from targets.chips.host import cpu_name
from targets.compiler.isa import NATIVE, isa_named
from tests.benchmarks.clock import interleaved, row
from workloads.models.store import runnable

os.environ |= {"OPENVINO_TELEMETRY_OPTOUT": "1", "NNCF_CI": "1"}  # both are read on import

TUNED_TO = ("yolov5s-lite", "yolov5m", "yolo11n", "yolo11s", "resnet50")
OTHERS = ("yolov8n", "yolov8m", "yolov9s", "yolo12n", "yolov3-tiny")
SIZES = ("320", "1024x768")


def peers_files(model, precision):
    """For ONNX Runtime and for OpenVINO, each quantised by its own tool with box decoding left in FP32."""
    folder, name = cache_folder() / "peers", model.card.name
    folder.mkdir(parents=True, exist_ok=True)
    floats, for_ort, for_openvino = (folder / f"{name}{ending}" for ending in (".onnx", "-int8.onnx", "-int8.xml"))
    if not floats.exists():
        onnx.save(runnable(model), floats)
    if precision == "fp32":
        return floats, floats
    if not for_openvino.exists():
        import nncf
        import openvino

        batches, decoding = [seeded_batch(model.card, (320, 320), 1)], [n for n in model.network.nodes if n.decoding]
        onnx.save(in_int8(name, onnx.load(floats), batches, [node.outputs[0] for node in decoding], True), for_ort)
        ignored = nncf.IgnoredScope(names=[node.name for node in decoding], validate=False)
        source = openvino.Core().read_model(floats)
        quantised = nncf.quantize(source, nncf.Dataset(batches), subset_size=1, ignored_scope=ignored)
        openvino.save_model(quantised, for_openvino, compress_to_fp16=False)
    return for_ort, for_openvino


def on_openvino(path, shape, threads):
    """At a fixed shape, tuned for latency, and kept from bfloat16."""
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape(list(shape))
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda batch: request.infer(batch, share_inputs=True, share_outputs=True)


def on_onnx_runtime(path, shape, threads):
    proto = only_timed(onnx.load(path))
    for dim, size in zip(proto.graph.input[0].type.tensor_type.shape.dim, shape, strict=True):
        dim.dim_value = size
    return onnx_runtime.open_runner(path.name, proto, threads).run


def rivals(name, size, precision, threads):
    """A call for each of TVM, ONNX Runtime and OpenVINO."""
    model, size_wh = model_of(name), size_of(size)
    batch, (for_ort, for_openvino) = seeded_batch(model.card, size_wh, 1), peers_files(model, precision)
    rounding = Rounding(precision, [seeded_batch(model.card, (320, 320), 1)])
    tvm = open_runner(model, "tvm", threads, [size_wh], rounding=rounding)
    assert tvm.backend == "tvm", tvm.note
    runs = tvm.run, on_onnx_runtime(for_ort, batch.shape, threads), on_openvino(for_openvino, batch.shape, threads)
    if precision == "fp32":
        ours, theirs = (run(batch)[0] for run in runs[:2])
        assert np.abs(ours - theirs).max() <= 1e-3 * np.abs(theirs).max()
    return [partial(run, batch) for run in runs]


def run(_, precisions=("fp32", "int8")):
    threads = usable_cores()
    print(f"{cpu_name()} ({' '.join(isa_named(NATIVE).target['mattr'])}), {threads} threads\n")
    for precision in precisions:
        row(f"Model, {precision}", "Size", "TVM (ms)", "ONNX Runtime (ms)", "OpenVINO (ms)", "Ratio", header=True)
        ratios = []
        for name, size in ((name, size) for name in TUNED_TO + OTHERS for size in SIZES):
            # Each is timed on its second call in a row, when the others' threads have stopped spinning.
            calls = [call for call in rivals(name, size, precision, threads) for _ in range(2)]
            turns = int(np.clip(8e10 / model_of(name).graph(size_of(size)).macs, 7, 25))
            ours, *theirs = interleaved(calls, turns)[1::2]
            ratios.append(min(theirs) / ours)
            row(name + " *" * (name in OTHERS), size, *(1e3 * taken for taken in (ours, *theirs)), ratios[-1])
        untuned = statistics.geometric_mean(ratios[-len(OTHERS) * len(SIZES) :])
        print(f"\nLeast {min(ratios):.2f}; geometric mean {statistics.geometric_mean(ratios):.2f}; * {untuned:.2f}\n")
