"""Opens an image file by its content, with the one reader that it needs."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from stat import S_ISREG
from typing import Any

from PIL import Image

from shoal.data.images.gdal_rasters import GdalRaster
from shoal.data.images.pictures import PICTURE_FORMATS, Picture, format_of
from shoal.data.images.places import Place, place_of
from shoal.data.images.rasters import Raster, decoding

SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".jp2", ".bmp", ".webp", ".gif")
GDAL_CACHE_BYTES = 256 * 2**20  # its default is a twentieth of the machine's memory
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JP2_STARTS = (b"\0\0\0\x0cjP  \r\n\x87\n", b"\xff\x4f\xff\x51")
_DEEP_PNG_KINDS = (b"\x10\x02", b"\x10\x04", b"\x10\x06")  # 16 bits in several bands, which Pillow would cut to 8


@contextmanager
def open_raster(path: Path, name: str | None = None) -> Iterator[Raster]:
    name = name or str(path)
    with ExitStack() as stack:
        with decoding(name):
            if driver := _driver_for(_start_of(path)):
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
