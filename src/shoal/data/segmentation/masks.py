"""Reads a mask of any type as one whole-number key a pixel, and counts the keys."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from shoal.data.segmentation.rasters import Raster, Window
from shoal.errors import BadFile, ShoalError

Keys = NDArray[np.int64]

UNLABELLED = -1
TRANSPARENT = -2  # which the set of masks as a whole gives a meaning
COLOUR = 1 << 32  # a colour's key is this plus 0xRRGGBB; a grey's key is its level, like a plain value's


@dataclass
class Census:
    """For each key of one mask: its pixels, and those of them that lie inside a patch of that key."""

    keys: Keys
    pixels: Keys
    solid: Keys
    lossy: bool = False
    palette: dict[int, int] = field(default_factory=dict)  # key -> palette index, where the keys are its colours
    colour_table: dict[int, int] = field(default_factory=dict)  # key -> colour, where the keys are its indices
    no_data: int | None = None  # the declared value, if it could be a key


def read_keys(raster: Raster, window: Window, keep_no_data: bool = False) -> Keys:
    """Negative values, NaN and the file's no-data value are UNLABELLED."""
    header = raster.header
    values = raster.read(window)
    transparent = raster.declared_missing(window) if header.is_picture else None
    if header.alpha:  # soft edges fade to black
        transparent = values[..., -1] == 0
        values = (values[..., :-1] * (values[..., -1:] / max(1, values[..., -1].max()))).round()
    if values.shape[-1] not in (1, 3):
        raise BadFile(f"{header.name}: a mask needs one band or three colours, and this has {values.shape[-1]}")
    if values.dtype.kind == "f":
        values = np.nan_to_num(values, nan=UNLABELLED, posinf=UNLABELLED, neginf=UNLABELLED).clip(-1, COLOUR - 1)
    keys = values[..., 0].astype(np.int64)
    if values.shape[-1] == 3:
        green, blue = values[..., 1].astype(np.int64), values[..., 2].astype(np.int64)
        keys = np.where((keys == green) & (keys == blue), keys, COLOUR | keys << 16 | green << 8 | blue)
    elif values.dtype.kind == "f" and raster.holds_shares:
        keys = np.where(values[..., 0] < 0, UNLABELLED, (values[..., 0] * 255).round()).astype(np.int64)
    keys[keys < 0] = UNLABELLED
    if not keep_no_data and (missing := raster.declared_missing(window)) is not None:
        keys[missing] = UNLABELLED
    if transparent is not None:
        keys[transparent] = TRANSPARENT
    return keys


def take_census(raster: Raster, keep_no_data: bool) -> Census:
    parts = []
    for strip in raster.header.whole.strips():
        keys = read_keys(raster, strip, keep_no_data)
        corner = keys[:-1, :-1]
        solid = np.zeros(keys.shape, dtype=np.bool_)
        solid[:-1, :-1] = (corner == keys[1:, :-1]) & (corner == keys[:-1, 1:]) & (corner == keys[1:, 1:])
        starts, lengths = runs(keys)
        parts.append(Census(keys.ravel()[starts], lengths, np.add.reduceat(solid.ravel(), starts, dtype=np.int64)))
        parts = [combined(parts)]
    census = parts[0]
    census.lossy = raster.header.format == "JPEG"
    census.palette = {key_of_colour(*colour): index for index, colour in raster.palette().items()}
    table, no_data = raster.header.colour_table, raster.header.no_data
    census.colour_table = {key: key_of_colour(*table[key]) for key in census.keys.tolist() if key in table}
    census.no_data = int(no_data) if no_data is not None and 0 <= no_data < COLOUR else None
    return census


def recoded(keys: Keys, recoding: Mapping[int, int]) -> Keys:
    """Of a few distinct keys."""
    return np.array([recoding.get(key, key) for key in keys.tolist()], dtype=np.int64)


def combined(censuses: list[Census]) -> Census:
    keys, which = np.unique(np.concatenate([census.keys for census in censuses]), return_inverse=True)
    pixels = np.bincount(which, np.concatenate([census.pixels for census in censuses]))
    solid = np.bincount(which, np.concatenate([census.solid for census in censuses]))
    return Census(keys, pixels.astype(np.int64), solid.astype(np.int64), any(census.lossy for census in censuses))


def runs(keys: Keys) -> tuple[Keys, Keys]:
    """The starts and lengths of runs of one key. A mask has far fewer runs than pixels."""
    flat = keys.ravel()
    starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
    return starts, np.diff(starts, append=len(flat))


def key_of_colour(red: int, green: int, blue: int) -> int:
    return red if red == green == blue else COLOUR | red << 16 | green << 8 | blue


def colours_of(keys: Keys) -> Keys:
    """(n, 3)"""
    return np.where(keys[:, None] >= COLOUR, keys[:, None] >> np.array([16, 8, 0]) & 255, keys[:, None])


def key_name(key: int, coloured: bool) -> str:
    if key >= COLOUR or (coloured and key < 256):
        return "#{:02X}{:02X}{:02X}".format(*colours_of(np.array([key]))[0])
    return str(key)


def parse_key(text: str, option: str = "--ignore") -> int:
    """The key for "255", "#9b9b9b" or "155,155,155"."""
    try:
        if text.startswith("#"):
            return key_of_colour(*bytes.fromhex(text[1:]))
        return key_of_colour(*map(int, text.split(","))) if "," in text else max(UNLABELLED, int(text))
    except ValueError, TypeError:
        raise ShoalError(f"{option} {text!r} is not a mask value. Write it like 255 or '#9B9B9B'.") from None


def voc_colour(index: int) -> int:
    """PASCAL VOC's, which labelme uses: the index's bits are dealt out to the three colours, highest bit first."""
    channels = [sum((index >> (3 * turn + channel) & 1) << (7 - turn) for turn in range(3)) for channel in range(3)]
    return key_of_colour(*channels)
