from dataclasses import dataclass, field
from typing import Literal

Protocol = Literal["coco", "dota", "dota-1.5"]


@dataclass(frozen=True)
class Scores:
    protocol: Protocol
    map50: float
    map50_95: float
    by_class: dict[str, tuple[float, float]]  # AP50 and AP50-95, for classes that have objects
    by_size: dict[str, tuple[float, float]] = field(default_factory=dict)
