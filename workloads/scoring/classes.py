"""Lining up a model's classes with a data set's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from workloads.boxes import Boxes
from workloads.data.dataset import Dataset, match_names
from workloads.errors import WorkloadError


def to_dataset_classes(
    detections: Sequence[Boxes], names: Sequence[str], dataset: Dataset, source: str
) -> tuple[list[Boxes], list[str]]:
    """Detections numbered as the data set numbers its classes, and notes on what did not line up."""
    lookup, notes = match_names(names, dataset.class_names), []
    numbered, unnamed = (all(name.isdigit() for name in side) for side in (names, dataset.class_names))
    if numbered != unnamed:
        lookup = np.array([int(name) for name in names] if numbered else range(len(names)), np.int64)
        lookup[lookup >= len(dataset.class_names)] = -1
        notes.append(f"{source if numbered else dataset.name} has no class names, so classes were matched by number.")
    if len(names) and (lookup < 0).all():
        raise WorkloadError(
            f"{source}: none of its classes ({_listed(names)}) is in {dataset.path} ({_listed(dataset.class_names)}); "
            "pair them with --rename MODEL_CLASS=DATA_CLASS"
        )
    if unknown := [name for name, index in zip(names, lookup, strict=True) if index < 0]:
        notes.append(f"Not in the data set, so not scored: {_listed(unknown)}.")
    labelled = np.unique(np.concatenate([sample.boxes.classes for sample in dataset.samples]))
    if unfound := [dataset.class_names[index] for index in np.setdiff1d(labelled, lookup)]:
        notes.append(f"Labelled, but unknown to {source}, so scored 0: {_listed(unfound)}.")
    renumbered = [replace(boxes, classes=lookup[boxes.classes]) for boxes in detections]
    return [boxes[boxes.classes >= 0] for boxes in renumbered], notes


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
