"""Filters in the order that the kernels read them."""

from collections.abc import Sequence

import numpy as np

from targets.compiler.isa import Tile
from targets.compiler.steps import FORMULAS, INT8_SCALE, REQUANTISE_BITS, SUM, Term
from targets.compiler.views import rounded_up
from targets.graph.kernels import Array

# Winograd's F(4×4, 3×3) at the points 0, ±1, ±2 and ∞ (Lavin and Gray, 2016): 36 products in place of 144.
_WINOGRAD_G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24


def winograd_filters(filters: Array) -> Array:
    """(…, 3, 3) → (…, 6, 6)."""
    both: Array = filters.reshape(-1, 9) @ np.kron(_WINOGRAD_G, _WINOGRAD_G).T.astype(np.float32)
    return both.reshape(*filters.shape[:-2], 6, 6)


def packed(filters: Array, tile: Tile) -> Array:
    """(groups, channels, depth, taps) → (groups, panels, taps, depth, a panel's channels), padded with zeros.

    With a dot-product instruction, four depths lie together behind each channel.
    """
    groups, channels, depth, taps = filters.shape
    extra = (0, rounded_up(channels, tile.columns) - channels, rounded_up(depth, tile.depth) - depth, 0)
    filters = np.pad(filters, [(0, count) for count in extra]) if any(extra) else filters
    together = 1 if tile.tensor_cores else tile.depth
    blocks = filters.reshape(groups, -1, tile.columns, filters.shape[2] // together, together, taps)
    return np.ascontiguousarray(blocks.transpose(0, 1, 5, 3, 2, 4))


def quantised(filters: Array, bias: Array) -> tuple[Array, list[Array]]:
    """8-bit filters by output channel, and each channel's bias, limit and multiplier for its 32-bit sum."""
    scale = np.maximum(np.abs(filters).reshape(len(filters), -1).max(1), 1e-3) / 127
    small = np.rint(filters / scale.reshape(-1, *[1] * (filters.ndim - 1))).astype(np.int8)
    multiplier = np.rint(scale * 2**REQUANTISE_BITS)
    limit = np.ceil(
        129 * 2**REQUANTISE_BITS / multiplier
    )  # a larger sum saturates anyway, and its product would overflow
    return small, [np.rint(values).astype(np.int32) for values in (bias / scale / INT8_SCALE, limit, multiplier)]


def table_of(terms: Sequence[Term]) -> Array:
    """The terms at each of the 256 values of an 8-bit sum."""
    values = {SUM: np.arange(-128, 128) * INT8_SCALE}
    for name, op, arguments in terms:
        values[name] = FORMULAS[op](np, *(values[given] if isinstance(given, str) else given for given in arguments))
    table: Array = np.rint(values[terms[-1].name] / INT8_SCALE).clip(-128, 127).astype(np.int8)
    return table
