"""Resizing a frame, the same way for training and for detection."""

import cv2

from workloads.boxes import Array, Size


def size_to_fit(size_wh: Size, limit_wh: Size) -> Size:
    """The largest size of the same shape that fits the limit."""
    scale = min(limit_wh[0] / size_wh[0], limit_wh[1] / size_wh[1])
    return max(1, round(size_wh[0] * scale)), max(1, round(size_wh[1] * scale))


def resized(rgb: Array, size_wh: Size) -> Array:
    return cv2.resize(rgb, size_wh, interpolation=cv2.INTER_AREA if size_wh[0] < rgb.shape[1] else cv2.INTER_LINEAR)
