"""YOLO text labels: upright boxes, oriented boxes or polygons, as shares of the image."""

from collections.abc import Sequence
from pathlib import Path

from workloads.boxes import Boxes, Size
from workloads.data.dataset import Dataset, Sample
from workloads.data.lines import label_lines, numbers
from workloads.data.pairing import Pair
from workloads.data.settings import MAX_CLASSES, Settings
from workloads.errors import WorkloadError
from workloads.imagery.scene import image_size


def read(path: Path, pairs: Sequence[Pair], settings: Settings) -> Dataset:
    names, gsd_m, samples = settings.class_names, settings.gsd_m, []
    for image, label in pairs:
        if image is None:
            raise WorkloadError(f"{label}: has no image, and YOLO's labels are shares of an image's size")
        size_wh = image_size(image)
        boxes = read_boxes(label, size_wh, len(names), "kpt_shape" in settings.values) if label else Boxes.of()
        samples.append(Sample(image, size_wh, boxes, gsd_m=gsd_m))
    if not names:
        count = max((int(sample.boxes.classes.max(initial=0)) for sample in samples), default=0) + 1
        names = tuple(map(str, range(count)))
    return Dataset(path, "yolo", names, tuple(samples), label_files=(settings.path,) if settings.path else ())


def read_boxes(path: Path, size_wh: Size, class_count: int = 0, has_keypoints: bool = False) -> Boxes:
    classes, boxes = [], []
    for where, fields in label_lines(path):
        index, *shape = numbers(fields[:5] if has_keypoints else fields, where)
        if len(shape) < 4 or len(shape) % 2:
            raise WorkloadError(f"{where}: expected `class x y width height` or corners, not {len(shape) + 1} fields")
        if index % 1 or not 0 <= index < (class_count or MAX_CLASSES):
            raise WorkloadError(f"{where}: class {index:g} is not one of 0 to {(class_count or MAX_CLASSES) - 1}")
        if max(shape) > 1.5 or min(shape) < -0.5:  # corners of cut objects do stray outside the image
            raise WorkloadError(f"{where}: coordinates must be shares of the image (0 to 1), not {shape}")
        if len(shape) == 4:
            x, y, width, height = shape
            if min(width, height) < 0:
                raise WorkloadError(f"{where}: the box has a negative width or height")
            shape = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        xs, ys = [x * size_wh[0] for x in shape[::2]], [y * size_wh[1] for y in shape[1::2]]
        classes.append(int(index))
        boxes.append((min(xs), min(ys), max(xs), max(ys)))
    return Boxes.of(boxes, classes)
