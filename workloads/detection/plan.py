"""From a model and the user's settings to the network's inputs for one scene. No pixel is touched."""

import math
from dataclasses import dataclass
from typing import Literal

from workloads.boxes import Size
from workloads.detection.tiling import TilePlan, plan_paper_split, plan_tiles
from workloads.errors import WorkloadError
from workloads.models.card import Fit, ModelCard

Merge = Literal["whole", "paper"]
SCORING_CONFIDENCE = 0.001  # average precision needs the whole curve
_CELLS_PER_32_PX = 16 + 4 + 1  # of heads at strides 8, 16 and 32, in a square of that side


@dataclass(frozen=True)
class Settings:
    tile_wh: Size | None = None  # default: the model's own
    overlap_px: int | None = None
    confidence: float = 0.25
    nms_iou: float = 0.5
    merge: Merge = "whole"
    fit: Fit | None = None  # default: as the model was trained
    scale: float = 1.0  # the scene is resized by this before it is cut, beside any scale of the model's own
    shrink: bool = True  # use smaller tiles than `tile_wh` where that computes fewer pixels

    def __post_init__(self) -> None:
        for name, value in (("confidence", self.confidence), ("NMS IoU", self.nms_iou)):
            if not 0 <= value <= 1:
                raise WorkloadError(f"the {name} must be 0 to 1, not {value}")
        if not 0 < self.scale <= 16:
            raise WorkloadError(f"the scale must be above 0 and at most 16, not {self.scale}")


def plan_for(card: ModelCard, scene_wh: Size, settings: Settings) -> TilePlan:
    """The network inputs for one scene. A resized frame is a plan of one tile."""
    fit = settings.fit or card.fit
    scale = card.scale * settings.scale
    scene_wh = (max(1, round(scene_wh[0] * scale)), max(1, round(scene_wh[1] * scale)))
    if fit == "split" and not (settings.tile_wh or card.fixed_wh):
        # The smallest tiles that keep the paper's 160 px overlap.
        width, height = (math.ceil((side + 160) / 2 / card.stride_px) * card.stride_px for side in scene_wh)
        return plan_paper_split(scene_wh, (width, height))
    tile_wh = card.input_size(settings.tile_wh)
    if fit == "split":
        return plan_paper_split(scene_wh, tile_wh)
    step = card.stride_px if settings.shrink and not card.fixed_wh else 0
    least_px = 32 * math.ceil(math.sqrt(card.top_k / _CELLS_PER_32_PX))
    if fit == "resize":
        return plan_tiles(tile_wh if card.stretch else size_to_fit(scene_wh, tile_wh), tile_wh, 0, step, least_px)
    return plan_tiles(scene_wh, tile_wh, settings.overlap_px, step, least_px)


def size_to_fit(size_wh: Size, limit_wh: Size) -> Size:
    """The largest size of the same shape that fits the limit."""
    scale = min(limit_wh[0] / size_wh[0], limit_wh[1] / size_wh[1])
    return max(1, round(size_wh[0] * scale)), max(1, round(size_wh[1] * scale))
