"""Real exports of other toolchains, with seeded weights, against the boxes that their own libraries give."""

import warnings

import cv2
import numpy as np
import pytest
import torch
import torchvision

import harness

pytestmark = pytest.mark.slow
SCENE = cv2.resize(np.random.default_rng(0).integers(0, 256, (24, 24, 3), np.uint8), (320, 320))
IMAGE = torch.from_numpy(SCENE).permute(2, 0, 1) / 255
EVERYTHING = harness.Settings(confidence=0.001)


def enliven(network):
    """Fit the normalisation layers to the scene. Otherwise it fades away, and every score is the same."""
    network.eval()
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.train().momentum = 1.0
    with torch.no_grad():
        network(torch.stack([IMAGE, IMAGE.flip(1)]))
    return network.eval()


def assert_same(path, xyxy, scores, classes):
    ours = harness.detect(path, SCENE, EVERYTHING, backend="onnxruntime").found[0].boxes
    theirs = np.column_stack([xyxy.clip(0, 320), 1000 * scores, classes])
    distances = np.abs(theirs[:, None] - np.column_stack([ours.xyxy, 1000 * ours.scores, ours.classes])).max(2)
    assert len(ours) == len(theirs) == 300
    assert (distances.min(1) < 0.5).mean() > 0.98  # near ties may fall either side of the 300th place
    assert harness.simulate(path, "orin-nx").as_json()["latency_ms"] > 0


def test_ssdlite_gives_torchvisions_boxes(tmp_path):
    torch.manual_seed(0)
    network = enliven(torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=4))
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        (found,) = network([IMAGE])
        torch.onnx.export(network, ([IMAGE],), tmp_path / "m.onnx", opset_version=17, dynamo=False)
    assert_same(tmp_path / "m.onnx", *(found[key].numpy() for key in ("boxes", "scores", "labels")))


def test_rt_detr_gives_ultralytics_boxes(tmp_path, monkeypatch):
    from ultralytics import RTDETR

    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    model = RTDETR("rtdetr-l.yaml")
    enliven(model.model)
    with warnings.catch_warnings(action="ignore"):
        found = model.predict(SCENE[..., ::-1].copy(), imgsz=320, conf=0.001, verbose=False)[0].boxes.data.numpy()
        path = model.export(format="onnx", imgsz=320, simplify=False)
    assert_same(path, found[:, :4], found[:, 4], found[:, 5])
