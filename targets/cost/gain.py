"""What one network saves against another on the same unit, layer by layer."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

from targets.cost.inference import Inference


@dataclass(frozen=True)
class Saving:
    """As multiples of the time saved, since the kernels that both networks share cancel with their errors."""

    low_share: float
    high_share: float
    by_block: dict[str, tuple[float, float]]  # milliseconds in the original, and in the lighter network


def block_ms(inference: Inference) -> dict[str, float]:
    """Time by the first part of each node's name, which exporters take from the module."""
    blocks: dict[str, float] = defaultdict(float)
    for kernel, ms in zip(inference.plan.kernels, inference.kernel_ms.tolist(), strict=True):
        parts = kernel.name.strip("/").split("/")
        blocks["box decoding" if kernel.decoding else parts[0] if len(parts) > 1 else "other"] += ms
    return dict(blocks) | {"calls and transfers": inference.call_ms + inference.transfer_ms}


def gain(original: Inference, lighter: Inference) -> Saving:
    """The kernels removed and the kernels added each take the chip's interval, and err in opposite ways."""
    old, new = (Counter(inference.kernel_ms.round(9).tolist()) for inference in (original, lighter))
    removed, added = (sum(only.elements()) for only in (old - new, new - old))
    factor = math.exp(original.shares()[0][1].interval)
    saved = removed - added
    shares = (
        sorted([(removed / factor - added * factor) / saved, (removed * factor - added / factor) / saved])
        if saved
        else [1, 1]
    )
    before, after = block_ms(original), block_ms(lighter)
    return Saving(
        shares[0], shares[1], {name: (before.get(name, 0.0), after.get(name, 0.0)) for name in before | after}
    )
