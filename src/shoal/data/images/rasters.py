"""Opens an image file by its content, and reads it by window, as a viewer would show it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from math import prod
from pathlib import Path
from stat import S_ISREG
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from shoal.errors import BadFile, ShoalError
from shoal.limits import BANDS, BLOCK_BYTES, PICTURE_PIXELS, PIXELS, SIDE

SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".bmp", ".webp", ".gif")
PICTURE_FORMATS = ["PNG", "JPEG", "BMP", "WEBP", "GIF"]  # some of Pillow's others run outside programs
STRIP_PIXELS = 2**21
GDAL_CACHE_BYTES = 256 * 2**20  # its default is a twentieth of the machine's memory
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ITEM_BYTES = {"uint8": 1, "int8": 1, "uint16": 2, "int16": 2, "uint32": 4, "int32": 4, "float32": 4}

# Whole satellite scenes and plain TIFFs are ordinary input. Pillow still refuses what is past PICTURE_PIXELS.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", message="Dataset has no geotransform|The given matrix is equal to Affine")

Pixels = NDArray[Any]  # (height, width, bands)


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
    bands: int
    dtype: str
    format: str
    alpha: bool = False  # whether the file says that its last band is transparency
    masked: bool = False  # whether it declares a no-data value or a validity mask
    place: dict[str, Any] | None = None  # georeferencing, as the arguments that rasterio writes it with
    software: str = ""  # that wrote it

    @property
    def whole(self) -> Window:
        return Window(0, 0, self.height, self.width)


class Raster:
    """An image in memory. The readers of files have the same interface."""

    def __init__(self, pixels: Pixels) -> None:
        self._pixels = pixels
        height, width, bands = pixels.shape
        self.header = Header("the array", height, width, bands, pixels.dtype.name, "array", alpha=bands in (2, 4))

    def read(self, window: Window) -> Pixels:
        return self._pixels[window.slices]

    def declared_missing(self, window: Window) -> NDArray[np.bool_] | None:
        """Where the file says that there is no data."""
        return None

    def palette(self) -> dict[int, tuple[int, ...]]:
        """The colour of each palette index in use, if the file has a palette."""
        return {}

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


class _Picture(Raster):
    """PNG, JPEG and the like, through Pillow, which decodes them whole."""

    def __init__(self, image: Image.Image, name: str) -> None:
        SIDE.check(max(image.size))
        self._image = image
        kept = image.mode in ("L", "LA", "RGB", "RGBA", "I;16", "I", "F")
        self._mode = image.mode if kept else "L" if image.mode == "1" else "RGB"
        # A PNG's own getexif decodes the whole picture, to look for a tag behind the pixels.
        turned = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
        width, height = image.size[::-1] if turned else image.size
        dtype = {"I;16": "uint16", "I": "int32", "F": "float32"}.get(self._mode, "uint8")
        file_format = "JPEG" if image.format == "MPO" else str(image.format)
        bands = Image.getmodebands(self._mode)
        alpha, software = self._mode.endswith("A"), str(image.info.get("Software", ""))
        self.header = Header(name, height, width, bands, dtype, file_format, alpha=alpha, software=software)

    @cached_property
    def _pixels(self) -> Pixels:  # type: ignore[override]
        with _decoding(self.header.name):
            image = self._image
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode == "P":
                image.info.pop("transparency", None)
                if len(self.palette()) > 1 and len(set(self.palette().values())) == 1:
                    image.putpalette(bytes(np.arange(256, dtype=np.uint8).repeat(3)))  # indices with no colours
            pixels = np.asarray(image if image.mode == self._mode else image.convert(self._mode))
            if pixels.shape[:2] != (self.header.height, self.header.width):
                raise ValueError("its rotation tag comes after its pixels; save it again")
            return pixels.reshape(self.header.height, self.header.width, -1)

    def palette(self) -> dict[int, tuple[int, ...]]:
        if self._image.mode != "P":
            return {}
        colours = (self._image.getpalette() or []) + [0] * 768
        used = np.flatnonzero(self._image.histogram()).tolist()
        return {index: tuple(colours[3 * index : 3 * index + 3]) for index in used}


class _Dataset(Raster):
    """TIFF, GeoTIFF and 16-bit colour PNG, through rasterio, which reads just the window."""

    def __init__(self, dataset: Any, name: str) -> None:
        from rasterio.enums import ColorInterp, MaskFlags

        self._dataset = dataset
        for limit, count in (
            (PIXELS, dataset.height * dataset.width),
            (SIDE, max(dataset.shape)),
            (BANDS, dataset.count),
            (BLOCK_BYTES, prod(dataset.block_shapes[0]) * dataset.count * _ITEM_BYTES.get(dataset.dtypes[0], 8)),
        ):
            limit.check(count)
        if "complex" in dataset.dtypes[0]:
            raise ValueError("it holds complex numbers; save their magnitude instead")
        place = None
        if dataset.crs or not dataset.transform.is_identity:
            place = {"crs": dataset.crs, "transform": dataset.transform}
        elif dataset.gcps[0]:
            place = {"crs": dataset.gcps[1], "gcps": dataset.gcps[0]}
        flags = dataset.mask_flag_enums[0]
        self.header = Header(
            name,
            dataset.height,
            dataset.width,
            dataset.count,
            dataset.dtypes[0],
            "TIFF" if dataset.driver == "GTiff" else "PNG",
            alpha=dataset.count > 1 and dataset.colorinterp[-1] == ColorInterp.alpha,
            masked=MaskFlags.all_valid not in flags and MaskFlags.alpha not in flags,
            place=place,
            software=dataset.tags().get("TIFFTAG_SOFTWARE", ""),
        )

    def read(self, window: Window) -> Pixels:
        with _decoding(self.header.name):
            return np.moveaxis(np.asarray(self._dataset.read(window=window.ranges)), 0, -1)

    def declared_missing(self, window: Window) -> NDArray[np.bool_] | None:
        if not self.header.masked:
            return None
        with _decoding(self.header.name):
            missing = self._dataset.read_masks(window=window.ranges) == 0
        # A band of a real pixel may well be 0 or 255, so such a value counts only when all bands have it.
        ordinary = self._dataset.nodata == 0 or self.header.dtype == "uint8"
        return np.asarray(missing.all(axis=0) if ordinary else missing.any(axis=0))


@contextmanager
def open_raster(path: Path, name: str | None = None) -> Iterator[Raster]:
    name = name or str(path)
    with _decoding(name):
        start = _start_of(path)
    is_tiff = start.startswith(_TIFF_STARTS)
    is_deep_png = start[:4] == b"\x89PNG" and start[24:26] in (b"\x10\x02", b"\x10\x04", b"\x10\x06")
    if is_tiff or is_deep_png:  # Pillow would cut the second to 8 bits
        import rasterio

        with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES, GDAL_DISABLE_READDIR_ON_OPEN=True):
            with _decoding(name):
                _check_sidecars(path)
                handle = rasterio.open(path.absolute(), driver="GTiff" if is_tiff else "PNG")
                raster: Raster = _Dataset(handle, name)
            with handle:
                yield raster
    else:
        with _decoding(name):
            handle = Image.open(path, formats=PICTURE_FORMATS)
            raster = _Picture(handle, name)
        with handle:
            yield raster


def _start_of(path: Path) -> bytes:
    if not S_ISREG(path.stat().st_mode):
        raise ValueError("it is a folder or a device")
    with path.open("rb") as file:
        return file.read(26)


def _check_sidecars(path: Path) -> None:
    """GDAL opens these with any driver, so a virtual raster among them could name a remote source."""
    for sidecar in (Path(f"{path}.{suffix}") for suffix in ("msk", "MSK", "ovr", "OVR")):
        if sidecar.exists() and not _start_of(sidecar).startswith(_TIFF_STARTS):
            raise ValueError(f"{sidecar.name} beside it is no TIFF; delete that")


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise BadFile(f"{name}: no such file") from None
    except ShoalError as error:
        raise BadFile(f"{name}: {error}") from None
    except Image.DecompressionBombError:
        raise BadFile(f"{name}: has over {PICTURE_PIXELS.most:,} pixels; {PICTURE_PIXELS.advice}") from None
    except UnidentifiedImageError:
        raise BadFile(f"{name}: not a PNG, JPEG, TIFF, BMP or WebP image") from None
    except Exception as error:  # decoders raise many kinds
        raise BadFile(f"{name}: can't be decoded ({error.__cause__ or error})") from None
