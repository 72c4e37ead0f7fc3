"""YOLOv3, YOLOv4 and YOLOv7, from the layer tables of their papers."""

from collections.abc import Callable, Sequence

from torch import Tensor
from torch.nn import functional

from workloads.networks.timed.sketch import Sketch, join, leaky, pools, up

_STAGES = ((64, 1), (128, 2), (256, 8), (512, 8), (1024, 4))  # Darknet-53's widths and residual blocks


def _alternate(net: Sketch, x: Tensor, width: int, count: int = 5) -> Tensor:
    """1×1 convolutions of `width`, with 3×3 ones of twice that between them."""
    for index in range(count):
        x = net.conv(x, 2 * width, 3) if index % 2 else net.conv(x, width)
    return x


def yolov3(net: Sketch, x: Tensor, spp: bool = False) -> Tensor:
    net.activation = leaky
    x, maps = net.conv(x, 32, 3), []
    for width, count in _STAGES:
        maps.append(x := net.residuals(net.conv(x, width, 3, 2), count, width, width // 2))
    at32 = _alternate(net, pools(_alternate(net, x, 512, 3)), 512, 3) if spp else _alternate(net, x, 512)
    at16 = _alternate(net, join(up(net.conv(at32, 256)), maps[3]), 256)
    at8 = _alternate(net, join(up(net.conv(at16, 128)), maps[2]), 128)
    return net.detect([net.conv(at8, 256, 3), net.conv(at16, 512, 3), net.conv(at32, 1024, 3)])


def _tiny_head(net: Sketch, at16: Tensor, at32: Tensor) -> Tensor:
    at32 = net.conv(at32, 256)
    return net.detect([net.conv(join(up(net.conv(at32, 128)), at16), 256, 3), net.conv(at32, 512, 3)], 16)


def yolov3_tiny(net: Sketch, x: Tensor) -> Tensor:
    net.activation = leaky
    for width in (16, 32, 64, 128, 256):
        x = functional.max_pool2d(at16 := net.conv(x, width, 3), 2)
    x = functional.max_pool2d(net.conv(x, 512, 3), 3, 1, 1)  # the original's 2×2 window is padded on one side
    return _tiny_head(net, at16, net.conv(x, 1024, 3))


def yolov4_tiny(net: Sketch, x: Tensor) -> Tensor:
    net.activation = leaky
    x = net.conv(net.conv(x, 32, 3, 2), 64, 3, 2)
    for width in (64, 128, 256):
        x = net.conv(x, width, 3)
        half = net.conv(x[:, width // 2 :], width // 2, 3)
        at16 = net.conv(join(net.conv(half, width // 2, 3), half), width)
        x = functional.max_pool2d(join(x, at16), 2)
    return _tiny_head(net, at16, net.conv(x, 512, 3))


def _csp_darknet(net: Sketch, x: Tensor, plain_first: bool) -> list[Tensor]:
    net.activation = functional.mish
    x, maps = net.conv(x, 32, 3), []
    for width, count in _STAGES:
        x, inner = net.conv(x, width, 3, 2), max(width // 2, 64)
        if width == 64 and plain_first:
            x = net.residuals(x, 1, 64, 32)
        else:
            main = net.conv(net.residuals(net.conv(x, inner), count, inner, width // 2), inner)
            x = net.conv(join(main, net.conv(x, inner)), width)
        maps.append(x)
    return maps[2:]


def _two_ways(net: Sketch, maps: Sequence[Tensor], block: Callable[[Tensor, int], Tensor]) -> Tensor:
    """YOLOv4's neck, down from the coarsest map and up again, and its head."""
    at16 = block(join(net.conv(maps[1], 256), up(net.conv(maps[2], 256))), 256)
    at8 = block(join(net.conv(maps[0], 128), up(net.conv(at16, 128))), 128)
    at16 = block(join(net.conv(at8, 256, 3, 2), at16), 256)
    at32 = block(join(net.conv(at16, 512, 3, 2), maps[2]), 512)
    return net.detect([net.conv(at8, 256, 3), net.conv(at16, 512, 3), net.conv(at32, 1024, 3)])


def yolov4(net: Sketch, x: Tensor) -> Tensor:
    *maps, x = _csp_darknet(net, x, plain_first=False)
    net.activation = leaky
    x = _alternate(net, pools(_alternate(net, x, 512, 3)), 512, 3)
    return _two_ways(net, [*maps, x], lambda x, width: _alternate(net, x, width))


def _csp_pools(net: Sketch, x: Tensor, width: int) -> Tensor:
    main = pools(net.conv(net.conv(net.conv(x, width), width, 3), width))
    return net.conv(join(net.conv(net.conv(main, width), width, 3), net.conv(x, width)), width)


def yolov4_csp(net: Sketch, x: Tensor) -> Tensor:
    def block(x: Tensor, width: int) -> Tensor:
        x = net.conv(x, width)
        return net.conv(join(net.residuals(x, 2, width, width, add=False), net.conv(x, width)), width)

    *maps, x = _csp_darknet(net, x, plain_first=True)
    return _two_ways(net, [*maps, _csp_pools(net, x, 512)], block)


def _elan(net: Sketch, x: Tensor, first: int, inner: int, taps: int, between: int, width: int) -> Tensor:
    """Two 1×1 branches, and a chain of 3×3 convolutions tapped after every `between` of them."""
    parts = [net.conv(x, first), net.conv(x, first)]
    for _ in range(taps):
        parts.append(net.repeat(parts[-1], between, inner))
    return net.conv(join(*parts), width)


def yolov7(net: Sketch, x: Tensor, extra: bool = False) -> Tensor:
    """`extra` is YOLOv7-X: a quarter wider, with longer chains."""

    def down(x: Tensor, width: int) -> list[Tensor]:
        return [net.conv(functional.max_pool2d(x, 2), width), net.conv(net.conv(x, width), width, 3, 2)]

    def neck(x: Tensor, level: int) -> Tensor:
        width = 128 << level
        chain = (width, 3, 2) if extra else (width // 2, 4, 1)
        return _elan(net, x, width, *chain, unit * 4 << level)

    unit, taps = (40, 3) if extra else (32, 2)
    x = net.conv(net.conv(net.conv(net.conv(x, unit, 3), 2 * unit, 3, 2), 2 * unit, 3), 4 * unit, 3, 2)
    maps = [_elan(net, x, 64, 64, taps, 2, 8 * unit)]
    for inner, half, width in ((128, 4, 16), (256, 8, 32), (256, 16, 32)):
        maps.append(_elan(net, join(*down(maps[-1], half * unit)), inner, inner, taps, 2, width * unit))
    top = _csp_pools(net, maps[3], 16 * unit)
    at16 = neck(join(net.conv(maps[2], 8 * unit), up(net.conv(top, 8 * unit))), 1)
    at8 = neck(join(net.conv(maps[1], 4 * unit), up(net.conv(at16, 4 * unit))), 0)
    at16 = neck(join(*down(at8, 4 * unit), at16), 1)
    at32 = neck(join(*down(at16, 8 * unit), top), 2)
    return net.detect([net.conv(x, unit * 8 << level, 3) for level, x in enumerate((at8, at16, at32))])


def yolov7_tiny(net: Sketch, x: Tensor) -> Tensor:
    def block(x: Tensor, width: int) -> Tensor:
        return _elan(net, x, width // 2, width // 2, 2, 1, width)

    net.activation = leaky
    maps = [block(net.conv(net.conv(x, 32, 3, 2), 64, 3, 2), 64)]
    for width in (128, 256, 512):
        maps.append(block(functional.max_pool2d(maps[-1], 2), width))
    top = net.conv(join(net.conv(pools(net.conv(maps[3], 256)), 256), net.conv(maps[3], 256)), 256)
    at16 = block(join(net.conv(maps[2], 128), up(net.conv(top, 128))), 128)
    at8 = block(join(net.conv(maps[1], 64), up(net.conv(at16, 64))), 64)
    at16 = block(join(net.conv(at8, 128, 3, 2), at16), 128)
    at32 = block(join(net.conv(at16, 256, 3, 2), top), 256)
    return net.detect([net.conv(at8, 128, 3), net.conv(at16, 256, 3), net.conv(at32, 512, 3)])
