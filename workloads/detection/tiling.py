"""Where to cut a scene."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workloads.boxes import Array, Size
from workloads.errors import WorkloadError

MAX_TILES = 1_000_000


@dataclass(frozen=True)
class TilePlan:
    scene_wh: Size
    tile_wh: Size  # the network's input; a smaller scene is padded to it
    xs: tuple[int, ...]
    ys: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.xs) * len(self.ys)

    @cached_property
    def windows(self) -> Array:
        """(tiles, 4) in scene pixels, row by row."""
        origins = np.stack(np.meshgrid(self.xs, self.ys), -1).reshape(-1, 2)
        return np.hstack([origins, np.minimum(origins + self.tile_wh, self.scene_wh)])


def default_overlap_px(tile_wh: Size) -> int:
    """Pieces are joined across seams, so the overlap need only give context, not hold whole objects."""
    return min(64, min(tile_wh) // 4)


def plan_tiles(
    scene_wh: Size, tile_wh: Size, overlap_px: int | None = None, shrink_step_px: int = 0, least_px: int = 0
) -> TilePlan:
    """Cover a scene with evenly spread tiles that overlap by at least `overlap_px`.

    With `shrink_step_px` (a free-shaped network's stride), `tile_wh` is an upper limit, and the tiles take
    the multiple of the step that computes the fewest pixels, but no side under `least_px`.
    """
    overlap = default_overlap_px(tile_wh) if overlap_px is None else overlap_px
    if not 0 <= overlap < min(tile_wh):
        raise WorkloadError(f"the overlap must be at least 0 and less than the tile ({min(tile_wh)} px), not {overlap}")
    (width, columns), (height, rows) = (
        _fit_axis(length, tile, overlap, shrink_step_px, least_px)
        for length, tile in zip(scene_wh, tile_wh, strict=True)
    )
    if columns * rows > MAX_TILES:
        raise WorkloadError(f"{columns * rows:,} tiles are past the limit of {MAX_TILES:,}; use larger tiles")
    return TilePlan(scene_wh, (width, height), _spread(scene_wh[0], width, columns), _spread(scene_wh[1], height, rows))


def plan_paper_split(scene_wh: Size, tile_wh: Size) -> TilePlan:
    """The tiled paper's 2×2 split. By its equations 1 and 2, tiles overlap by 2 × (tile − scene / 2)."""
    if any(2 * tile < length for length, tile in zip(scene_wh, tile_wh, strict=True)):
        raise WorkloadError(
            f"2×2 tiles of {tile_wh[0]}x{tile_wh[1]} cannot cover {scene_wh[0]}x{scene_wh[1]}; use larger tiles"
        )
    xs, ys = (_spread(length, tile, 1 + (length > tile)) for length, tile in zip(scene_wh, tile_wh, strict=True))
    return TilePlan(scene_wh, tile_wh, xs, ys)


def _fit_axis(length: int, limit: int, overlap: int, step: int, least: int) -> tuple[int, int]:
    def count(tile: int) -> int:
        return max(1, math.ceil((length - overlap) / (tile - overlap)))

    if step and length <= limit:
        return min(limit, math.ceil(max(length, least) / step) * step), 1
    # Below half the limit the saving is rounding, and is paid for in seams.
    tiles = range(limit, max(overlap, limit // 2, least - 1), -step) if step else ()
    best = min(tiles, key=lambda tile: tile * count(tile), default=limit)
    return best, count(best)


def _spread(length: int, tile: int, count: int) -> tuple[int, ...]:
    return tuple(index * (length - tile) // max(count - 1, 1) for index in range(count))
