"""Seeded, labelled overhead and space scenes, for tests and first runs. They are drawings, not imagery."""

from collections.abc import Iterator, Sequence
from typing import Literal

import cv2
import numpy as np

from workloads.boxes import Array, Boxes, Size, hull, iou
from workloads.data.write import Picture
from workloads.errors import WorkloadError

Kind = Literal["overhead", "space"]
Part = tuple[Sequence[tuple[float, float]], float]  # an outline, in lengths of the object, and its brightness
MAX_SIDE_PX = 8192
OVERHEAD_GSD_M = 0.5  # at which the drawn planes are 22 to 60 m long


def _slab(x1: float, x2: float, half_width: float, shade: float = 1.0) -> Part:
    return [(x1, -half_width), (x2, -half_width), (x2, half_width), (x1, half_width)], shade


def _swept(x: float, span: float, chord: float) -> Part:
    back = x - chord
    return [(x, 0), (back, span), (back - 0.06, span), (back, 0), (back - 0.06, -span), (back, -span)], 0.95


_HULL: Part = ([(-0.5, -0.11), (0.25, -0.12), (0.5, 0), (0.25, 0.12), (-0.5, 0.11)], 1.0)
_ROTOR: Part = ([(-0.2, -0.32), (-0.17, -0.35), (0.5, 0.32), (0.47, 0.35)], 0.3)

# Class: shortest and longest length in pixels, and the parts.
_SHAPES: dict[Kind, dict[str, tuple[int, int, list[Part]]]] = {
    "overhead": {
        "small-vehicle": (
            16,
            30,
            [_slab(-0.5, 0.5, 0.21), _slab(0.08, 0.24, 0.18, 0.3), _slab(-0.36, -0.26, 0.17, 0.3)],
        ),
        "large-vehicle": (42, 80, [_slab(-0.5, 0.3, 0.11), _slab(0.33, 0.5, 0.1, 0.6)]),
        "ship": (36, 120, [_HULL, _slab(-0.35, -0.05, 0.07, 0.55)]),
        "plane": (45, 120, [_slab(-0.5, 0.5, 0.05), _swept(0.18, 0.46, 0.22), _swept(-0.35, 0.17, 0.1)]),
        "helicopter": (
            34,
            64,
            [_slab(-0.05, 0.42, 0.1), _slab(-0.5, 0, 0.03), _ROTOR, ([(x, -y) for x, y in _ROTOR[0]], 0.3)],
        ),
    },
    "space": {
        "satellite": (
            20,
            150,
            [_slab(-0.5, -0.16, 0.1, 0.55), _slab(0.16, 0.5, 0.1, 0.55), _slab(-0.14, 0.14, 0.16)],
        ),
        "rocket-body": (20, 130, [_slab(-0.35, 0.5, 0.11), ([(-0.5, -0.1), (-0.3, 0), (-0.5, 0.1)], 0.6)]),
        "debris": (10, 50, [([(-0.5, 0.1), (-0.1, -0.4), (0.1, -0.1), (0.5, -0.2), (0.2, 0.4)], 0.8)]),
    },
}


def class_names(kind: Kind) -> tuple[str, ...]:
    return tuple(_SHAPES[kind])


def generate(kind: Kind, count: int, size_wh: Size, seed: int = 0) -> Iterator[Picture]:
    if not all(64 <= side <= MAX_SIDE_PX for side in size_wh):
        raise WorkloadError(f"a generated scene is 64 to {MAX_SIDE_PX} px a side, not {size_wh[0]}x{size_wh[1]}")
    for number in range(count):
        rng = np.random.default_rng([seed, number])
        area_px = size_wh[0] * size_wh[1]
        rgb = _ground(rng, size_wh) if kind == "overhead" else _sky(rng, size_wh)
        boxes = _place(rng, rgb, kind, max(3, area_px // 22_000) if kind == "overhead" else int(rng.integers(1, 4)))
        noise = rng.standard_normal(rgb.shape, np.float32) * rng.uniform(1, 6)
        blurred = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.4, 0.9))
        yield f"{kind}-{seed}-{number:04d}", (blurred + noise).clip(0, 255).astype(np.uint8), boxes


def _clouds(rng: np.random.Generator, size_wh: Size, cell_px: int, channels: int) -> Array:
    coarse = rng.standard_normal((size_wh[1] // cell_px + 2, size_wh[0] // cell_px + 2, channels), np.float32)
    return np.atleast_3d(cv2.resize(coarse, size_wh, interpolation=cv2.INTER_CUBIC))


def _ground(rng: np.random.Generator, size_wh: Size) -> Array:
    tone = rng.uniform(50, 130) + rng.uniform(-18, 18, 3).astype(np.float32)
    texture = 9 * _clouds(rng, size_wh, 160, 3) + 10 * _clouds(rng, size_wh, 48, 1) + 4 * _clouds(rng, size_wh, 6, 1)
    rgb: Array = (tone + texture).clip(0, 255).astype(np.uint8)
    for _ in range(max(2, size_wh[0] * size_wh[1] // 30_000)):  # roads, roofs and trees, as distractors
        centre = rng.uniform(0, size_wh)
        colour = (rng.uniform(30, 190) + rng.uniform(-20, 20, 3)).tolist()
        sides = (900, rng.uniform(3, 40)) if rng.random() < 0.3 else (rng.uniform(30, 110), rng.uniform(30, 80))
        corners = cv2.boxPoints((tuple(centre), sides, rng.uniform(0, 180)))
        cv2.fillPoly(rgb, [corners.astype(np.int32)], colour, cv2.LINE_AA)
        cv2.circle(rgb, rng.integers(0, size_wh).tolist(), int(rng.integers(3, 14)), (35, 62, 38), -1, cv2.LINE_AA)
    return rgb


def _sky(rng: np.random.Generator, size_wh: Size) -> Array:
    width, height = size_wh
    rgb = np.full((height, width, 3), 6, np.uint8)
    stars = width * height // 2500
    rgb[rng.integers(0, height, stars), rng.integers(0, width, stars)] = rng.integers(60, 255, (stars, 1))
    if rng.random() < 0.5:
        limb = np.zeros((height, width), np.uint8)
        cv2.circle(limb, (int(rng.integers(width)), height + width), int(width + 0.4 * height), 1, -1)
        earth = np.array([25, 50, 95]) + 50 * _clouds(rng, size_wh, 40, 1).clip(0, 2)
        rgb = np.where(limb[..., None], earth, rgb).astype(np.uint8)
    return rgb


def _place(rng: np.random.Generator, rgb: Array, kind: Kind, count: int) -> Boxes:
    shapes = list(_SHAPES[kind].values())
    size_wh = np.array(rgb.shape[1::-1])
    placed, classes = np.empty((0, 4)), []
    for index in rng.integers(len(shapes), size=count):
        shortest, longest, parts = shapes[index]
        length = min(np.exp(rng.uniform(np.log(shortest), np.log(longest))), size_wh.min() / 2)
        angle = rng.uniform(0, 2 * np.pi)
        turn = length * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        centre = rng.uniform(0.7 * length, size_wh - 0.7 * length)
        drawn = [np.array(outline) @ turn + centre for outline, _ in parts]
        box = hull(np.concatenate(drawn))
        if iou(placed, box).any():
            continue
        colour = rng.uniform(170, 235) + rng.uniform(-45, 20, 3)
        shadows = [(outline + 2, np.full(3, 25.0)) for outline in drawn] if kind == "overhead" else []
        for outline, paint in shadows + [(line, colour * part[1]) for line, part in zip(drawn, parts, strict=True)]:
            # OpenCV puts pixel centres at whole coordinates; boxes put them at halves.
            cv2.fillPoly(rgb, [((outline - 0.5) * 16).astype(np.int32)], paint.tolist(), cv2.LINE_AA, shift=4)
        placed = np.vstack([placed, box])
        classes.append(index)
    return Boxes.of(placed, classes)
