"""Where a scene's pixels lie on the Earth, and how much ground each covers."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from workloads.boxes import Array
from workloads.imagery.decoded import plain_size

_EQUATOR_RADIUS_M, _ECCENTRICITY_SQUARED = 6_378_137, 0.00669438  # WGS 84


def to_lon_lat(path: Path, points_xy: Array) -> Array | None:
    """WGS 84 longitude and latitude, by the file's transform, control points or RPCs. None if it has none of them."""
    if plain_size(path):
        return None
    from workloads.imagery.gdal import UnknownFormatError, open_raster

    try:
        with open_raster(path) as raster:
            return _on_earth(raster.page, points_xy)
    except UnknownFormatError:
        return None


def ground_sample_distance_m(path: Path, at_xy: tuple[float, float]) -> float | None:
    """Measured on the globe, since a projection's metres (Web Mercator's) need not be the ground's."""
    lon_lat = to_lon_lat(path, np.array(at_xy) + np.array([[0, 0], [1, 0], [0, 1]])) if path.is_file() else None
    if lon_lat is None:
        return None
    latitude = math.radians(lon_lat[0, 1])
    radius_m = _EQUATOR_RADIUS_M * math.sqrt(1 - _ECCENTRICITY_SQUARED)
    radius_m /= 1 - _ECCENTRICITY_SQUARED * math.sin(latitude) ** 2
    steps_m = np.radians(wrapped(lon_lat[1:] - lon_lat[0])) * radius_m
    return float(f"{math.sqrt(abs(np.linalg.det(steps_m)) * math.cos(latitude)):.5g}") or None


def wrapped(degrees: Array) -> Array:
    """Into −180 to 180."""
    result: Array = degrees - 360 * np.round(degrees / 360)
    return result


def _on_earth(page: Any, points_xy: Array) -> Array | None:
    import rasterio.transform
    import rasterio.warp
    from rasterio._err import CPLE_BaseError
    from rasterio.control import GroundControlPoint

    heights_m, (points, points_crs) = 0, page.gcps
    if page.crs and not page.transform.is_identity:  # GDAL gives the identity where the file has no transform
        transform, crs = page.transform, page.crs
    elif len(points) >= 3 and points_crs:
        transform, crs = points, points_crs
        if crs.is_geographic:  # no polynomial fits a jump of 360° at the antimeridian
            first = points[0].x
            transform = [GroundControlPoint(p.row, p.col, first + float(wrapped(p.x - first)), p.y) for p in points]
    elif page.rpcs:
        transform, crs, heights_m = page.rpcs, rasterio.CRS.from_epsg(4326), page.rpcs.height_off
    else:
        return None
    if not (crs.is_geographic or crs.is_projected):
        return None
    if not points_xy.size:
        return points_xy
    columns, rows = points_xy.reshape(-1, 2).T.astype(float)
    try:
        x, y = rasterio.transform.xy(transform, rows, columns, np.full(len(rows), heights_m), offset="ul")
        lon_lat = np.array(rasterio.warp.transform(crs, "EPSG:4326", x, y)).T.reshape(points_xy.shape)
    except CPLE_BaseError:  # another planet, or a place outside the projection
        return None
    return wrapped(lon_lat) if np.isfinite(lon_lat).all() and np.abs(lon_lat[..., 1]).max() <= 90 else None
