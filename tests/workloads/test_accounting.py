"""Every file of a data set is read or named, whatever has been done to the folder."""

import json
import random
import shutil
import unicodedata

import cv2
import numpy as np
import pytest

import harness
from workloads.boxes import Boxes
from workloads.data.digest import data_digest, pinned
from workloads.data.load import left_out, load_dataset, training_scenes
from workloads.errors import WorkloadError
from workloads.imagery.draw import drawing
from workloads.imagery.scene import ArrayScene

CLASSES = ["plane", "ship"]
STEMS = {"train": ["t1", "t2", "quay"], "val": ["café", "b.v2", "quay", "007"]}
FORMATS = ["yolo", "roboflow", "darknet", "dota", "voc", "coco", "spark"]


def objects(part, stem):
    rng = random.Random(part + stem)
    return [(index, 50 * index + rng.randrange(1, 20), rng.randrange(1, 30), 20, 16) for index in (0, 1)]


def put(path, content=None):
    """Text, or else a 100×50 picture."""
    path.parent.mkdir(parents=True, exist_ok=True)
    picture = np.random.default_rng(0).integers(0, 255, (50, 100, 3), np.uint8)
    path.write_bytes(cv2.imencode(path.suffix, picture)[1].tobytes() if content is None else content.encode())
    return path


def label_text(kind, found):
    if kind == "dota":
        return "".join(f"{x} {y} {x + w} {y} {x + w} {y + h} {x} {y + h} {CLASSES[c]} 0\n" for c, x, y, w, h in found)
    if kind == "voc":
        box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
        items = (f"<name>{CLASSES[c]}</name>" + box.format(x + 1, y + 1, x + w, y + h) for c, x, y, w, h in found)
        return "<annotation>" + "".join(f"<object>{item}</object>" for item in items) + "</annotation>"
    return "".join(f"{c} {(x + w / 2) / 100} {(y + h / 2) / 50} {w / 100} {h / 50}\n" for c, x, y, w, h in found)


def build(root, kind):
    """A set with two parts. Returns the image and label file of each validation scene."""
    image_at, label_at = {
        "yolo": ("images/{0}/{1}.png", "labels/{0}/{1}.txt"),
        "roboflow": ("{0}/images/{1}.png", "{0}/labels/{1}.txt"),
        "darknet": ("obj_{0}_data/{1}.png", "obj_{0}_data/{1}.txt"),
        "dota": ("{0}/images/{1}.png", "{0}/labelTxt/{1}.txt"),
        "voc": ("JPEGImages/{1}.png", "Annotations/{1}.xml"),
        "coco": ("{0}2017/{1}.png", "annotations/instances_{0}2017.json"),
        "spark": ("{0}/{1}.png", "{0}.csv"),
    }[kind]
    for part, stems in STEMS.items():
        scenes = [(put(root / image_at.format(part, stem)), root / label_at.format(part, stem)) for stem in stems]
        rows = [(number, stem, *found) for number, stem in enumerate(stems) for found in objects(part, stem)]
        if kind == "coco":
            content = {
                "images": [{"id": number, "file_name": f"{stem}.png"} for number, stem in enumerate(stems)],
                "categories": [{"id": index + 1, "name": name} for index, name in enumerate(CLASSES)],
                "annotations": [{"image_id": n, "category_id": c + 1, "bbox": box} for n, _, c, *box in rows],
            }
            put(scenes[0][1], json.dumps(content))
        elif kind == "spark":
            lines = (f'{stem}.png,{CLASSES[c]},"[{y}, {x}, {y + h}, {x + w}]"\n' for _, stem, c, x, y, w, h in rows)
            put(scenes[0][1], "filename,class,bbox\n" + "".join(lines))
        else:
            for stem, (_, label) in zip(stems, scenes, strict=True):
                put(label, label_text(kind, objects(part, stem)))
        if kind == "voc":
            put(root / f"ImageSets/Main/{part}.txt", "\n".join(stems))
        if kind == "darknet":
            put(root / f"{part}.txt", "".join(f"data/obj_{part}_data/{stem}.png\n" for stem in stems))
    if kind == "darknet":
        put(root / "obj.data", "classes = 2\ntrain = data/train.txt\nvalid = data/val.txt\nnames = data/obj.names\n")
        put(root / "obj.names", "\n".join(CLASSES))
    if kind in ("yolo", "roboflow"):
        entry = "images/{}" if kind == "yolo" else "../{}/images"
        put(root / "data.yaml", f"train: {entry.format('train')}\nval: {entry.format('val')}\nnames: {CLASSES}\n")
    return scenes


def move(path, to):
    to.parent.mkdir(parents=True, exist_ok=True)
    return path.rename(to)


def nest(image, label, root):
    move(image, image.parent / "a/b/c" / image.name)
    if label.stem == image.stem:
        move(label, label.parent / "a/b/c" / label.name)


def recode(suffix):
    return lambda image, label, root: (image.unlink(), put(image.with_suffix(suffix)))


def litter(image, label, root):
    put(image.parent / ".ipynb_checkpoints" / f"{image.stem}-checkpoint.png")
    put(image.parent / "__MACOSX" / image.name)
    put(image.parent / "results.json", '{"format":1,"title":"Ours"}')
    put(image.parent / "figures/scene.jpg")
    put(root / "meta.xml", "<metadata/>")
    put(label.parent / "README.txt", "Labelled in 2020.")
    blank = ArrayScene(np.zeros((50, 100, 3), np.uint8))
    (image.parent / "seen.png").write_bytes(drawing(blank, Boxes.of(), [], ".png"))


# These leave no doubt about what belongs to what.
HARMLESS = {
    "capitals": lambda image, label, root: move(image, image.with_name(image.name.upper())),
    "accents": lambda image, label, root: move(image, image.with_name(unicodedata.normalize("NFD", image.name))),
    "full name": lambda image, label, root: label.stem == image.stem and move(label, label.with_stem(image.name)),
    "line ends": lambda image, label, root: put(label, "\ufeff" + label.read_text("utf-8-sig").replace("\n", "\r\n")),
    "rows twice": lambda image, label, root: label.suffix == ".txt" and put(label, label.read_text("utf-8-sig") * 2),
    "nested": nest,
    "litter": litter,
} | {suffix: recode(suffix) for suffix in (".jpg", ".jp2", ".tif", ".webp")}
HARMFUL = {
    "image renamed": lambda image, label, root: move(image, image.with_stem("other")),
    "label renamed": lambda image, label, root: move(label, label.with_stem("other")),
    "image deleted": lambda image, label, root: image.unlink(),
    "label deleted": lambda image, label, root: label.unlink(),
    "images deleted": lambda image, label, root: shutil.rmtree(image.parent),
    "label copied": lambda image, label, root: put(label.parent / "old" / label.name, label.read_text("utf-8-sig")),
    "image copied": lambda image, label, root: put(image.with_suffix(".bmp")),
    "UTF-16": lambda image, label, root: label.write_text(label.read_text("utf-8-sig"), "utf-16"),
}


def scored(root, file):
    """All planes found and every other ship, with the pixels opened as a model's run would."""
    rows = [
        {"image": f"{stem}.png", "class": CLASSES[c], "score": 0.9 - n / 10, "box": [x, y, x + w, y + h]}
        for n, stem in enumerate(STEMS["val"])
        for c, x, y, w, h in objects("val", stem)[: 1 + n % 2]
    ]
    found = harness.evaluate(root, detections=put(file, json.dumps(rows)))
    for sample in found.dataset.samples:
        with sample.open():
            pass
    return found


@pytest.mark.parametrize("kind", FORMATS)
def test_a_disturbed_set_gives_the_clean_score_or_names_the_cause(tmp_path, kind):
    changes = HARMLESS | HARMFUL
    for seed, first in enumerate(list(changes) * 2):
        rng, root = random.Random(f"{kind}{seed}"), tmp_path / f"set{seed}"
        scenes = build(root, kind)
        names = [*rng.sample(sorted(HARMLESS), 2 * (seed >= len(changes))), first]
        for name, scene in zip(names, rng.sample(scenes, len(names)), strict=True):
            changes[name](*scene, root)
        try:
            found, refusal = scored(root, tmp_path / "found.json"), ""
        except WorkloadError as error:
            refusal = str(error)
        if refusal:
            # A list of paths is taken at its word, so an image that has moved is missing from it.
            assert first in HARMFUL or kind == "darknet", (names, refusal)
            assert root.name in refusal
        elif first == "label deleted":  # which is also how YOLO and VOC say that a scene is empty
            assert any("no label file" in note for note in found.notes)
        else:
            assert (found.map50_95, len(found.dataset.samples)) == (pytest.approx((1 + 51 / 101) / 2), 4), names
            accounted = [*found.dataset.files, *(path for paths in left_out(found.dataset).values() for path in paths)]
            assert {path for path in root.rglob("*") if path.is_file()} <= set(accounted)


@pytest.mark.parametrize("kind", FORMATS)
def test_models_are_set_up_on_the_training_part(tmp_path, kind):
    build(tmp_path, kind)
    for path in (tmp_path, load_dataset(tmp_path).path):
        assert {sample.image.stem for sample in training_scenes(load_dataset(path)).samples} == set(STEMS["train"])


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("val: images/vall", "images/vall"),
        ("vall: images/val", "vall"),
        ("", "no validation part"),
        ("val: 2020-13-45", "2020-13-45"),
    ],
)
def test_a_part_that_cannot_be_found_is_never_replaced_by_the_training_part(tmp_path, entry, cause):
    build(tmp_path, "yolo")
    put(tmp_path / "data.yaml", f"train: images/train\n{entry}\nnames: {CLASSES}\n")
    with pytest.raises(WorkloadError, match=cause):
        load_dataset(tmp_path)


def test_a_listed_path_is_followed_as_written_before_its_tail(tmp_path):
    for name in ("here", "there"):
        build(tmp_path / name, "yolo")
    put(tmp_path / "here/data.yaml", f"val: {tmp_path}/there/images/val\nnames: [737, no, 010]\n")
    data = load_dataset(tmp_path / "here")
    assert (data.path, data.class_names) == (tmp_path / "there/images/val", ("737", "no", "010"))
    put(tmp_path / "here/data.yaml", f"val: val.txt\nnames: {CLASSES}\n")
    put(tmp_path / "here/val.txt", "D:\\sets\\ships\\images\\val\\quay.png\n")
    (sample,) = load_dataset(tmp_path / "here").samples
    assert (sample.image, len(sample.boxes)) == (tmp_path / "here/images/val/quay.png", 2)


@pytest.mark.parametrize("kind", ["coco", "spark"])
def test_a_damaged_label_file_is_named_and_not_passed_over_for_the_test_part(tmp_path, kind):
    (_, label), *_ = build(tmp_path, kind)
    shutil.copy(label, label.with_name(label.name.replace("val", "test")))
    with pytest.raises(WorkloadError, match=put(label, "").name):
        load_dataset(tmp_path)


def test_parts_that_lie_deeper_down_are_not_mixed(tmp_path):
    for part in STEMS:
        put(tmp_path / f"data/{part}/a.png")
        put(tmp_path / f"data/{part}/a.txt", "0 0.5 0.5 0.1 0.1")
    put(tmp_path / "notes/about.md", "Two parts.")
    with pytest.raises(WorkloadError, match="several parts"):
        load_dataset(tmp_path)


def test_a_digest_follows_the_content_and_a_pinned_image_cannot_change(tmp_path):
    (image, label), *_ = build(tmp_path / "a", "yolo")
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    data, digests = pinned(load_dataset(tmp_path / "a")), {data_digest(load_dataset(tmp_path / "copy"))}
    assert {data_digest(data)} == digests
    (sample,), content = [sample for sample in data.samples if sample.image == image], image.read_bytes()
    for change in (lambda: put(label, "0 0.5 0.5 0.1 0.1"), lambda: image.write_bytes(content + b"0")):
        change()
        digests.add(data_digest(load_dataset(tmp_path / "a")))
    assert len(digests) == 3
    with pytest.raises(WorkloadError, match="changed while"), sample.open():
        pass
    image.write_bytes(content)
    with pytest.raises(WorkloadError, match="changed while"), sample.open():
        put(tmp_path / "same.png").replace(image)
