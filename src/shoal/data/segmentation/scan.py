"""The two passes over one image and its mask: a look, and then the decoding into the cache."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, prod, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.data.cache import CacheWriter, Slot
from shoal.data.copies import packed
from shoal.data.samples import Indices
from shoal.data.segmentation.coding import IGNORED, Coding, Recoding
from shoal.data.segmentation.formats import open_raster
from shoal.data.segmentation.layout import Layout, Ranges, reduced_shape, resized
from shoal.data.segmentation.masks import Census, read_keys, take_census
from shoal.data.segmentation.pairs import Pair
from shoal.data.segmentation.rasters import Header, Raster, Window, same_crs
from shoal.data.segmentation.sources import brightness, signature_of, waves_of
from shoal.data.segmentation.surveys import Survey, survey_of
from shoal.data.segmentation.writing import is_unchanged_prediction
from shoal.errors import BadFile

BLOCKS_PER_SIDE = 5
SMALLEST_BLOCK = 16
GRID_TOLERANCE = 0.05  # pixels
RESAMPLED_AT_ONCE = 2**25  # values


@dataclass(frozen=True)
class Look:
    pair: Pair
    header: Header
    survey: Survey
    census: Census
    graded_alpha: bool  # a TIFF's "alpha" band with many values is data: GDAL labels any fourth band so
    is_prediction: bool  # whether the mask is Shoal's own, and nobody has corrected it


@dataclass(frozen=True)
class Item:
    """One sample: a whole image, or a block of a scene."""

    window: Window
    is_block: bool
    recoding: Recoding  # of its mask
    pixels: Slot
    labels: Slot
    digests: tuple[str, str]  # of the pixels and of the labels
    signature: str
    class_pixels: list[int]
    moments: list[list[float]]  # per band: count, sum, sum of squares, least, greatest

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Item:
        slots = {name: Slot(fields[name][0], tuple(fields[name][1]), fields[name][2]) for name in ("pixels", "labels")}
        recoding = {int(key): new for key, new in fields["recoding"].items()}
        return cls(**{**fields, **slots, "window": Window(*fields["window"]), "recoding": recoding})


def look_at(pair: Pair, keep_no_data: bool, nodata: float | None) -> Look:
    with open_raster(pair.image, pair.image_name) as image, open_raster(pair.mask, pair.mask_name) as mask:
        header = image.header
        _check_grids(header, mask.header)
        graded = False
        if header.alpha and header.format == "TIFF":
            middle = Window(header.height // 2, 0, min(64, header.height - header.height // 2), header.width)
            graded = len(np.unique(image.read(middle)[..., -1])) > 2
        census = take_census(mask, keep_no_data)
        return Look(pair, header, survey_of(image, nodata), census, graded, is_unchanged_prediction(mask))


@dataclass(frozen=True)
class Decoder:
    layout: Layout
    coding: Coding
    keep_no_data: bool
    writer: CacheWriter
    ranges: Ranges | None  # a model's, if a value far outside them is to be asked about

    def decode(self, pair: Pair, recoding: Recoding, in_blocks: bool) -> list[Item]:
        with (
            open_raster(pair.image, pair.image_name) as image,
            open_raster(pair.mask, pair.mask_name) as mask,
        ):
            self.layout.check(image, self.ranges)
            windows = _blocks(image.header.whole) if in_blocks else [image.header.whole]
            items = [self._item(image, mask, window, recoding) for window in windows]
        return [item for item in items if any(item.class_pixels)]

    def _item(self, image: Raster, mask: Raster, window: Window, recoding: Recoding) -> Item:
        reduction = self.layout.reduction(image.header)
        shape = reduced_shape(window, reduction)
        pixel_slot = self.writer.reserve((*shape, self.layout.bands), self.layout.stored_dtype(image))
        label_slot = self.writer.reserve(shape, "uint8")
        pixel_digest, label_digest = hashlib.sha256(), hashlib.sha256()
        counts = np.zeros(IGNORED + 1, dtype=np.int64)
        moments, waves = [], []
        for strip, top, small in self._strips(window, shape):
            pixels = resized(self.layout.read(image, strip), small)
            labels = self.coding.labels(read_keys(mask, strip, self.keep_no_data), recoding)
            if labels.shape != small:
                rows, columns = (
                    ((np.arange(n) + 0.5) * m / n).astype(int) for n, m in zip(small, labels.shape, strict=True)
                )
                labels = labels[rows][:, columns]
            bands = np.ascontiguousarray(pixels.reshape(-1, self.layout.bands).T, dtype=np.float32)
            pixel_digest.update(bands.data)
            waves.append(waves_of(brightness(bands).reshape(small), top, shape[0]))
            if pixels.dtype.kind == "f":
                labels[np.isnan(pixels[..., 0])] = IGNORED
                bands = bands[:, ~np.isnan(bands[0])]
            label_digest.update(labels.tobytes())
            counts += np.bincount(labels.ravel(), minlength=IGNORED + 1)
            moments.append(_moments(bands))
            self.writer.write(pixel_slot, top, pixels)
            self.writer.write(label_slot, top, labels)
        return Item(
            window,
            window != image.header.whole,
            recoding,
            pixel_slot,
            label_slot,
            (pixel_digest.hexdigest()[:32], label_digest.hexdigest()[:32]),
            packed(signature_of(np.sum(waves, axis=0))),
            counts[: len(self.coding.keys)].tolist(),
            pooled(np.array(moments)).tolist(),
        )

    def _strips(self, window: Window, shape: tuple[int, int]) -> Iterator[tuple[Window, int, tuple[int, int]]]:
        """Parts of the window, each with its first row and its shape once the whole is resampled to `shape`."""
        if shape == window[2:]:
            yield from ((strip, strip.top - window.top, strip[2:]) for strip in window.strips(self.layout.bands))
            return
        values = max(prod(shape), prod(window[2:])) * self.layout.bands
        count = 1 if self.layout.photo_sides else min(ceil(values / RESAMPLED_AT_ONCE), shape[0], window.height)
        for part in range(count):
            top, bottom = window.height * part // count, window.height * (part + 1) // count
            first, last = shape[0] * part // count, shape[0] * (part + 1) // count
            yield Window(window.top + top, window.left, bottom - top, window.width), first, (last - first, shape[1])


def pooled(moments: NDArray[Any]) -> NDArray[Any]:
    """(n, bands, 5) moments as (bands, 5)."""
    return np.column_stack([moments[..., :3].sum(axis=0), moments[..., 3].min(axis=0), moments[..., 4].max(axis=0)])


def band_statistics(items: Sequence[Item], samples: Indices) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each band's mean, and its standard deviation, or 1 if it is constant."""
    count, total, squares = pooled(np.array([items[index].moments for index in samples])).T[:3]
    deviation = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
    return total / count, np.where(deviation > 0, deviation, 1.0)


def _moments(bands: NDArray[Any]) -> NDArray[Any]:
    return np.column_stack(
        [
            np.full(len(bands), bands.shape[1]),
            bands.sum(axis=1, dtype=np.float64),
            np.einsum("bn,bn->b", bands, bands, dtype=np.float64),
            bands.min(axis=1, initial=np.inf),
            bands.max(axis=1, initial=-np.inf),
        ]
    )


def _blocks(scene: Window) -> list[Window]:
    side = max(SMALLEST_BLOCK, sqrt(scene.height * scene.width) / BLOCKS_PER_SIDE)
    rows, columns = (np.linspace(0, n, max(1, round(n / side)) + 1, dtype=int) for n in scene[2:])
    return [
        Window(top, left, bottom - top, right - left)
        for top, bottom in pairwise(rows.tolist())
        for left, right in pairwise(columns.tolist())
    ]


def _check_grids(image: Header, mask: Header) -> None:
    if (image.height, image.width) != (mask.height, mask.width):
        raise BadFile(
            f"{mask.name}: is {mask.width}x{mask.height}, but its image {image.name} is {image.width}x{image.height}"
        )
    if not (image.place and mask.place and "transform" in image.place and "transform" in mask.place):
        return
    crs = [header.place["crs"] for header in (image, mask) if header.place and header.place["crs"]]
    to_image = np.linalg.pinv(np.reshape(image.place["transform"], (3, 3))[:2, :2])
    gap = np.subtract(mask.place["transform"], image.place["transform"]).reshape(3, 3)[:2]
    corners = np.array([[0, image.width, 0], [0, 0, image.height], [1, 1, 1]])
    if (len(crs) == 2 and not same_crs(*crs)) or np.abs(to_image @ gap @ corners).max() > GRID_TOLERANCE:
        raise BadFile(f"{mask.name}: is on another map grid than {image.name}; reproject it onto the image's")
