"""Greedy non-maximum suppression in near-linear time, with no cap and no all-pairs matrix."""

import numpy as np
import shapely

from workloads.boxes import Array, Boxes, iou

_CHUNK = 256  # boxes whose neighbours are looked up at once


def rectangles(xyxy: Array) -> Array:
    """Geometries whose envelopes are the boxes; a diagonal is the cheapest one to build."""
    lines: Array = shapely.linestrings(xyxy.reshape(-1, 2, 2))
    return lines


def nms(boxes: Boxes, iou_threshold: float) -> Boxes:
    """The survivors, best first. Classes never suppress each other; oriented boxes use their true overlap."""
    boxes = boxes[np.argsort(-boxes.scores, kind="stable")]
    if len(boxes) < 2:
        return boxes
    shapes = rectangles(boxes.xyxy) if boxes.corners is None else shapely.polygons(boxes.corners)
    tree = shapely.STRtree(shapes)
    alive = np.ones(len(boxes), bool)
    for start in range(0, len(boxes), _CHUNK):
        chunk = start + np.flatnonzero(alive[start : start + _CHUNK])
        better, worse = tree.query(shapes[chunk])
        better = chunk[better]
        rivals = (worse > better) & alive[worse] & (boxes.classes[better] == boxes.classes[worse])
        better, worse = better[rivals], worse[rivals]
        if boxes.corners is None:
            overlap = iou(boxes.xyxy[better], boxes.xyxy[worse])
        else:
            overlap = _polygon_iou(shapes[better], shapes[worse])
        better, worse = better[overlap > iou_threshold], worse[overlap > iou_threshold]
        # Within the chunk a box may itself fall before its turn, so those pairs go in order.
        within = worse < start + _CHUNK
        for winner, loser in zip(better[within].tolist(), worse[within].tolist(), strict=True):
            if alive[winner]:
                alive[loser] = False
        alive[worse[alive[better]]] = False
    return boxes[alive]


def _polygon_iou(a: Array, b: Array) -> Array:
    shared = shapely.area(shapely.intersection(a, b))
    result: Array = shared / np.maximum(shapely.area(a) + shapely.area(b) - shared, 1e-12)
    return result
