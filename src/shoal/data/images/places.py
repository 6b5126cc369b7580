"""A file's georeferencing: reading it, its pixel size, and its coordinate system."""

import json
from contextlib import suppress
from math import hypot, sqrt
from pathlib import Path
from typing import Any, NamedTuple

Place = dict[str, Any]  # the arguments that rasterio writes it with

EARTH_RADIUS = 6_378_137.0  # metres
LONGEST_PRJ = 100_000  # bytes


class PixelSize(NamedTuple):
    side: float
    unit: str  # "m", or "map units" where no coordinate system says what they are

    def __str__(self) -> str:
        return f"{self.side:.4g} {self.unit}"


def place_of(dataset: Any, path: Path) -> Place | None:
    """Of an open rasterio dataset."""
    place: Place = {}
    if dataset.crs or not dataset.transform.is_identity:
        place = {"crs": dataset.crs or _crs_beside(path), "transform": dataset.transform}
    elif dataset.gcps[0]:
        place = {"crs": dataset.gcps[1], "gcps": dataset.gcps[0]}
    if dataset.rpcs:
        place["rpcs"] = dataset.rpcs
    return place or None


def pixel_size_of(place: Place | None) -> PixelSize | None:
    if not place or "transform" not in place or place["transform"].is_identity or place["transform"].is_degenerate:
        return None
    transform, crs = place["transform"], place["crs"]
    side = sqrt(abs(transform.determinant))
    if crs and crs.is_geographic:  # from north to south, which is the same at every latitude
        return PixelSize(hypot(transform.d, transform.e) * crs.units_factor[1] * EARTH_RADIUS, "m")
    if crs and crs.is_projected:
        return PixelSize(side * crs.linear_units_factor[1], "m")
    return PixelSize(side, "map units")


def crs_name(crs: Any) -> str:
    """Such as "EPSG:32633"."""
    described = _horizontal(crs).to_dict(projjson=True)
    code = described.get("id")
    return f"{code['authority']}:{code['code']}" if code else str(described.get("name", "unnamed"))


def same_crs(first: Any, second: Any) -> bool:
    """On the map, whatever either says of heights."""
    return bool(first == second or _horizontal(first) == _horizontal(second))


def _horizontal(crs: Any) -> Any:
    described = crs.to_dict(projjson=True)
    if described.get("type") != "CompoundCRS":
        return crs
    return type(crs).from_user_input(json.dumps(described["components"][0]))


def _crs_beside(path: Path) -> Any:
    """A world file has no coordinate system, which GIS programs put in a .prj file."""
    from rasterio.crs import CRS

    sidecar = path.with_suffix(".prj")
    if sidecar.is_file() and sidecar.stat().st_size < LONGEST_PRJ:
        with suppress(ValueError):
            return CRS.from_wkt(sidecar.read_text(errors="replace"))
    return None
