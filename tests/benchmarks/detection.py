"""`detect` against SAHI, with the same weights and tile size."""

import time
from functools import partial

import numpy as np

import harness
from harness.execution import open_runner
from harness.loading import model_of
from tests.benchmarks.clock import interleaved, orbitbench, python, row
from workloads.boxes import Boxes
from workloads.data.load import load_dataset
from workloads.detection.pipeline import Detector
from workloads.imagery.scene import open_scene, read_rgb, write_rgb
from workloads.scoring.coco import score_coco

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


def outside_share(model, images):
    """On one lane, so that nothing hides behind another tile's network."""
    runner, inside = open_runner(model, "onnxruntime", 1), []

    def timed(batch):
        began = time.perf_counter()
        outputs = runner.run(batch)
        inside.append(time.perf_counter() - began)
        return outputs

    began = time.perf_counter()
    for image in images:
        with open_scene(image) as scene:
            Detector(model.card, timed).detect(scene, harness.Settings())
    return 1 - sum(inside) / (time.perf_counter() - began)


def run(options):
    if not options.data or not options.weights:
        print("Skipped: needs --data and --weights, and SAHI installed.")
        return
    import torch

    from workloads.networks.checkpoint import export_checkpoint, load_checkpoint

    checkpoint, pt, onnx = load_checkpoint(options.weights), options.folder / "m.pt", options.folder / "m.onnx"
    checkpoint.network.names = dict(enumerate(checkpoint.card.class_names))
    torch.save({"model": checkpoint.network, "train_args": {"imgsz": 640, "task": "detect"}}, pt)
    export_checkpoint(options.weights, onnx)
    data = load_dataset(options.data)
    scenes, mosaics = (
        [sample.image for sample in data.samples[:4]],
        [options.folder / f"mosaic{n}.jpg" for n in range(2)],
    )
    for turn, path in enumerate(mosaics):
        a, b, c, d = (read_rgb(data.samples[(4 * turn + k) % len(data.samples)].image) for k in range(4))
        write_rgb(path, np.vstack([np.hstack([a, b]), np.hstack([c, d])])[:2912, :4960])
    row(
        "Seconds a scene",
        "`auto`",
        "ONNX Runtime",
        "SAHI",
        "SAHI on ONNX Runtime",
        "Ratio",
        "Both on ONNX Runtime",
        "Outside the network",
        header=True,
    )
    peers = sahi(pt), sahi(onnx)
    harness.detect(onnx, mosaics[0], backend="tvm"), harness.detect(onnx, scenes[0], backend="tvm")
    for title, images in (("API, real scenes", scenes), ("API, 4960×2912 mosaics", mosaics)):
        calls = [partial(harness.detect, onnx, images, backend=backend) for backend in ("auto", "onnxruntime")] + [
            partial(peer, images) for peer in peers
        ]
        for peer in peers:
            peer(scenes[:1])
        auto, ort, theirs, theirs_ort = (taken / len(images) for taken in interleaved(calls, 2))
        row(
            title,
            auto,
            ort,
            theirs,
            theirs_ort,
            theirs / auto,
            theirs_ort / ort,
            f"{outside_share(model_of(onnx), images[:2]):.1%}",
        )
    for title, images in (("Command, one scene", scenes[:1]), ("Command, two mosaics", mosaics)):
        auto, theirs = (
            taken / len(images)
            for taken in interleaved(
                [partial(orbitbench, "detect", onnx, *images), partial(python, "-c", SAHI, pt, *images)], 1
            )
        )
        row(title, auto, "", theirs, "", theirs / auto, "", "")
    print()
    scores(onnx, data)


def scores(onnx, data):
    row("Merging", "Overlap", "Confidence", "mAP50", "mAP50-95", header=True)
    images = [sample.image for sample in data.samples]
    for confidence in (0.001, 0.3):
        found = {("SAHI", 128): sahi(onnx, confidence_threshold=confidence)(images)}
        for merge, overlap in (("whole", 64), ("whole", 128), ("paper", 160)):
            settings = harness.Settings(overlap_px=overlap, confidence=confidence, merge=merge)
            found[merge, overlap] = [result.boxes for result in harness.detect(onnx, images, settings).found]
        for (title, overlap), boxes in found.items():
            scored = score_coco(data, boxes)
            row(title, overlap, confidence, scored.map50, scored.map50_95)
