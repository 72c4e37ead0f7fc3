"""What one network saves against another on the same unit, layer by layer."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from targets.cost.inference import Inference
from targets.graph.nodes import Array

# Evenly likely errors, in half-widths of a 90% interval.
_ERRORS = np.array([NormalDist().inv_cdf((rank + 0.5) / 40) for rank in range(40)]) / NormalDist().inv_cdf(0.95)


@dataclass(frozen=True)
class Saving:
    """The 90% interval is in multiples of the time saved."""

    low_share: float
    high_share: float
    by_block: dict[str, tuple[float, float]]  # milliseconds in the original, and in the lighter network


def block_ms(inference: Inference) -> dict[str, float]:
    """Time by the first part of each node's name, which exporters take from the module."""
    blocks: dict[str, float] = defaultdict(float)
    for kernel, ms in zip(inference.plan.kernels, inference.kernel_ms.tolist(), strict=True):
        parts = kernel.name.strip("/").split("/")
        blocks[parts[0] if len(parts) > 1 else "other"] += ms
    return dict(blocks)


def gain(original: Inference, lighter: Inference) -> Saving:
    """Kernels that both networks share cancel, and their errors with them.

    Those removed and those added each miss by the chip's interval, independently, in every structure it may have.
    """
    removed, added = _only_in(original, lighter), _only_in(lighter, original)
    before, after = block_ms(original), block_ms(lighter)
    by_block = {name: (before.get(name, 0.0), after.get(name, 0.0)) for name in before | after}
    if not (saved := float(original.weights @ (removed - added))):
        return Saving(1, 1, by_block)
    factors = np.exp(_ERRORS * math.sqrt(original.evidence.interval**2 - original.spread**2))
    outcomes = np.outer(removed, factors)[:, :, None] - np.outer(added, factors)[:, None, :]
    weights = np.broadcast_to(original.weights[:, None, None], outcomes.shape)
    low, high = np.quantile(outcomes / saved, [0.05, 0.95], weights=weights, method="inverted_cdf")
    return Saving(float(low), float(high), by_block)


def _only_in(inference: Inference, other: Inference) -> Array:
    """For each possible structure, the time of the kernels that the other network lacks."""
    theirs, own = Counter(other.kernel_ms.round(9).tolist()), []
    for ms in inference.kernel_ms.round(9).tolist():
        theirs[ms] -= 1
        own.append(theirs[ms] < 0)
    result: Array = inference.possible_ms @ own
    return result
