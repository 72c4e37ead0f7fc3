"""Saved detections find their images and classes by name, and by number only where one reading fits."""

import json
from pathlib import Path

import pytest

import harness
from workloads.boxes import Boxes
from workloads.data.dataset import Dataset, Sample
from workloads.data.detections import as_records, coco_results
from workloads.errors import WorkloadError

NAMES = ("ship", "plane", "car")  # not in the alphabet's order
IMAGES = [Path("set/1.png"), Path("set/2.png")]
LABELS = [Boxes.of([[0, 0, 9, 9], [20, 20, 29, 29]], [0, 1]), Boxes.of([40, 40, 49, 49], 0)]


@pytest.fixture
def map50(tmp_path):
    def run(rows, names=NAMES, is_coco=False, images=IMAGES, **options):
        ids = (2, 1) if is_coco else (None, None)  # each the other file's stem
        samples = (Sample(i, (99, 99), b, image_id=n) for i, b, n in zip(images, LABELS, ids, strict=True))
        data = Dataset(Path("set"), "test", names, tuple(samples), (1, 2, 3) if is_coco else None)
        (tmp_path / "found.json").write_text(json.dumps(rows))
        return harness.evaluate(data, detections=tmp_path / "found.json", **options).map50

    return run


def results(*without, images=IMAGES, **numbering):
    rows = json.loads(coco_results(images, LABELS, NAMES, **numbering))
    without += ("class_number",) * ("category_name" in without)
    return [{key: value for key, value in row.items() if key not in without} for row in rows]


def records():
    return [row for image, boxes in zip(IMAGES, LABELS, strict=True) for row in as_records(str(image), boxes, NAMES)]


@pytest.mark.parametrize("rows", [results(), records()])
def test_what_detect_writes_scores_on_any_set(map50, rows):
    assert (map50(rows), map50(rows, is_coco=True), map50(rows, names=("0", "1", "2"))) == (1, 1, 1)


def test_plain_coco_results_use_the_sets_own_ids(map50):
    assert map50(results("file_name", "category_name", image_ids=(2, 1), category_ids=(1, 2, 3)), is_coco=True) == 1


def test_a_numbering_is_taken_only_if_no_other_fits(map50):
    from_one = results("category_name", category_ids=(1, 2, 3))
    with pytest.raises(WorkloadError, match=r"from 0 or from 1.*--first-class"):
        map50(from_one)
    assert (map50(from_one, first_class=1), map50(from_one, NAMES[:2]), map50(results("category_name"))) == (1, 1, 1)
    with pytest.raises(WorkloadError, match="do not fit"):
        map50(results("category_name", category_ids=(7, 8, 9)))


def test_names_without_numbers_are_not_guessed_onto_a_set_without_names(map50):
    rows = [{key: row[key] for key in ("image", "class", "score", "box")} for row in records()]
    with pytest.raises(WorkloadError, match="--rename"):
        map50(rows, names=("0", "1"))
    assert map50(rows, names=("0", "1"), rename={"ship": "0", "plane": "1"}) == 1


def test_images_of_one_name_are_told_apart_by_their_folders_or_refused(map50):
    twins = [Path("set/east/a.png"), Path("set/west/a.png")]
    assert map50(results(images=[Path("D:/old") / image for image in twins]), images=twins) == 1
    with pytest.raises(WorkloadError, match="matches 2 of the images"):
        map50(results("file_name", images=twins), images=twins)


def test_classes_that_the_set_lacks_do_not_shift_the_others(map50):
    rows = [row for row in records() if row["class"] == "plane"]
    rows.append(rows[0] | {"class": "bus", "class_number": 5})
    assert map50(rows, names=("0", "1")) == map50(rows) == 0.5


def test_numbered_results_can_be_renamed_by_the_sets_names(map50):
    assert map50(results("category_name"), rename={"plane": "ship"}) < 0.51
