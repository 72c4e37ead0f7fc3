"""A data set's ground resolution, and the set as a coarser camera would see it. No file is written."""

from dataclasses import replace

import numpy as np

from workloads.boxes import Boxes, to_xywh
from workloads.data.dataset import Dataset, Sample, View
from workloads.errors import WorkloadError
from workloads.imagery.camera import Camera
from workloads.imagery.position import ground_sample_distance_m

_SAME = 1.02  # resolutions closer than this are one: a map projection's metres are not quite the ground's


class ResolutionError(WorkloadError):
    """The data cannot show what a camera would see: its resolution is unknown, or coarser."""


def checked_gsd(gsd_m: float | None) -> float | None:
    if gsd_m is not None and not 1e-6 <= gsd_m <= 1e6:
        raise WorkloadError(f"the data's ground resolution must be 1e-06 to 1e+06 metres a pixel, not {gsd_m:g}")
    return gsd_m


def with_gsd(dataset: Dataset, gsd_m: float | None = None) -> Dataset:
    """With each scene's `gsd_m` filled in where it can be known.

    `gsd_m` serves the scenes whose files do not say. Where all of them say, it can only be meant to correct them.
    """
    checked_gsd(gsd_m)
    if dataset.camera:
        return dataset
    stated = [
        s.gsd_m or ground_sample_distance_m(s.image, (s.size_wh[0] / 2, s.size_wh[1] / 2)) for s in dataset.samples
    ]
    notes = dataset.notes
    if gsd_m and all(stated):
        if other := next((own for own in stated if own and max(own / gsd_m, gsd_m / own) > _SAME), None):
            notes += (
                f"The data set “{dataset.name}” states {other:.3g} m a pixel; the {gsd_m:g} m that you gave was used.",
            )
        stated = [None] * len(stated)
    samples = (replace(sample, gsd_m=own or gsd_m) for sample, own in zip(dataset.samples, stated, strict=True))
    return replace(dataset, samples=tuple(samples), given_gsd_m=gsd_m or dataset.given_gsd_m, notes=notes)


def through(dataset: Dataset, camera: Camera, gsd_m: float | None = None, gsd_key: str = "--gsd") -> Dataset:
    """Sizes and labels change now, and pixels when a sample is opened. `gsd_key` is how the user gives `gsd_m`."""
    if dataset.camera:
        raise ValueError(f"{dataset.name} is already seen through a camera")
    dataset = with_gsd(dataset, gsd_m)
    if unknown := [sample for sample in dataset.samples if sample.gsd_m is None]:
        which = "its scenes" if len(unknown) == len(dataset.samples) else unknown[0].image.name
        raise ResolutionError(
            f"“{dataset.name}” does not state the ground resolution of {which}, so accuracy at {camera.gsd_m:g} m is "
            f"unknown; give the data's metres a pixel with {gsd_key}"
        )
    coarsest = max(dataset.samples, key=lambda sample: sample.gsd_m or 0)
    if (coarsest.gsd_m or 0) > camera.gsd_m * _SAME:
        raise ResolutionError(
            f"“{dataset.name}” has {coarsest.gsd_m:.3g} m a pixel ({coarsest.image.name}), which is coarser than the "
            f"camera's {camera.gsd_m:g} m, so accuracy through that camera is unknown; use finer data, or correct "
            f"the data's resolution with {gsd_key}"
        )
    samples = (_seen(sample, camera, number) for number, sample in enumerate(dataset.samples))
    return replace(dataset, samples=tuple(samples), camera=camera)


def _seen(sample: Sample, camera: Camera, number: int) -> Sample:
    ratio = camera.gsd_m / (sample.gsd_m or camera.gsd_m)
    width, height = (max(1, round(side / ratio)) if ratio > _SAME else side for side in sample.size_wh)
    scale_xy = np.divide((width, height), sample.size_wh)
    return replace(
        sample,
        size_wh=(width, height),
        boxes=sample.boxes.moved(scale_xy=scale_xy),
        areas_px=None if sample.areas_px is None else sample.areas_px * scale_xy.prod(),
        gsd_m=camera.gsd_m,
        view=View(camera, sample.size_wh, number),
    )


def in_file_pixels(boxes: Boxes, sample: Sample) -> Boxes:
    """Boxes found through a camera, on the image that the file holds."""
    return boxes.moved(scale_xy=np.divide(sample.view.file_wh, sample.size_wh)) if sample.view else boxes


def object_sizes(dataset: Dataset) -> dict[str, dict[str, float | None]]:
    """For each class with objects, their count and their median length: the longer side of the upright box."""
    boxes = Boxes.joined([sample.boxes for sample in dataset.samples])
    counts = [len(sample.boxes) for sample in dataset.samples]
    length_px = to_xywh(boxes.xyxy)[:, 2:].max(1)
    length_m = length_px * np.repeat([sample.gsd_m or np.nan for sample in dataset.samples], counts)
    sizes: dict[str, dict[str, float | None]] = {}
    for index in np.unique(boxes.classes):
        own = boxes.classes == index
        metres = float(np.median(length_m[own]))
        sizes[dataset.class_names[index]] = {
            "objects": int(own.sum()),
            "length_px": round(float(np.median(length_px[own])), 1),
            "length_m": None if np.isnan(metres) else round(metres, 2),
        }
    return sizes


def area_km2(sample: Sample) -> float | None:
    return sample.gsd_m and sample.size_wh[0] * sample.size_wh[1] * sample.gsd_m**2 / 1e6
