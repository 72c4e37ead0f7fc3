import json
import struct
import zlib

import cv2
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
from PIL import Image
from rasterio.control import GroundControlPoint

import harness
from workloads.boxes import Boxes
from workloads.data.detections import geojson
from workloads.detection.pipeline import to_tensor
from workloads.errors import WorkloadError
from workloads.imagery.enhance import Enhancement
from workloads.imagery.gdal import Raster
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


@pytest.mark.parametrize(("suffix", "bands"), [("jpg", 3), ("png", 3), ("png", 4), ("tif", 3)])
def test_a_file_cut_short_is_an_error_not_a_grey_picture(tmp_path, suffix, bands):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (200, 200, bands), np.uint8)).save(path)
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


def deep_scene():
    """16-bit values with a triangle of fill, and which pixels hold data."""
    valid = np.add.outer(np.arange(150), np.arange(200)) > 70
    return np.random.default_rng(0).integers(8000, 10_000, (3, 150, 200)).astype(np.uint16), valid


def with_mask_band(path, planes, valid):
    with rasterio.open(tiff(path, np.where(valid, planes, 30_000).astype(np.uint16)), "r+") as file:
        file.write_mask(valid)


def with_side_car(path, planes, valid):
    bands = "".join(f'<PAMRasterBand band="{n}"><NoDataValue>7</NoDataValue></PAMRasterBand>' for n in (1, 2, 3))
    tiff(path, np.where(valid, planes, 7).astype(np.uint16))
    path.with_suffix(".tif.aux.xml").write_text(f"<PAMDataset>{bands}</PAMDataset>")


def with_overviews(path, planes, valid):
    with rasterio.open(tiff(path, planes * valid, nodata=0, tiled=True, blockxsize=16, blockysize=16), "r+") as file:
        file.build_overviews([2, 4], rasterio.enums.Resampling.average)


def with_alpha(path, planes, valid):
    bgra = np.dstack([*np.where(valid, planes[::-1], 30_000), valid * 65535]).astype(np.uint16)
    path.write_bytes(cv2.imencode(".png", bgra)[1].tobytes())


def converted(driver, **options):
    def write(path, planes, valid):
        rasterio.shutil.copy(tiff(path.with_name("source.tif"), planes * valid), path, driver, **options)

    return write


STORES = {
    "nodata.tif": lambda path, planes, valid: tiff(path, planes * valid, nodata=0),
    "mask.tif": with_mask_band,
    "side-car.tif": with_side_car,
    "overviews.tif": with_overviews,
    "alpha.png": with_alpha,
    "untagged-0.png": lambda path, planes, valid: cv2.imwrite(path, np.dstack(planes[::-1] * valid)),
    "untagged-high.tif": lambda path, planes, valid: tiff(path, np.where(valid, planes, 65535)),
    "untagged-low.tif": lambda path, planes, valid: tiff(path, np.where(valid, planes.astype(np.int16), -9999)),
    "float.tif": lambda path, planes, valid: tiff(path, np.where(valid, planes, np.float32(-3e38)), nodata=-3e38),
    "nan.tif": lambda path, planes, valid: tiff(path, np.where(valid, planes, np.nan)),
    "complex.tif": lambda path, planes, valid: tiff(path, (planes * valid * -1j).astype(np.complex64)),
    "pages.tif": lambda path, planes, valid: cv2.imwritemulti(path, list(planes * valid)),
    "a.jp2": converted("JP2OpenJPEG", reversible=True, quality=100),
    "a.ntf": converted("NITF"),
    "a.dat": converted("ENVI"),
    "a.vrt": converted("VRT"),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", STORES)
def test_the_same_pixels_give_the_same_windows_however_they_are_stored(tmp_path, monkeypatch, name):
    monkeypatch.setattr("workloads.imagery.scene._SAMPLED_PIXELS", 5000)  # so that a grid of every third is taken
    planes, valid = deep_scene()
    low, high = np.percentile(planes[:, ::3, ::3][:, valid[::3, ::3]], [0.1, 99.9])
    expected = np.dstack(((planes.clip(low, high) - low) * (255 / (high - low))).round() * valid)
    STORES[name](tmp_path / name, planes, valid)
    with open_scene(tmp_path / name) as scene:
        for x1, y1, x2, y2 in ((0, 0, 200, 150), (10, 20, 90, 140), (60, 0, 200, 64)):
            assert (scene.window((x1, y1, x2, y2)) == expected[y1:y2, x1:x2]).all()


def test_eight_bits_in_a_wider_type_stay_as_they_are_and_a_stretch_can_be_given():
    rgb = np.random.default_rng(0).integers(40, 200, (20, 20, 3), np.uint8)
    for wider in (rgb.astype(np.int16), rgb * np.uint16(257), rgb / np.float32(255)):
        assert (read_rgb(wider) == rgb).all()
    with open_scene(np.array([[50, 150, 400]], np.uint16), stretch=(100, 355)) as scene:
        assert scene.window((0, 0, 3, 1))[0, :, 0].tolist() == [0, 50, 255]


@pytest.mark.parametrize(
    ("fill", "where"),
    [(-9999, np.s_[20:30, 20:30]), (65535, np.s_[9:50, :9]), (1e20, np.s_[:9]), (np.inf, np.s_[:9]), (0, np.s_[9:])],
)
def test_unmarked_fill_is_read_as_if_it_were_masked(fill, where):
    scene = np.random.default_rng(0).integers(300, 4000, (64, 64, 3)).astype(np.float32)
    scene[where] = fill
    assert (read_rgb(scene) == read_rgb(np.ma.masked_equal(scene, np.float32(fill)))).all()


def test_negative_four_bit_and_named_bands_are_read_as_they_are_shown(tmp_path):
    levels = np.random.default_rng(0).integers(0, 16, (3, 8, 8), np.uint8)
    shape = {"driver": "GTiff", "width": 8, "height": 8, "dtype": "uint8", "transform": rasterio.Affine.scale(2)}
    with rasterio.open(tmp_path / "a.tif", "w", count=1, nbits=4, photometric="MINISWHITE", **shape) as file:
        file.write(15 - levels[:1])
    assert (read_rgb(tmp_path / "a.tif")[..., 0] == levels[0] * 17).all()
    with rasterio.open(tmp_path / "b.tif", "w", count=3, **shape) as file:
        file.write(levels[::-1])
        file.descriptions = "Blue", "Green", "Red"
    assert (read_rgb(tmp_path / "b.tif") == levels.transpose(1, 2, 0)).all()


def test_a_box_around_a_pole_is_a_cap(tmp_path):
    place = {"crs": "EPSG:3413", "transform": rasterio.Affine(100, 0, -400, 0, -100, 400)}
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 8, 8, 1, dtype="uint8", **place):
        pass
    (found,) = json.loads(geojson([tmp_path / "a.tif"], [Boxes.of([[1, 2, 7, 5]], [0], [1])], ["floe"]))["features"]
    west, south, east, north = shapely.geometry.shape(found["geometry"]).bounds
    assert (west, east, north, 89.99 < south < 90) == (-180, 180, 90, True)


def test_an_array_with_its_bands_first_is_not_taken_for_three_rows():
    with pytest.raises(WorkloadError, match="bands first"):
        read_rgb(np.zeros((3, 64, 64), np.uint8))


def test_saturation_that_reaches_a_corner_is_not_fill():
    cloud = np.linspace(90_000, 0, 400).clip(0, 65535).astype(np.uint16)[None].repeat(9, 0)
    assert read_rgb(cloud)[0, 0, 0] == 255


def test_a_model_of_other_bands_gets_them_all_or_a_refusal(tmp_path):
    path = tiff(tmp_path / "a.tif", np.arange(4, dtype=np.uint8)[:, None, None].repeat(8, 1).repeat(8, 2) + 7)
    with open_scene(path, count=4) as scene:
        assert scene.window((0, 0, 1, 1)).tolist() == [[[7, 8, 9, 10]]]
    with pytest.raises(WorkloadError, match="must choose 6"), open_scene(path, count=6):
        pass


def test_each_row_of_a_file_in_strips_is_read_once(tmp_path, monkeypatch):
    rows, read = [], Raster.read
    monkeypatch.setattr(Raster, "read", lambda self, bands, box: rows.append(box[3] - box[1]) or read(self, bands, box))
    with open_scene(tiff(tmp_path / "a.tif", np.zeros((8, 300, 1000), np.uint8))) as scene:
        for y, x in np.ndindex(3, 10):
            scene.window((90 * x, 90 * y, 90 * x + 120, 90 * y + 120))
    assert sum(rows) == 300


def test_a_mosaic_may_draw_only_on_local_files(tmp_path):
    source = "<SimpleSource><SourceFilename>/vsimem/elsewhere.tif</SourceFilename></SimpleSource>"
    band = f'<VRTRasterBand dataType="Byte" band="1">{source}</VRTRasterBand>'
    (tmp_path / "a.vrt").write_text(f'<VRTDataset rasterXSize="9" rasterYSize="9">{band}</VRTDataset>')
    with pytest.raises(WorkloadError, match="not an image file on this machine"):
        read_rgb(tmp_path / "a.vrt")


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_positions_come_from_control_points_are_cut_at_the_antimeridian_and_are_never_invented(tmp_path):
    def geometry(**place):
        with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 100, 100, 1, dtype="uint8", crs="EPSG:4326", **place):
            pass
        (feature,) = json.loads(geojson([tmp_path / "a.tif"], [Boxes.of([40, 0, 70, 10])], ["ship"]))["features"]
        return shapely.geometry.shape(feature["geometry"])

    points = [GroundControlPoint(y, x, lon, -y / 100) for y in (0, 100) for x, lon in ((0, 179.5), (100, -179.5))]
    for place in ({"gcps": points}, {"transform": rasterio.Affine(0.01, 0, 179.5, 0, -0.01, 0)}):
        parts = geometry(**place).geoms
        assert np.allclose(sorted(part.bounds for part in parts), [(-180, -0.1, -179.8, 0), (179.9, -0.1, 180, 0)])
        assert all(part.exterior.is_ccw for part in parts)
    with pytest.raises(WorkloadError, match="no map position"):
        geometry()
