"""Data sets in the folders that other tools make. The training scene is labelled wrongly, so scoring it shows."""

import json

import numpy as np
import pytest

import harness
from tests.graphs import constant_detector
from tests.workloads.test_accounting import label_text, put
from workloads.boxes import Boxes
from workloads.data.detections import coco_results
from workloads.errors import WorkloadError

RIGHT, WRONG = [(1, 20, 15, 20, 10)], [(1, 70, 30, 9, 9)]
NAMES = "names: [plane, ship]\n"


def parts(images, labels, kind="yolo", names=("train", "val")):
    files = {}
    for part, found in zip(names, (WRONG, RIGHT), strict=True):
        files[f"{images.format(part)}/{part[0]}.png"] = None
        files[f"{labels.format(part)}/{part[0]}.{'xml' if kind == 'voc' else 'txt'}"] = label_text(kind, found)
    return files


YOLO, VOC = parts("images/{}", "labels/{}"), parts("JPEGImages", "Annotations", "voc")
CLASSES = {"classes.txt": "plane\nship"}
FLAT = {"v.png": None, "v.txt": label_text("yolo", RIGHT)}
COCO = {
    "images": [{"id": 1, "file_name": "v.png"}],
    "categories": [{"id": 1, "name": "ship"}],
    "annotations": [{"image_id": 1, "category_id": 1, "bbox": RIGHT[0][1:]}],
}
SETS = {
    "named parts": parts("ships_{}", "ships_{}") | CLASSES,
    "named parts inside": parts("images/ships-{}", "labels/ships-{}") | CLASSES,
    "twin folders": parts("{}_images", "{}_labels") | CLASSES,
    "annfiles": parts("{}/images", "{}/annfiles", "dota"),
    "img and xml": parts("{}/img", "{}/xml", "voc"),
    "wrapped": {f"VOCdevkit/VOC2007/{name}": text for name, text in parts("{}", "{}", "voc").items()},
    "lists without Main": VOC | {"ImageSets/train.txt": "t", "ImageSets/val.txt": "v"},
    "lists of names": VOC | {"train.txt": "t", "val.txt": "v"},
    "lists of pairs": VOC | {f"{p}.txt": f"JPEGImages/{p[0]}.png Annotations/{p[0]}.xml" for p in ("train", "val")},
    "moved root": {f"ships/{name}": text for name, text in YOLO.items()}
    | {"ships.yaml": NAMES + "path: ../datasets/ships\ntrain: images/train\nval: images/val"},
    "moved part": parts("{}", "{}", names=("teach", "verify"))
    | {"data.yaml": NAMES + "train: /x/teach\nval: /x/verify"},
    "moved list": FLAT | CLASSES | {"valid.txt": "C:\\data\\obj\\v.png"},
    "names among the labels": YOLO | {"labels/val/classes.txt": "plane\nship"},
    "Roboflow's Darknet": FLAT | {"_darknet.labels": "plane\nship"},
    "a run inside": FLAT | CLASSES | {"runs/detect/predict/v.jpg": None},
    "COCO's images": {"annotations/val.json": json.dumps(COCO), "imgs/v.png": None},
}


def scored(tmp_path, files, inner=""):
    for name, text in files.items():
        put(tmp_path / "set" / name, text)
    rows = [{"image": "v.png", "class": "ship", "score": 0.9, "box": [20, 15, 40, 25]}]
    found = harness.evaluate(tmp_path / "set" / inner, detections=put(tmp_path / "found.json", json.dumps(rows)))
    assert (found.map50_95, [sample.image.is_file() for sample in found.dataset.samples]) == (1, [True])
    return found


@pytest.mark.parametrize("name", SETS)
def test_only_the_validation_scene_is_scored(tmp_path, name):
    assert "ship" in scored(tmp_path, SETS[name]).dataset.class_names


def test_a_folder_of_labels_finds_its_images(tmp_path):
    scored(tmp_path / "a", YOLO | CLASSES, "labels/val")
    scored(tmp_path / "b", parts("{}/images", "{}/labelTxt", "dota"), "val/labelTxt")


def test_the_training_images_are_scored_only_where_the_settings_say_so(tmp_path):
    files = {f"images/{name}": text for name, text in FLAT.items()}
    found = scored(tmp_path, files | {"data.yaml": NAMES + "train: /x/images\nval: /x/images"})
    assert "same images for training" in found.notes[0]
    with pytest.raises(WorkloadError, match="/y/images, which cannot be found"):
        scored(tmp_path, {"data.yaml": NAMES + "train: images\nval: /y/images"})


@pytest.mark.parametrize(("number", "is_refused"), [(1, False), (5, True)])
def test_classes_are_matched_by_number_only_if_the_boxes_agree(tmp_path, number, is_refused):
    table = np.zeros((1, 4 + 8, 336))
    table[0, [0, 1, 2, 3, 4 + number], 0] = 30, 20, 20, 10, 0.9
    model = constant_detector(tmp_path / "m.onnx", table, size=128)
    for name, text in (CLASSES | {f"{n}{name}": text for name, text in FLAT.items() for n in range(3)}).items():
        put(tmp_path / "set" / name, text)
    settings = harness.Settings(fit="tile")
    if is_refused:
        with pytest.raises(WorkloadError, match="--rename 5=ship"):
            harness.evaluate(tmp_path / "set", model, settings)
    assert harness.evaluate(tmp_path / "set", model, settings, rename={"5": "ship"} if is_refused else None).map50 == 1


@pytest.mark.parametrize("ids", [None, [1, 2, 3]])
def test_our_coco_results_keep_their_numbering_on_a_set_without_names(tmp_path, ids):
    for name, text in FLAT.items():
        put(tmp_path / "set" / name, text)
    found = Boxes.of([[20, 15, 40, 25], [1, 1, 5, 5]], [1, 2], [0.9, 0.8])
    text = coco_results([tmp_path / "v.png"], [found], ["plane", "ship", "car"], None, ids)
    assert harness.evaluate(tmp_path / "set", detections=put(tmp_path / "found.json", text)).map50 == 1


def test_detect_looks_inside_a_folder_or_says_that_it_did_not(tmp_path):
    model = constant_detector(tmp_path / "m.onnx", [[[1, 1, 9, 9, 0.9, 0]]])
    inner = put(tmp_path / "set/images/a.png")
    assert harness.detect(model, tmp_path / "set").images == [inner]
    outer = put(tmp_path / "set/b.png")
    found = harness.detect(model, tmp_path / "set")
    assert (found.images, "1 image (a.png)" in found.notes[0]) == ([outer], True)
