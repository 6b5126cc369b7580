"""An image that is read by window, and what its file declares about it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from shoal.data.images.bands import Band
from shoal.data.images.places import PixelSize, Place, pixel_size_of
from shoal.errors import BadFile, ShoalError
from shoal.limits import PICTURE_PIXELS

STRIP_PIXELS = 2**21
GLIMPSE_SIDE = 64
GLIMPSE_ROWS = 8  # of an image that is too large to read whole for a glimpse

Pixels = NDArray[Any]  # (height, width, bands)
Colour = tuple[int, ...]  # red, green, blue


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

    def strips(self, bands: int = 1) -> Iterator["Window"]:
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


class Raster:
    """An image in memory. The readers of files have the same interface."""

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
