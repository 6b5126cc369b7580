"""Writes class numbers as a mask in the user's own coding: a PNG, or a Cloud Optimized GeoTIFF for a map."""

import hashlib
from collections.abc import Iterable
from colorsys import hsv_to_rgb
from contextlib import ExitStack, suppress
from itertools import chain, count
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from shoal.data.segmentation.coding import IGNORED, Coding, Labels
from shoal.data.segmentation.formats import open_raster
from shoal.data.segmentation.masks import COLOUR, colours_of, key_name, key_of_colour
from shoal.data.segmentation.rasters import Header, Raster, Window
from shoal.errors import BadFile, ShoalError
from shoal.files import replacing, write_bytes

SIGNATURE = "Shoal prediction"
PALE = (240, 237, 228)
DISTINCT = "0a78e6 f58231 3cb44b 911eb4 42d4f4 9a6324 bfef45 000075 fabed4 469990 800000 dcbeff 808000 aaffc3"


def suffix_for(header: Header) -> str:
    return ".tif" if header.place else ".png"


def no_data_key(coding: Coding) -> int:
    """What a pixel with no data becomes: the user's own value for that if there is one, or an unused one."""
    spare = [key_of_colour(255, 0, 255), key_of_colour(0, 255, 255)] if coding.coloured else []
    usable = [key for key in coding.ignored if 0 <= key < 256 or (coding.coloured and key >= COLOUR)]
    return next(key for key in [*usable, *spare, 255, 128, *range(255)] if key not in coding.keys)


def value_table(coding: Coding) -> NDArray[Any]:
    """Indexed by class numbers, it gives the mask's values, or its colours."""
    keys = np.full(IGNORED + 1, no_data_key(coding))
    keys[: len(coding.keys)] = coding.keys
    return colours_of(keys).astype(np.uint8) if coding.coloured else keys.astype(np.min_scalar_type(keys.max()))


def is_prediction(path: Path) -> bool:
    """Whether Shoal wrote this file, and its pixels are still those that it wrote."""
    try:
        with open_raster(path) as raster:
            return is_unchanged_prediction(raster)
    except BadFile:
        return False


def is_unchanged_prediction(raster: Raster) -> bool:
    """A GIS keeps a file's tags when its pixels are corrected, so the tag holds their digest."""
    if not raster.header.software.startswith(SIGNATURE):
        return False
    digest = hashlib.sha256()
    for strip in raster.header.whole.strips():
        digest.update(raster.read(strip).tobytes())
    return raster.header.software == _signature(digest.hexdigest())


def write_mask(path: Path, strips: Iterable[tuple[Window, Labels]], header: Header, coding: Coding) -> None:
    """It is read back before it takes an older one's place: GDAL does not report a disk that fills as it closes."""
    with replacing(path) as partial:
        (_write_geotiff if header.place else _write_png)(partial, strips, header, coding)
        if not is_prediction(partial):
            raise ShoalError(f"{path} could not be written whole, and is as it was. Is the disk full?")
        if path.exists() and not is_prediction(path):
            raise ShoalError(f"{path} was saved by someone else while its mask was predicted, and is kept.")
        Path(f"{path}.ovr").unlink(missing_ok=True)  # a GIS's overviews of the mask that is replaced
    if header.place and coding.class_names and value_table(coding).dtype == np.uint8 and not coding.coloured:
        _write_names(path, coding)


def class_colours(coding: Coding) -> list[tuple[int, ...]]:
    """The masks' own; or else ones that are easy to tell apart, with a pale one for the value 0."""
    if coding.coloured or coding.colours:
        return list(map(tuple, colours_of(np.array(coding.colours or coding.keys)).tolist()))
    hues = (hsv_to_rgb(0.618 * turn % 1, 0.9 - 0.2 * (turn % 3), 0.95 - 0.3 * (turn % 2)) for turn in count())
    colours = chain(map(bytes.fromhex, DISTINCT.split()), ([round(255 * part) for part in hue] for hue in hues))
    return [tuple(next(colours)) if key else PALE for key in coding.keys]


def new_geotiff(path: Path, header: Header, bands: int, dtype: Any, no_data: float | None) -> Any:
    """On the header's grid, open for writing."""
    import rasterio

    shape = {"height": header.height, "width": header.width, "count": bands, "dtype": dtype, "nodata": no_data}
    storage = {"compress": "deflate", "zlevel": 1, "tiled": True, "bigtiff": "if_safer", "num_threads": "all_cpus"}
    return rasterio.open(path.absolute(), "w", driver="GTiff", **shape, **storage, **(header.place or {}))


def overview_factors(header: Header, first: int) -> list[int]:
    return [2**power for power in range(20) if first <= 2**power < max(header.height, header.width) / 256]


def _write_names(path: Path, coding: Coding) -> None:
    """A TIFF has no place for them. GDAL, and so QGIS, looks in this file."""
    dataset, names = ElementTree.Element("PAMDataset"), dict(zip(coding.keys, coding.names, strict=True))
    categories = ElementTree.SubElement(ElementTree.SubElement(dataset, "PAMRasterBand", band="1"), "CategoryNames")
    for value in range(max(names) + 1):
        ElementTree.SubElement(categories, "Category").text = names.get(value, "")
    write_bytes(Path(f"{path}.aux.xml"), ElementTree.tostring(dataset, "utf-8"), durable=False)


def _signature(digest: str) -> str:
    return f"{SIGNATURE} {digest[:32]}"


def _palette_of(coding: Coding) -> dict[int, list[int]]:
    """Each class's index and colour, if the masks had a palette. A PNG's is read by colour, so those must differ."""
    if coding.palette:
        return dict(zip(coding.palette, colours_of(np.array(coding.keys)).tolist(), strict=True))
    return _colour_table(coding) if len(set(coding.colours)) == len(coding.keys) and max(coding.keys) < 256 else {}


def _spare_index(coding: Coding) -> int:
    return max(set(range(256)) - set(coding.palette)) if coding.palette else no_data_key(coding)


def _as_colours(coding: Coding) -> Coding:
    return Coding(coding.colours) if coding.colours else coding


def _colour_table(coding: Coding) -> dict[int, list[int]]:
    return dict(zip(coding.keys, colours_of(np.array(coding.colours)).tolist(), strict=True))


def _write_png(path: Path, strips: Iterable[tuple[Window, Labels]], header: Header, coding: Coding) -> None:
    labels = np.concatenate([strip for _, strip in strips])
    table = value_table(coding)
    palette = _palette_of(coding)
    if palette:
        indices = np.full(IGNORED + 1, _spare_index(coding), dtype=np.uint8)
        indices[: len(palette)] = list(palette)
        colours = np.zeros((256, 3), dtype=np.uint8)
        colours[indices[IGNORED]] = colours_of(np.array([no_data_key(_as_colours(coding))]))
        colours[list(palette)] = list(palette.values())
        image = Image.fromarray(indices[labels])
        image.putpalette(colours.tobytes())
        hole: int | tuple[int, ...] = indices[IGNORED].tolist()
    else:
        image = Image.fromarray(table[labels])
        hole = tuple(table[IGNORED].tolist()) if coding.coloured else table[IGNORED].tolist()
    shown = image.convert("RGB") if palette else image
    text = PngImagePlugin.PngInfo()
    text.add_text("Software", _signature(hashlib.sha256(shown.tobytes()).hexdigest()))
    transparency = {"transparency": hole} if (labels == IGNORED).any() else {}
    image.save(path, "PNG", pnginfo=text, compress_level=3, **transparency)


def _write_geotiff(path: Path, strips: Iterable[tuple[Window, Labels]], header: Header, coding: Coding) -> None:
    import rasterio.shutil

    table = value_table(coding).reshape(IGNORED + 1, -1)
    no_data = None if coding.coloured else int(table[IGNORED, 0])  # one value can't name a colour
    digest, plain = hashlib.sha256(), path.with_name(f"{path.name}.strips")
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True, GDAL_PAM_ENABLED=False), ExitStack() as stack:
        stack.callback(plain.unlink, missing_ok=True)
        with new_geotiff(plain, header, table.shape[1], table.dtype, no_data) as dataset:
            if table.dtype == np.uint8 and not coding.coloured:
                dataset.write_colormap(1, dict(zip(coding.keys, class_colours(coding), strict=True)))
            for window, labels in strips:
                values = table[labels]
                digest.update(values.data)
                dataset.write(np.moveaxis(values, -1, 0), window=window.ranges)
                if coding.coloured:
                    dataset.write_mask(labels != IGNORED, window=rasterio.windows.Window.from_slices(*window.ranges))
            names = {
                f"CLASS_{key_name(key, coding.coloured)}": name
                for key, name in zip(coding.keys, coding.class_names, strict=False)
            }
            dataset.update_tags(TIFFTAG_SOFTWARE=_signature(digest.hexdigest()), **names)
        options = {"compress": "deflate", "level": 3, "resampling": "nearest", "num_threads": "all_cpus"}
        with suppress(Exception):  # GDAL's error classes are private, and the caller reads the file back
            rasterio.shutil.copy(plain.absolute(), path.absolute(), driver="COG", bigtiff="if_safer", **options)
