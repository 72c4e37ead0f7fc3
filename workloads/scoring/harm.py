"""Whether a fault spoiled a picture's detections. Average precision can hide that (arXiv 2209.03225)."""

from workloads.boxes import Boxes, iou

MARGIN = 0.1  # a score that only drifts across the threshold by less than this is no change
SPOILED_SHARE = 0.1
_SAME_IOU = 0.5


def is_spoiled(clean: Boxes, faulty: Boxes, confidence: float) -> bool:
    """Whether the boxes lost and invented are over a tenth of the clean ones. Both go down to `confidence − MARGIN`."""
    allowed = SPOILED_SHARE * (clean.scores >= confidence).sum()
    if (faulty.scores >= confidence).sum() > 2 * len(clean) + allowed:  # which spares a matrix of any size
        return True
    return bool(_unmatched(clean, faulty, confidence) + _unmatched(faulty, clean, confidence) > allowed)


def _unmatched(boxes: Boxes, others: Boxes, confidence: float) -> int:
    sure = boxes[boxes.scores >= confidence]
    same = (iou(sure.xyxy[:, None], others.xyxy) >= _SAME_IOU) & (sure.classes[:, None] == others.classes)
    return int((~same.any(1)).sum())
