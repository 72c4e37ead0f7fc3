"""Users' exports: each output layout, and each form of input. The expected values are worked out by hand."""

import re

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper

import harness
from harness.detection import thresholding_first
from harness.loading import model_of
from tests.graphs import Graph, constant_detector
from workloads.detection.layouts.reading import Outputs
from workloads.detection.layouts.table import recognise
from workloads.errors import WorkloadError
from workloads.models.card import ModelCard

NAMES = {0: "car", 1: "ship"}
BLACK = np.zeros((64, 64, 3), np.uint8)
CELLS = 8 * 8 + 4 * 4 + 2 * 2
BOX, SCORE = [20, 15, 40, 25], 0.72  # of class 1. Its centre lies in row 2 and column 3 of the finest head.
SHARES = [30 / 64, 20 / 64, 20 / 64, 10 / 64]
OFFSETS = [0.75, 0.5, np.log(20 / 8), np.log(10 / 8)]
SIDES = [1, 5 / 8, 1.5, 5 / 8]
ANCHORS = "anchors = [[5, 5, 20, 40, 9, 9], [1, 1, 2, 2, 3, 3], [1, 1, 2, 2, 3, 3]]"


def logit(share):
    return np.log(share / (1 - np.asarray(share)))


def rows(first, count=CELLS, rest=0.0):
    table = np.zeros((1, count, len(first))) + rest
    table[0, 19] = first
    return table


def heads(first, rest):
    """Maps at strides 8, 16 and 32 that hold `rest`, but for one cell."""
    maps = [np.zeros((1, len(first), side, side)) + np.reshape(rest, (-1, 1, 1)) for side in (8, 4, 2)]
    maps[0][0, :, 2, 3] = first
    return maps


def apart(maps, *widths):
    return [part for one in maps for part in np.split(one, np.cumsum(widths), 1)]


def bins(sides):
    """Logits of 16 bins for each side, whose means are the distances."""
    return np.log(np.maximum(1 - np.abs(np.arange(16) - np.reshape(sides, (4, 1))), 1e-12)).ravel() + 20


V8_RAW = heads([*bins(SIDES), -9, logit(SCORE)], [1] * 64 + [-9, -9])
QUIET = [0, 0, 0, 0, -9, -9, -9]
V5_RAW = heads([*QUIET, *logit([0.625, 0.5, 0.5, 0.25, 0.9, 0.1, 0.8]), *QUIET], QUIET * 3)
YOLOX_RAW = heads([*OFFSETS, 0.9, 0.1, 0.8], [0.5, -0.5, 0, 0, 0, 0.2, 0.2])
SUMMED = [np.clip(one[:, 64:], 0, None) * SCORE / logit(SCORE) for one in V8_RAW]
EXPORTS = {
    "yolov5": ("yolov5", [rows([30, 20, 20, 10, 0.9, 0.1, 0.8], 3 * CELLS)], {}),
    "yolov6": ("yolov5", [rows([30, 20, 20, 10, 1, 0.1, SCORE], rest=[9, 9, 5, 5, 1, 0, 0])], {}),
    "yolov8": ("yolov8", [rows([30, 20, 20, 10, 0.1, SCORE]).transpose(0, 2, 1)], {}),
    "yolov8 transposed": ("yolov8", [rows([30, 20, 20, 10, 0.1, SCORE])], {}),
    "yolov8 with corners": ("yolov8", [rows([*BOX, 0.1, SCORE], rest=[9, 9, 12, 12, 0, 0]).transpose(0, 2, 1)], {}),
    "yolox": ("yolox", [rows([*OFFSETS, 0.9, 0.1, 0.8], rest=[0.5, -0.5, 0, 0, 0, 0.2, 0.2])], {}),
    "yolo-nas": ("boxes-scores", [rows(BOX), rows([0.1, SCORE])], {}),
    "centres apart": ("boxes-scores", [rows(one).transpose(0, 2, 1) for one in ([0.1, SCORE], [30, 20, 20, 10])], {}),
    "yolo-nas, flat": ("yolo-nas-rows", [[[0, *BOX, SCORE, 1]]], {}),
    "without nms": ("torchvision", [rows(BOX, rest=BOX), rows([SCORE], rest=0.5)[..., 0], np.ones((1, CELLS))], {}),
    "yolo26": ("corners", [rows([*BOX, SCORE, 1], 300)], {"end2end": True}),
    "bare rows": ("corners", [[[*BOX, SCORE, 1]]], {}),
    "yolov7": ("yolov7-rows", [[[0, *BOX, 1, SCORE]]], {}),
    "paddle": ("paddle", [[[1, SCORE, *BOX]], [1]], {}),
    "torchvision": ("torchvision", [[BOX], [SCORE], [1]], {}),
    "labels first": ("torchvision", [[[1]], [[BOX]], [[SCORE]]], {}),
    "mmdeploy": ("torchvision", [[[[*BOX, SCORE]]], [[1]]], {}),
    "rt-detr": ("rt-detr", [rows([*SHARES, SCORE, 1], 300)], {}),
    "rt-detr, selecting": ("rt-detr", [rows([*SHARES, SCORE, 1], 300)], {"stride": 32, "end2end": True}),
    "older rt-detr": ("rt-detr", [rows([*SHARES, 0.1, SCORE], 300)], {"description": "Ultralytics rtdetr-l model"}),
    "detr": ("detr", [rows(np.log([8, 72, 20]), 100, [-5, -5, 5]), rows(SHARES, 100)], {}),
    "deformable detr": ("detr-sigmoid", [rows(SHARES, 100), rows([-9, logit(SCORE)], 100, -9)], {}),
    "raw yolov8": ("yolov8-raw", V8_RAW, {}),
    "raw yolov8, flattened": ("yolov8-raw", [np.concatenate([one.reshape(1, 66, -1) for one in V8_RAW], 2)], {}),
    "hailo": ("yolov8-raw", [one.transpose(0, 2, 3, 1) for one in apart(V8_RAW, 64)[::-1]], {}),
    "rockchip": (
        "yolov8-raw",
        [part for one, own in zip(V8_RAW, SUMMED, strict=True) for part in (one[:, :64], own, own.sum(1)[None])],
        {},
    ),
    "raw yolo26": ("yolov8-raw", apart(heads([*SIDES, -9, logit(SCORE)], [1, 1, 1, 1, -9, -9]), 4), {}),
    "raw yolox": ("yolox-raw", YOLOX_RAW, {}),
    "raw yolox, apart": ("yolox-raw", apart(YOLOX_RAW, 4, 1), {}),
}


def the_box(model, name="1"):
    (found,) = harness.detect(model, BLACK, backend="onnxruntime").records()
    assert (found["class"], found["score"]) == (name, pytest.approx(SCORE, abs=1e-5))
    assert found["box"] == pytest.approx(BOX, abs=1e-3)


def model_file(model, *lines):
    path = model.with_suffix(".toml")
    path.write_text("\n".join([f'onnx = "{model.name}"', *lines]))
    return path


@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.parametrize("named", [True, False])
def test_each_layout_is_recognised_and_gives_the_same_box(tmp_path, export, named):
    layout, outputs, metadata = EXPORTS[export]
    model = constant_detector(tmp_path / "m.onnx", *outputs, **metadata, **({"names": NAMES} if named else {}))
    the_box(model, "ship" if named else "1")
    assert recognise(model_of(model).card, Outputs([np.array(one, "f4") for one in outputs], (64, 64)))[0] == layout


@pytest.mark.parametrize(
    "maps", [V5_RAW, [one.reshape(1, 3, 7, *one.shape[2:]).transpose(0, 1, 3, 4, 2) for one in V5_RAW]]
)
def test_raw_heads_with_anchors_ask_for_them(tmp_path, maps):
    model = constant_detector(tmp_path / "m.onnx", *maps)
    with pytest.raises(WorkloadError, match=r"anchors = \[\[10, 13"):
        harness.detect(model, BLACK)
    the_box(model_file(model, ANCHORS))


@pytest.mark.parametrize(
    "metadata",
    [{"names": "car, ship"}, {"stride": [8, 16, 32]}, {"stride": 32.0, "imgsz": "64x64"}, {"task": "object-detection"}],
)
def test_metadata_is_read_as_other_tools_write_it(tmp_path, metadata):
    the_box(constant_detector(tmp_path / "m.onnx", *EXPORTS["yolov8"][1], **{"names": NAMES} | metadata), "ship")


def test_names_follow_the_numbers_that_a_model_gives(tmp_path):
    the_box(constant_detector(tmp_path / "a.onnx", *EXPORTS["yolo26"][1], names={1: "a", 2: "b"}, end2end=True), "a")
    model = constant_detector(tmp_path / "b.onnx", *EXPORTS["yolov8"][1])
    the_box(model_file(model, 'classes = ["ship"]', "first_class = 1"), "ship")
    with pytest.raises(WorkloadError, match="names of all its classes"):  # and not read as an objectness
        harness.detect(model_file(model, 'classes = ["ship"]'), BLACK, harness.Settings(confidence=0.01))


def test_shares_of_the_input_are_never_taken_for_pixels(tmp_path):
    shares = np.divide(BOX, 64)
    the_box(model_file(constant_detector(tmp_path / "a.onnx", [[[*shares, SCORE, 1]]]), 'layout = "corners"'))
    with pytest.raises(WorkloadError, match="decode function"):
        harness.detect(constant_detector(tmp_path / "b.onnx", [[shares]], [[SCORE]], [[1]]), BLACK)


def test_a_batch_with_no_detections_is_an_empty_scene(tmp_path):
    model = constant_detector(tmp_path / "m.onnx", np.zeros((1, 0, 5)), np.zeros((1, 0)))
    assert harness.detect(model, BLACK).records() == []


def test_two_possible_readings_are_refused_with_the_lines_that_settle_it(tmp_path):
    model = constant_detector(tmp_path / "m.onnx", rows([30, 20, 20, 10, 0.9, 0.1, 0.8]))
    with pytest.raises(WorkloadError) as refusal:
        harness.detect(model, BLACK)
    without, with_objectness = re.findall(r'layout = "yolo.*', str(refusal.value))
    the_box(model_file(model, with_objectness))
    assert [(row["class"], row["score"]) for row in harness.detect(model_file(model, without), BLACK).records()] == [
        ("0", 0.9)
    ]


@given(
    st.integers(0, 2**32),
    st.lists(st.lists(st.sampled_from([0, 1, 2, 4, 6, 7, 8, 66, CELLS]), max_size=4), min_size=1, max_size=3),
)
def test_any_outputs_are_read_or_refused_in_words(seed, shapes):
    rng = np.random.default_rng(seed)
    arrays = [rng.choice([0.5, 1, 50]) * rng.random([1] * (seed % 3 > 0) + shape) for shape in shapes]
    outputs = Outputs([np.asarray(np.round(one) if seed % 2 else one, "f4") for one in arrays], (64, 64))
    try:
        known = recognise(ModelCard("m"), outputs)
    except WorkloadError as error:
        known = None
        assert "layout = " in str(error) or "anchors = " in str(error)
    assert known is None or np.isfinite(known[1].decode(outputs, 0.25).xyxy).all()


@pytest.mark.parametrize("classes", [1, 2, 3, 17, 61, 62, 80])
@pytest.mark.parametrize("rest", [0, 0.001])
def test_no_count_of_classes_makes_a_table_look_like_another_layout(classes, rest):
    scores = [rest] * (classes - 1) + [SCORE]
    free = rows([30, 20, 20, 10, *scores], 8400, rest).transpose(0, 2, 1)
    anchored = rows([30, 20, 20, 10, 1, *scores], 25200, rest)
    for layout, table in (("yolov8", free), ("yolov5", anchored)):
        name, reader = recognise(ModelCard("m"), Outputs([table], (640, 640)))
        assert (name, reader.class_count) == (layout, classes)


def test_an_oriented_box_turns_clockwise(tmp_path):
    output = rows([30, 20, 20, 10, 0.1, SCORE, np.arctan2(3, 4)]).transpose(0, 2, 1)
    (found,) = harness.detect(constant_detector(tmp_path / "m.onnx", output, task="obb"), BLACK).records()
    assert np.array(found["corners"]) == pytest.approx(np.array([[25, 10], [41, 22], [35, 30], [19, 18]]), abs=1e-3)
    assert found["box"] == pytest.approx([19, 10, 41, 30], abs=1e-3)


def test_boxes_that_the_graph_selected_get_no_second_nms(tmp_path):
    selected = [[[*BOX, 0.9, 1], [21, 15, 41, 25, 0.8, 1], [0] * 6]]
    assert len(harness.detect(constant_detector(tmp_path / "a.onnx", selected, end2end=True), BLACK).records()) == 2
    dense = rows([30, 20, 20, 10, 0.1, 0.9], rest=[31, 20, 20, 10, 0.1, 0.8]).transpose(0, 2, 1)
    assert len(harness.detect(constant_detector(tmp_path / "b.onnx", dense), BLACK).records()) == 1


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


def test_half_precision_boxes_far_from_the_origin_keep_their_size():
    outputs = Outputs([np.array([[[3000, 3000, 301, 301, 0.9]]], np.float16)], (4096, 4096))
    boxes = recognise(ModelCard("m", ("ship",)), outputs)[1].decode(outputs, 0.25)
    assert boxes.xyxy.tolist() == [[2849.5, 2849.5, 3150.5, 3150.5]]


def test_a_threshold_in_the_graph_is_lowered_but_an_overlap_limit_is_not(tmp_path):
    g = Graph((1, 3, 64, 64))
    table = g("Add", g("Mul", g("ReduceMean", "image", keepdims=0), 0.0), [[*BOX, 0.1, 1], [0, 0, 9, 9, 0.2, 0]])
    half, scores = g.constant(0.5), g("Gather", table, 4, axis=1)
    overlaps = g("Div", scores, 0.3)
    kept = g("And", g("Greater", scores, half), g("Not", g("Greater", overlaps, half)))
    onnx.save(g.model(g("Compress", table, kept, axis=0)), tmp_path / "m.onnx")
    assert harness.detect(tmp_path / "m.onnx", BLACK).records() == []
    found = harness.detect(tmp_path / "m.onnx", BLACK, harness.Settings(confidence=0.01)).records()
    assert [row["box"] for row in found] == [BOX]


def test_a_small_scene_leaves_a_top_k_its_cells(tmp_path):
    g = Graph()
    cells = [g("Reshape", g.conv("image", 3, 1, strides=[step] * 2), [1, -1, 1]) for step in (8, 16, 32)]
    best, _ = g("TopK", g("Concat", *cells, axis=1), [300], axis=1, outputs=2)
    onnx.save(g.model(g("Add", g("Mul", best, 0.0), rows([*BOX, SCORE, 1], 300)), stride=32), tmp_path / "m.onnx")
    the_box(tmp_path / "m.onnx")


def test_a_fixed_input_refuses_another_tile(tmp_path):
    with pytest.raises(WorkloadError, match="fixed at 64x64"):
        harness.detect(constant_detector(tmp_path / "m.onnx", rows([0] * 6)), BLACK, harness.Settings((128, 128)))


def test_a_fixed_batch_and_external_weights_work(tmp_path):
    g = Graph((2, 3, 64, 64))
    brightness = g("Reshape", g("ReduceMean", "image", axes=[1, 2, 3]), [2, 1, 1])
    output = g("Add", g("Mul", brightness, rows([0, 0, 0, 0, 1, 0], 400)), rows([30, 20, 20, 10, 0, 0], 400))
    onnx.save(g.model(output, names=NAMES), tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    scene = np.repeat(np.array([255, 0, 255], np.uint8), 64)[None].repeat(64, 0)
    found = harness.detect(tmp_path / "m.onnx", scene, harness.Settings(overlap_px=0)).records()
    assert sorted(row["box"][0] for row in found) == [20, 148]
    assert harness.simulate(tmp_path / "m.onnx", "orin-nx").as_json()["latency_ms"] > 0


@pytest.mark.parametrize("kind", ["0-1", "0-255", "uint8"])
@pytest.mark.parametrize(("shape", "bands"), [("nchw", 6), ("nhwc", 3), ("nhwc", 4), ("chw", 3), ("hwc", 2)])
def test_every_form_of_input_is_fed_and_priced_alike(tmp_path, shape, kind, bands):
    """The score is one band of one pixel."""
    g = Graph([{"n": 1, "c": bands, "h": 32, "w": 64}[axis] for axis in shape])
    image = "image" if kind == "0-1" else g("Div", g("Cast", "image", to=TensorProto.FLOAT), 255.0)
    image = image if "n" in shape else g("Unsqueeze", image, [0])
    image = g("Transpose", image, perm=[0, 3, 1, 2]) if shape.endswith("c") else image
    picked = g("Slice", g("Conv", image, np.eye(bands)[-1].reshape(1, bands, 1, 1)), [5, 50], [6, 51], [2, 3])
    model = g.model(g("Add", g("Mul", g("Reshape", picked, [1]), [[[0, 0, 0, 0, 1.0, 0]]]), [[[*BOX, 0.0, 1]]]))
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.UINT8 if kind == "uint8" else TensorProto.FLOAT
    onnx.save(model, tmp_path / "m.onnx")
    scene = np.zeros((32, 64, bands), np.uint8)
    scene[5, 50, -1] = 204
    assert [row["score"] for row in harness.detect(tmp_path / "m.onnx", scene).records()] == [pytest.approx(0.8)]
    assert harness.simulate(tmp_path / "m.onnx", "orin-nx").as_json()["macs"] == bands * 32 * 64


@pytest.mark.parametrize(
    ("name", "line", "corner"),
    [
        ("im_shape", "", [32, 64]),
        ("orig_target_sizes", "", [64, 32]),
        ("scale_factor", "", [1, 1]),
        ("mine", 'inputs = { mine = [7, "height"] }', [7, 32]),
    ],
)
def test_further_inputs_are_filled_in(tmp_path, name, line, corner):
    g = Graph()
    row = g("Concat", [[0.0, 0]], g("Add", g("Cast", name, to=TensorProto.FLOAT), 5.0), [[SCORE, 1]], axis=1)
    model = g.model(g("Add", g("Mul", g("ReduceMean", "image", keepdims=0), 0.0), row), imgsz=[32, 64])
    model.graph.input.insert(0, helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", 2]))
    onnx.save(model, path := tmp_path / "m.onnx")
    if line:
        with pytest.raises(WorkloadError, match=r'inputs = \{ "mine"'):
            harness.detect(path, BLACK)
    (found,) = harness.detect(model_file(path, line, 'layout = "corners"'), BLACK[:32]).records()
    assert found["box"][2:] == np.minimum(np.add(corner, 5), [64, 32]).tolist()


def test_thresholding_first_changes_no_box(scenes):
    image, settings = next(scenes.rglob("*.[jp][pn]g")), harness.Settings((128, 128), shrink=False)
    whole = model_of("sample")
    cut = thresholding_first(whole, [(128, 128)] * 99)
    assert (cut.card.layout, len(cut.proto.graph.node) < len(whole.proto.graph.node)) == ("yolov5-raw", True)
    found = harness.detect("sample", image, settings, backend="onnxruntime").found[0]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("harness.detection._TILES_THAT_PAY_FOR_A_CUT", np.inf)
        expected = harness.detect("sample", image, settings, backend="onnxruntime").found[0].boxes
    assert len(found.plan) >= 32
    assert len(expected) > 5
    assert found.boxes.xyxy == pytest.approx(expected.xyxy, abs=0.01)


@pytest.mark.parametrize(("gain", "is_cut"), [(1.0, True), (1.1, False)])
def test_a_graph_that_decodes_in_its_own_way_is_left_whole(tmp_path, gain, is_cut):
    g = Graph((1, 3, 64, 64))
    offsets, scores = (g("Reshape", g.conv("image", 3, width, strides=[8, 8]), [1, width, 64]) for width in (4, 2))
    centres = np.indices((8, 8))[::-1].reshape(2, 64) + 0.5
    near, far = g("Split", g("Mul", offsets, gain), [2, 2], axis=1, outputs=2)
    boxes = g("Concat", g("Add", centres, g("Div", g("Sub", far, near), 2.0)), g("Add", near, far), axis=1)
    onnx.save(g.model(g("Concat", g("Mul", boxes, 8.0), g("Sigmoid", scores), axis=1)), tmp_path / "m.onnx")
    model = model_of(tmp_path / "m.onnx")
    assert (thresholding_first(model, [(64, 64)] * 99) is not model) == is_cut
