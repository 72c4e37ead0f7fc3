"""SPARK 2022 tables: `filename,class,bbox`, with boxes written row first."""

import csv
import io
import re
from collections import defaultdict
from pathlib import Path

from workloads.boxes import Boxes
from workloads.data.dataset import Dataset, Sample, number_classes
from workloads.data.lines import numbers
from workloads.data.listing import child, split_folders, split_of, starts_with
from workloads.data.pairing import find_images
from workloads.errors import WorkloadError
from workloads.files import read_text
from workloads.imagery.scene import image_size

_FRAME_WH = (1024, 1024)
_COLUMNS = ("filename", "class", "bbox")


def is_labels(path: Path) -> bool:
    return path.suffix.lower() == ".csv" and bool(split_of(path.stem)) and starts_with(path, b"filename", b"bbox")


def read(path: Path) -> Dataset:
    text = read_text(path)
    header = re.search(r"(?im)^.*filename.*$", text)
    separator = header and re.search(r"[,;\t|]", header[0])
    if not header or not separator:
        raise WorkloadError(f"{path}: not a SPARK table: no header `filename,class,bbox`")
    rows = csv.reader(io.StringIO(text[header.start() :]), delimiter=separator[0], skipinitialspace=True)
    columns = [name.strip().lower() for name in next(rows)]
    if missing := [name for name in _COLUMNS if name not in columns]:
        raise WorkloadError(f"{path}: not a SPARK table: no column {missing[0]!r}")
    skipped = text.count("\n", 0, header.start())
    names, boxes = defaultdict(list), defaultdict(list)
    for cells in rows:
        row = dict(zip(columns, map(str.strip, cells), strict=False))
        if not any(row.values()):
            continue
        where = f"{path}, line {skipped + rows.line_num}"
        fields = re.findall(r"[^\s,;\[\]()]+", row.get("bbox", ""))
        if len(fields) != 4 or not row.get("class") or not row.get("filename"):
            raise WorkloadError(f"{where}: needs a file, a class and a box [y1, x1, y2, x2] (test tables have none)")
        y1, x1, y2, x2 = numbers(fields, where)
        if x2 < x1 or y2 < y1:
            raise WorkloadError(f"{where}: the box {row['bbox']} ends before it starts")
        names[row["filename"]].append(row["class"])
        boxes[row["filename"]].append((x1, y1, x2, y2))
    own = [folder for name, folder in split_folders(path.parent).items() if split_of(name) == split_of(path.stem)]
    folder = child(path.parent, path.stem) or next(iter(own), None) or child(path.parent, "images")
    images = find_images(list(names), [folder or path.parent], path, deep=bool(folder))  # tables say .png, files .jpg
    class_names, classes = number_classes(list(names.values()))
    samples = [
        Sample(image, image_size(image) if image.is_file() else _FRAME_WH, Boxes.of(xyxy, indices))
        for image, xyxy, indices in zip(images, boxes.values(), classes, strict=True)
    ]
    return Dataset(path, "spark", class_names, tuple(samples))
