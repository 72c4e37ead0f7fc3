import cv2
import numpy as np
import pytest

import harness
from workloads.data.digest import data_digest
from workloads.data.load import load_dataset
from workloads.data.resolution import ResolutionError, object_sizes, through
from workloads.errors import WorkloadError
from workloads.imagery.camera import Camera
from workloads.imagery.scene import ArrayScene

NOISE = np.random.default_rng(0).integers(0, 256, (300, 470, 3), np.uint8)


@pytest.mark.parametrize("size_wh", [(470, 300), (235, 150), (50, 32), (1, 1)])
def test_a_plain_camera_averages_the_ground_under_each_pixel(monkeypatch, size_wh):
    monkeypatch.setattr("workloads.imagery.camera._STRIP_PIXELS", 10_000)
    expected = cv2.resize(NOISE.astype(np.float32), size_wh, interpolation=cv2.INTER_AREA)
    assert np.abs(Camera(1).picture(ArrayScene(NOISE), size_wh) - expected).max() < 0.6


@pytest.mark.parametrize("ratio", [1, 2, 10])
@pytest.mark.parametrize("mtf", [0.1, 0.3, 0.6])
def test_stripes_at_nyquist_keep_the_contrast_that_the_mtf_states(ratio, mtf):
    ground = 128 + 120 * np.sin(np.pi * (np.arange(4000) + 0.5) / 100)  # 40 stripes, a camera pixel wide
    data = ground.reshape(40 * ratio, -1).mean(1).round().astype(np.uint8)
    seen = Camera(1, mtf).picture(ArrayScene(np.tile(data[None, :, None], (ratio, 1, 3))), (40, 1))[0, 10:30, 0]
    assert np.ptp(seen) / 240 == pytest.approx(mtf, abs=0.01)


def test_noise_bits_and_one_band():
    scene = ArrayScene(np.full((400, 400, 3), (60, 100, 140), np.uint8))
    first, again, other = (Camera(1, snr=20, single_band=True).picture(scene, (200, 200), n) for n in (0, 0, 1))
    assert (first.mean(), first.std()) == pytest.approx((100, 5), rel=0.02)
    assert (first == again[..., :1]).all()
    assert (first != other).any()
    assert np.unique(Camera(1, bits=2).picture(ArrayScene(NOISE), (470, 300))).tolist() == [0, 85, 170, 255]
    with pytest.raises(WorkloadError, match="MTF at Nyquist must be"):
        Camera(1, mtf=20)


def test_objects_keep_their_metres_and_lose_their_pixels(scenes):
    before, fine = sorted(scenes.rglob("*")), through(load_dataset(scenes), Camera(0.5), 0.5)
    coarse = through(load_dataset(scenes), Camera(2), 0.5)
    with coarse.samples[0].open() as scene:
        assert scene.size_wh == coarse.samples[0].size_wh == (176, 112)
    near, far = object_sizes(fine)["ship"], object_sizes(coarse)["ship"]
    assert (far["length_m"], far["length_px"]) == pytest.approx((near["length_m"], near["length_px"] / 4), abs=0.1)
    assert data_digest(fine) != data_digest(coarse)
    assert sorted(scenes.rglob("*")) == before


def test_data_of_unknown_or_coarser_resolution_is_refused_with_what_settles_it(scenes):
    for gsd_m, cause in ((None, "does not state"), (10, "coarser")):
        with pytest.raises(ResolutionError, match=f"{cause}.*data_gsd_m"):
            through(load_dataset(scenes), Camera(4.7), gsd_m, "data_gsd_m")


def test_a_coarse_camera_costs_accuracy_and_its_boxes_are_saved_in_the_files_pixels(command, scenes):
    def run(*options):
        return command("evaluate", scenes, "--gsd", 0.5, "--json", *options).json

    fine, coarse = (run("--model", "sample", "--at-gsd", m, "--coco", f"{m}.json") for m in (1, 4))
    assert fine["map50"] > coarse["map50_high"]
    point = fine["at_threshold"]
    assert point["false_alarms_per_km2"] == pytest.approx(point["false_alarms_per_scene"] / (0.352 * 0.224))
    assert run("--detections", "1.json")["map50"] == pytest.approx(fine["map50"], abs=1e-3)
    assert harness.evaluate(scenes, "sample", camera=1, gsd_m=0.5).map50 == pytest.approx(fine["map50"])
