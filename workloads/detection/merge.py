"""Joining the tiles' detections into the scene's.

Two tiles see the same pixels only where they overlap, so two detections are compared on that region alone.
There a piece and the whole, or two pieces of something larger than a tile, look the same.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import shapely

from workloads.boxes import Array, Boxes, area, hull, intersection, iou
from workloads.detection.nms import nms, rectangles
from workloads.detection.tiling import TilePlan

PAPER_MARGIN_PX = 10  # T in the tiled paper's equation 3
_CUT_MARGIN_PX = 6  # detectors stop a cut object's box a few pixels short of the edge
_SAME_IOU = 0.5
_PIECE_INSIDE = 0.6  # a wing tip's box lies inside its aircraft's without filling it
_CONFIDENT = 0.25


def merge_paper(tiles: Sequence[Boxes], plan: TilePlan, iou_threshold: float) -> Boxes:
    """The paper's rule: drop every box within T of a seam, then NMS. It loses objects wider than the overlap."""
    boxes, tile_of = _gather(tiles)
    return nms(boxes[~_any_side(_cut_sides(boxes.xyxy, plan.windows[tile_of], plan, PAPER_MARGIN_PX))], iou_threshold)


def merge_whole(tiles: Sequence[Boxes], plan: TilePlan) -> Boxes:
    """Each object once and whole. Takes each tile's detections after NMS, in scene pixels."""
    boxes, tile_of = _gather(tiles)
    if len(plan) == 1 or not len(boxes):
        return boxes
    windows = plan.windows[tile_of]
    cut = _cut_sides(boxes.xyxy, windows, plan, _CUT_MARGIN_PX)
    is_piece = _any_side(cut)
    seen = _bridged(boxes.xyxy, cut, windows)
    near_xyxy = intersection(seen, windows + np.array([-1, -1, 1, 1]))
    at_seam = np.flatnonzero(_tiles_touched(near_xyxy, plan) > 1)  # most boxes are not, and need no geometry
    near = rectangles(near_xyxy[at_seam])
    first, second = pairs = at_seam[shapely.STRtree(near).query(near)]
    rivals = (tile_of[first] < tile_of[second]) & (boxes.classes[first] == boxes.classes[second])
    first, second = _matches(first[rivals], second[rivals], boxes, seen, windows, is_piece)
    group_of = _group(first, second, tile_of)

    # A lone piece is overruled by a neighbouring tile that saw all of it, and beyond, and found something else or
    # nothing. But a box at an edge may be a whole object that the neighbour missed, so a confident one needs a rival.
    position, tile_index = shapely.STRtree(rectangles(plan.windows)).query(near)
    box_index, other = at_seam[position], plan.windows[tile_index]
    clear = ~_cut_sides(boxes.xyxy[box_index], other, plan, _CUT_MARGIN_PX).any(axis=1)
    overruled = np.bincount(box_index, clear, len(boxes)).astype(bool) & is_piece
    overruled &= np.bincount(group_of, minlength=len(boxes))[group_of] == 1
    first, second = pairs[:, tile_of[pairs[0]] != tile_of[pairs[1]]]
    inside = area(intersection(boxes.xyxy[first], boxes.xyxy[second])) > _PIECE_INSIDE * area(boxes.xyxy[first])
    has_rival = np.bincount(first, inside & (boxes.scores[second] > _CONFIDENT), len(boxes)) > 0
    overruled &= has_rival | (boxes.scores <= _CONFIDENT)
    return _one_per_group(boxes[~overruled], group_of[~overruled], cut[~overruled])


def _gather(tiles: Sequence[Boxes]) -> tuple[Boxes, Array]:
    return Boxes.joined(tiles), np.repeat(np.arange(len(tiles)), [len(tile) for tile in tiles])


def _cut_sides(xyxy: Array, windows: Array, plan: TilePlan, margin_px: float) -> Array:
    """Which sides of each box reach an edge of its window that is not the scene's edge."""
    inset = (xyxy - windows) * [1, 1, -1, -1]
    sides: Array = (inset <= margin_px) & (windows != (0, 0, *plan.scene_wh))
    return sides


def _tiles_touched(xyxy: Array, plan: TilePlan) -> Array:
    counts = np.ones(len(xyxy), int)
    for axis, starts in enumerate((plan.xs, plan.ys)):
        ends = np.add(starts, plan.tile_wh[axis])
        counts *= np.searchsorted(starts, xyxy[:, axis + 2], "right") - np.searchsorted(ends, xyxy[:, axis])
    return counts


def _any_side(sides: Array) -> Array:
    return np.asarray(sides.any(axis=1))


def _bridged(xyxy: Array, cut: Array, windows: Array) -> Array:
    """Cut sides pushed just past the edge, so that pieces meet even where tiles only touch."""
    return np.where(cut, windows + np.array([-1, -1, 1, 1]), xyxy)


def _matches(a: Array, b: Array, boxes: Boxes, seen: Array, windows: Array, is_piece: Array) -> tuple[Array, Array]:
    """The pairs that may be one object, likeliest first."""
    shared = intersection(windows[a], windows[b])
    touching = np.tile(shared[:, 2:] <= shared[:, :2], 2)
    shared = shared + touching * [-1, -1, 1, 1]
    part_a, part_b = (intersection(np.where(touching, seen[i], boxes.xyxy[i]), shared) for i in (a, b))
    agreement = iou(part_a, part_b)
    common = area(intersection(part_a, part_b))
    same = agreement > _SAME_IOU
    for index, part in ((a, part_a), (b, part_b)):
        same |= is_piece[index] & (common > _PIECE_INSIDE * area(part)) & (common > 0)
    # Confident pairs go first, or a faint duplicate that happens to fit better would take their place.
    rank = agreement * np.minimum(boxes.scores[a], boxes.scores[b]) + (agreement > 0.999)
    order = np.flatnonzero(same)[np.argsort(-rank[same], kind="stable")]
    return a[order], b[order]


def _group(first: Array, second: Array, tile_of: Array) -> Array:
    """Join matches in order, never two detections of one tile: that tile told them apart."""
    start, matches = np.arange(len(tile_of)), np.bincount(np.append(first, second), minlength=len(tile_of))
    alone = (matches[first] == 1) & (matches[second] == 1)  # the usual case, with nothing to decide
    start[second[alone]] = first[alone]
    group_of, tiles = start.tolist(), tile_of.tolist()
    members: dict[int, dict[int, int]] = {}  # group → tile → detection
    for a, b in zip(first[~alone].tolist(), second[~alone].tolist(), strict=True):
        big, small = group_of[a], group_of[b]
        if big == small:
            continue
        kept, moved = members.get(big) or {tiles[a]: a}, members.get(small) or {tiles[b]: b}
        if kept.keys().isdisjoint(moved):
            if len(kept) < len(moved):
                big, kept, moved = small, moved, kept
            kept.update(moved)
            members[big] = kept
            for index in moved.values():
                group_of[index] = big
    return np.array(group_of)


def _one_per_group(boxes: Boxes, group_of: Array, cut: Array) -> Boxes:
    """A group's best uncut view, or the union of its pieces if no tile saw it whole."""
    if not len(boxes):
        return boxes
    is_piece = _any_side(cut)
    order = np.lexsort((-boxes.scores, is_piece, group_of))
    boxes, is_piece = boxes[order], is_piece[order]
    starts = np.flatnonzero(np.diff(group_of[order], prepend=-1))
    stops = np.append(starts[1:], len(boxes))
    union = np.hstack([np.minimum.reduceat(boxes.xyxy[:, :2], starts), np.maximum.reduceat(boxes.xyxy[:, 2:], starts)])
    best, stitched = boxes[starts], is_piece[starts] & (stops - starts > 1)
    best = replace(best, xyxy=np.where(stitched[:, None], union, best.xyxy))
    if boxes.corners is not None and best.corners is not None:
        for index in np.flatnonzero(stitched):
            points = boxes.corners[starts[index] : stops[index]].reshape(-1, 2).astype(np.float32)
            best.corners[index] = cv2.boxPoints(cv2.minAreaRect(points))
            best.xyxy[index] = intersection(hull(best.corners[index]), union[index])
    return best[np.argsort(-best.scores, kind="stable")]
