"""TIFF scenes, read one window at a time, and their place on the ground."""

import math
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.transform
import rasterio.warp
from rasterio.enums import ColorInterp
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from workloads.boxes import Array
from workloads.errors import WorkloadError
from workloads.imagery.stretch import Stretch, choose_bands, sampling_step

MAX_TIFF_PIXELS = 10_000_000_000
_BLOCK_CACHE_BYTES = 256 << 20  # GDAL's default is a share of the machine's memory
_EARTH_RADIUS_M = 6_371_000


@contextmanager
def open_tiff(path: Path) -> Iterator[Any]:
    try:
        with rasterio.Env(GDAL_CACHEMAX=_BLOCK_CACHE_BYTES, GDAL_PAM_ENABLED="NO"):
            warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)
            with rasterio.open(path, driver="GTiff") as raster:
                if raster.width * raster.height > MAX_TIFF_PIXELS:
                    raise WorkloadError(
                        f"{path}: {raster.width}x{raster.height} is past the limit of {MAX_TIFF_PIXELS:,} pixels"
                    )
                yield raster
    except RasterioError as error:
        raise WorkloadError(f"{path}: damaged TIFF: {error.__cause__ or error}") from None


class TiffScene:
    def __init__(self, raster: Any, bands: Sequence[int] | None) -> None:
        self._raster = raster
        self._lock = threading.Lock()  # a GDAL handle serves one thread at a time
        self.size_wh = (raster.width, raster.height)
        colours = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
        if bands is None and all(colour in raster.colorinterp for colour in colours):
            bands = [raster.colorinterp.index(colour) + 1 for colour in colours]
        self._bands = choose_bands(raster.count, bands, raster.name)
        self._palette = None
        if raster.colorinterp[0] == ColorInterp.palette:
            self._palette = np.array(list(raster.colormap(1).values()), np.uint8)[:, :3]
        step = sampling_step(*self.size_wh)
        shape = (3, -(-raster.height // step), -(-raster.width // step))
        self._stretch = Stretch.over(
            np.dtype(raster.dtypes[0]), lambda: raster.read(self._bands, out_shape=shape), raster.nodata
        )
        self.reading = self._stretch.describe(self._bands, raster.count)

    def window(self, xyxy: Sequence[int]) -> Array:
        with self._lock:
            planes = self._raster.read(self._bands, window=((xyxy[1], xyxy[3]), (xyxy[0], xyxy[2])))
        if self._palette is not None:
            coloured: Array = self._palette[planes[0]]
            return coloured
        return self._stretch.apply(np.ascontiguousarray(planes.transpose(1, 2, 0)))


def to_lon_lat(path: Path, points_xy: Array) -> Array | None:
    """Scene pixels as WGS 84 longitude and latitude, or None if the file has no map position."""
    with open_tiff(path) as raster:
        if raster.crs is None or not (raster.crs.is_geographic or raster.crs.is_projected):
            return None
        x, y = rasterio.transform.xy(raster.transform, *points_xy.reshape(-1, 2).T[::-1], offset="ul")
        return np.array(rasterio.warp.transform(raster.crs, "EPSG:4326", x, y)).T.reshape(points_xy.shape)


def ground_sample_distance_m(path: Path, centre_xy: tuple[float, float]) -> float | None:
    """Measured on the globe, since a projection's metres (Web Mercator's) need not be the ground's."""
    lon_lat = to_lon_lat(path, np.array(centre_xy) + np.array([[0, 0], [1, 0], [0, 1]]))
    if lon_lat is None:
        return None
    steps_m = np.radians(lon_lat[1:] - lon_lat[0]) * _EARTH_RADIUS_M
    return math.sqrt(abs(np.linalg.det(steps_m)) * math.cos(math.radians(lon_lat[0, 1])))
