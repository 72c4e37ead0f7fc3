"""SPARK 2022 tables: `filename,class,bbox`, with boxes written row first."""

import csv
import io
import re
from collections import defaultdict
from pathlib import Path

from workloads.boxes import Boxes
from workloads.data.dataset import Dataset, Sample, child, files_in, number_classes, numbers
from workloads.errors import WorkloadError
from workloads.files import read_text
from workloads.imagery.scene import image_size

_FRAME_WH = (1024, 1024)
_COLUMNS = ("filename", "class", "bbox")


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
    stem = path.stem.lower()
    folder = child(path.parent, stem, *(("val", "validation") if stem.startswith("val") else ()), "images")
    images = {image.stem: image for image in files_in(folder or path.parent)}  # tables say .png, files .jpg
    class_names, classes = number_classes(list(names.values()))
    samples = []
    for filename, indices in zip(names, classes, strict=True):
        image = images.get(Path(filename).stem)
        size_wh = image_size(image) if image else _FRAME_WH
        samples.append(Sample(image or path.parent / stem / filename, size_wh, Boxes.of(boxes[filename], indices)))
    return Dataset(path, "spark", class_names, tuple(samples))
