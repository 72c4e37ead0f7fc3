"""Distillation: a student also learns where a trained teacher sees objects, whatever the two's scales and heads."""

import torch
from torch import Tensor
from torch.nn.functional import adaptive_max_pool2d, binary_cross_entropy_with_logits, interpolate

from workloads.networks.yolov5 import YoloV5

_GAIN = 4.0


class Teacher:
    def __init__(self, network: YoloV5, student: YoloV5) -> None:
        self._network = network.eval()
        network.head.train()  # so that it returns its maps
        self._zoom = network.member.scale / student.member.scale

    def loss(self, pixels: Tensor, maps: list[Tensor]) -> Tensor:
        """Cross entropy between the two's greatest objectness at each place, summed over the batch."""
        side_px = max(1, round(pixels.shape[2] * self._zoom / 32)) * 32
        grid = (maps[0].shape[2], maps[0].shape[3])
        with torch.no_grad():
            taught = _objectness(self._network(interpolate(pixels, side_px, mode="bilinear")), grid).sigmoid()
        return _GAIN * len(pixels) * binary_cross_entropy_with_logits(_objectness(maps, grid), taught)


def _objectness(maps: list[Tensor], grid: tuple[int, int]) -> Tensor:
    return torch.cat([adaptive_max_pool2d(logits[..., 4].float(), grid) for logits in maps], 1).amax(1)
