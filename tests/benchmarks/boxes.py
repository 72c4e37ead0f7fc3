import contextlib
import io
import json
from functools import partial
from pathlib import Path

import numpy as np
import rasterio

from tests.benchmarks.clock import orbitbench, peak_mb, row, seconds
from workloads.boxes import Boxes
from workloads.data.dataset import Dataset, Sample
from workloads.data.synthetic import generate
from workloads.detection.merge import merge_whole
from workloads.detection.nms import nms
from workloads.detection.tiling import plan_tiles
from workloads.imagery.scene import open_scene
from workloads.scoring.bootstrap import interval, spread_of
from workloads.scoring.matching import Matching
from workloads.scoring.operating import operating_point
from workloads.scoring.precision import scores_of

PLACE = {"crs": "EPSG:32631", "transform": rasterio.Affine(1, 0, 5e5, 0, -1, 5e6)}


def scattered(count):
    rng, side = np.random.default_rng(0), round(40 * count**0.5)
    corners = rng.uniform(0, side - 30, (count, 2))
    return Boxes.of(
        np.hstack([corners, corners + rng.uniform(8, 30, (count, 2))]), rng.integers(0, 5, count), rng.random(count)
    ), side


def coco_files(folder, images, labels, detections):
    rng, copies = np.random.default_rng(0), detections // labels
    side = max(1000, round(60 * (labels / images) ** 0.5))
    boxes, image_ids, classes = (
        rng.uniform((0, 0, 10, 10), (side - 100, side - 100, 90, 90), (labels, 4)),
        rng.integers(0, images, labels),
        rng.integers(0, min(images, 10), labels),
    )
    rows = [
        {"image_id": i, "category_id": c, "bbox": b}
        for i, c, b in zip(image_ids.tolist(), classes.tolist(), boxes.round(1).tolist(), strict=True)
    ]
    truth = {
        "info": {},
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": side, "height": side} for n in range(images)],
        "categories": [{"id": n, "name": f"c{n}"} for n in range(10)],
        "annotations": [
            found | {"id": n, "iscrowd": 0, "area": found["bbox"][2] * found["bbox"][3]}
            for n, found in enumerate(rows, 1)
        ],
    }
    noisy = (np.tile(boxes, (copies, 1)) + rng.uniform(-6, 6, (detections, 4))).round(1).tolist()
    (folder / "truth.json").write_text(json.dumps(truth))
    (folder / "found.json").write_text(
        json.dumps(
            [found | {"bbox": box, "score": rng.random()} for found, box in zip(rows * copies, noisy, strict=True)]
        )
    )
    return folder / "truth.json", folder / "found.json"


def pycocotools(truth, found):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO(truth)
        evaluation = COCOeval(coco, coco.loadRes(str(found)), "bbox")
        evaluation.params.maxDets = [10_000]
        evaluation.evaluate()
        evaluation.accumulate()


def timed_peak(*arguments):
    peaks = []
    return seconds(lambda: peaks.append(peak_mb(*arguments))), peaks[0]


def read_strips(folder, width):
    rows = np.random.default_rng(0).integers(0, 4096, (8, 64, width), np.uint16)
    with rasterio.open(path := folder / "strips.tif", "w", "GTiff", width, 1280, 8, dtype="uint16", **PLACE) as file:
        for top in range(0, 1280, 64):
            file.write(rows, window=((top, top + 64), (0, width)))

    def read():
        with open_scene(path) as scene:
            for window in plan_tiles(scene.size_wh, (640, 640)).windows:
                scene.window(window)

    return seconds(read)


def random_scene(rng):
    """Three classes, one of them rare, in a scene with its own difficulty and its own rate of false alarms."""
    count, ease, clutter = 1 + rng.poisson(rng.gamma(2, 10)), rng.beta(4, 1), rng.poisson(rng.gamma(1, 5))
    corners = np.column_stack([40.0 * np.arange(count + clutter), np.zeros(count + clutter)])
    places = Boxes.of(np.hstack([corners, corners + 20]), rng.choice(3, count + clutter, p=[0.6, 0.3, 0.1]))
    scores = np.append(rng.beta(1 + 4 * ease, 2, count), rng.beta(1.5, 3, clutter))
    found = Boxes.of(places.xyxy + rng.normal(0, 1, (len(places), 4)), places.classes, scores)
    seen = np.append(rng.random(count) < ease, np.ones(clutter, bool))
    return Sample(Path("scene.png"), (1000, 1000), places[:count], gsd_m=1), found[seen]


def coverage(trials=200):
    """How often the 90% intervals of a few scenes hold the scores of 3,000 like them."""
    rng = np.random.default_rng(0)

    def scored(scenes):
        samples, found = zip(*(random_scene(rng) for _ in range(scenes)), strict=True)
        matching = Matching(Dataset(Path("set"), "test", ("a", "b", "c"), samples), found, "coco")
        return spread_of(matching, scores_of(matching)), operating_point(matching, 0.25)

    truth, true_point = scored(3000)
    row("Scenes", "mAP50", "mAP50-95", "Recall", "False alarms", "mAP50, plain bootstrap", header=True)
    for scenes in (1, 3, 10, 30):
        held = []
        for spread, point in (scored(scenes) for _ in range(trials)):
            ranges = [
                (spread.map50.low, truth.map50.value, spread.map50.high),
                (spread.map50_95.low, truth.map50_95.value, spread.map50_95.high),
                (point.recall_low, true_point.recall, point.recall_high),
                (point.false_alarms_per_km2_low, true_point.false_alarms_per_km2, point.false_alarms_per_km2_high),
                (interval(spread.draws)[0], truth.map50.value, interval(spread.draws)[1]),
            ]
            held.append([low <= value <= high for low, value, high in ranges])
        row(scenes, *(f"{share:.0%}" for share in np.mean(held, 0)))
    print()


def run(options):
    import torch
    from torchvision.ops import batched_nms

    coverage()
    row("Job", "Seconds", "Peer", "Its seconds", header=True)
    for count in (7000, 70_000, 700_000):
        boxes, side = scattered(count)
        plan = plan_tiles((side, side), (640, 640))
        order = np.argsort(boxes.xyxy[:, 1])
        bands = {
            top: boxes[order[slice(*np.searchsorted(boxes.xyxy[order, 1], [top - 30, top + 640]))]] for top in plan.ys
        }
        tiles = [bands[window[1]].clipped(window) for window in plan.windows]
        row(f"Merge {count:,} boxes", seconds(partial(merge_whole, tiles, plan), 3), "", "")
        if count < 100_000:
            tensors = [
                torch.from_numpy(array)
                for array in (boxes.xyxy.astype(np.float32), boxes.scores.astype(np.float32), boxes.classes)
            ]
            row(
                f"NMS of {count:,} boxes",
                seconds(partial(nms, boxes, 0.5), 3),
                "torchvision",
                seconds(partial(batched_nms, *tensors, 0.5)),
            )
    for images, detections in ((700, 50_000), (7000, 500_000)):
        truth, found = coco_files(options.folder, images, detections // 5, detections)
        for protocol in ("coco", "dota"):
            ours = seconds(partial(orbitbench, "evaluate", truth, "--detections", found, "--protocol", protocol))
            peer = ["pycocotools", seconds(partial(pycocotools, truth, found))] if protocol == "coco" else ["", ""]
            row(f"`evaluate`, {images:,} images, {detections:,} detections, {protocol}", ours, *peer)
    truth, found = coco_files(options.folder, 1, 20_000, 200_000)
    for protocol in ("coco", "dota", "dota-1.5"):
        taken, peak = timed_peak("evaluate", truth, "--detections", found, "--protocol", protocol)
        row(f"`evaluate`, one scene, 20,000 labels, 200,000 detections, {protocol}: peak {peak:,.0f} MB", taken, "", "")
        assert taken < 5 and peak < 1000, "the target is 5 s and 1 GB"
    for width in (20_000, 40_000):
        row(f"Read the tiles of 8 bands in strips, {width:,}×1,280", read_strips(options.folder, width), "", "")
    ((_, rgb, _),) = generate("overhead", 1, (2000, 2000))
    with rasterio.open(
        path := options.folder / "huge.tif", "w", "GTiff", 20_000, 20_000, 3, dtype="uint8", tiled=True, **PLACE
    ) as file:
        for y, x in np.ndindex(10, 10):
            file.write(rgb.transpose(2, 0, 1), window=((2000 * y, 2000 * y + 2000), (2000 * x, 2000 * x + 2000)))
    taken, peak = timed_peak("detect", "sample", path)
    row(f"`detect`, a 20,000×20,000 TIFF: peak {peak:,.0f} MB", taken, "", "")
    path.unlink()
