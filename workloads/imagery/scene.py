"""A scene hands out 8-bit windows. The same pixels give the same windows, from an array or from any kind of file."""

import hashlib
import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import cv2
import numpy as np

from workloads.boxes import Array, Size
from workloads.errors import WorkloadError
from workloads.imagery.decoded import Decoded, decode, plain_size, verify
from workloads.imagery.stretch import Limits, Stretch

if TYPE_CHECKING:
    from workloads.imagery.gdal import Raster

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp")  # those that can be written
# What counts as an image in a folder. A file that is named is opened by its content.
IMAGE_SUFFIXES = PICTURE_SUFFIXES + tuple(
    f".{suffix}"
    for suffix in (
        "jfif jpe mpo jp2 j2k jpx webp avif gif dib tga pbm pgm ppm pnm pfm ras gtif gtiff cog ntf nitf vrt img "
        "bil bip bsq pix cub"
    ).split()
)
_SAMPLED_PIXELS = 4_000_000
_CHUNK_ROWS = 64
_FEW_BANDS = 16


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
def open_scene(
    source: Path | Array, bands: Sequence[int] | None = None, count: int = 3, stretch: Limits | None = None
) -> Iterator[Scene]:
    """Open a file, or an array of rows × columns (× bands, RGB first). `bands` count from 1.

    Windows are RGB for a model that takes a `count` of 1 or 3 bands, and otherwise have that many bands.
    """
    name = str(source) if isinstance(source, Path) else "the array"
    if isinstance(source, Path):
        verify(source)
    with _open_source(source) as pixels:
        scene = _Stretched(pixels, _choose_bands(pixels, bands, count, name), stretch)
        yield ArrayScene(scene.window((0, 0, *scene.size_wh)), scene.reading) if isinstance(pixels, Decoded) else scene


def read_rgb(source: Path | Array, bands: Sequence[int] | None = None) -> Array:
    with open_scene(source, bands) as scene:
        return scene.window((0, 0, *scene.size_wh))


def image_size(path: Path) -> Size:
    """Width and height as displayed, from the header alone."""
    if size_wh := plain_size(path):
        return size_wh
    with _open_source(path) as pixels:
        return pixels.size_wh


def image_files(path: Path) -> list[Path]:
    """The file, and those beside it or named in it that decide its pixels and its position."""
    if plain_size(path):
        return [path]
    with _open_source(path) as pixels:
        return [path] if isinstance(pixels, Decoded) else pixels.files


def image_digest(path: Path) -> str:
    hashed = hashlib.sha256()
    for part in image_files(path):
        with part.open("rb") as file:
            hashed.update(hashlib.file_digest(file, "sha256").digest())
    return hashed.hexdigest()


def encoded(rgb: Array, suffix: str) -> bytes:
    if suffix.lower() not in PICTURE_SUFFIXES:
        raise WorkloadError(f"a picture's name must end in one of {', '.join(PICTURE_SUFFIXES)}, not {suffix!r}")
    return cv2.imencode(suffix, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes()


def resized(pixels: Array, size_wh: Size) -> Array:
    rule = cv2.INTER_AREA if size_wh[0] < pixels.shape[1] else cv2.INTER_LINEAR
    if pixels.ndim == 2 or pixels.shape[2] <= 4:  # OpenCV's limit
        return cv2.resize(pixels, size_wh, interpolation=rule)
    return np.dstack([resized(pixels[..., start : start + 4], size_wh) for start in range(0, pixels.shape[2], 4)])


@contextmanager
def _open_source(source: Path | Array) -> Iterator[Decoded | Raster]:
    if not isinstance(source, Path):
        if source.ndim == 3 and len(source) <= _FEW_BANDS < min(source.shape[1:]):
            raise WorkloadError(
                f"an array of shape {source.shape} has its bands first; give np.moveaxis(array, 0, -1) instead"
            )
        yield Decoded(source, "the array")
    elif plain_size(source):
        yield decode(source)
    else:
        from workloads.imagery.gdal import UnknownFormatError, open_raster

        with ExitStack() as stack:
            try:
                pixels: Decoded | Raster = stack.enter_context(open_raster(source))
            except UnknownFormatError:
                pixels = decode(source)
            yield pixels


def _choose_bands(pixels: Decoded | Raster, bands: Sequence[int] | None, count: int, name: str) -> tuple[int, ...]:
    if count in (1, 3):
        chosen = tuple(bands or (pixels.rgb if len(pixels.rgb) == 3 else (1, 2, 3) if pixels.count >= 3 else (1,)))
        chosen, count, wanted = chosen * 3 if len(chosen) == 1 else chosen, 3, "one or three"
    else:
        chosen, wanted = tuple(bands or range(1, pixels.count + 1)), str(count)
    if len(chosen) != count or not all(1 <= band <= pixels.count for band in chosen):
        given = f", not {','.join(map(str, bands))}" if bands else ""
        raise WorkloadError(f"{name}: has bands 1 to {pixels.count}, and --bands must choose {wanted} of them{given}")
    return chosen


class _Stretched:
    def __init__(self, pixels: Decoded | Raster, bands: tuple[int, ...], limits: Limits | None) -> None:
        self._pixels, self.size_wh = pixels, pixels.size_wh
        self._bands = bands[:1] if len(set(bands)) == 1 else bands  # grey is read once
        self._copies = len(bands) // len(self._bands)
        self._stretch = Stretch(limits) if limits or pixels.is_bytes else self._find_stretch()
        self._chunks: dict[int, Array] = {}
        self._most_chunks, self._lock = 0, threading.Lock()
        is_plain = pixels.count == 1 or bands == tuple(range(1, pixels.count + 1))
        chosen = f"bands {', '.join(map(str, bands))} of {pixels.count}" + " as red, green, blue" * (len(bands) == 3)
        self.reading = "; ".join(filter(None, ["" if is_plain else chosen, str(self._stretch)]))

    def window(self, xyxy: Sequence[int]) -> Array:
        x1, y1, x2, y2 = map(int, xyxy)
        if self._pixels.block_wh[0] < self.size_wh[0] or x2 - x1 >= self.size_wh[0]:
            levels = self._read((x1, y1, x2, y2))
        else:
            levels = self._from_rows(x1, y1, x2, y2)
        return levels.repeat(self._copies, 2) if self._copies > 1 else levels

    def _read(self, xyxy: Sequence[int]) -> Array:
        return self._stretch.apply(*self._pixels.read(self._bands, xyxy))

    def _from_rows(self, x1: int, y1: int, x2: int, y2: int) -> Array:
        """A file in strips yields whole rows only, so they are kept for the other tiles that lie on them."""
        (width, height), parts = self.size_wh, []
        tops = range(y1 - y1 % _CHUNK_ROWS, min(y2, height), _CHUNK_ROWS)
        with self._lock:
            self._most_chunks = max(self._most_chunks, 2 * len(tops))  # threads may be on two rows of tiles
            for top in tops:
                chunk = self._chunks.pop(top, None)
                chunk = self._read((0, top, width, min(top + _CHUNK_ROWS, height))) if chunk is None else chunk
                self._chunks[top] = chunk
                parts.append(chunk[max(y1 - top, 0) : y2 - top, x1:x2])
            for top in list(self._chunks)[: -self._most_chunks]:
                del self._chunks[top]
        return np.concatenate(parts)

    def _find_stretch(self) -> Stretch:
        """From every so many rows and columns of the full-size pixels, never from overviews, which differ."""
        (width, height), (block_width, block_height) = self.size_wh, self._pixels.block_wh
        step = math.ceil(math.sqrt(width * height * max(len(self._bands) / 3, 1) / _SAMPLED_PIXELS))
        rows = _CHUNK_ROWS if block_height > 2048 else block_height * math.ceil(_CHUNK_ROWS / block_height)
        columns = block_width * math.ceil(_SAMPLED_PIXELS / rows / block_width)
        shape = (math.ceil(height / step), math.ceil(width / step), len(self._bands))
        sample, valid = None, np.ones(shape, bool)
        for top in range(0, height, rows):
            for left in range(0, width, columns):
                right, bottom = min(left + columns, width), min(top + rows, height)
                values, mask = self._pixels.read(self._bands, (left, top, right, bottom))
                sample = np.empty(shape, values.dtype) if sample is None else sample
                taken = np.s_[-top % step :: step, -left % step :: step]
                place = np.s_[-(-top // step) : -(-bottom // step), -(-left // step) : -(-right // step)]
                sample[place], valid[place] = values[taken], True if mask is None else mask[taken]
        return Stretch() if sample is None else Stretch.over(sample, valid)
