"""The graphs that we drew ourselves, against the sizes that their authors or a vendor's model zoo publish."""

import pytest

from harness.loading import model_of

# Millions of weights, and billions of operations at the usual input size.
PUBLISHED = {
    "hailo-ai/hailo_model_zoo": {
        "yolov3": (61.92, 65.94),
        "yolov3-tiny": (8.85, 5.58),
        "yolov4-tiny": (6.05, 6.92),
        "yolov7": (36.91, 104.51),
        "yolov7-tiny": (6.22, 13.74),
        "yolov5s-v2.0": (7.46, 17.44),
        "yolov5m-v2.0": (21.78, 52.17),
        "yolov5s-seg": (7.61, 26.42),
        "yolov5m6": (35.7, 200.04),
        "yolov6n-v2.0": (4.33, 11.06),
        "yolox_tiny": (5.05, 6.44),
        "yolox_s": (8.96, 26.74),
        "yolox_s_wide": (20.12, 59.46),
        "yolox_l": (54.17, 155.3),
        "ssd_mobilenet_v1": (6.79, 2.5),
        "googlenet": (6.62, 3.0),
    },
    "PaddlePaddle/PaddleYOLO": {"yolox_nano": (0.91, 1.08), "yolov7-x": (71.34, 190.08), "yolov5nu": (2.65, 7.79)},
    "meituan/YOLOv6": {"yolov6n-v3.0": (None, 11.4), "yolov6s-v3.0": (None, 45.3), "yolov6m-v3.0": (None, 85.8)},
    "Xilinx/Vitis-AI": {
        "yolov4": (None, 60.3),
        "yolov4-csp": (None, 121),
        "yolov6m-v2.0": (None, 82.4),
        "ssd_resnet34": (None, 433),
    },
    "bst-sesamex/sesamex_model_zoo, by file size": {
        "fcos_r50": (51.16, None),
        "unet": (13.39, None),
    },
}


@pytest.mark.parametrize("source", PUBLISHED)
def test_weights_and_operations_are_the_published_ones(source):
    for name, published in PUBLISHED[source].items():
        graph = model_of(name).graph()
        for ours, theirs in zip((graph.weights / 1e6, graph.macs / 5e8), published, strict=True):
            assert theirs is None or ours == pytest.approx(theirs, rel=0.04), name  # some count normalisation too
