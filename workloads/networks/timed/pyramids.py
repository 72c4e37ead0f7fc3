"""YOLOX, YOLOv6 and the other forms of YOLOv5: a backbone, a path down the pyramid and a path up it."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from workloads.networks.timed.sketch import Sketch, focus, join, leaky, pools, rows, up

Block = Callable[[Tensor, int], Tensor]
Convolution = Callable[[Tensor, int, int, int], Tensor]


def _paths(net: Sketch, maps: Sequence[Tensor], widths: Sequence[int], block: Block, conv: Convolution) -> list[Tensor]:
    x, kept = maps[-1], []
    for finer, width in zip(maps[-2::-1], widths[-2::-1], strict=True):
        kept.append(net.conv(x, width))
        x = block(join(up(kept[-1]), finer), width)
    outputs = [x]
    for coarser, width, wider in zip(kept[::-1], widths, widths[1:], strict=False):
        outputs.append(block(join(conv(outputs[-1], width, 3, 2), coarser), wider))
    return outputs


def _c3(net: Sketch, x: Tensor, width: int, count: int, add: bool, conv: Convolution) -> Tensor:
    main = net.conv(x, width // 2)
    for _ in range(count):
        branch = conv(net.conv(main, width // 2), width // 2, 3, 1)
        main = main + branch if add else branch
    return net.conv(join(main, net.conv(x, width // 2)), width)


def _chained_pools(x: Tensor) -> Tensor:
    maps = [x]
    for _ in range(3):
        maps.append(functional.max_pool2d(maps[-1], 5, 1, 2))
    return join(*maps)


def yolox(net: Sketch, x: Tensor, depth: int, base: int, separable: bool = False) -> Tensor:
    """As its own exporter leaves it: scores through a sigmoid, boxes not decoded."""
    conv: Convolution = net.separable if separable else net.conv
    x, maps = net.conv(focus(x), base, 3), []
    for times, count in ((2, depth), (4, 3 * depth), (8, 3 * depth)):
        maps.append(x := _c3(net, conv(x, base * times, 3, 2), base * times, count, True, conv))
    x = net.conv(pools(net.conv(conv(x, 16 * base, 3, 2), 8 * base)), 16 * base)
    maps = [*maps[1:], _c3(net, x, 16 * base, depth, False, conv)]
    outputs, wide = [], 4 * base
    for x in _paths(net, maps, [wide, 2 * wide, 4 * wide], lambda x, c: _c3(net, x, c, depth, False, conv), conv):
        stem = net.conv(x, wide)
        kinds, boxes = (conv(conv(stem, wide, 3, 1), wide, 3, 1) for _ in range(2))
        scores = net.linear(boxes, 1).sigmoid(), net.linear(kinds, net.class_count).sigmoid()
        outputs.append(join(net.linear(boxes, 4), *scores))
    return rows(outputs)


def yolov5(net: Sketch, x: Tensor, depth: int, base: int, masks: bool = False) -> Tensor | tuple[Tensor, ...]:
    """Release 6: with four sets of anchors the P6 form, and with `masks` the segmenting one."""
    stages = [(2, 1), (4, 2), (8, 3), *[(12, 1)] * (len(net.anchors) == 4), (16, 1)]
    x, maps = net.conv(x, base, 6, 2), []
    for times, count in stages:
        maps.append(x := _c3(net, net.conv(x, base * times, 3, 2), base * times, count * depth, True, net.conv))
    maps[-1] = net.conv(_chained_pools(net.conv(x, 8 * base)), 16 * base)
    widths = [base * times for times, _ in stages[1:]]
    maps = _paths(net, maps[1:], widths, lambda x, width: _c3(net, x, width, depth, False, net.conv), net.conv)
    if not masks:
        return net.detect(maps)
    prototypes = net.conv(net.conv(up(net.conv(maps[0], 4 * base, 3)), 4 * base, 3), 32)
    return net.detect(maps), rows([net.linear(x, 3 * 32) for x in maps]), prototypes


def early_yolov5(net: Sketch, x: Tensor, depth: int, base: int) -> Tensor:
    """Release 2, with a Focus stem, BottleneckCSP blocks and leaky ReLU."""

    def block(x: Tensor, width: int, count: int = depth, add: bool = False) -> Tensor:
        main = net.linear(net.residuals(net.conv(x, width // 2), count, width // 2, width // 2, add), width // 2)
        return net.conv(net.activation(join(main, net.linear(x, width // 2))), width)

    net.activation = leaky
    x, maps = net.conv(focus(x), base, 3), []
    for times, count in ((2, depth), (4, 3 * depth), (8, 3 * depth)):
        maps.append(x := block(net.conv(x, base * times, 3, 2), base * times, count, True))
    x = net.conv(pools(net.conv(net.conv(x, 16 * base, 3, 2), 8 * base)), 16 * base)
    return net.detect(_paths(net, [*maps[1:], block(x, 16 * base)], [4 * base, 8 * base, 16 * base], block, net.conv))


def yolov6(net: Sketch, x: Tensor, base: int, release: int, stacked: bool = False) -> Tensor:
    """Releases 2 and 3, re-parameterised. `stacked` is the medium model, with cross-stage blocks."""

    def block(x: Tensor, width: int, count: int) -> Tensor:
        if not stacked:
            return net.repeat(x, count // 3, width)
        main = net.conv(x, inner := width * 2 // 3)
        for _ in range(round(0.6 * count) // 2):
            main = main + net.repeat(main, 2, inner)
        return net.conv(join(main, net.conv(x, inner)), width)

    def merge(coarse: Tensor, level: int, width: int) -> Tensor:
        grown = net.layer(lambda: nn.ConvTranspose2d(width, width, 2, 2))(coarse)
        if release < 3:
            return block(join(grown, maps[level]), width, 12)
        finer = net.conv(net.conv(maps[level - 1], width), width, 3, 2)
        return block(net.conv(join(grown, net.conv(maps[level], width), finer), width), width, 12)

    net.activation = functional.relu
    x, maps = net.conv(x, base, 3, 2), []
    for times, count in ((2, 6), (4, 12), (8, 18), (16, 6)):
        maps.append(x := block(net.conv(x, base * times, 3, 2), base * times, count))
    half = 8 * base
    if release < 3 or stacked:
        x = net.conv(_chained_pools(net.conv(x, half)), 2 * half)
    else:
        main = _chained_pools(net.conv(net.conv(net.conv(x, half), half, 3), half))
        x = net.conv(join(net.conv(x, half), net.conv(net.conv(main, half), half, 3)), 2 * half)
    top32 = net.conv(x, 4 * base)
    top16 = net.conv(merge(top32, 2, 4 * base), 2 * base)
    at8 = merge(top16, 1, 2 * base)
    at16 = block(join(net.conv(at8, 2 * base, 3, 2), top16), 4 * base, 12)
    at32 = block(join(net.conv(at16, 4 * base, 3, 2), top32), 8 * base, 12)
    net.activation, outputs = functional.silu, []
    for level, x in enumerate((at8, at16, at32)):
        stem = net.conv(x, width := 2 * base << level)
        boxes = net.linear(net.conv(stem, width, 3), 68 if stacked else 4)
        outputs.append(join(boxes, torch.sigmoid(net.linear(net.conv(stem, width, 3), net.class_count))))
    return rows(outputs)
