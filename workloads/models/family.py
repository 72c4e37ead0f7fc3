"""One family of anchor-based detectors, as data. YOLOv5 and the tiled paper's lightweight form are members."""

import hashlib
import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from pydantic import ConfigDict

from workloads.boxes import Size
from workloads.errors import WorkloadError
from workloads.models.card import ModelCard
from workloads.models.catalog import Architecture

Stem = Literal["6x6", "3x3", "patch"]
Block = Literal["c3", "plain"]
Activation = Literal["silu", "relu"]
STRIDES = (2, 4, 8, 16, 32)
_ONE_TILE_PX = 1024


@dataclass(frozen=True)
class Member:
    __pydantic_config__ = ConfigDict(extra="forbid")  # for one that is read from a file

    widths: tuple[int, ...]  # channels at strides 2, 4, 8 and, if the backbone goes on, 16 and 32
    depths: tuple[int, ...]  # of the blocks at strides 4, 8, ...; 0 leaves a block out
    heads: tuple[int, ...] = (8,)  # the strides that predict boxes
    anchors: int = 3  # on each head
    stem: Stem = "6x6"  # a convolution to stride 2, or `patch`, one 4×4 convolution straight to stride 4
    block: Block = "c3"  # YOLOv5's C3, with SPPF at the end, or `plain` residual 3×3 convolutions
    neck_depth: int = 1
    activation: Activation = "silu"
    scale: float = 1.0  # a scene is resized by this before it is cut into tiles

    def __post_init__(self) -> None:
        if not 3 <= len(self.widths) == len(self.depths) + 1 <= len(STRIDES):
            raise WorkloadError(f"a network needs 3 to 5 widths and one depth fewer, not {self.widths}, {self.depths}")
        for name, values, low, high in (
            ("widths", self.widths, 2, 2048),
            ("depths", self.depths, 0, 32),
            ("anchors and neck_depth", (self.anchors, self.neck_depth), 1, 32),
            ("scale", (self.scale,), 0.01, 16),
        ):
            if not all(low <= value <= high for value in values):
                raise WorkloadError(f"a network's {name} must be {low} to {high}, not {', '.join(map(str, values))}")
        strides = STRIDES[1 : len(self.widths)]
        if not self.heads or all(self.heads != strides[k : k + len(self.heads)] for k in range(len(strides))):
            raise WorkloadError(f"the heads must be neighbours among the strides {strides}, not {self.heads}")

    def __str__(self) -> str:
        widths, depths, heads = ("/".join(map(str, values)) for values in (self.widths, self.depths, self.heads))
        return (
            f"scale {self.scale:g}, {self.stem} stem, widths {widths}, {self.block} blocks of depths {depths}, "
            f"{self.anchors} anchors at stride {heads}, {self.activation}"
        )

    @property
    def name(self) -> str:
        return f"{self.block}{self.widths[2]}-x{self.scale:g}-{hashlib.sha256(repr(self).encode()).hexdigest()[:4]}"


def member_of(architecture: Architecture) -> Member:
    """A catalogue's YOLOv5, whose width and depth are multiples of those of YOLOv5l."""
    widths = tuple(math.ceil(base * architecture.width / 8) * 8 for base in (64, 128, 256, 512, 1024))
    depths = tuple(max(round(base * architecture.depth), 1) for base in (3, 6, 9, 3))
    anchors = architecture.anchors
    return Member(widths, depths, (8, 16, 32)[: len(anchors)], len(anchors[0]), neck_depth=depths[0])


def card_of(member: Member, class_names: tuple[str, ...], scene_wh: Size) -> ModelCard:
    """Scenes that the member shrinks to a modest size go through in one tile, which spares the overlap."""
    width, height = (max(2, math.ceil(round(side * member.scale) / 32)) * 32 for side in scene_wh)
    card = ModelCard(member.name, class_names, scale=member.scale)
    return replace(card, usual_wh=(width, height)) if max(width, height) <= _ONE_TILE_PX else card


class Layer(NamedTuple):
    kind: Literal["conv", "c3", "plain", "sppf"]
    channels: int
    kernel: int = 1
    stride: int = 1
    depth: int = 0
    shortcut: bool = True

    @property
    def padding(self) -> int:
        return 0 if self.kernel == self.stride else (self.kernel - 1) // 2


class Stage(NamedTuple):
    """Layers in a row. They read the previous stage, joined to an earlier one if that is named."""

    name: str
    layers: list[Layer]
    joined: str = ""
    upsample: bool = False  # the previous stage, before the two are joined
    has_head: bool = False


def stages(member: Member) -> list[Stage]:
    """The backbone, the top-down path to the finest head, and the bottom-up path to the other heads."""
    width = dict(zip(STRIDES, member.widths, strict=False))
    finest, top = member.heads[0], max(width)

    def block(stride: int, depth: int, shortcut: bool = True) -> list[Layer]:
        return [Layer(member.block, width[stride], depth=depth, shortcut=shortcut)] if depth else []

    found: list[Stage] = []
    layers = [] if member.stem == "patch" else [Layer("conv", width[2], int(member.stem[0]), 2)]
    for stride, depth in zip(STRIDES[1:], member.depths, strict=False):
        step = (4, 4) if stride == 4 and member.stem == "patch" else (3, 2)
        layers += [Layer("conv", width[stride], *step), *block(stride, depth)]
        if stride == top and member.block == "c3":
            layers.append(Layer("sppf", width[top]))
        if stride >= min(finest, 8):
            found.append(Stage(f"to{stride}", layers))
            layers = []
    lateral, stride = {}, top
    while stride > finest:
        found[-1].layers.append(Layer("conv", width[stride // 2]))
        lateral[stride], stride = found[-1].name, stride // 2
        layers = block(stride, member.neck_depth, False) if stride in member.heads else []
        found.append(Stage(f"neck{stride}", layers, f"to{stride}", upsample=True))
    found[-1] = found[-1]._replace(has_head=True)
    for stride in member.heads[1:]:
        found.append(Stage(f"down{stride}", [Layer("conv", width[stride // 2], 3, 2)]))
        found.append(Stage(f"out{stride}", block(stride, member.neck_depth, False), lateral[stride], has_head=True))
    return found
