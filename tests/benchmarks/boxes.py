import contextlib
import io
import json
from functools import partial

import numpy as np
import rasterio

from tests.benchmarks.clock import orbitbench, peak_mb, row, seconds
from workloads.boxes import Boxes
from workloads.data.synthetic import generate
from workloads.detection.merge import merge_whole
from workloads.detection.nms import nms
from workloads.detection.tiling import plan_tiles


def scattered(count):
    rng, side = np.random.default_rng(0), round(40 * count**0.5)
    corners = rng.uniform(0, side - 30, (count, 2))
    return Boxes.of(
        np.hstack([corners, corners + rng.uniform(8, 30, (count, 2))]), rng.integers(0, 5, count), rng.random(count)
    ), side


def coco_files(folder, images, detections):
    rng, labels = np.random.default_rng(0), detections // 5
    boxes, image_ids, classes = (
        rng.uniform((0, 0, 10, 10), (900, 900, 90, 90), (labels, 4)),
        rng.integers(0, images, labels),
        rng.integers(0, 10, labels),
    )
    rows = [
        {"image_id": i, "category_id": c, "bbox": b}
        for i, c, b in zip(image_ids.tolist(), classes.tolist(), boxes.round(1).tolist(), strict=True)
    ]
    truth = {
        "info": {},
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 1000, "height": 1000} for n in range(images)],
        "categories": [{"id": n, "name": f"c{n}"} for n in range(10)],
        "annotations": [
            found | {"id": n, "iscrowd": 0, "area": found["bbox"][2] * found["bbox"][3]}
            for n, found in enumerate(rows, 1)
        ],
    }
    noisy = (np.tile(boxes, (5, 1)) * rng.uniform(0.98, 1.02, (5 * labels, 4))).round(1).tolist()
    (folder / "truth.json").write_text(json.dumps(truth))
    (folder / "found.json").write_text(
        json.dumps([found | {"bbox": box, "score": rng.random()} for found, box in zip(rows * 5, noisy, strict=True)])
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


def run(options):
    import torch
    from torchvision.ops import batched_nms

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
        truth, found = coco_files(options.folder, images, detections)
        for protocol in ("coco", "dota"):
            ours = seconds(partial(orbitbench, "evaluate", truth, "--detections", found, "--protocol", protocol))
            peer = ["pycocotools", seconds(partial(pycocotools, truth, found))] if protocol == "coco" else ["", ""]
            row(f"`evaluate`, {images:,} images, {detections:,} detections, {protocol}", ours, *peer)
    ((_, rgb, _),) = generate("overhead", 1, (2000, 2000))
    place = {"crs": "EPSG:32631", "transform": rasterio.Affine(1, 0, 5e5, 0, -1, 5e6)}
    with rasterio.open(
        path := options.folder / "huge.tif", "w", "GTiff", 20_000, 20_000, 3, dtype="uint8", tiled=True, **place
    ) as file:
        for y, x in np.ndindex(10, 10):
            file.write(rgb.transpose(2, 0, 1), window=((2000 * y, 2000 * y + 2000), (2000 * x, 2000 * x + 2000)))
    peaks = []
    taken = seconds(lambda: peaks.append(peak_mb("detect", "sample", path)))
    row(f"`detect`, a 20,000×20,000 TIFF: peak {peaks[0]:,.0f} MB", taken, "", "")
    path.unlink()
