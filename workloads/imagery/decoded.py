"""Pictures that OpenCV decodes whole, which for JPEG, PNG and BMP is several times faster than GDAL, and arrays."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import BmpImagePlugin, ExifTags, ImageFile, JpegImagePlugin, PngImagePlugin

from workloads.boxes import Array, Size
from workloads.errors import WorkloadError
from workloads.imagery.stretch import Pixels

MAX_DECODED_PIXELS = 1_000_000_000
# Chosen by content, since files are often misnamed. Used for headers only.
_HEADERS: dict[bytes, type[ImageFile.ImageFile]] = {
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"\x89P": PngImagePlugin.PngImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
}


class Decoded:
    rgb = ()

    def __init__(self, pixels: Array, name: str) -> None:
        if pixels.ndim not in (2, 3) or not pixels.size or pixels.dtype.kind not in "buifc":
            raise WorkloadError(
                f"{name}: expected numbers as rows × columns × bands, not {pixels.dtype} {pixels.shape}"
            )
        self._valid = ~np.atleast_3d(np.ma.getmaskarray(pixels)) if np.ma.is_masked(pixels) else None
        self._values = np.atleast_3d(np.abs(np.asarray(pixels)) if np.iscomplexobj(pixels) else np.asarray(pixels))
        height, width, self.count = self._values.shape
        self.size_wh, self.block_wh, self.is_bytes = (width, height), (1, 1), pixels.dtype == np.uint8

    def read(self, bands: Sequence[int], xyxy: Sequence[int]) -> Pixels:
        chosen = slice(None) if list(bands) == list(range(1, self.count + 1)) else [band - 1 for band in bands]
        part = (slice(xyxy[1], xyxy[3]), slice(xyxy[0], xyxy[2]), chosen)
        return self._values[part], None if self._valid is None else self._valid[part]


def plain_size(path: Path) -> Size | None:
    """The size as displayed of a JPEG, PNG or BMP that has no transparency or side-car file. Otherwise None."""
    with _header(path) as header:
        if header is None:
            return None
        if header.width * header.height > MAX_DECODED_PIXELS:
            raise WorkloadError(
                f"{path}: {header.width}x{header.height} is past the limit of {MAX_DECODED_PIXELS:,} pixels "
                "for JPEG, PNG and BMP; save it as a tiled TIFF"
            )
        # A PNG's EXIF block may follow its pixels, and asking for it would decode them.
        turn = header.getexif().get(ExifTags.Base.Orientation, 1) if "exif" in header.info else 1
        if turn in range(2, 9):  # GDAL would not turn it
            return (header.height, header.width) if turn > 4 else header.size
        has_more = header.has_transparency_data or any(Path(f"{path}{end}").exists() for end in (".aux.xml", ".msk"))
        return None if has_more else header.size


def verify(path: Path) -> None:
    """A PNG that is cut short can be decoded without an error, but fails its checksums."""
    with _header(path) as header:
        if header:
            header.verify()


def decode(path: Path) -> Decoded:
    pixels = None
    if plain_size(path) or cv2.haveImageReader(str(path)):  # before reading what may be a huge file of another kind
        with suppress(cv2.error):
            pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        raise WorkloadError(f"{path}: damaged, cut short, or not an image in any format that GDAL or OpenCV reads")
    return Decoded(pixels, str(path))


@contextmanager
def _header(path: Path) -> Iterator[ImageFile.ImageFile | None]:
    if not path.is_file():
        raise WorkloadError(f"{path}: no such image file")
    with path.open("rb") as file:
        reader = _HEADERS.get(file.read(2))
        file.seek(0)
        try:
            yield reader(file) if reader else None
        except (OSError, SyntaxError, ValueError) as error:
            if isinstance(error, WorkloadError):
                raise
            raise WorkloadError(f"{path}: damaged image: {error}") from None
