import json

import numpy as np
import pytest

from workloads.boxes import hull, iou
from workloads.data import speed
from workloads.data.load import load_dataset
from workloads.imagery.scene import read_rgb


@pytest.mark.parametrize(
    ("name", "kind", "images"),
    [
        ("aerial-cars/kit", "yolo", 33),
        ("aerial-cars/minsk", "yolo", 25),
        ("dota/scenes", "dota", 4),
        ("dota/half_scale", "dota", 2),
        ("dota/tile", "dota", 1),
        ("dota/labels_only", "dota", 12),
        ("dota/dota8_yolo_obb", "yolo", 4),
        ("spark/official/validation.csv", "spark", 22_000),
        ("speed", "speed", 2400),
        ("voc", "voc", 2),
    ],
)
def test_every_set_loads_as_it_lies(real_data, name, kind, images):
    data = load_dataset(real_data / name)
    assert (data.format.split()[0], len(data.samples)) == (kind, images)
    assert sum(len(sample.boxes) for sample in data.samples) >= images * 0.99


@pytest.mark.parametrize(
    ("name", "images", "classes"), [("airbus-aircraft", 38, 1), ("ships", 715, 1), ("spark", 1146, 11)]
)
def test_split_sets_hold_their_published_counts(real_data, name, images, classes):
    parts = [load_dataset(real_data / name, split) for split in ("train", "valid")]
    assert (sum(len(part.samples) for part in parts), len(parts[0].class_names)) == (images, classes)


def test_sparks_row_first_table_agrees_with_its_yolo_copy(real_data):
    official = load_dataset(real_data / "spark/official/validation.csv")
    by_stem = {sample.image.stem: sample.boxes for sample in official.samples}
    overlaps = [
        iou(by_stem[stem].xyxy[0] / 1024, sample.boxes.xyxy[0] / 640)
        for sample in load_dataset(real_data / "spark").samples
        if (stem := sample.image.stem.partition("_")[0]) in by_stem
    ]
    assert len(overlaps) > 100
    assert np.median(overlaps) > 0.98


def test_speed_boxes_agree_with_independent_labels(real_data):
    path = real_data / "speed/train.json"
    ours = {
        sample.image.name: sample.boxes.xyxy for sample in speed.read_all(path, json.loads(path.read_bytes())).samples
    }
    assert ours["img000001.jpg"][0] == pytest.approx([553.75, 234.65, 1022.75, 687.57], abs=0.01)
    theirs = json.loads((real_data / "speed/chen2019_boxes_fold1.json").read_bytes())
    assert (
        np.median(
            [iou(ours[row["image"]][0], hull(np.array(row["joints"])).clip(0, (1920, 1200) * 2)) for row in theirs]
        )
        > 0.95
    )


def test_speed_splits_seven_two_one_and_speed_plus_reads_its_camera(real_data):
    parts = [
        {sample.image.name for sample in load_dataset(real_data / "speed", split).samples}
        for split in ("train", "valid", "test")
    ]
    assert ([len(part) for part in parts], len(set().union(*parts))) == ([8400, 2400, 1200], 12_000)
    plus = load_dataset(real_data / "speed/speedplus", "train")
    assert all(len(sample.boxes) == 1 for sample in plus.samples)


def test_real_geotiffs_become_eight_bit_pictures(real_data):
    for path in (real_data / "geotiff").iterdir():
        rgb = read_rgb(path)
        assert (rgb.dtype, rgb.shape[2]) == (np.uint8, 3)
        assert (rgb.std() > 5) == (path.name != "RGBA.uint16.tif")  # that one is a single colour
