"""Ultralytics' YOLO11 loss, or the paper's form of it, with a record of how much of it small objects caused."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from ultralytics.cfg import get_cfg
from ultralytics.utils.loss import v8DetectionLoss
from ultralytics.utils.metrics import bbox_iou
from ultralytics.utils.tal import bbox2dist

from workloads.training.recipe import Recipe

ASSIGNER_FLOOR_PX = 16  # stock YOLO11's; a P2 head would lower it, and the ablation would change two things


class Varifocal(nn.Module):
    """The space-object paper's equation 6, per element, with the usual β = 0.75 and γ = 2."""

    def forward(self, logits: Tensor, quality: Tensor) -> Tensor:
        weight = torch.where(quality > 0, quality, 0.75 * logits.sigmoid() ** 2)
        return weight * nn.functional.binary_cross_entropy_with_logits(logits, quality, reduction="none")


def _with_iou_targets(_: nn.Module, given: tuple[Tensor, ...], assigned: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Equation 6's q is the IoU of a positive's box with its object, where the assigner gives an alignment score."""
    classes, truth, scores, positive, objects = assigned
    overlap = bbox_iou(given[1], truth, xywh=False) * positive[..., None]
    quality = torch.zeros_like(scores, dtype=overlap.dtype).scatter_(2, classes.long()[..., None], overlap)
    return classes, truth, quality, positive, objects


@dataclass(frozen=True)
class LossParts:
    """The loss per image, by what each anchor point was assigned to."""

    small: float
    regular: float
    background: float

    @property
    def small_share(self) -> float:
        return self.small / max(self.small + self.regular + self.background, 1e-12)


class SplitLoss:
    names = ("box", "class", "dfl")

    def __init__(self, network: Any, recipe: Recipe) -> None:
        network.args = get_cfg()
        self.stock = v8DetectionLoss(network)
        self.stock.assigner.stride_val = ASSIGNER_FLOOR_PX
        if recipe.class_loss == "varifocal":
            self.stock.bce = Varifocal()
            self.stock.assigner.register_forward_hook(_with_iou_targets)
        self._small_area_px = recipe.small_px**2
        self._seen: dict[str, Any] = {}
        self.stock.bce.register_forward_hook(lambda _, __, loss: self._seen.update(classes=loss))
        self.stock.bbox_loss.register_forward_hook(lambda _, given, __: self._seen.update(boxes=given))

    def __call__(self, outputs: dict[str, Any], labels: Tensor, side_px: int) -> Tensor:
        floats = outputs | {key: outputs[key].float() for key in ("boxes", "scores")}
        batch = {"batch_idx": labels[:, 0], "cls": labels[:, 1], "bboxes": labels[:, 2:] / side_px}
        terms: Tensor = self.stock(floats, batch)[0]
        return terms

    @torch.no_grad()
    def parts(self) -> LossParts:
        """Split the latest call's loss."""
        distances, boxes, points, targets, quality, total_quality, assigned, _, strides = self._seen["boxes"]
        image, point = where = assigned.nonzero(as_tuple=True)
        gains, bins, truth = self.stock.hyp, self.stock.reg_max, targets[where]
        box = 1 - bbox_iou(boxes[where], truth, xywh=False, CIoU=True)
        sides = bbox2dist(points[point], truth, bins - 1)
        dfl = self.stock.bbox_loss.dfl_loss(distances[where].view(-1, bins), sides)
        classes = gains.cls * self._seen["classes"].sum(2)
        each = (gains.box * box + gains.dfl * dfl)[:, 0] * quality[where].sum(1) + classes[image, point]
        small = ((truth[:, 2:] - truth[:, :2]) * strides[point]).prod(1) < self._small_area_px
        sums = torch.stack([each[small].sum(), each[~small].sum(), classes[~assigned.bool()].sum()])
        return LossParts(*(sums / total_quality).tolist())
