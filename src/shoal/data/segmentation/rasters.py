"""An image that is read by window, and what its file declares: its bands, and its place on the map."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from math import hypot, sqrt
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from shoal.data.names import name_key
from shoal.errors import BadFile, ShoalError
from shoal.limits import PICTURE_PIXELS

PRIMARIES = ("red", "green", "blue")
_NUMBERED = re.compile(r"^(band|layer|channel|lyr)(?=\d+$)")
_LENGTHS = {  # in metres
    **dict.fromkeys(["m", "metre", "meter", "metres", "meters"], 1.0),
    **dict.fromkeys(["ft", "foot", "feet"], 0.3048),
    "us survey foot": 1200 / 3937,
    "km": 1e3,
    "cm": 1e-2,
    "mm": 1e-3,
}
Place = dict[str, Any]  # the arguments that rasterio writes it with

EARTH_RADIUS = 6_378_137.0  # metres
GRID_TOLERANCE = 0.05  # pixels
OUTLINE_POINTS = 9  # a side
LONGEST_PRJ = 100_000  # bytes
STRIP_PIXELS = 2**21
GLIMPSE_SIDE = 64
GLIMPSE_ROWS = 8  # of an image that is too large to read whole for a glimpse

Pixels = NDArray[Any]  # (height, width, bands)
Colour = tuple[int, ...]  # red, green, blue


class Band(NamedTuple):
    """What is measured is the stored value times `scale`, plus `offset`, in `unit`."""

    name: str = ""
    colour: str = ""  # one of PRIMARIES, if a viewer shows it so
    unit: str = ""
    scale: float = 1.0
    offset: float = 0.0

    @property
    def key(self) -> str:
        return _key_of(self.name)

    @property
    def is_scaled(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    @property
    def scaling(self) -> str:
        return f"scale {self.scale:g} and offset {self.offset:g}" if self.is_scaled else "no scale or offset"


RGB = tuple(Band(colour=colour) for colour in PRIMARIES)


@lru_cache(maxsize=4096)
def _key_of(name: str) -> str:
    """One for "B03" and "b3", and one for "Band 1" and "layer_1"."""
    key = "".join(word.lstrip("0") or "0" for word in re.findall(r"\d+|[^\W\d_]+", name_key(name)))
    return _NUMBERED.sub("#", key)


def are_named(bands: Sequence[Band]) -> bool:
    """Whether each has a name of its own."""
    return len({band.key for band in bands} - {""}) == len(bands) > 0


def are_numbered(bands: Sequence[Band]) -> bool:
    """Whether their names are like "Band 4", which can be matched only with other such names."""
    return any(band.key.startswith("#") for band in bands)


def unit_factor(given: str, wanted: str) -> float | None:
    """What turns an amount in one unit into the other, if that is known. A unit that is not declared fits any."""
    given, wanted = given.strip().lower(), wanted.strip().lower()
    if given == wanted or not given or not wanted:
        return 1.0
    if given in _LENGTHS and wanted in _LENGTHS:
        return _LENGTHS[given] / _LENGTHS[wanted]
    return None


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


class Window(NamedTuple):
    top: int
    left: int
    height: int
    width: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)

    @property
    def ranges(self) -> tuple[tuple[int, int], ...]:
        """The form that rasterio takes."""
        return tuple((part.start, part.stop) for part in self.slices)

    def strips(self, bands: int = 1) -> Iterator[Window]:
        rows = max(1, STRIP_PIXELS // max(1, bands // 16) // self.width)
        for top in range(0, self.height, rows):
            yield Window(self.top + top, self.left, min(rows, self.height - top), self.width)


@dataclass(frozen=True)
class Header:
    name: str
    height: int
    width: int
    bands: tuple[Band, ...]
    dtype: str
    format: str
    alpha: bool = False  # whether the file says that its last band is transparency
    masked: bool = False  # whether it declares a no-data value, a validity mask or a transparent colour
    no_data: float | None = None
    place: Place | None = None
    colour_table: Mapping[int, Colour] = field(default_factory=dict)  # where what is read are its indices
    software: str = ""  # that wrote it

    @property
    def whole(self) -> Window:
        return Window(0, 0, self.height, self.width)

    @property
    def is_picture(self) -> bool:
        """Whether its format is one that photos come in."""
        return self.format not in ("TIFF", "JP2")

    @cached_property
    def pixel_size(self) -> PixelSize | None:
        return pixel_size_of(self.place)

    @property
    def crs(self) -> Any:
        return (self.place or {}).get("crs")

    @property
    def is_on_map(self) -> bool:
        return bool(self.crs and self.pixel_size)

    def transform_of(self, window: Window) -> Any:
        """From a window's columns and rows to the map."""
        transform = (self.place or {})["transform"]
        return transform @ transform.translation(window.left, window.top)

    def outline(self, window: Window, crs: Any) -> NDArray[np.float64]:
        """(points, 2): all over a window, in another CRS, as far as that reaches."""
        columns, rows = np.meshgrid(*(np.linspace(0, size, OUTLINE_POINTS) for size in (window.width, window.height)))
        points = reprojected(
            np.column_stack(self.transform_of(window) @ (columns.ravel(), rows.ravel())), self.crs, crs
        )
        return np.asarray(points[np.isfinite(points).all(axis=1)])


def reprojected(points: NDArray[np.float64], crs: Any, wanted: Any) -> NDArray[np.float64]:
    """(points, 2), with NaN if one system can't be turned into the other there."""
    import rasterio.warp

    if crs == wanted or len(points) == 0:
        return points
    with suppress(Exception), rasterio.Env():  # GDAL's error classes are private
        return np.column_stack(rasterio.warp.transform(crs, wanted, *points.T))
    return np.full_like(points, np.nan)


def on_one_grid(first: Header, second: Header) -> bool:
    """Images of one size are, unless both say where they lie and disagree."""
    if first.whole != second.whole or not (first.pixel_size and second.pixel_size):
        return first.whole == second.whole
    corners = np.array([0, first.width, 0]), np.array([0, 0, first.height])
    moved = ~first.transform_of(first.whole) @ second.transform_of(second.whole) @ corners
    is_same_map = not (first.crs and second.crs) or same_crs(first.crs, second.crs)
    return is_same_map and bool(np.abs(np.subtract(moved, corners)).max() <= GRID_TOLERANCE)


class Raster:
    """An image in memory. The readers of files have the same interface."""

    others: Mapping[str, Raster] = MappingProxyType({})  # its scene's further sources

    def __init__(self, pixels: Pixels) -> None:
        self._pixels = pixels
        height, width, count = pixels.shape
        bands = (Band(),) * count
        self.header = Header("the array", height, width, bands, pixels.dtype.name, "array", alpha=count in (2, 4))

    def read(self, window: Window) -> Pixels:
        return self._pixels[window.slices]

    def declared_missing(self, window: Window) -> NDArray[np.bool_] | None:
        """Where the file says that there is no data."""
        return None

    def palette(self) -> dict[int, Colour]:
        """The colour of each palette index in use, where what is read are the colours."""
        return {}

    @cached_property
    def glimpse(self) -> NDArray[np.float64]:
        """(pixels, bands): a few thousand pixels that have data, from edge to edge."""
        header = self.header
        windows = [header.whole]
        if header.height * header.width > STRIP_PIXELS:
            windows = [Window(top, 0, 1, header.width) for top in _spread(header.height, GLIMPSE_ROWS).tolist()]
        parts = []
        for window in windows:
            rows = _spread(window.height, GLIMPSE_SIDE)
            grid = np.ix_(rows, _spread(window.width, GLIMPSE_SIDE**2 // len(rows) // len(windows)))
            pixels = self.read(window)[grid].astype(np.float64)
            known = is_number(pixels).all(axis=-1)
            if (missing := self.declared_missing(window)) is not None:
                known &= ~missing[grid]
            parts.append(pixels[known])
        return np.concatenate(parts)

    @cached_property
    def holds_shares(self) -> bool:
        """Whether the first band has fractions from 0 to 1, as a soft mask does, and not class numbers."""
        fractions = False
        for strip in self.header.whole.strips():
            values = self.read(strip)[..., 0]
            missing = self.declared_missing(strip)
            values = values[np.isfinite(values) & (values >= 0) & (True if missing is None else ~missing)]
            if values.max(initial=0) > 1.001:
                return False
            fractions |= bool((values % 1).any())
        return fractions


def is_number(values: NDArray[Any]) -> NDArray[np.bool_]:
    """False for NaN, infinity, and fill values such as -3.4e38."""
    return np.asarray(np.abs(values) < 1e30)


def without_data(hits: NDArray[np.bool_], no_data: float | None, dtype: str) -> NDArray[np.bool_]:
    """The pixels that have no data, given (..., bands) where a band has the no-data value.

    A band of a real pixel may well be 0 or 255, so such a value counts only when all bands have it.
    """
    is_ordinary = no_data == 0 or dtype == "uint8"
    return np.asarray(hits.all(axis=-1) if is_ordinary else hits.any(axis=-1))


@contextmanager
def decoding(name: str) -> Iterator[None]:
    """Whatever goes wrong within is this file's fault."""
    try:
        yield
    except FileNotFoundError:
        raise BadFile(f"{name}: no such file") from None
    except ShoalError as error:
        raise BadFile(f"{name}: {error}") from None
    except Image.DecompressionBombError:
        raise BadFile(f"{name}: has over {PICTURE_PIXELS.most:,} pixels; {PICTURE_PIXELS.advice}") from None
    except UnidentifiedImageError:
        raise BadFile(f"{name}: not a PNG, JPEG, TIFF, JPEG 2000, BMP or WebP image") from None
    except Exception as error:  # decoders raise many kinds
        raise BadFile(f"{name}: can't be decoded ({error.__cause__ or error})") from None


def refuse_pages(count: int) -> None:
    if count > 1:
        raise ShoalError(
            f"has {count} pages, which may be slices, dates or channels. Save each slice or date as a file of its "
            "own, in a folder for each stack (--group folder), or channels as the bands of one page"
        )


def _spread(extent: int, most: int) -> NDArray[np.intp]:
    return np.linspace(0, extent - 1, min(extent, most)).round().astype(np.intp)
