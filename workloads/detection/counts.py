"""The work around the network as plain counts, for whoever prices it."""

import math
from dataclasses import dataclass

from workloads.boxes import Size
from workloads.detection.plan import Settings, plan_for
from workloads.models.card import ModelCard

USUAL_CANDIDATES = 10  # assumed: predictions above the threshold for one object, from stock YOLO11
_USUAL_ROWS_PER_PIXEL = 8400 / 640**2


@dataclass(frozen=True)
class SceneCounts:
    tile_wh: Size
    tiles: int
    resized_pixels: int
    bilateral_taps: int
    clahe: bool


def count_work(card: ModelCard, scene_wh: Size, settings: Settings) -> SceneCounts:
    plan, enhancement = plan_for(card, scene_wh, settings), card.enhancement
    radius = enhancement.diameter_px // 2
    disc = sum(x * x + y * y <= radius**2 for x in range(-radius, radius + 1) for y in range(-radius, radius + 1))
    resized = 0 if plan.scene_wh == scene_wh else math.prod(plan.scene_wh)
    return SceneCounts(plan.tile_wh, len(plan), resized, disc * enhancement.bilateral, enhancement.clahe)


def candidates_per_object(card: ModelCard, output_values: int, tile_wh: Size) -> float:
    """Grows with the density of predictions, so a P2 head has four times as many."""
    if card.selects:
        return 1.0
    rows = output_values / (len(card.class_names) + 4.5 if card.class_names else 84)
    return max(1.0, USUAL_CANDIDATES * rows / math.prod(tile_wh) / _USUAL_ROWS_PER_PIXEL)
