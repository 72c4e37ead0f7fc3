"""SPEED and SPEED+: boxes from poses, as the clipped extent of the spacecraft's projected keypoints."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from workloads.boxes import Array, Boxes, hull
from workloads.data.dataset import Dataset, Sample
from workloads.data.listing import child, files_in, starts_with
from workloads.data.pairing import find_images
from workloads.errors import WorkloadError
from workloads.files import read_json

_FRAME_WH = (1920, 1200)
_SPEED_CAMERA = {"cameraMatrix": [[3003.41, 0, 960], [0, 3003.41, 600], [0, 0, 1]], "distCoeffs": [0] * 5}
_SHARES = {"train": (0.0, 0.7), "valid": (0.7, 0.9), "test": (0.9, 1.0)}
# Tango's eight corners and three antenna tips in metres, as published for SPEED by Stanford's SLAB.
KEYPOINTS = (
    (-0.37, -0.385, 0.3215),
    (-0.37, 0.385, 0.3215),
    (0.37, 0.385, 0.3215),
    (0.37, -0.385, 0.3215),
    (-0.37, -0.264, 0.0),
    (-0.37, 0.304, 0.0),
    (0.37, 0.304, 0.0),
    (0.37, -0.264, 0.0),
    (-0.5427, 0.4877, 0.2535),
    (0.5427, 0.4877, 0.2591),
    (0.305, -0.579, 0.2515),
)


def is_poses(content: Any) -> bool:
    return isinstance(content, list) and any(isinstance(row, dict) and "r_Vo2To_vbs_true" in row for row in content[:1])


def find_poses(folder: Path) -> Path | None:
    files = files_in(child(folder, "synthetic") or folder, [".json"])
    training = (path for path in files if path.name.lower().startswith("train"))
    return next((path for path in training if starts_with(path, b"r_vo2to_vbs_true")), None)


def read(path: Path, poses: list[Any], split: str) -> Dataset:
    """One part of a seeded 7:2:1 split, since the published test sets have no poses."""
    dataset = read_all(path, poses)
    order = np.random.default_rng(0).permutation(len(poses))
    start, stop = (round(share * len(poses)) for share in _SHARES[split])
    return replace(dataset.subset(np.sort(order[start:stop])), format=f"speed ({split} part of 7:2:1)")


def read_all(path: Path, poses: list[Any]) -> Dataset:
    camera_path = child(path.parent, "camera.json") or child(path.absolute().parent.parent, "camera.json")
    camera = read_json(camera_path) if camera_path else _SPEED_CAMERA
    folder = child(path.parent, "images") or path.parent
    folder = child(folder, path.stem.lower()) or folder
    names, labels = [], []
    for index, pose in enumerate(poses):
        try:
            quaternion = pose.get("q_vbs2tango") or pose["q_vbs2tango_true"]
            box = hull(project(quaternion, pose["r_Vo2To_vbs_true"], camera))
            names.append(str(pose["filename"]))
            labels.append(Boxes.of(box).clipped((0, 0, *_FRAME_WH)))
        except (AttributeError, KeyError, TypeError, ValueError, cv2.error) as error:
            raise WorkloadError(f"{path}: pose {index} or its camera cannot be read: {error!r}") from None
    images = find_images(names, [folder], path, deep=folder != path.parent)
    samples = (Sample(image, _FRAME_WH, boxes) for image, boxes in zip(images, labels, strict=True))
    return Dataset(path, "speed", ("spacecraft",), tuple(samples))


def project(quaternion_wxyz: list[float], position_m: list[float], camera: dict[str, Any]) -> Array:
    from scipy.spatial.transform import Rotation

    rotation = Rotation.from_quat(np.roll(quaternion_wxyz, -1)).as_rotvec()
    matrix, distortion = (np.array(camera[key], float) for key in ("cameraMatrix", "distCoeffs"))
    pixels, _ = cv2.projectPoints(np.array(KEYPOINTS), rotation, np.array(position_m, float), matrix, distortion)
    return pixels.reshape(-1, 2)
