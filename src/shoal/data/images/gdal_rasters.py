"""TIFF, GeoTIFF, JPEG 2000 and 16-bit colour PNG, through rasterio, which reads just the window."""

import re
import warnings
from contextlib import suppress
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, TiffImagePlugin

from shoal.data.images.bands import PRIMARIES, Band
from shoal.data.images.places import place_of
from shoal.data.images.rasters import Colour, Header, Pixels, Raster, Window, decoding, refuse_pages, without_data
from shoal.limits import BANDS, BLOCK_BYTES, PIXELS, SIDE

FORMATS = {"GTiff": "TIFF", "JP2OpenJPEG": "JP2", "PNG": "PNG"}  # by GDAL's driver
_ITEM_BYTES = {"uint8": 1, "int8": 1, "uint16": 2, "int16": 2, "uint32": 4, "int32": 4, "float32": 4}
_BLACK_AND_WHITE = {0: (0, 0, 0), 1: (255, 255, 255)}

warnings.filterwarnings("ignore", message="Dataset has no geotransform|The given matrix is equal to Affine")


class GdalRaster(Raster):
    def __init__(self, dataset: Any, path: Path, name: str) -> None:
        from rasterio.enums import ColorInterp, MaskFlags

        _check(dataset)
        self._dataset = dataset
        place = place_of(dataset, path)
        # GDAL leaves the orientation tag to us. Georeferencing describes the pixels as they are stored.
        orientation = _orientation(path) if dataset.driver == "GTiff" and not place else 1
        self._transposed = orientation in (5, 6, 7, 8)
        self._rows_reversed = orientation in (3, 4, 6, 7)
        self._columns_reversed = orientation in (2, 3, 7, 8)
        self._black = _black_of(dataset)
        height, width = dataset.shape[::-1] if self._transposed else dataset.shape
        flags = dataset.mask_flag_enums[0]
        self.header = Header(
            name,
            height,
            width,
            _bands_of(dataset),
            dataset.dtypes[0],
            FORMATS[dataset.driver],
            alpha=dataset.count > 1 and dataset.colorinterp[-1] == ColorInterp.alpha,
            masked=MaskFlags.all_valid not in flags and MaskFlags.alpha not in flags,
            no_data=dataset.nodata,
            place=place,
            colour_table=_colour_table(dataset, self._black),
            software=dataset.tags().get("TIFFTAG_SOFTWARE", ""),
        )

    def read(self, window: Window) -> Pixels:
        pixels = self._upright(self._dataset.read, window)
        if self._black:
            pixels[..., 0] = self._black - pixels[..., 0]
        return pixels

    def declared_missing(self, window: Window) -> NDArray[np.bool_] | None:
        if not self.header.masked:
            return None
        hits = self._upright(self._dataset.read_masks, window) == 0
        return without_data(hits, self.header.no_data, self.header.dtype)

    def _upright(self, read: Any, window: Window) -> Pixels:
        top, left, height, width = window
        if self._transposed:
            top, left, height, width = left, top, width, height
        if self._rows_reversed:
            top = self._dataset.height - top - height
        if self._columns_reversed:
            left = self._dataset.width - left - width
        with decoding(self.header.name):
            stored = np.moveaxis(np.asarray(read(window=Window(top, left, height, width).ranges)), 0, -1)
        stored = stored[:: -1 if self._rows_reversed else 1, :: -1 if self._columns_reversed else 1]
        return stored.swapaxes(0, 1) if self._transposed else stored


def _check(dataset: Any) -> None:
    PIXELS.check(dataset.height * dataset.width)
    SIDE.check(max(dataset.shape))
    BANDS.check(dataset.count)
    BLOCK_BYTES.check(prod(dataset.block_shapes[0]) * dataset.count * _ITEM_BYTES.get(dataset.dtypes[0], 8))
    if "complex" in dataset.dtypes[0]:
        raise ValueError("it holds complex numbers; save their magnitude instead")
    if 0 in dataset.scales or not np.isfinite([dataset.scales, dataset.offsets]).all():
        raise ValueError(f"it declares the scales {dataset.scales} and the offsets {dataset.offsets}")
    refuse_pages(_count_pages(dataset))


def _count_pages(dataset: Any) -> int:
    """A page of half the first one's width or less is a preview. ImageJ gives a vast stack one directory."""
    widths = re.findall(r"\((\d+)P x ", " ".join(dataset.tags(ns="SUBDATASETS").values()))
    stack = re.match(r"ImageJ=.*\simages=(\d+)", dataset.tags().get("TIFFTAG_IMAGEDESCRIPTION", ""), re.DOTALL)
    return max(sum(int(width) > (dataset.width + 1) // 2 for width in widths), int(stack[1]) if stack else 1)


def _bands_of(dataset: Any) -> tuple[Band, ...]:
    """GDAL shows any three bands of bytes as red, green and blue, so a name says more of a band's colour."""
    names = [(name or "").strip() for name in dataset.descriptions]
    colours = [name.lower() for name in names]
    if not set(colours) >= set(PRIMARIES):
        colours = [shown.name for shown in dataset.colorinterp]
    declared = zip(names, colours, dataset.units, dataset.scales, dataset.offsets, strict=True)
    return tuple(
        Band(name, colour if colour in PRIMARIES else "", unit or "", scale, offset)
        for name, colour, unit, scale, offset in declared
    )


def _black_of(dataset: Any) -> int:
    """The stored value of black, which is 0 unless the file says that white is."""
    if dataset.tags(ns="IMAGE_STRUCTURE").get("MINISWHITE") != "YES" or not dataset.dtypes[0].startswith("uint"):
        return 0
    bits = dataset.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 8 * np.dtype(dataset.dtypes[0]).itemsize)
    return (1 << int(bits)) - 1


def _colour_table(dataset: Any, black: int) -> dict[int, Colour]:
    if black:
        return dict(_BLACK_AND_WHITE) if black == 1 else {}
    if dataset.colorinterp[0].name != "palette" or dataset.dtypes[0] not in ("uint8", "uint16"):
        return {}
    with suppress(ValueError):  # it says that it has a table, and has none
        return {index: colour[:3] for index, colour in dataset.colormap(1).items()}
    return {}


def _orientation(path: Path) -> int:
    with path.open("rb") as file:
        start = file.read(16)
        if start.startswith(b"MM\0+"):  # a big-endian BigTIFF, whose directory Pillow misreads
            return 1
        directory = TiffImagePlugin.ImageFileDirectory_v2(start if start.startswith(b"II+") else start[:8])
        file.seek(directory.next)
        directory.load(file)
    return int(directory.get(ExifTags.Base.Orientation, 1))
