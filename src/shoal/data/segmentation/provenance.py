"""What tells where an image comes from: a signature that its altered copies share, and the ground that it covers."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.data.copies import Signatures, cosines, unit, unpacked
from shoal.data.ground import EARTH, Footprints
from shoal.data.segmentation.rasters import Header, Window, reprojected

WAVES = 12  # each way
LIMIT = 0.55
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
_ROWS, _COLUMNS = np.indices((WAVES, WAVES))
_WEIGHTS = np.hypot(_ROWS, _COLUMNS) ** 0.7  # a scene's waves fade as 1 / frequency, and those of noise don't


def brightness(bands: NDArray[np.float32]) -> NDArray[np.float32]:
    """(bands, pixels) -> (pixels,). Of three colours it is the luma, which compression keeps best."""
    mixed = np.einsum("b,bp->p", _LUMA, bands) if len(bands) == 3 else bands.mean(axis=0)
    return np.asarray(np.nan_to_num(mixed, copy=False))


def waves_of(grey: NDArray[Any], top: int, height: int) -> NDArray[np.float64]:
    """The part that a strip, from row `top` on, adds to the waves of an image of this height."""
    rows = cosines(WAVES, height)[:, top : top + len(grey)]
    across = np.einsum("yx,wx->yw", grey, cosines(WAVES, grey.shape[1]))  # BLAS's threads would fight the readers'
    return np.asarray(rows.astype(np.float64) @ across)


def signature_of(waves: NDArray[np.float64]) -> NDArray[np.float32]:
    return unit(_WEIGHTS * waves, faintest=1e-4 * abs(waves[0, 0]))


def image_signatures(packed: Sequence[str]) -> Signatures:
    places = 1 + np.arange(WAVES**2).reshape(WAVES, WAVES)
    flips = [places * down**_ROWS * across**_COLUMNS for down in (1, -1) for across in (1, -1)]
    return Signatures(unpacked(packed), LIMIT, np.array([*flips, *(flip.T for flip in flips)]).reshape(8, -1))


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
    degrees = reprojected(corners.reshape(-1, 2), crs, "EPSG:4326").reshape(corners.shape)
    degrees[..., 0] = np.unwrap(degrees[..., 0], period=360)  # across the date line
    return degrees if np.isfinite(degrees).all() else None
