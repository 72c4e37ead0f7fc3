"""The members that are worth pricing for a data set: its objects' sizes rule out scales and strides."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import get_args

import numpy as np

from workloads.boxes import Array, area
from workloads.data.dataset import Dataset
from workloads.models.family import STRIDES, Activation, Block, Member, Stem

SCALES = (1.0, 0.75, 0.5, 0.375, 0.25, 0.1875, 0.125, 0.0625)
_WIDTHS_AT_8 = (24, 32, 48, 64, 96, 128)
_DEPTHS = ((0, 1, 1, 1), (0, 2, 2, 1), (1, 2, 3, 1))
_HEADS = ((4,), (8,), (16,), (4, 8), (8, 16), (16, 32), (4, 8, 16), (8, 16, 32))
# Rules of thumb, for the sides of the small (first quartile) and large (ninth decile) objects at the input.
_LEAST_SMALL_PX = 8
_CELLS_IN_SMALL = (1.0, 4.0)  # of the finest head: a coarser one misses them, and a finer one is wasted
_MOST_CELLS_IN_LARGE = 8  # of the coarsest head
_LEAST_SCENE_PX = 64


def object_sides_px(dataset: Dataset) -> tuple[float, float]:
    """The sides of the small and the large objects. An image of n counts as √n, so that no one harbour decides."""
    sides: list[Array] = [np.sqrt(area(sample.boxes.xyxy)) for sample in dataset.samples if len(sample.boxes)]
    weights = np.concatenate([np.full(len(each), len(each) ** -0.5) for each in sides])
    small, large = np.quantile(np.concatenate(sides), [0.25, 0.9], weights=weights, method="inverted_cdf")
    return float(small), float(large)


def members(dataset: Dataset, activations: Sequence[Activation]) -> Iterator[Member]:
    small_px, large_px = object_sides_px(dataset)
    for scale in SCALES:
        if scale < 1 and (small_px * scale < _LEAST_SMALL_PX or max(dataset.usual_wh) * scale < _LEAST_SCENE_PX):
            break
        for heads, width, depths, stem, block, activation in product(
            head_sets(small_px * scale, large_px * scale),
            _WIDTHS_AT_8,
            _DEPTHS,
            get_args(Stem),
            get_args(Block),
            activations,
        ):
            # The backbone goes at least one stride past the finest head, which gives that head its context.
            for count in range(STRIDES.index(max(heads[-1], 2 * heads[0])) + 1, len(STRIDES) + 1):
                widths = tuple(max(8, round(width * stride / 64) * 8) for stride in STRIDES[:count])
                yield Member(widths, depths[: count - 1], heads, 3, stem, block, 1, activation, scale)


def head_sets(small_px: float, large_px: float) -> list[tuple[int, ...]]:
    """For each stride that suits the small objects, the fewest heads that also reach the large ones."""
    least, most = _CELLS_IN_SMALL
    found: list[tuple[int, ...]] = []
    for finest in (4, 8, 16):
        if (finest == 4 or small_px / finest >= least) and (finest == 16 or small_px / finest < most):
            sets = [heads for heads in _HEADS if heads[0] == finest]
            found.append(next((heads for heads in sets if large_px / heads[-1] <= _MOST_CELLS_IN_LARGE), sets[-1]))
    return found
