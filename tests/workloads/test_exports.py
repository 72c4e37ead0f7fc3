"""Users' exports, in each output layout."""

import numpy as np
import onnx
import pytest

import harness
from tests.graphs import Graph, constant_detector
from workloads.errors import WorkloadError

NAMES = {0: "car", 1: "ship"}
BLACK = np.zeros((64, 64, 3), np.uint8)
CELLS = 8 * 8 + 4 * 4 + 2 * 2


def rows(first, count=CELLS):
    table = np.zeros((1, count, len(first)))
    table[0, 3] = first
    return table


@pytest.mark.parametrize(
    ("output", "metadata"),
    [
        (rows([30, 20, 20, 10, 0.9, 0.1, 0.8], 3 * CELLS), {}),
        (rows([30, 20, 20, 10, 0.1, 0.72]).transpose(0, 2, 1), {}),
        (rows([30, 20, 20, 10, 0.1, 0.72]), {}),
        (rows([20, 15, 40, 25, 0.72, 1], 300), {"end2end": True}),
        (rows([30, 20, 10, 20, 0.1, 0.72, np.pi / 2]).transpose(0, 2, 1), {"task": "obb"}),
    ],
    ids=["yolov5", "yolov8", "yolov8 transposed", "built-in selection", "oriented"],
)
@pytest.mark.parametrize("named", [True, False])
def test_each_layout_gives_the_same_box(tmp_path, output, metadata, named):
    model = constant_detector(tmp_path / "m.onnx", output, **metadata, **({"names": NAMES} if named else {}))
    (found,) = harness.detect(model, BLACK).records()
    assert found["class"] == ("ship" if named else "1")
    assert found["box"] == pytest.approx([20, 15, 40, 25], abs=1e-3)
    assert found["score"] == pytest.approx(0.72, abs=1e-5)


@pytest.mark.parametrize(
    ("outputs", "metadata"),
    [
        ([np.zeros((1, 38, CELLS)), np.zeros((1, 32, 16, 16))], {}),
        ([np.zeros((1, 38, CELLS)), np.zeros((1, 32, 16, 16))], {"task": "segment", "names": NAMES}),
        ([np.full((1, 56, CELLS), 30.0)], {}),
        ([np.zeros((1, 56, CELLS))], {"names": {0: "person"}}),
        ([np.zeros((1, 56, CELLS))], {"kpt_shape": [17, 3]}),
    ],
)
def test_segmentation_and_pose_are_never_read_as_detectors(tmp_path, outputs, metadata):
    with pytest.raises(WorkloadError, match=r"segmentation|pose"):
        harness.detect(constant_detector(tmp_path / "m.onnx", *outputs, **metadata), BLACK)


def test_four_hundred_objects_in_a_tile_are_four_hundred(tmp_path):
    centres = np.stack(np.meshgrid(np.arange(20), np.arange(20)), -1).reshape(-1, 2) * 3 + 3
    table = np.column_stack([centres, np.full((400, 2), 2), np.ones((400, 2)), np.zeros(400)])
    assert len(harness.detect(constant_detector(tmp_path / "m.onnx", table[None], names=NAMES), BLACK).records()) == 400


def test_a_full_built_in_selection_is_reported(tmp_path):
    model = constant_detector(
        tmp_path / "m.onnx", [[[0, 0, 9, 9, 0.9, 0], [20, 20, 30, 30, 0.8, 1]]], end2end=True, names=NAMES
    )
    assert "objects may be missing" in harness.detect(model, BLACK).notes[0]


def test_a_fixed_input_refuses_another_tile(tmp_path):
    with pytest.raises(WorkloadError, match="fixed at 64x64"):
        harness.detect(constant_detector(tmp_path / "m.onnx", rows([0] * 6)), BLACK, harness.Settings((128, 128)))


def test_a_fixed_batch_and_external_weights_work(tmp_path):
    g = Graph((2, 3, 64, 64))
    brightness = g("Reshape", g("ReduceMean", "image", axes=[1, 2, 3]), [2, 1, 1])
    output = g("Add", g("Mul", brightness, rows([0, 0, 0, 0, 1, 0], 400)), rows([30, 20, 20, 10, 0, 0], 400))
    onnx.save(g.model(output, names=NAMES), tmp_path / "m.onnx", save_as_external_data=True)
    scene = np.repeat(np.array([255, 0, 255], np.uint8), 64)[None].repeat(64, 0)
    found = harness.detect(tmp_path / "m.onnx", scene, harness.Settings(overlap_px=0)).records()
    assert sorted(row["box"][0] for row in found) == [20, 148]
