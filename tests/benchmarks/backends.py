import statistics
from functools import partial

import numpy as np

from harness.execution import open_runner, seeded_batch
from harness.inputs import size_of
from harness.loading import model_of
from tests.benchmarks.clock import interleaved, peak_mb, row, seconds

MAIN = [
    (name, size)
    for name in ("yolov5s", "yolov5s-lite", "yolo11n", "yolo11n-p2", "yolo11s")
    for size in ("640", "1024", "2560x1536")
]
OTHERS = [
    ("yolov8n", "736x416"),
    ("yolov8m", "640"),
    ("resnet50", "224"),
    ("resnet18", "736x416"),
    ("yolov5s", "736x416"),
]


def peak_gflops():
    """The best rate of NumPy's matrix product, as a measured stand-in for the machine's peak."""
    square = np.ones((3072, 3072), np.float32)
    return 2 * 3072**3 / min(seconds(lambda: square @ square) for _ in range(5)) / 1e9


def run(_):
    peak = peak_gflops()
    row(
        "Model",
        "Size",
        "TVM (ms)",
        "ONNX Runtime (ms)",
        "Ratio",
        f"Share of {peak:.0f} GFLOP/s",
        "Compile (s)",
        "Cached load (s)",
        header=True,
    )
    ratios = []
    for name, size in MAIN + OTHERS:
        model, size_wh = model_of(name), size_of(size)
        batch, opening = seeded_batch(model.card, size_wh, 1), partial(open_runner, model, "tvm", None, [size_wh])
        compile_s, load_s, tvm, ort = seconds(opening), seconds(opening), opening(), open_runner(model, "onnxruntime")
        assert tvm.backend == "tvm"
        ours, theirs = tvm.run(batch)[0], ort.run(batch)[0]
        assert np.abs(ours - theirs).max() <= 1e-3 * np.abs(theirs).max()
        # Each is timed on its second call in a row, when the other's threads have stopped spinning.
        calls = [partial(runner.run, batch) for runner in (tvm, tvm, ort, ort)]
        macs = model.kernels(size_wh).macs
        _, tvm_s, _, ort_s = interleaved(calls, int(np.clip(6e10 / macs, 3, 9)))
        ratios.append(ort_s / tvm_s)
        row(name, size, 1e3 * tvm_s, 1e3 * ort_s, ratios[-1], f"{2 * macs / tvm_s / 1e9 / peak:.0%}", compile_s, load_s)
    print(f"\nGeometric mean of the first {len(MAIN)}: {statistics.geometric_mean(ratios[: len(MAIN)]):.2f}\n")
    row("`measure`", "TVM peak (MB)", "ONNX Runtime peak (MB)", header=True)
    for name, size in (("yolov5s", "640"), ("yolo11n", "640"), ("yolo11s", "1024")):
        row(
            f"{name} {size}",
            *(
                peak_mb("measure", name, "--size", size, "--seconds", 0, "--backend", backend)
                for backend in ("tvm", "onnxruntime")
            ),
        )
