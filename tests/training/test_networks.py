import lzma

import numpy as np
import onnx
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import harness
from harness.loading import model_of
from tests.graphs import reference
from workloads.models.card import ModelCard
from workloads.models.catalog import BUILT_IN
from workloads.models.store import graph_path
from workloads.networks.build import build
from workloads.networks.export import deployable, to_onnx
from workloads.networks.timed.graphs import weight_free_graph


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_shipped_graph_is_the_definition_and_counts_as_torch_does(name):
    def outline(model):
        return [(node.op_type, node.attribute) for node in model.graph.node], sorted(
            list(tensor.dims) for tensor in model.graph.initializer
        )

    assert outline(onnx.load_from_string(lzma.decompress(graph_path(name).read_bytes()))) == outline(
        weight_free_graph(name)
    )
    network = build(name, BUILT_IN[name].class_count).eval()
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        network(torch.zeros(1, 3, 192, 320))
    ours = model_of(name).graph((320, 192))
    assert 2 * ours.macs == pytest.approx(counter.get_total_flops(), rel=1e-6)
    assert ours.weights == pytest.approx(sum(parameter.numel() for parameter in network.parameters()), rel=0.01)


@pytest.mark.parametrize(("classes", "count"), [(5, 7_033_114), (80, 7_235_389)])
def test_yolov5s_has_the_published_parameters(classes, count):
    assert sum(parameter.numel() for parameter in build("yolov5s", classes).parameters()) == count


@pytest.mark.parametrize("name", ["yolov5s-lite", "yolo11n-p2"])
def test_an_export_computes_what_torch_does_at_another_size(name):
    network, batch = build(name, 3).eval(), torch.rand(2, 3, 96, 160)
    with torch.no_grad():
        np.testing.assert_allclose(
            reference(to_onnx(network, ModelCard(name)), batch.numpy())[0],
            deployable(network)(batch),
            rtol=1e-3,
            atol=1e-3,
        )


@pytest.mark.parametrize(
    ("config", "options"),
    [("yolo11n", {}), ("yolo11n", {"nms": True, "conf": 0.01}), ("yolo11n-obb", {}), ("yolov10n", {})],
)
def test_ultralytics_own_exports_give_ultralytics_own_boxes(tmp_path, config, options):
    from ultralytics import YOLO

    torch.manual_seed(0)
    model, rgb = YOLO(f"{config}.yaml"), np.random.default_rng(0).integers(0, 255, (128, 128, 3), np.uint8)
    for module in model.model.modules():  # untrained, every cell would score the same
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    model.model.train()(torch.rand(4, 3, 128, 128))
    model.save(tmp_path / "m.pt")
    model = YOLO(tmp_path / "m.pt")
    path = model.export(format="onnx", imgsz=128, opset=17, **options)
    theirs = YOLO(path, task=model.task).predict(np.ascontiguousarray(rgb[..., ::-1]), conf=0.002, imgsz=128)[0]
    ours = harness.detect(path, rgb, harness.Settings(confidence=0.002, nms_iou=1.0)).records()
    boxes = theirs.boxes if theirs.obb is None else theirs.obb
    for index, score, box in zip(boxes.cls[:5], boxes.conf[:5], boxes.xyxy.clip(0, 128).tolist(), strict=False):
        expected = [theirs.names[int(index)], pytest.approx(float(score), abs=1e-5), pytest.approx(box, abs=0.1)]
        assert expected in [[row["class"], row["score"], row["box"]] for row in ours]
    assert len(boxes)
    assert harness.simulate(path, "a1000").macs > 1e8


def test_an_ultralytics_checkpoint_is_exported(command):
    from ultralytics import YOLO

    YOLO("yolo11n.yaml").save("m.pt")
    command("export", "m.pt")
    assert model_of("m.onnx").graph((640, 640)).macs == model_of("yolo11n", 80).graph().macs
    assert "already exists" in command("export", "m.pt", status=2).err


class Payload:
    def __reduce__(self):
        return open, ("ran", "w")


def test_a_checkpoint_cannot_run_code(command, tmp_path):
    torch.save({"model": Payload()}, "m.pt")
    assert "m.pt" in command("export", "m.pt", status=2).err
    assert not (tmp_path / "ran").exists()
