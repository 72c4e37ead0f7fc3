"""YOLOv5's loss: CIoU on matched anchors, objectness against that IoU, and BCE on classes."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as bce
from torch.nn.functional import one_hot
from ultralytics.utils.metrics import bbox_iou

from workloads.networks.yolov5 import AnchorHead

_BOX_GAIN, _CLASS_GAIN = 0.05, 0.1
_OBJECT_GAINS = (4.0, 1.0, 0.4)  # per head: fine maps are mostly background
_MAX_RATIO = 4.0  # (2σ)² cannot stretch an anchor further


class AnchorLoss:
    names = ("box", "object", "class")

    def __init__(self, head: AnchorHead) -> None:
        self._head = head

    def __call__(self, maps: list[Tensor], labels: Tensor, side_px: int) -> Tensor:
        """The three terms, each summed over the batch. `labels`: image, class, x, y, width, height."""
        terms = torch.zeros(3, device=labels.device)
        matched = self.match(labels[:, 4:])
        for level, logits in enumerate(maps):
            logits, stride = logits.float(), self._head.strides[level]
            label, anchor = matched[:, level].nonzero(as_tuple=True)
            cell, which = _cells(labels[label, 2:4] / stride, logits.shape[3], logits.shape[2])
            truth, anchor = labels[label[which]], anchor[which]
            index = (truth[:, 0].long(), anchor, cell[:, 1], cell[:, 0])
            target = torch.zeros(logits.shape[:4], device=logits.device)
            if len(truth):
                chosen = logits[index]
                xy = (chosen[:, :2].sigmoid() * 2 - 0.5 + cell) * stride
                wh = (chosen[:, 2:4].sigmoid() * 2) ** 2 * self._head.anchors_px[level][anchor]
                overlap = bbox_iou(torch.cat([xy, wh], 1), truth[:, 2:], CIoU=True)[:, 0]
                terms[0] += _BOX_GAIN * (1 - overlap).mean()
                terms[2] += _CLASS_GAIN * bce(
                    chosen[:, 5:], one_hot(truth[:, 1].long(), self._head.class_count).float()
                )
                # Where two objects claim one cell, the better fit decides; assignment order would be random.
                flat = (torch.stack(index, 1) * torch.tensor(target.stride(), device=target.device)).sum(1)
                target.view(-1).scatter_reduce_(0, flat, overlap.detach(), "amax")
            terms[1] += _OBJECT_GAINS[level] * max(1, (side_px / 640) ** 2) * bce(logits[..., 4], target)
        return terms * len(maps[0]) * 3 / len(maps)

    def match(self, sizes_wh: Tensor) -> Tensor:
        """(labels, heads, anchors): every anchor within reach, and always the closest one."""
        ratio = sizes_wh[:, None, None] / self._head.anchors_px
        worst = torch.maximum(ratio, 1 / ratio).amax(3)
        return (worst < _MAX_RATIO) | (worst == worst.amin((1, 2), keepdim=True))


def _cells(centres: Tensor, columns: int, rows: int) -> tuple[Tensor, Tensor]:
    """Each centre's cell and its two nearest neighbours, with the centre that each belongs to."""
    own = centres.floor()
    lean = torch.where(centres - own < 0.5, -1.0, 1.0)
    cells = torch.cat([own + lean * centres.new_tensor(axis) for axis in ((0, 0), (1, 0), (0, 1))]).long()
    inside = (cells >= 0).all(1) & (cells[:, 0] < columns) & (cells[:, 1] < rows)
    return cells[inside], torch.arange(len(centres), device=centres.device).repeat(3)[inside]
