"""A member of the family in torch: anchor-based YOLOv5 v6, the tiled paper's form of it, or a designed one."""

import math

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import C3, SPPF, Conv

from workloads.models.catalog import Anchors
from workloads.models.family import Layer, Member, stages


class AnchorHead(nn.Module):
    anchors_px: Tensor  # (heads, anchors, 2)

    def __init__(self, channels: list[int], strides: tuple[int, ...], class_count: int, anchors: Anchors) -> None:
        super().__init__()
        self.register_buffer("anchors_px", torch.tensor(anchors, dtype=torch.float32))
        self.strides = strides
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


class _Plain(nn.Sequential):
    """3×3 convolutions, each added to its input where the block has shortcuts."""

    def __init__(self, channels: int, layer: Layer) -> None:
        super().__init__(*(Conv(layer.channels if k else channels, layer.channels, 3) for k in range(layer.depth)))
        self._shortcut = layer.shortcut

    def forward(self, features: Tensor) -> Tensor:
        for conv in self:
            features = features + conv(features) if self._shortcut else conv(features)
        return features


def _module(channels: int, layer: Layer) -> nn.Module:
    module: nn.Module
    match layer.kind:
        case "conv":
            module = Conv(channels, layer.channels, layer.kernel, layer.stride, layer.padding)
        case "c3":
            module = C3(channels, layer.channels, layer.depth, layer.shortcut)
        case "sppf":
            module = SPPF(channels, layer.channels, 5)
        case _:
            module = _Plain(channels, layer)
    return module


class YoloV5(nn.Module):
    def __init__(self, member: Member, class_count: int, anchors: Anchors = ()) -> None:
        """Without `anchors`, training or a checkpoint supplies them."""
        super().__init__()
        self.member, self._stages = member, stages(member)
        channels, widths = 3, {"": 0}
        for stage in self._stages:
            channels += widths[stage.joined]
            modules = []
            for layer in stage.layers:
                modules.append(_module(channels, layer))
                channels = layer.channels
            widths[stage.name] = channels
            self.add_module(stage.name, modules[0] if len(modules) == 1 else nn.Sequential(*modules))
        self.up = nn.Upsample(scale_factor=2)
        anchors = anchors or tuple(((4 * stride, 4 * stride),) * member.anchors for stride in member.heads)
        read = [widths[stage.name] for stage in self._stages if stage.has_head]
        self.head = AnchorHead(read, member.heads, class_count, anchors)
        for module in list(self.modules()):
            if isinstance(module, Conv):  # SPPF's too: v6 has one where ultralytics' newer block has none
                module.act = nn.SiLU() if member.activation == "silu" else nn.ReLU(inplace=True)
                module.bn.eps, module.bn.momentum = 1e-3, 0.03

    def forward(self, images: Tensor) -> Tensor | list[Tensor]:
        features, made = images, dict[str, Tensor]()
        for stage in self._stages:
            if stage.joined:
                features = torch.cat([self.up(features) if stage.upsample else features, made[stage.joined]], 1)
            made[stage.name] = features = getattr(self, stage.name)(features)
        result: Tensor | list[Tensor] = self.head([made[stage.name] for stage in self._stages if stage.has_head])
        return result
