import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.workloads.pictures import write_rgb
from workloads.data import synthetic
from workloads.data.load import load_dataset, load_splits
from workloads.errors import WorkloadError

corner, side = st.integers(0, 100), st.integers(1, 100)
objects = st.lists(
    st.tuples(st.sampled_from(["plane", "ship"]), corner, corner, side, side), min_size=1, max_size=5, unique=True
)


def files_for(kind, found):
    if kind == "yolo":
        lines = [
            f"{int(n == 'ship')} {(x + w / 2) / 400} {(y + h / 2) / 200} {w / 400} {h / 200}" for n, x, y, w, h in found
        ]
        return {"labels/a.txt": lines, "data.yaml": ["names:", "  0: plane", "  1: ship"]}
    if kind == "yolo-obb":
        shapes = [
            (n, np.array([[x, y], [x + w, y], [x + w, y + h], [x, y + h]]) / (400, 200)) for n, x, y, w, h in found
        ]
        return {
            "labels/a.txt": [f"{int(n == 'ship')} " + " ".join(map(str, c.ravel())) for n, c in shapes],
            "classes.txt": ["plane", "ship"],
        }
    if kind == "dota":
        return {
            "labelTxt/a.txt": [
                "imagesource:GoogleEarth",
                "gsd:null",
                *(f"{x} {y} {x + w} {y} {x + w} {y + h} {x} {y + h} {n} 0" for n, x, y, w, h in found),
            ]
        }
    if kind == "voc":
        corners = "".join(f"<{tag}>{{}}</{tag}>" for tag in ("xmin", "ymin", "xmax", "ymax"))
        box = "<object><name>{}</name><bndbox>" + corners + "</bndbox></object>"
        return {
            "Annotations/a.xml": [
                "<annotation>",
                *(box.format(n, x + w, y + 1, x + 1, y + h) for n, x, y, w, h in found),
                "</annotation>",
            ]
        }
    if kind == "spark":
        return {
            "val.csv": [
                "filename,class,bbox",
                *(f'a.jpg,{n},"[{y}, {x}, {y + h}, {x + w}]"' for n, x, y, w, h in found),
            ]
        }
    labels = [{"image_id": 5, "category_id": 7 * (n == "ship"), "bbox": box} for n, *box in found]
    categories = [{"id": 7, "name": "ship"}, {"id": 0, "name": "plane"}]
    return {
        "labels.json": [
            json.dumps({"images": [{"id": 5, "file_name": "a.png"}], "categories": categories, "annotations": labels})
        ]
    }


def written(folder, files, end="\n", start=""):
    write_rgb(folder / "images/a.png", np.zeros((200, 400, 3), np.uint8))
    for name, lines in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes((start + end.join(lines) + end).encode())
    return folder


@settings(max_examples=12)
@pytest.mark.parametrize("kind", ["yolo", "yolo-obb", "dota", "voc", "spark", "coco"])
@given(objects, st.sampled_from(["\n", "\r\n", "\r\r\n", "\n\n"]), st.sampled_from(["", "\ufeff"]))
def test_each_format_reads_back_however_it_was_saved(tmp_path_factory, kind, found, end, start):
    data = load_dataset(written(tmp_path_factory.mktemp("sets") / "set", files_for(kind, found), end, start))
    (sample,) = data.samples
    assert sample.image.is_file()
    assert [data.class_names[index] for index in sample.boxes.classes] == [name for name, *_ in found]
    np.testing.assert_allclose(sample.boxes.xyxy, [[x, y, x + w, y + h] for _, x, y, w, h in found], atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "name", "line", "cause"),
    [
        ("yolo", "labels/a.txt", "0 0.5 0.5 0.1", "a.txt, line 2: expected"),
        ("yolo", "labels/a.txt", "9 0.5 0.5 0.1 0.1", "a.txt, line 2: class 9"),
        ("yolo", "labels/a.txt", "0 50 50 10 10", "a.txt, line 2: coordinates"),
        ("yolo", "labels/a.txt", "0 nan 0.5 0.1 0.1", "a.txt, line 2: .* finite"),
        ("dota", "labelTxt/a.txt", "1 2 3 4 ship 0", "a.txt, line 4"),
        ("spark", "val.csv", "b.png,,", "val.csv, line 3"),
        ("voc", "Annotations/a.xml", "<", "a.xml: not valid XML"),
        ("coco", "labels.json", "{", "labels.json: not valid JSON"),
    ],
)
def test_a_bad_label_names_its_file_and_line(tmp_path, kind, name, line, cause):
    files = files_for(kind, [("ship", 1, 2, 3, 4)])
    files[name].append(line)
    with pytest.raises(WorkloadError, match=cause):
        load_dataset(written(tmp_path, files))


def test_a_roboflow_layout_with_stale_paths(tmp_path):
    for split in ("train", "valid"):
        written(
            tmp_path / split, {"labels/a.txt": ["0 0.5 0.5 0.1 0.1", "0 0.2 0.2 0.1 0.1"][: 1 + (split == "train")]}
        )
    (tmp_path / "data.yaml").write_text(
        "train: C:\\Users\\x\\train\\images\nval: ../valid/images\ntest: ../test/images\nnames: [boat]\n"
    )
    assert [(part.class_names, len(part.samples[0].boxes)) for part in load_splits(tmp_path)] == [
        (("boat",), 2),
        (("boat",), 1),
    ]


def test_a_set_without_separate_splits_cannot_be_trained_and_tested_on(scenes):
    with pytest.raises(WorkloadError, match="separate"):
        load_splits(scenes)


@pytest.mark.parametrize("kind", ["overhead", "space"])
def test_generated_scenes_follow_their_seed(kind):
    (_, first, boxes), (_, again, _), (_, other, _) = (
        next(synthetic.generate(kind, 1, (320, 200), seed)) for seed in (1, 1, 2)
    )
    assert (first == again).all()
    assert (first != other).any()
    assert len(boxes) == len(boxes.clipped((0, 0, 320, 200), 0.999)) > 0


def test_voc_counts_from_one_checks_its_size_and_takes_a_bare_image_as_empty(tmp_path):
    box = (
        "<object><name>ship</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>10</xmax><ymax>10</ymax></bndbox></object>"
    )
    write_rgb(tmp_path / "images/b.png", np.zeros((9, 9, 3), np.uint8))
    data = load_dataset(written(tmp_path, {"Annotations/a.xml": ["<annotation>", box, "</annotation>"]}))
    assert [sample.boxes.xyxy.tolist() for sample in data.samples] == [[[0, 0, 10, 10]], []]
    for start, cause in (
        ("<annotation><size><width>800</width><height>400</height></size>", "800x400, but .* is 400x200"),
        ('<?xml version="1.0" encoding="ANSI"?><annotation>', "ANSI"),
    ):
        with pytest.raises(WorkloadError, match=cause):
            load_dataset(written(tmp_path, {"Annotations/a.xml": [start, box, "</annotation>"]}))


def test_coco_categories_and_areas_that_tools_get_wrong(tmp_path):
    def read(*categories):
        content = {
            "images": [{"id": 0, "file_name": "a.png"}],
            "categories": [dict(zip(("id", "name", "supercategory"), row, strict=False)) for row in categories],
            "annotations": [{"image_id": 0, "category_id": 1, "bbox": [0, 0, 5, 4], "area": -1}],
        }
        return load_dataset(written(tmp_path, {"labels.json": [json.dumps(content)]}))

    data = read((0, "ship", "none"), (1, "ship", "ship"), (2, 737, "ship"))
    assert (data.class_names, data.category_ids, data.samples[0].areas_px.tolist()) == (("ship", "737"), (1, 2), [20])
    with pytest.raises(WorkloadError, match="the same id"):
        read((1, "ship"), (1, "plane"))
    with pytest.raises(WorkloadError, match="one class with two numbers"):
        read((1, "ship"), (2, "Ship"))


def test_scenes_can_be_generated_into_the_current_folder_and_state_their_resolution(command):
    command("dataset", "generate", "--out", ".", "--count", 1, "--size", 64)
    Path("images/scan.heic").write_bytes(b"?")
    found = command("dataset", "inspect", ".", "--json").json
    assert (found["images"], found["gsd_m"]) == (1, [0.5, 0.5])
    assert "scan.heic" in found["notes"][0]
