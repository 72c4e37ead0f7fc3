"""Naming a data set by its content, and making sure that what is scored is what was named."""

import hashlib
from dataclasses import replace

from workloads.data.dataset import Dataset, Sample
from workloads.imagery.scene import image_digest


def pinned(dataset: Dataset) -> Dataset:
    """Its labels are already in memory. From now on, opening an image whose bytes have changed is an error."""
    return replace(dataset, samples=tuple(map(_pinned, dataset.samples)))


def data_digest(dataset: Dataset) -> str:
    """SHA-256 of all that a score depends on: images, labels, classes, resolution and camera, but no path or name.

    It reads every image, unless the set is pinned.
    """
    hashed = hashlib.sha256(repr((dataset.format, dataset.class_names)).encode())
    for sample in pinned(dataset).samples:
        arrays = (sample.boxes.xyxy, sample.boxes.classes, sample.difficult, sample.crowd, sample.areas_px)
        labels = [None if values is None else values.tolist() for values in arrays]
        hashed.update(repr((sample.sha256, sample.size_wh, sample.gsd_m, sample.stretch, sample.view, labels)).encode())
    return hashed.hexdigest()


def _pinned(sample: Sample) -> Sample:
    return sample if sample.sha256 or not sample.image.is_file() else replace(sample, sha256=image_digest(sample.image))
