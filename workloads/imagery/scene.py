"""A scene is anything that hands out 8-bit RGB windows: an array, a decoded file or a windowed TIFF."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
from PIL import BmpImagePlugin, ExifTags, ImageFile, JpegImagePlugin, PngImagePlugin

from workloads.boxes import Array, Size
from workloads.errors import WorkloadError
from workloads.imagery.stretch import Stretch, choose_bands, sampling_step
from workloads.outputs import write_file

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp")
MAX_DECODED_PIXELS = 1_000_000_000  # JPEG, PNG and BMP are decoded whole

# Chosen by content, since files are often misnamed. Used for headers only.
_HEADERS: dict[bytes, type[ImageFile.ImageFile]] = {
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"\x89P": PngImagePlugin.PngImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
}


class Scene(Protocol):
    @property
    def size_wh(self) -> Size: ...

    @property
    def reading(self) -> str:
        """Which bands and stretch gave the 8-bit pixels; empty for plain 8-bit RGB or grey."""

    def window(self, xyxy: Sequence[int]) -> Array: ...


@dataclass(frozen=True)
class ArrayScene:
    rgb: Array
    reading: str = ""

    @property
    def size_wh(self) -> Size:
        return self.rgb.shape[1], self.rgb.shape[0]

    def window(self, xyxy: Sequence[int]) -> Array:
        return self.rgb[xyxy[1] : xyxy[3], xyxy[0] : xyxy[2]]


@contextmanager
def open_scene(source: Path | Array, bands: Sequence[int] | None = None) -> Iterator[Scene]:
    """Open a file, or an array of rows × columns (× bands, RGB first). `bands` count from 1."""
    if not isinstance(source, Path):
        yield _from_array(source, bands, "the array")
    elif is_tiff(source):
        from workloads.imagery.geotiff import TiffScene, open_tiff

        with open_tiff(source) as raster:
            yield TiffScene(raster, bands)
    else:
        yield _from_array(_decode(source), bands, str(source))


def read_rgb(source: Path | Array, bands: Sequence[int] | None = None) -> Array:
    with open_scene(source, bands) as scene:
        return scene.window((0, 0, *scene.size_wh))


def write_rgb(path: Path, rgb: Array) -> None:
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        raise WorkloadError(f"{path}: a picture's name must end in one of {', '.join(IMAGE_SUFFIXES)}")
    write_file(path, encoded(rgb, path.suffix))


def encoded(rgb: Array, suffix: str) -> bytes:
    return cv2.imencode(suffix, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes()


def resized(rgb: Array, size_wh: Size) -> Array:
    return cv2.resize(rgb, size_wh, interpolation=cv2.INTER_AREA if size_wh[0] < rgb.shape[1] else cv2.INTER_LINEAR)


def is_tiff(path: Path) -> bool:
    return _magic(path) in (b"II", b"MM")


def image_size(path: Path) -> Size:
    """Width and height as displayed, from the header alone."""
    if is_tiff(path):
        from workloads.imagery.geotiff import open_tiff

        with open_tiff(path) as raster:
            return raster.width, raster.height
    with _header(path) as header:
        # A PNG's EXIF block may follow its pixels, and asking for it would decode them.
        turned = "exif" in header.info and header.getexif().get(ExifTags.Base.Orientation, 1) > 4
        return (header.height, header.width) if turned else header.size


def _magic(path: Path) -> bytes:
    if not path.is_file():
        raise WorkloadError(f"{path}: no such image file")
    with path.open("rb") as file:
        return file.read(2)


@contextmanager
def _header(path: Path) -> Iterator[ImageFile.ImageFile]:
    reader = _HEADERS.get(_magic(path))
    if reader is None:
        raise WorkloadError(f"{path}: not a JPEG, PNG, TIFF or BMP image")
    try:
        with reader(path) as header:
            yield header
    except (OSError, SyntaxError) as error:
        raise WorkloadError(f"{path}: damaged image: {error}") from None


def _decode(path: Path) -> Array:
    with _header(path) as header:
        if header.width * header.height > MAX_DECODED_PIXELS:
            raise WorkloadError(
                f"{path}: {header.width}x{header.height} is past the limit of {MAX_DECODED_PIXELS:,} pixels "
                "for JPEG, PNG and BMP; save it as a tiled TIFF"
            )
        header.verify()
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        raise WorkloadError(f"{path}: damaged image: it is cut short or cannot be decoded")
    return pixels


def _from_array(pixels: Array, bands: Sequence[int] | None, name: str) -> ArrayScene:
    if pixels.ndim not in (2, 3) or not pixels.size:
        raise WorkloadError(f"{name}: expected rows × columns × bands, not shape {pixels.shape}")
    pixels = np.atleast_3d(pixels)
    count = pixels.shape[2]
    chosen = choose_bands(count, bands, name)
    if count != 3 or chosen != (1, 2, 3):
        pixels = np.ascontiguousarray(pixels[..., [band - 1 for band in chosen]])
    step = sampling_step(pixels.shape[1], pixels.shape[0])
    stretch = Stretch.over(pixels.dtype, lambda: pixels[::step, ::step])
    return ArrayScene(stretch.apply(pixels), stretch.describe(chosen, count))
