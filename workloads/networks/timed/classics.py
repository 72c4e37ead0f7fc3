"""FCOS, RetinaNet, SSD, U-Net, and the classifiers that no library exports at a free size. Heads are raw."""

import torchvision
from torch import Tensor, nn
from torch.nn import functional

from workloads.networks.timed.sketch import Sketch, join, rows, up


def _resnet(net: Sketch, x: Tensor, name: str, stages: int = 4, last_stride: int = 2) -> list[Tensor]:
    whole = None if net.used < len(net.layers) else torchvision.models.get_model(name)
    if whole and last_stride == 1:
        first = whole.get_submodule(f"layer{stages}.0")
        first.conv1.stride = first.downsample[0].stride = (1, 1)
    parts = list(whole.children()) if whole else []
    maps = [net.layer(lambda: nn.Sequential(*parts[:5]))(x)]
    for index in range(5, 4 + stages):
        maps.append(net.layer(lambda: parts[index])(maps[-1]))  # noqa: B023 - called at once
    return maps[1:]


def _pyramid(net: Sketch, x: Tensor, backbone: str) -> list[Tensor]:
    net.activation = functional.relu
    at8, at16, at32 = (net.linear(x, 256) for x in _resnet(net, x, backbone))
    at16 = at16 + up(at32)
    maps = [net.linear(x, 256, 3) for x in (at8 + up(at16), at16, at32)]
    at64 = net.linear(maps[-1], 256, 3, 2)
    return [*maps, at64, net.linear(at64.relu(), 256, 3, 2)]


def retinanet(net: Sketch, x: Tensor, backbone: str) -> tuple[Tensor, ...]:
    maps, outputs = _pyramid(net, x, backbone), []
    for width in (9 * net.class_count, 9 * 4):
        start, levels = net.used, []
        for x in maps:
            net.used = start  # every level goes through the same layers
            levels.append(net.linear(net.repeat(x, 4, 256), width, 3))
        outputs.append(rows(levels))
    return tuple(outputs)


def fcos(net: Sketch, x: Tensor) -> Tensor:
    """With batch normalisation in the towers, which folds into a copy of their weights for each level."""
    towers = [(net.repeat(x, 4, 256), net.repeat(x, 4, 256)) for x in _pyramid(net, x, "resnet50")]
    start, outputs = net.used, []
    for kinds, boxes in towers:
        net.used = start
        outputs.append(join(net.linear(boxes, 4, 3), net.linear(boxes, 1, 3), net.linear(kinds, net.class_count, 3)))
    return rows(outputs)


def _mobilenet(net: Sketch, x: Tensor, base: int) -> tuple[Tensor, Tensor]:
    net.activation = functional.relu6
    x = net.separable(net.conv(x, base, 3, 2), 2 * base)
    for times, count in ((4, 2), (8, 2), (16, 6), (32, 2)):
        finer = x
        for index in range(count):
            x = net.separable(x, base * times, 3, 1 if index else 2)
    return finer, x


def mobilenet(net: Sketch, x: Tensor, base: int) -> Tensor:
    return net.linear(functional.adaptive_avg_pool2d(_mobilenet(net, x, base)[1], 1), net.class_count).flatten(1)


def _multibox(net: Sketch, maps: list[Tensor], anchors: tuple[int, ...], size: int, stride: int) -> tuple[Tensor, ...]:
    widths = (4, net.class_count)
    return tuple(
        net.linear(x, count * width, size, stride) for x, count in zip(maps, anchors, strict=True) for width in widths
    )


def ssd_mobilenet(net: Sketch, x: Tensor) -> tuple[Tensor, ...]:
    maps = list(_mobilenet(net, x, 32))
    for width in (512, 256, 256, 128):
        maps.append(net.conv(net.conv(maps[-1], width // 2), width, 3, 2))
    return _multibox(net, maps, (3, 6, 6, 6, 6, 6), 1, 1)


def ssd_resnet(net: Sketch, x: Tensor) -> tuple[Tensor, ...]:
    """MLPerf's, whose heads have a stride of 3."""
    net.activation = functional.relu
    maps = _resnet(net, x, "resnet34", 3, last_stride=1)[-1:]
    for inner, width in ((256, 512), (256, 512), (128, 256), (128, 256), (128, 256)):
        maps.append(net.conv(net.conv(maps[-1], inner), width, 3, 2))
    return _multibox(net, maps, (4, 6, 6, 6, 4, 4), 3, 3)


def unet(net: Sketch, x: Tensor) -> Tensor:
    net.activation = functional.relu
    maps = [net.repeat(x, 2, 64)]
    for width in (128, 256, 512, 512):
        maps.append(net.repeat(functional.max_pool2d(maps[-1], 2), 2, width))
    x = maps.pop()
    for width in (256, 128, 64, 64):
        x = net.repeat(join(maps.pop(), functional.interpolate(x, scale_factor=2.0, mode="bilinear")), 2, width)
    return net.linear(x, net.class_count)


def alexnet(net: Sketch, x: Tensor) -> Tensor:
    """The first dense layer is written as the 6×6 convolution that it equals at 224 px."""
    net.activation = functional.relu
    x = net.layer(lambda: torchvision.models.alexnet().features)(x)
    x = functional.adaptive_avg_pool2d(net.layer(lambda: nn.Conv2d(256, 4096, 6))(x).relu(), 1)
    return net.linear(net.conv(x, 4096), net.class_count).flatten(1)
