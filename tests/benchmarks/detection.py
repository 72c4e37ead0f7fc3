"""`detect` against SAHI, with the same weights and tile size."""

from functools import partial
from pathlib import Path

import harness
from targets.chips.host import cpu_name
from tests.benchmarks.clock import interleaved, orbitbench, python, row
from workloads.boxes import Boxes
from workloads.data.load import load_dataset
from workloads.scoring.precision import score

SAHI = """
import sys
from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction
model = AutoDetectionModel.from_pretrained("ultralytics", model_path=sys.argv[1], device="cpu")
for image in sys.argv[2:]:
    get_sliced_prediction(image, model, slice_height=640, slice_width=640, verbose=0)
"""


def sahi(weights, **options):
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    model = AutoDetectionModel.from_pretrained("ultralytics", model_path=str(weights), device="cpu", **options)

    def detect(images, **more):
        results = [
            get_sliced_prediction(
                str(image), model, slice_height=640, slice_width=640, verbose=0, **more
            ).object_prediction_list
            for image in images
        ]
        return [
            Boxes.of([p.bbox.to_xyxy() for p in found], [p.category.id for p in found], [p.score.value for p in found])
            for found in results
        ]

    return detect


def files_of(weights, folder):
    """The checkpoint as ultralytics reads it, and as ONNX."""
    import torch

    from workloads.networks.checkpoint import exported, load_checkpoint

    checkpoint, pt, onnx = load_checkpoint(weights), folder / "m.pt", folder / "m.onnx"
    checkpoint.network.names = dict(enumerate(checkpoint.card.class_names))
    torch.save({"model": checkpoint.network, "train_args": {"imgsz": 640, "task": "detect"}}, pt)
    onnx.write_bytes(exported(weights))
    return pt, onnx


def run(options):
    if not options.data or not options.weights:
        print("Skipped: needs --data and --weights, and SAHI installed.")
        return
    (pt, onnx), data = files_of(options.weights, options.folder), load_dataset(options.data)
    speeds(pt, onnx, [sample.image for sample in data.samples[:4]])
    precisions(onnx, options.data)
    scores(onnx, data)


def speeds(pt, onnx, scenes):
    """All in FP32 but for the last column. SAHI's model is loaded before it is timed, and ours is not."""
    settings, peers = harness.Settings((640, 640), fit="tile"), (sahi(pt), sahi(onnx))
    ours = [partial(harness.detect, onnx, scenes, settings, backend=backend) for backend in ("auto", "onnxruntime")]
    ours.append(partial(harness.detect, onnx, scenes, settings, backend="tvm", precision="int8"))
    harness.detect(onnx, scenes, settings, backend="tvm"), ours[0](), ours[2]()  # compiles, and lets `auto` choose
    for peer in peers:
        peer(scenes[:1])
    print(f"{cpu_name()}\n")
    titles = ("`auto`", "ONNX Runtime", "SAHI", "SAHI on ONNX Runtime", "Ratio", "Both on ONNX Runtime", "INT8")
    row("Seconds a scene", *titles, header=True)
    calls = [*ours, *(partial(peer, scenes) for peer in peers)]
    auto, ort, int8, theirs, theirs_ort = (taken / len(scenes) for taken in interleaved(calls, 2))
    row("API", auto, ort, theirs, theirs_ort, theirs / auto, theirs_ort / ort, int8)
    command = partial(orbitbench, "detect", onnx, *scenes, "--tile", 640, "--fit", "tile")
    auto, theirs = (
        taken / len(scenes) for taken in interleaved([command, partial(python, "-c", SAHI, pt, *scenes)], 1)
    )
    row("Command", auto, "", theirs, "", theirs / auto, "", "")
    print()


def precisions(model, data):
    row("mAP50", "FP32", "INT8 through TVM", "INT8 emulated", header=True)
    ways = (("fp32", "onnxruntime"), ("int8", "tvm"), ("int8", "onnxruntime"))
    found = [harness.evaluate(data, model, precision=precision, backend=backend) for precision, backend in ways]
    assert not any("not TVM" in note for note in found[1].notes)
    row(Path(model).stem, *(f"{result.map50:.4f}" for result in found))
    print()


def scores(onnx, data):
    row("Merging", "Overlap", "Confidence", "mAP50", "mAP50-95", header=True)
    images = [sample.image for sample in data.samples]
    for confidence in (0.001, 0.3):
        found = {("SAHI", 128): sahi(onnx, confidence_threshold=confidence)(images)}
        for merge, overlap in (("whole", 64), ("whole", 128), ("paper", 160)):
            settings = harness.Settings(overlap_px=overlap, confidence=confidence, merge=merge)
            found[merge, overlap] = [result.boxes for result in harness.detect(onnx, images, settings).found]
        for (title, overlap), boxes in found.items():
            scored = score(data, boxes)
            row(title, overlap, confidence, scored.map50, scored.map50_95)
