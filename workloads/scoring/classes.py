"""Lining up a model's classes with a data set's."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from workloads.boxes import Array, Boxes
from workloads.data.dataset import Dataset, class_key, is_numbered, match_names
from workloads.data.listing import some
from workloads.errors import WorkloadError
from workloads.scoring.matching import Matching

_TELLING_SCORE, _TELLING_OBJECTS = 0.1, 3


def to_dataset_classes(
    detections: Sequence[Boxes],
    names: Sequence[str],
    dataset: Dataset,
    source: str,
    rename: Mapping[str, str] | None = None,
) -> tuple[list[Boxes], list[str]]:
    """Detections numbered as the data set numbers its classes, and notes on what did not line up."""
    lookup, notes = match_names(names, dataset.class_names), []
    if rename:
        _rename(lookup, names, dataset, source, rename)
    elif is_numbered(names) != is_numbered(dataset.class_names):
        lookup = _by_number(names, dataset)
        unnamed = source if is_numbered(names) else dataset.name
        notes += [f"{unnamed} has no class names, so classes were matched by number."] * bool(names)
    if len(names) and (lookup < 0).all():
        raise WorkloadError(
            f"{source}: none of its classes ({some(names)}) is in {dataset.path} ({some(dataset.class_names)}); "
            "pair them with --rename MODEL_CLASS=DATA_CLASS"
        )
    if unknown := [name for name, index in zip(names, lookup, strict=True) if index < 0]:
        notes.append(f"The data set lacks these classes, so their detections were not scored: {some(unknown)}.")
    labelled = np.unique(np.concatenate([sample.boxes.classes for sample in dataset.samples]))
    if unfound := [dataset.class_names[index] for index in np.setdiff1d(labelled, lookup)]:
        notes.append(f"{source} lacks these labelled classes, so they score 0: {some(unfound)}.")
    renumbered = [replace(boxes, classes=lookup[boxes.classes]) for boxes in detections]
    return [boxes[boxes.classes >= 0] for boxes in renumbered], notes


def check_numbering(detections: Sequence[Boxes], names: Sequence[str], dataset: Dataset, source: str) -> None:
    """Refuse to match classes by number where the objects that a model finds show that its numbers mean others."""
    own = dataset.class_names
    if tuple(names) == own or not (is_numbered(names) or is_numbered(own)):
        return
    matching = Matching(dataset, [boxes[boxes.scores >= _TELLING_SCORE] for boxes in detections], "coco", False)
    which, label = matching.matches(0.5, matching.ignored)
    found, true = matching.found.classes[which], matching.truth.classes[label]
    seen = Counter(zip(found.tolist(), true.tolist(), strict=True)).most_common()
    best = {number: (other, count) for (number, other), count in seen[::-1]}  # what each class most often lies on
    agreeing, explained = (_by_number(names, dataset)[found] == true).sum(), sum(count for _, count in best.values())
    # With as many classes on both sides, a weak model's confusions are the likelier cause.
    doubt = 2 if len(names) != len(own) else 10
    if explained >= _TELLING_OBJECTS and agreeing * doubt < explained:
        pairs = sorted(best.items(), key=lambda pair: -pair[1][1])[:4]
        raise WorkloadError(
            f"{source}: its {len(names)} classes cannot be matched by number to the {len(own)} of {dataset.path}. Of "
            f"the {len(found):,} objects that it found, {agreeing:,} have the same number in both. Name the classes "
            "on both sides, or pair them yourself. Its boxes suggest "
            + " ".join(f"--rename {shlex.quote(f'{names[number]}={own[other]}')}" for number, (other, _) in pairs)
        )


def _rename(lookup: Array, names: Sequence[str], dataset: Dataset, source: str, rename: Mapping[str, str]) -> None:
    for (old, new), index in zip(rename.items(), match_names(list(rename.values()), dataset.class_names), strict=True):
        own = [class_key(name) == class_key(old) for name in names]
        if names and not any(own):
            raise WorkloadError(f"{source}: has no class {old!r} to rename; it has {some(names)}")
        if index < 0:
            raise WorkloadError(
                f"{dataset.path}: has no class {new!r} to score {old!r} as; it has {some(dataset.class_names)}"
            )
        lookup[np.array(own, bool)] = index


def _by_number(names: Sequence[str], dataset: Dataset) -> Array:
    ids = dataset.category_ids
    if ids and is_numbered(names) and len(names) == max(ids) + 1:  # one output for each COCO id, used or not
        return match_names(names, [str(number) for number in ids])
    numbers = np.arange(len(names))
    return np.where(numbers < len(dataset.class_names), numbers, -1)
