"""Where parts of images lie: on the earth if their file says so, and otherwise within their own picture."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.data.ground import EARTH, Footprints
from shoal.data.images.rasters import Header, Window


def footprints_of(headers: Sequence[Header], windows: Sequence[Window], pictures: Sequence[str]) -> Footprints:
    """`pictures` name the frame of each image that is not on a map."""
    corners = np.array(
        [[(x, y), (x + width, y), (x + width, y + height), (x, y + height)] for y, x, height, width in windows], float
    )
    frames, on_maps = list(pictures), defaultdict(list)
    for row, header in enumerate(headers):
        place = header.place or {}
        if place.get("crs") and "transform" in place and not place["transform"].is_identity:
            matrix = np.reshape(place["transform"], (3, 3))
            corners[row] = corners[row] @ matrix[:2, :2].T + matrix[:2, 2]
            on_maps[place["crs"].to_wkt()].append(row)
    for crs, rows in on_maps.items():
        degrees = _in_degrees(crs, corners[rows])
        corners[rows] = corners[rows] if degrees is None else degrees
        for row in rows:
            frames[row] = crs if degrees is None else EARTH
    return Footprints(frames, corners)


def _in_degrees(crs: str, corners: NDArray[Any]) -> NDArray[Any] | None:
    """None for a local grid, or another planet's."""
    import rasterio.warp

    with suppress(Exception), rasterio.Env():  # GDAL's error classes are private
        points = np.transpose(rasterio.warp.transform(crs, "EPSG:4326", *corners.reshape(-1, 2).T))
        degrees = points.reshape(corners.shape)
        if np.isfinite(degrees).all():
            degrees[..., 0] = np.unwrap(degrees[..., 0], period=360)  # across the date line
            return degrees
    return None
