"""YOLOv5's loss: CIoU on matched anchors, objectness against that IoU, and BCE on classes."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as bce
from torch.nn.functional import one_hot
from ultralytics.utils.metrics import bbox_iou

from workloads.networks.yolov5 import AnchorHead
from workloads.training.recipe import Recipe

_BOX_GAIN, _CLASS_GAIN = 0.05, 0.1
_OBJECT_GAINS = {4: 4.0, 8: 4.0, 16: 1.0, 32: 0.4}  # by stride: fine maps are mostly background
_MAX_RATIO = 4.0  # (2σ)² cannot stretch an anchor further
_REACH = 2  # in cells; a box can move one cell from its own, so those further off cannot fit it


class AnchorLoss:
    names = ("box", "object", "class")

    def __init__(self, head: AnchorHead, recipe: Recipe) -> None:
        self._head, self._recipe = head, recipe

    def __call__(self, maps: list[Tensor], labels: Tensor, side_px: int) -> Tensor:
        """The three terms, each summed over the batch. `labels`: image, class, x, y, width, height."""
        terms = torch.zeros(3, device=labels.device)
        matched = self.match(labels[:, 4:])
        for level, logits in enumerate(maps):
            logits, stride = logits.float(), self._head.strides[level]
            label, anchor = matched[:, level].nonzero(as_tuple=True)
            cell, which = cells_of(labels[label, 2:] / stride, self._recipe.centre_share, logits.shape[2])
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
            gain = self._recipe.object_gain * _OBJECT_GAINS[stride] * max(1, (side_px / 640) ** 2)
            terms[1] += gain * bce(logits[..., 4], target)
        return terms * len(maps[0]) * 3 / len(maps)

    def match(self, sizes_wh: Tensor) -> Tensor:
        """(labels, heads, anchors): every anchor within reach, and always the closest one."""
        ratio = sizes_wh[:, None, None] / self._head.anchors_px
        worst = torch.maximum(ratio, 1 / ratio).amax(3)
        return (worst < _MAX_RATIO) | (worst == worst.amin((1, 2), keepdim=True))


def cells_of(boxes: Tensor, centre_share: float, side: int) -> tuple[Tensor, Tensor]:
    """The cells (x, y) that answer for each box (x, y, width, height, in cells), with the box of each.

    YOLOv5 takes the centre's cell and its two nearest neighbours. On a large object, the cells around those look
    just the same, and training them as background holds every score down. `centre_share` adds them.
    """
    steps = torch.arange(-_REACH, _REACH + 1, device=boxes.device)
    moves = torch.cartesian_prod(steps, steps)
    cells = boxes[:, None, :2].floor().long() + moves
    away = cells + 0.5 - boxes[:, None, :2]
    nearest = (moves.abs().sum(1) <= 1) & ((away > -1) & (away <= 1)).all(2)
    radii = (centre_share * boxes[:, None, 2:]).clamp(1e-6, _REACH + 0.5)
    central = (away / radii).square().sum(2) < 1
    which, move = ((nearest | central) & ((cells >= 0) & (cells < side)).all(2)).nonzero(as_tuple=True)
    return cells[which, move], which
