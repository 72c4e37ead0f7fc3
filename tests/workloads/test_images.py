import json
import struct
import zlib

import cv2
import numpy as np
import pytest
import rasterio
from PIL import Image

import harness
from workloads.boxes import Boxes
from workloads.data.detections import geojson
from workloads.detection.pipeline import to_tensor
from workloads.errors import WorkloadError
from workloads.imagery.enhance import Enhancement
from workloads.imagery.position import ground_sample_distance_m
from workloads.imagery.scene import image_size, open_scene, read_rgb
from workloads.models.card import ModelCard

UTM = {"crs": "EPSG:32631", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 1000)}


def tiff(path, planes, **options):
    count, height, width = planes.shape
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=planes.dtype, **UTM, **options) as file:
        file.write(planes)
    return path


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp"])
def test_a_red_file_and_a_red_array_give_the_same_tensor(tmp_path, suffix):
    red = np.zeros((32, 64, 3), np.uint8)
    red[..., 0] = 255
    Image.fromarray(red).save(tmp_path / f"red.{suffix}")
    for source in (red, tmp_path / f"red.{suffix}"):
        assert to_tensor([read_rgb(source)], ModelCard("m"), (64, 32)).mean((0, 2, 3)).tolist() == [1, 0, 0]


def test_twelve_bit_values_get_one_stated_stretch_for_the_whole_scene(tmp_path):
    ramp = np.linspace(0, 4095, 1000).astype(np.uint16)[None].repeat(50, 0)
    cv2.imwrite(tmp_path / "a.png", ramp)
    for source in (tiff(tmp_path / "a.tif", ramp[None]), tmp_path / "a.png", ramp):
        with open_scene(source) as scene:
            assert "stretched" in scene.reading
            assert scene.window((0, 0, 100, 50)).max() == pytest.approx(25, abs=1)
            assert scene.window((900, 0, 1000, 50)).min() == pytest.approx(230, abs=1)


def test_four_bands_are_stated_and_can_be_chosen(tmp_path):
    path = tiff(
        tmp_path / "a.tif",
        np.arange(10, 50, 10, dtype=np.uint8)[:, None, None].repeat(8, 1).repeat(8, 2),
        photometric="MINISBLACK",
    )
    with open_scene(path) as scene:
        assert "bands 1, 2, 3 of 4" in scene.reading
    assert read_rgb(path, [4, 3, 1])[0, 0].tolist() == [40, 30, 10]
    with pytest.raises(WorkloadError, match="bands 1 to 4"):
        read_rgb(path, [5])


def test_a_huge_tiff_is_read_by_windows(tmp_path):
    import tracemalloc

    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 20_000, 20_000, 3, dtype="uint8", tiled=True, sparse_ok=True, **UTM
    ) as file:
        file.write(np.full((3, 10, 10), 200, np.uint8), window=((19_000, 19_010), (15_000, 15_010)))
    tracemalloc.start()
    with open_scene(tmp_path / "a.tif") as scene:
        assert (scene.window((14_900, 18_900, 15_540, 19_540)) == 200).sum() == 300
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b"x") + chunk(b"IEND", b""))
    with pytest.raises(WorkloadError, match="past the limit"):
        harness.detect("sample", tmp_path / "a.png")


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_a_file_cut_short_is_an_error_not_a_grey_picture(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (200, 200, 3), np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(WorkloadError, match="damaged"):
        read_rgb(path)


def test_a_photograph_is_turned_as_it_is_displayed(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGB", (40, 20)).save(tmp_path / "a.jpg", exif=exif)
    assert image_size(tmp_path / "a.jpg") == read_rgb(tmp_path / "a.jpg").shape[1::-1] == (20, 40)


@pytest.mark.parametrize("shape", [(700, 700, 3), (5, 9), (1, 1, 3)])
def test_black_and_tiny_scenes_are_ordinary(shape):
    assert harness.detect("sample", np.zeros(shape, np.uint8)).records() == []


def test_geojson_lands_on_the_map(tmp_path):
    path = tiff(tmp_path / "a.tif", np.zeros((1, 100, 100), np.uint8))
    (feature,) = json.loads(geojson([path], [Boxes.of([0, 0, 100, 100])], ["ship"]))["features"]
    ring = np.array(feature["geometry"]["coordinates"][0])
    # Zone 31's central meridian is 3° east, and a kilometre is 0.009° at the equator.
    assert [*ring.min(0), *ring.max(0)] == pytest.approx([3, 0, 3.009, 0.009], abs=1e-4)
    assert np.linalg.det(ring[1:3] - ring[0]) > 0
    assert ground_sample_distance_m(path, (50, 50)) == pytest.approx(10, rel=0.01)


def test_the_bilateral_filter_is_its_equation():
    rgb = np.random.default_rng(0).integers(90, 130, (12, 12, 3), np.uint8)
    padded, total, weights = np.pad(rgb.astype(float), [(2, 2), (2, 2), (0, 0)], "reflect"), 0, 0
    for y, x in np.ndindex(5, 5):
        if (distance := (y - 2) ** 2 + (x - 2) ** 2) <= 4:
            other = padded[y : y + 12, x : x + 12]
            difference = np.abs(other - rgb).sum(2, keepdims=True)
            weight = np.exp(-distance / (2 * 2.0**2) - difference**2 / (2 * 25.0**2))
            total, weights = total + weight * other, weights + weight
    assert np.abs(Enhancement(bilateral=True).apply(rgb) - total / weights).max() <= 1


def test_clahe_is_a_clipped_histogram_blended_between_regions():
    grey = np.random.default_rng(0).normal(100, 12, (256, 256)).clip(0, 255).astype(np.uint8)
    grey[:, 128:] += 60
    tables = np.zeros((2, 2, 256))
    for row, column in np.ndindex(2, 2):
        counts = np.bincount(grey[128 * row :, 128 * column :][:128, :128].ravel(), minlength=256)
        clipped = np.minimum(counts, 2 * 128**2 / 256)
        tables[row, column] = 255 * (clipped + (counts - clipped).sum() / 256).cumsum() / 128**2
    far = (np.arange(256) / 128 - 0.5).clip(0, 1)
    shares = (1 - far, far)
    expected = sum(
        np.outer(shares[row], shares[column]) * tables[row, column][grey] for row, column in np.ndindex(2, 2)
    )
    ours = Enhancement(clahe=True, grid=2).apply(np.dstack([grey] * 3))
    assert np.abs(ours - expected[..., None]).max() <= 2
