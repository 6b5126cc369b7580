"""The bands, bit depth and size that a model's images share, and bringing any image to them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import median

import numpy as np
from PIL import Image

from shoal.data.images.rasters import Header, Pixels, Raster, Window
from shoal.errors import BadFile

PHOTO_SIDE = 512  # larger photos are shrunk to about this many pixels squared


@dataclass(frozen=True)
class Layout:
    bands: int
    dtype: str
    photo_sides: tuple[float, float] | None = None  # the median and largest side, if trained on large photos

    def check(self, header: Header) -> int:
        """How many of the file's bands are data and not transparency."""
        data = header.bands - (header.alpha and header.bands != self.bands)
        if data != self.bands and (data, self.bands) != (1, 3):
            raise BadFile(f"{header.name}: has {data} band(s), where {self.bands} are needed")
        return data

    def gain(self, header: Header) -> float:
        """A 16-bit picture among 8-bit ones is scaled as a viewer would, and the other way round."""
        return {("uint16", "uint8"): 1 / 257, ("uint8", "uint16"): 257.0}.get((header.dtype, self.dtype), 1.0)

    def stored_dtype(self, header: Header) -> str:
        """The file's own type if `read` can keep it; otherwise float32."""
        exact = header.dtype in ("uint8", "uint16", "int16") and self.gain(header) == 1
        return header.dtype if exact and not header.masked and self.check(header) == header.bands else "float32"

    def read(self, raster: Raster, window: Window) -> Pixels:
        """(height, width, bands), with NaN in every band of a pixel that has no data."""
        header = raster.header
        data = self.check(header)
        raw = raster.read(window)
        pixels = raw[..., :data]
        if self.stored_dtype(header) == "float32":
            with np.errstate(over="ignore"):
                pixels = pixels.astype(np.float32) * np.float32(self.gain(header))
            missing = ~(np.abs(pixels) < 1e30).all(axis=-1)  # NaN, infinity, and fill values such as -3.4e38
            if data < header.bands:
                missing |= raw[..., -1] == 0
            if (declared := raster.declared_missing(window)) is not None:
                missing |= declared
            pixels[missing] = np.nan
        return pixels if data == self.bands else pixels.repeat(self.bands, axis=-1)

    def reduction(self, header: Header) -> float:
        """By how much an image is shrunk before the network sees it.

        A photo shows a whole view at any size, so it is fitted to PHOTO_SIDE. A map, or a mosaic far
        larger than any training photo, shows more ground instead, so it keeps the training scale.
        """
        if self.photo_sides is None:
            return 1.0
        usual, largest = self.photo_sides
        is_map = header.place is not None or _side(header) > 6 * largest
        return max(1.0, (usual if is_map else _side(header)) / PHOTO_SIDE)


def choose_layout(headers: Sequence[Header], alpha_is_data: bool, may_shrink: bool) -> Layout:
    counts = Counter(header.bands - (header.alpha and not alpha_is_data) for header in headers)
    bands = counts.most_common(1)[0][0]
    dtypes = Counter(header.dtype for header in headers)
    sides = [_side(header) for header in headers]
    look_like_photos = all(header.format != "TIFF" for header in headers) and (
        max(sides) > 1.25 * min(sides) or any(header.format == "JPEG" for header in headers)
    )
    shrink = may_shrink and look_like_photos and max(sides) > 1.25 * PHOTO_SIDE
    return Layout(
        bands=3 if bands == 1 and 3 in counts else bands,
        dtype="uint8" if "uint8" in dtypes else dtypes.most_common(1)[0][0],
        photo_sides=(median(sides), max(sides)) if shrink else None,
    )


def reduced_shape(window: Window, reduction: float) -> tuple[int, int]:
    return max(1, round(window.height / reduction)), max(1, round(window.width / reduction))


def resized(pixels: Pixels, shape: tuple[int, int]) -> Pixels:
    """Averages over each new pixel's area, and keeps the type."""
    if pixels.shape[:2] == shape:
        return pixels
    if pixels.dtype == np.uint8 and pixels.shape[-1] == 3:
        return np.asarray(Image.fromarray(pixels).resize(shape[::-1], Image.Resampling.BOX))
    planes = [Image.fromarray(plane.astype(np.float32)) for plane in np.moveaxis(pixels, -1, 0)]
    small = np.stack([np.asarray(plane.resize(shape[::-1], Image.Resampling.BOX)) for plane in planes], axis=-1)
    return small if pixels.dtype.kind == "f" else small.round().astype(pixels.dtype)


def _side(header: Header) -> float:
    return sqrt(header.height * header.width)
