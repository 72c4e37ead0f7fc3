"""Rasters as GDAL sees them: windows, masks, palettes, pages and side-car files. Nothing is fetched or written."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NodataShadowWarning, NotGeoreferencedWarning, RasterioError, RasterioIOError
from rasterio.io import DatasetReader

from workloads.boxes import Array
from workloads.errors import WorkloadError
from workloads.imagery.stretch import Pixels

MAX_RASTER_PIXELS = 10_000_000_000
# Drivers that read local files only. Others, such as WMS, would take a small file as an order to download.
_DRIVERS = (
    "GTiff JP2OpenJPEG NITF PNG JPEG BMP WEBP GIF BIGGIF PNM TGA SGI HFA ENVI EHdr PCIDSK ERS RST SAGA AAIGrid "
    "PDS PDS4 ISIS2 ISIS3 VICAR FITS COSAR GPKG netCDF HDF5 HDF5Image"
).split()
_OPTIONS = {
    "GDAL_CACHEMAX": 256 << 20,  # the default is a share of the machine's memory
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "GDAL_VRT_ENABLE_PYTHON": "NO",
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "YES",  # or a file cut short reads as grey
}


class UnknownFormatError(WorkloadError):
    pass


@contextmanager
def open_raster(path: Path) -> Iterator[Raster]:
    warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)
    warnings.filterwarnings("ignore", category=NodataShadowWarning)
    try:
        with rasterio.Env(**_OPTIONS), ExitStack() as stack:
            first = stack.enter_context(_opened(path))
            pages = [stack.enter_context(DatasetReader(name, driver=_DRIVERS)) for name in first.subdatasets]
            yield Raster(path, first, pages or [first])
    except RasterioError as error:
        raise WorkloadError(f"{path}: damaged image: {error.__cause__ or error}") from None


def _opened(path: Path, depth: int = 0) -> Any:
    is_mosaic = path.suffix.lower() == ".vrt"
    if is_mosaic:
        _check_sources(path, depth)
    if (mask := Path(f"{path}.msk")).is_file():  # GDAL would open it with any driver
        _opened(mask).close()
    try:
        # By its absolute name, which GDAL cannot take for an address or a driver's prefix.
        return DatasetReader(str(path.absolute()), driver=["VRT"] if is_mosaic else _DRIVERS)
    except RasterioIOError as error:
        if "not recognized" in str(error):
            raise UnknownFormatError(f"{path}: not an image in any format that can be read") from None
        raise


def _check_sources(path: Path, depth: int) -> None:
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise WorkloadError(f"{path}: not valid XML: {error}") from None
    if any(key.lower() in ("subclass", "sourcefilename") for node in root.iter() for key in node.attrib):
        raise WorkloadError(f"{path}: only plain mosaics are read; convert it with gdal_translate")
    for node in root.iter():
        if node.tag.rpartition("}")[2].lower() == "sourcefilename":
            is_relative = {key.lower(): value for key, value in node.items()}.get("relativetovrt") == "1"
            source = (path.parent if is_relative else Path()) / (node.text or "")
            if depth > 8 or not source.is_file():
                raise WorkloadError(f"{path}: draws on {node.text}, which is not an image file on this machine")
            _opened(source, depth + 1).close()


class Raster:
    """The bands of all the pages of one size. A page of another size is a preview."""

    def __init__(self, path: Path, first: Any, pages: Sequence[Any]) -> None:
        self.page = page = max(pages, key=lambda page: page.width * page.height)
        if page.width * page.height > MAX_RASTER_PIXELS:
            raise WorkloadError(f"{path}: {page.width}x{page.height} is past the limit of {MAX_RASTER_PIXELS:,} pixels")
        if not page.count:
            raise WorkloadError(f"{path}: holds no band of pixels")
        self._first, self._lock = first, threading.Lock()  # a GDAL handle serves one thread at a time
        self._bands = [(other, index) for other in pages if other.shape == page.shape for index in other.indexes]
        self._palette = None
        if len(self._bands) == 1 and page.colorinterp[0] == ColorInterp.palette:
            self._palette = np.array(list(page.colormap(1).values()), np.uint8)
        self.size_wh, self.block_wh = (page.width, page.height), page.block_shapes[0][::-1]
        self.count = len(self._bands) if self._palette is None else 3
        described = [(text or "").lower() for text in page.descriptions]
        marked = described if {"red", "green", "blue"} <= set(described) else [one.name for one in page.colorinterp]
        self.rgb = tuple(marked.index(colour) + 1 for colour in ("red", "green", "blue") if colour in marked)
        self._bits = int(page.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 0))
        self._is_negative = page.tags(ns="IMAGE_STRUCTURE").get("MINISWHITE") == "YES"
        self.is_bytes = self._palette is not None or all(p.dtypes[index - 1] == "uint8" for p, index in self._bands)

    @property
    def files(self) -> list[Path]:
        """All that decide its pixels and its position, the file itself first."""
        return [Path(name) for name in self._first.files if not name.lower().endswith(".ovr")]

    def read(self, bands: Sequence[int], xyxy: Sequence[int]) -> Pixels:
        window = ((xyxy[1], xyxy[3]), (xyxy[0], xyxy[2]))
        with self._lock:
            if self._palette is not None:
                rgba = self._palette.take(self.page.read(1, window=window), 0, mode="clip")
                return rgba[..., [band - 1 for band in bands]], None
            chosen = [self._bands[band - 1] for band in bands]
            if len(self._bands) == self.page.count and len(set(self.page.dtypes)) == 1:
                planes = self.page.read(list(bands), window=window)
            else:
                planes = np.stack([page.read(index, window=window) for page, index in chosen])
            valid = self._valid(chosen, window)
        if planes.dtype.kind == "u" and (self._is_negative or 0 < self._bits < 8):
            top = 2 ** (self._bits or 8 * planes.itemsize) - 1
            planes = (top - planes if self._is_negative else planes) * max(1, 255 // top)
        return (np.abs(planes) if np.iscomplexobj(planes) else planes).transpose(1, 2, 0), valid

    def _valid(self, chosen: Sequence[tuple[Any, int]], window: object) -> Array | None:
        page, index = chosen[0]
        flags = page.mask_flag_enums[index - 1]
        alphas = [band for band in page.indexes if page.colorinterp[band - 1] == ColorInterp.alpha]
        masks = []
        if alphas and (page, alphas[0]) not in chosen:  # GDAL itself heeds alpha only beside one or three bands
            masks.append(page.read(alphas[0], window=window)[..., None] > 0)
        if MaskFlags.nodata in flags and not self.is_bytes:  # in 8 bits, the same value is also a real level
            masks.append(np.dstack([page.read_masks(index, window=window) > 0 for page, index in chosen]))
        elif flags == [MaskFlags.per_dataset]:
            masks.append(page.read_masks(index, window=window)[..., None] > 0)
        return masks[0] & masks[-1] if masks else None
