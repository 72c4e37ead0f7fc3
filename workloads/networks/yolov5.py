"""Anchor-based YOLOv5 v6, and the tiled paper's lightweight form of it."""

import math

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import C3, SPPF, Conv

from workloads.models.catalog import Anchors


class AnchorHead(nn.Module):
    anchors_px: Tensor  # (heads, anchors, 2)

    def __init__(self, channels: list[int], class_count: int, anchors: Anchors) -> None:
        super().__init__()
        self.register_buffer("anchors_px", torch.tensor(anchors, dtype=torch.float32))
        self.strides = (8, 16, 32)[: len(anchors)]
        self.anchor_count, self.class_count = len(anchors[0]), class_count
        convs = [nn.Conv2d(width, self.anchor_count * (class_count + 5), 1) for width in channels]
        for conv, stride in zip(convs, self.strides, strict=True):
            if conv.bias is not None:  # start at about eight objects in 640 px, with the classes equally likely
                bias = conv.bias.data.view(self.anchor_count, -1)
                bias[:, 4] += math.log(8 / (640 / stride) ** 2)
                bias[:, 5:] -= math.log(max(class_count - 1, 0.1))
        self.convs = nn.ModuleList(convs)

    def forward(self, features: list[Tensor]) -> Tensor | list[Tensor]:
        """Training: (batch, anchors, rows, columns, 5 + classes) logits per head. Otherwise decoded rows."""
        maps = []
        for conv, feature in zip(self.convs, features, strict=True):
            batch, _, rows, columns = feature.shape
            logits = conv(feature).reshape(batch, self.anchor_count, self.class_count + 5, rows, columns)
            maps.append(logits.permute(0, 1, 3, 4, 2))
        if self.training:
            return maps
        return torch.cat([self._decode(logits, level) for level, logits in enumerate(maps)], 1)

    def _decode(self, logits: Tensor, level: int) -> Tensor:
        batch, _, rows, columns, _ = logits.shape
        xy, wh, scores = torch.split(logits.sigmoid(), [2, 2, self.class_count + 1], 4)
        ys, xs = (torch.arange(count, device=logits.device, dtype=torch.float32) for count in (rows, columns))
        cells = torch.stack([xs[None].expand(rows, columns), ys[:, None].expand(rows, columns)], 2)
        stride = self.strides[level]
        xy = xy * (2 * stride) + (cells - 0.5) * stride
        wh = wh * wh * (4 * self.anchors_px[level].view(1, -1, 1, 1, 2))
        return torch.cat([xy, wh, scores], 4).reshape(batch, -1, self.class_count + 5)


class YoloV5(nn.Module):
    """With one set of anchors it is the lightweight form: no 16× neck block, no bottom-up path, one head."""

    def __init__(self, class_count: int, anchors: Anchors, depth: float = 0.33, width: float = 0.5) -> None:
        super().__init__()
        self.lite = len(anchors) == 1
        c2, c4, c8, c16, c32 = (math.ceil(base * width / 8) * 8 for base in (64, 128, 256, 512, 1024))
        n3, n6, n9 = (max(round(base * depth), 1) for base in (3, 6, 9))
        self.to8 = nn.Sequential(
            Conv(3, c2, 6, 2, 2), Conv(c2, c4, 3, 2), C3(c4, c4, n3), Conv(c4, c8, 3, 2), C3(c8, c8, n6)
        )
        self.to16 = nn.Sequential(Conv(c8, c16, 3, 2), C3(c16, c16, n9))
        pooling = SPPF(c32, c32, 5)
        pooling.cv1.act = nn.SiLU()  # v6 has it; ultralytics' newer block leaves it out
        self.to32 = nn.Sequential(Conv(c16, c32, 3, 2), C3(c32, c32, n3), pooling, Conv(c32, c16, 1))
        self.up = nn.Upsample(scale_factor=2)
        self.neck16 = Conv(c32, c8, 1) if self.lite else nn.Sequential(C3(c32, c16, n3, False), Conv(c16, c8, 1))
        self.neck8 = C3(c16, c8, n3, False)
        if not self.lite:
            self.down16, self.out16 = Conv(c8, c8, 3, 2), C3(c16, c16, n3, False)
            self.down32, self.out32 = Conv(c16, c16, 3, 2), C3(c32, c32, n3, False)
        self.head = AnchorHead([c8, c16, c32][: len(anchors)], class_count, anchors)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eps, module.momentum = 1e-3, 0.03

    def forward(self, images: Tensor) -> Tensor | list[Tensor]:
        at8 = self.to8(images)
        at16 = self.to16(at8)
        top32 = self.to32(at16)
        top16 = self.neck16(torch.cat([self.up(top32), at16], 1))
        features = [self.neck8(torch.cat([self.up(top16), at8], 1))]
        if not self.lite:
            features.append(self.out16(torch.cat([self.down16(features[-1]), top16], 1)))
            features.append(self.out32(torch.cat([self.down32(features[-1]), top32], 1)))
        result: Tensor | list[Tensor] = self.head(features)
        return result
