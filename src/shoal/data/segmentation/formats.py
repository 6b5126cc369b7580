"""Opens an image file by its content: pictures through Pillow, and what can be read by window through rasterio."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from math import prod
from pathlib import Path
from stat import S_ISREG
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin

from shoal.data.segmentation.rasters import (
    PRIMARIES,
    RGB,
    Band,
    Colour,
    Header,
    Pixels,
    Place,
    Raster,
    Window,
    decoding,
    place_of,
    refuse_pages,
    without_data,
)
from shoal.limits import BANDS, BLOCK_BYTES, PIXELS, SIDE

SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".jp2", ".bmp", ".webp", ".gif")
GDAL_CACHE_BYTES = 256 * 2**20  # its default is a twentieth of the machine's memory
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JP2_STARTS = (b"\0\0\0\x0cjP  \r\n\x87\n", b"\xff\x4f\xff\x51")
_DEEP_PNG_KINDS = (b"\x10\x02", b"\x10\x04", b"\x10\x06")  # 16 bits in several bands, which Pillow would cut to 8
PICTURE_FORMATS = ["PNG", "JPEG", "BMP", "WEBP", "GIF"]  # some of Pillow's others run outside programs

# Whole satellite scenes are ordinary input. Pillow still refuses what is past PICTURE_PIXELS.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
FORMATS = {"GTiff": "TIFF", "JP2OpenJPEG": "JP2", "PNG": "PNG"}  # by GDAL's driver
_ITEM_BYTES = {"uint8": 1, "int8": 1, "uint16": 2, "int16": 2, "uint32": 4, "int32": 4, "float32": 4}
_BLACK_AND_WHITE = {0: (0, 0, 0), 1: (255, 255, 255)}

warnings.filterwarnings("ignore", message="Dataset has no geotransform|The given matrix is equal to Affine")


@contextmanager
def open_raster(path: Path, name: str | None = None) -> Iterator[Raster]:
    name = name or str(path)
    with ExitStack() as stack:
        with decoding(name):
            if driver := _driver_for(start_of(path)):
                raster: Raster = GdalRaster(stack.enter_context(_gdal_dataset(path, driver)), path, name)
            else:
                image = stack.enter_context(Image.open(path, formats=PICTURE_FORMATS))
                raster = Picture(image, name, _place_beside(path, format_of(image)))
        yield raster


def _driver_for(start: bytes) -> str | None:
    if start.startswith(_TIFF_STARTS):
        return "GTiff"
    if start.startswith(_JP2_STARTS):
        return "JP2OpenJPEG"
    return "PNG" if start.startswith(b"\x89PNG") and start[24:26] in _DEEP_PNG_KINDS else None


@contextmanager
def _gdal_dataset(path: Path, driver: str) -> Iterator[Any]:
    import rasterio

    _check_sidecars(path)
    with (
        rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES, GDAL_DISABLE_READDIR_ON_OPEN=True),
        rasterio.open(path.absolute(), driver=driver) as dataset,
    ):
        yield dataset


def _place_beside(path: Path, driver: str) -> Place | None:
    """From a picture's world file or .aux.xml. GDAL is asked only if there is one, since it is slow to start."""
    stem, suffix = str(path).removesuffix(path.suffix), path.suffix[1:].lower()
    worlds = [f"{suffix[:1]}{suffix[-1:]}w", f"{suffix}w", "wld"]
    sidecars = [f"{path}.aux.xml", *(f"{stem}.{case}" for world in worlds for case in (world, world.upper()))]
    if not any(map(os.path.isfile, sidecars)):
        return None
    with _gdal_dataset(path, driver) as dataset:
        return place_of(dataset, path)


def start_of(path: Path) -> bytes:
    if not S_ISREG(path.stat().st_mode):
        raise ValueError("it is a folder or a device")
    with path.open("rb") as file:
        return file.read(26)


def _check_sidecars(path: Path) -> None:
    """GDAL opens these with any driver, so a virtual raster among them could name a remote source."""
    for sidecar in (Path(f"{path}.{suffix}") for suffix in ("msk", "MSK", "ovr", "OVR")):
        if sidecar.exists() and not start_of(sidecar).startswith(_TIFF_STARTS):
            raise ValueError(f"{sidecar.name} beside it is no TIFF; delete that")


def format_of(image: Image.Image) -> str:
    """A camera's JPEG with a second picture inside is an MPO to Pillow."""
    return "JPEG" if image.format == "MPO" else str(image.format)


def _take_transparency(image: Image.Image) -> Any:
    """The colour or the palette indices that are fully transparent, if any. Pillow then converts without them."""
    clear = image.info.pop("transparency", None)
    if image.mode == "P" and image.palette and image.palette.mode == "RGBA":  # where newer Pillows keep opacities
        clear = bytes(image.palette.palette)[3::4]
    if isinstance(clear, bytes):
        return [index for index, opacity in enumerate(clear) if not opacity] or None
    return clear


class Picture(Raster):
    def __init__(self, image: Image.Image, name: str, place: Place | None) -> None:
        SIDE.check(max(image.size))
        if image.format != "MPO":
            refuse_pages(getattr(image, "n_frames", 1))
        self._image = image
        self._transparency = _take_transparency(image)
        kept = image.mode in ("L", "LA", "RGB", "RGBA", "I;16", "I", "F")
        self._mode = image.mode if kept else "L" if image.mode == "1" else "RGB"
        # A PNG's own getexif decodes the whole picture, to look for a tag behind the pixels.
        turned = not place and Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
        width, height = image.size[::-1] if turned else image.size
        alpha = self._mode.endswith("A")
        bands = RGB if self._mode.startswith("RGB") else (Band(),)
        self.header = Header(
            name,
            height,
            width,
            (*bands, Band()) if alpha else bands,
            {"I;16": "uint16", "I": "int32", "F": "float32"}.get(self._mode, "uint8"),
            format_of(image),
            alpha=alpha,
            masked=self._transparency is not None,
            place=place,
            software=str(image.info.get("Software", "")),
        )

    @cached_property
    def _pixels(self) -> Pixels:  # type: ignore[override]
        with decoding(self.header.name):
            image = self._image
            if not self.header.place:  # a world file describes the pixels as they are stored
                ImageOps.exif_transpose(image, in_place=True)
            if len(self.palette()) > 1 and len(set(self.palette().values())) == 1:
                image.putpalette(bytes(np.arange(256, dtype=np.uint8).repeat(3)))  # indices with no colours
            pixels = np.asarray(image if image.mode == self._mode else image.convert(self._mode))
            if pixels.shape[:2] != (self.header.height, self.header.width):
                raise ValueError("its rotation tag comes after its pixels; save it again")
            return pixels.reshape(self.header.height, self.header.width, -1)

    @cached_property
    def _transparent(self) -> NDArray[np.bool_]:
        pixels = self._pixels  # which turns the image upright
        if self._image.mode == "P":
            return np.isin(np.asarray(self._image), self._transparency)
        return np.asarray((pixels == self._transparency).all(axis=-1))

    def declared_missing(self, window: Window) -> NDArray[np.bool_] | None:
        return self._transparent[window.slices] if self.header.masked else None

    def palette(self) -> dict[int, Colour]:
        if self._image.mode != "P":
            return {}
        colours = (self._image.getpalette() or []) + [0] * 768
        used = np.flatnonzero(self._image.histogram()).tolist()
        return {index: tuple(colours[3 * index : 3 * index + 3]) for index in used}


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
