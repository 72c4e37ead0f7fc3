from workloads.scoring.precision import score as score_coco

__all__ = ["score_coco"]
