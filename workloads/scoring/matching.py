"""Which detection found which object, by each protocol's own rule, in time near linear in the boxes."""

from collections.abc import Sequence
from typing import get_args

import numpy as np
import shapely

from workloads.boxes import Array, Boxes, area, intersection, iou
from workloads.data.dataset import Dataset
from workloads.errors import WorkloadError
from workloads.scoring.scores import Protocol

_CHUNK = 20_000  # detections whose neighbours are looked up at once
_MOST_PAIRS = 20_000_000


class Matching:
    """All scenes' labels, and all their detections from the best score down.

    `coco`: each detection in turn takes the free object that it overlaps most, at or above the threshold.
    `dota`: widths count both end pixels, and a detection has only the object that it overlaps most, above the
    threshold. Under every rule, a detection that finds nothing but lies in a crowd is not held against it.
    """

    def __init__(
        self, dataset: Dataset, detections: Sequence[Boxes], protocol: Protocol, by_class: bool = True
    ) -> None:
        if protocol not in get_args(Protocol):
            raise WorkloadError(f"the protocol is one of {', '.join(get_args(Protocol))}, not {protocol!r}")
        samples = dataset.samples
        self.dataset, self.protocol = dataset, protocol
        self.truth = Boxes.joined([sample.boxes for sample in samples])
        self.true_scene = np.repeat(np.arange(len(samples)), [len(sample.boxes) for sample in samples])
        self.true_area = np.concatenate([area(s.boxes.xyxy) if s.areas_px is None else s.areas_px for s in samples])
        self.crowd = np.concatenate([sample.flags(sample.crowd) for sample in samples])
        # DOTA 1.5's benchmark counts difficult objects. Those of VOC and DOTA 1.0 do not.
        counts_difficult = (dataset.format if protocol == "coco" else protocol) == "dota-1.5"
        self.difficult = np.concatenate([sample.flags(sample.difficult) for sample in samples]) & (not counts_difficult)
        self.ignored = self.crowd | self.difficult
        found = Boxes.joined(detections)
        scene = np.repeat(np.arange(len(samples)), [len(boxes) for boxes in detections])
        order = np.lexsort((_scene_ranks(dataset)[scene], -found.scores))
        self.found, self.found_scene = found[order], scene[order]
        self._which, self._label, self._overlap = self._pairs(by_class)

    def outcomes(self, threshold: float, ignored: Array | None = None) -> tuple[Array, Array]:
        """For each detection, whether it is a hit and whether it is a false alarm. It may be neither."""
        ignored = self.ignored if ignored is None else ignored
        which, label = self.matches(threshold, ignored)
        hit, false = np.zeros(len(self.found), bool), np.ones(len(self.found), bool)
        hit[which[~ignored[label]]], false[which] = True, False
        return hit, false

    def matches(self, threshold: float, ignored: Array) -> tuple[Array, Array]:
        """The detections that found a label, and their labels."""
        close = self._overlap >= threshold if self.protocol == "coco" else self._overlap > threshold
        which, label = self._which[close], self._label[close]
        if self.protocol == "coco":
            order = np.argsort(2 * which + ignored[label], kind="stable")  # objects that count come first
            return _in_turn(which[order], label[order], self.ignored)
        order = np.argsort(2 * which + self.crowd[label], kind="stable")
        which, label = which[order], label[order]
        open_to_it = (np.diff(which, prepend=-1) > 0) | self.crowd[label]
        return _in_turn(which[open_to_it], label[open_to_it], ignored)

    def _pairs(self, by_class: bool) -> tuple[Array, Array, Array]:
        """Detections and objects of one scene and class that overlap by half or more, each one's best first."""
        grow = np.array([0, 0, 1, 1]) * (self.protocol != "coco")
        true_xyxy, found_xyxy = self.truth.xyxy + grow, self.found.xyxy + grow
        # An object that overlaps a box by half holds its centre. So a huge false box meets few objects, and one
        # index serves everything, with scenes laid side by side and classes one above another.
        pitch = 2 * np.abs(true_xyxy).max(initial=0) + 2
        true_at = np.column_stack([self.true_scene, self.truth.classes * by_class]) * pitch
        found_at = np.column_stack([self.found_scene, self.found.classes * by_class]) * pitch
        diagonals = true_xyxy.reshape(-1, 2, 2) + [[-1e-6], [1e-6]] + true_at[:, None]
        centres = found_xyxy.reshape(-1, 2, 2).mean(1) + found_at
        tree, parts = shapely.STRtree(shapely.linestrings(diagonals)), list[tuple[Array, Array, Array]]()
        start, step, count = 0, 64, 0
        while start < len(centres) or not parts:
            which, label = tree.query(shapely.points(centres[start : start + step]))
            which, count = which + start, count + len(which)
            if count > _MOST_PAIRS + 20 * len(centres):
                raise WorkloadError(
                    f"{self.dataset.path}: its labels lie so deep on top of one another that they meet the detections "
                    f"more than {_MOST_PAIRS:,} times, which is past the limit; check their coordinates"
                )
            start, step = start + step, min(_CHUNK, 2 * step, max(64, 500_000 * step // (len(which) + 1)))
            ours, theirs = found_xyxy[which], true_xyxy[label]
            overlap = iou(ours, theirs)
            crowd = self.crowd[label]
            overlap[crowd] = area(intersection(ours[crowd], theirs[crowd])) / np.maximum(area(ours[crowd]), 1e-12)
            keep = (overlap >= 0.5) & (found_at[which] == true_at[label]).all(1)
            parts.append((which[keep], label[keep], overlap[keep]))
        which, label, overlap = map(np.concatenate, zip(*parts, strict=True))
        # Of equal overlaps, pycocotools takes the last and DOTA's devkit the first.
        order = np.lexsort((-label if self.protocol == "coco" else label, -overlap, which))
        return which[order], label[order], overlap[order]


def _in_turn(which: Array, label: Array, shared: Array) -> tuple[Array, Array]:
    """The pairs left when each detection, best first, takes its first choice that is free or `shared`.

    Done as deferred acceptance, which ends the same way and needs no loop over detections: all ask for their next
    choice at once, each label keeps the best that has asked, and those turned away ask again.
    """
    nobody = len(which)
    holder, kept = np.full(len(shared), nobody), np.zeros(len(which), bool)
    has_next = np.append(np.diff(which) == 0, False)
    asking = np.flatnonzero(np.diff(which, prepend=-1))
    while len(asking):
        kept[asking] = True
        asking = asking[~shared[label[asking]]]
        before = holder[label[asking]]
        np.minimum.at(holder, label[asking], asking)
        after = holder[label[asking]]
        away = np.append(asking[after != asking], before[(after == asking) & (before != nobody)])
        kept[away] = False
        asking = away[has_next[away]] + 1
    return which[kept], label[kept]


def _scene_ranks(dataset: Dataset) -> Array:
    """Equal scores rank by scene: in the order of their COCO ids, where they have them."""
    ids = [sample.image_id for sample in dataset.samples]
    if all(isinstance(value, int) for value in ids):
        return np.argsort(np.argsort(np.array(ids), kind="stable"))
    return np.arange(len(ids))
