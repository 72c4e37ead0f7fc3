"""A network written as one function over tensors. Its layers are made the first time that it runs."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from workloads.models.catalog import Anchors
from workloads.networks.yolov5 import AnchorHead

Activation = Callable[[Tensor], Tensor]


def leaky(x: Tensor) -> Tensor:
    return functional.leaky_relu(x, 0.1)


def join(*maps: Tensor) -> Tensor:
    return torch.cat(maps, 1)


def up(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2.0)


def pools(x: Tensor) -> Tensor:
    """Spatial pyramid pooling."""
    return join(x, *(functional.max_pool2d(x, size, 1, size // 2) for size in (5, 9, 13)))


def focus(x: Tensor) -> Tensor:
    """Each 2×2 block of pixels as channels."""
    return join(*(x[..., row::2, column::2] for column in (0, 1) for row in (0, 1)))


class Sketch(nn.Module):
    """The deployed form: batch normalisation is already folded into each convolution."""

    def __init__(self, draw: Callable[[Sketch, Tensor], Any], class_count: int, anchors: Anchors) -> None:
        super().__init__()
        self.draw, self.class_count, self.anchors = draw, class_count, anchors
        self.activation: Activation = functional.silu
        self.layers, self.used = nn.ModuleList(), 0
        with torch.no_grad():
            self(torch.zeros(1, 3, 256, 256))

    def forward(self, images: Tensor) -> Any:
        self.used = 0
        return self.draw(self, images)

    def layer(self, make: Callable[[], nn.Module]) -> Callable[[Any], Tensor]:
        """The next layer in the order of use."""
        if self.used == len(self.layers):
            self.layers.append(make().eval())
        self.used += 1
        return self.layers[self.used - 1]

    def linear(self, x: Tensor, width: int, size: int = 1, stride: int = 1, groups: int = 1) -> Tensor:
        return self.layer(lambda: nn.Conv2d(x.shape[1], width, size, stride, (size - 1) // 2, groups=groups))(x)

    def conv(self, x: Tensor, width: int, size: int = 1, stride: int = 1) -> Tensor:
        return self.activation(self.linear(x, width, size, stride))

    def separable(self, x: Tensor, width: int, size: int = 3, stride: int = 1) -> Tensor:
        depthwise = self.layer(lambda: nn.Conv2d(x.shape[1], x.shape[1], size, stride, size // 2, groups=x.shape[1]))
        return self.conv(self.activation(depthwise(x)), width)

    def repeat(self, x: Tensor, count: int, width: int) -> Tensor:
        for _ in range(count):
            x = self.conv(x, width, 3)
        return x

    def residuals(self, x: Tensor, count: int, width: int, inner: int, add: bool = True) -> Tensor:
        for _ in range(count):
            branch = self.conv(self.conv(x, inner), width, 3)
            x = x + branch if add else branch
        return x

    def detect(self, maps: Sequence[Tensor], finest_stride: int = 8) -> Tensor:
        """The anchor-based head of YOLOv3 to YOLOv7, with its decoding."""

        def head() -> nn.Module:
            made = AnchorHead(
                [x.shape[1] for x in maps[:3]], (8, 16, 32)[: len(self.anchors)], self.class_count, self.anchors
            )
            made.convs.extend(nn.Conv2d(x.shape[1], 3 * (self.class_count + 5), 1) for x in maps[3:])
            made.strides = tuple(finest_stride << level for level in range(len(maps)))
            return made

        return self.layer(head)(list(maps))


def rows(maps: Sequence[Tensor]) -> Tensor:
    """Maps of the same channels as (batch, cells, channels)."""
    return torch.cat([x.flatten(2) for x in maps], 2).transpose(1, 2)
