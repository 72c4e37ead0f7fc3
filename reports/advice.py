"""In words: what of a model will not run on a chip's accelerator, what that costs, and what to swap."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from reports.wording import counted, number, size

_NAMES = {"Swish": "SiLU", "HardSwish": "hard swish", "LeakyRelu": "leaky ReLU", "Relu": "ReLU"}
_ATTENTION = "Use a model without attention, such as YOLOv8."
_SELECTION = "Export the model without NMS or top-k, and select the boxes on the CPU."
_HINTS = {
    **dict.fromkeys(("MatMul", "Softmax", "LayerNormalization"), _ATTENTION),
    **dict.fromkeys(("TopK", "NonMaxSuppression"), _SELECTION),
    **dict.fromkeys(("Slice", "SpaceToDepth"), "If this is a Focus stem, use a convolution of stride 2 instead."),
    "Sigmoid": "Use a hard sigmoid, or a network without squeeze-and-excitation.",
    "ConvTranspose": "Use nearest resizing and a convolution instead.",
    "InstanceNormalization": "Use batch normalisation, which folds into the convolutions.",
}


@dataclass(frozen=True)
class Unsupported:
    operator: str
    count: int
    ms: float  # of the kernels that hold it


@dataclass(frozen=True)
class Swap:
    activation: str
    latency_ms: float
    partitions: int


@dataclass(frozen=True)
class Advice:
    """Of the network alone, without box decoding."""

    target: str
    unit: str
    precision: str
    size: tuple[int, int]
    latency_ms: float
    fallback: str | None
    fallback_ms: float  # with the transfers to it and back
    partitions: int
    unsupported: tuple[Unsupported, ...]
    swaps: tuple[Swap, ...]  # the fastest first
    single_cut: bool  # the unit is left only once
    outgrown_mb: tuple[float, float] | None  # the weights and the room for them on the chip, where they do not fit
    needs_quantising: bool

    def as_json(self) -> dict[str, Any]:
        hinted = [asdict(found) | {"hint": _HINTS.get(found.operator, "")} for found in self.unsupported]
        return asdict(self) | {"unsupported": hinted, "notes": [*self._notes()]}

    def lines(self) -> list[str]:
        return [
            f"On {self.target} ({self.unit}, {self.precision}) at {size(self.size)}, the network takes about "
            f"{number(self.latency_ms)} ms without box decoding.",
            f"Of that, {number(self.fallback_ms)} ms is for work that falls back to the {self.fallback}, "
            f"with the transfers between its {self.partitions} partitions."
            if self.fallback
            else f"Every operator of the network runs on the {self.unit}.",
            *(
                f"{_NAMES.get(found.operator, found.operator)} does not run on the {self.unit}: "
                f"{counted(found.count, 'node')}, {number(found.ms)} ms. {_HINTS.get(found.operator, '')}".rstrip()
                for found in self.unsupported
            ),
            *(
                f"Swap the activation for {_NAMES[swap.activation]} and retrain: about {number(swap.latency_ms)} ms, "
                f"in {counted(swap.partitions, 'partition')}."
                for swap in self.swaps
            ),
            *self._notes(),
        ]

    def _notes(self) -> Iterator[str]:
        if self.single_cut and self.fallback:
            yield f"The {self.unit} is left only once, so everything after the first such operator falls back too."
        if self.outgrown_mb:
            weights, room = map(number, self.outgrown_mb)
            yield (
                f"Its {weights} MB of weights outgrow the {room} MB that stay on the chip, so the rest is sent again "
                "for every inference. A model that fits is much faster."
            )
        if self.needs_quantising:
            yield f"The {self.unit} computes only in INT8, so quantising the model will cost some accuracy."
