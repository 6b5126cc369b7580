"""PNG, JPEG and the like, through Pillow, which decodes them whole."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from shoal.data.images.bands import RGB, Band
from shoal.data.images.places import Place
from shoal.data.images.rasters import Colour, Header, Pixels, Raster, Window, decoding, refuse_pages
from shoal.limits import SIDE

PICTURE_FORMATS = ["PNG", "JPEG", "BMP", "WEBP", "GIF"]  # some of Pillow's others run outside programs

# Whole satellite scenes are ordinary input. Pillow still refuses what is past PICTURE_PIXELS.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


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
