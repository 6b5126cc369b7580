"""The two passes over one image and its mask: a look, and then the decoding into the cache."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, prod, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal.data.cache import CacheWriter, Slot
from shoal.data.copies import packed
from shoal.data.samples import Indices
from shoal.data.segmentation.coding import IGNORED, Coding, Recoding
from shoal.data.segmentation.drawings import Burned
from shoal.data.segmentation.layout import Layout, Ranges, reduced_shape, resized
from shoal.data.segmentation.masks import Census, read_keys, take_census
from shoal.data.segmentation.pair import Pair
from shoal.data.segmentation.provenance import brightness, signature_of, waves_of
from shoal.data.segmentation.rasters import Header, Raster, Window, on_one_grid
from shoal.data.segmentation.surveys import Survey, survey_of
from shoal.data.segmentation.writing import is_unchanged_prediction
from shoal.errors import BadFile

BLOCKS_PER_SIDE = 5
SMALLEST_BLOCK = 16
FEWEST_BLOCKS = 18
RESAMPLED_AT_ONCE = 2**25  # values


class Glance(NamedTuple):
    """At one source of a scene."""

    header: Header
    survey: Survey
    graded_alpha: bool  # a TIFF's "alpha" band with many values is data: GDAL labels any fourth band so


@dataclass(frozen=True)
class Look:
    pair: Pair
    sources: Mapping[str, Glance]
    census: Census
    is_prediction: bool  # whether the mask is Shoal's own, and nobody has corrected it
    is_blank: bool  # whether its labels are polygons, of which none lies on it

    @property
    def header(self) -> Header:
        return next(iter(self.sources.values())).header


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
    with pair.scene.opened() as image, pair.opened_mask(image.header) as mask:
        _check_grids(image.header, mask.header)
        rasters = dict(zip(pair.scene.files, [image, *image.others.values()], strict=True))
        sources = {name: Glance(one.header, survey_of(one, nodata), _is_graded(one)) for name, one in rasters.items()}
        is_blank = isinstance(mask, Burned) and not mask.has_polygons
        return Look(pair, sources, take_census(mask, keep_no_data), is_unchanged_prediction(mask), is_blank)


def _is_graded(image: Raster) -> bool:
    header = image.header
    middle = Window(header.height // 2, 0, min(64, header.height - header.height // 2), header.width)
    return header.alpha and header.format == "TIFF" and len(np.unique(image.read(middle)[..., -1])) > 2


@dataclass(frozen=True)
class Decoder:
    layout: Layout
    coding: Coding
    keep_no_data: bool
    writer: CacheWriter
    ranges: Ranges | None  # a model's, if a value far outside them is to be asked about

    def decode(self, pair: Pair, recoding: Recoding, in_blocks: bool) -> list[Item]:
        with pair.scene.opened() as image, pair.opened_mask(image.header) as mask:
            self.layout.check(image, self.ranges)
            windows = self._blocks(mask, recoding) if in_blocks else [image.header.whole]
            items = [self._item(image, mask, window, recoding) for window in windows]
        return [item for item in items if any(item.class_pixels)]

    def _blocks(self, mask: Raster, recoding: Recoding) -> list[Window]:
        """The largest of which about 25 hold labels, however small or scattered the labelled part is."""
        whole, bits = mask.header.whole, []
        for strip in whole.strips():
            is_known = self.coding.labels(read_keys(mask, strip, self.keep_no_data), recoding) != IGNORED
            bits.append(np.packbits(is_known, axis=1))
        known = np.concatenate(bits)  # eight columns to a byte
        rows, columns = np.flatnonzero(known.any(axis=1)), np.flatnonzero(np.unpackbits(np.bitwise_or.reduce(known)))
        if len(rows) == 0:
            return []
        part = Window(*map(int, (rows[0], columns[0], np.ptp(rows) + 1, np.ptp(columns) + 1)))
        side = sqrt(part.height * part.width) / BLOCKS_PER_SIDE
        while True:
            blocks = [
                block
                for block in _cut(part, max(SMALLEST_BLOCK, side))
                if known[block.slices[0], block.left // 8 : ceil((block.left + block.width) / 8)].any()
            ]
            if len(blocks) >= FEWEST_BLOCKS or side <= SMALLEST_BLOCK:
                return blocks
            side /= sqrt(2)

    def _item(self, image: Raster, mask: Raster, window: Window, recoding: Recoding) -> Item:
        reduction = self.layout.reduction(image.header)
        shape = reduced_shape(window, reduction)
        pixel_slot = self.writer.reserve((*shape, len(self.layout.all_bands)), self.layout.stored_dtype(image))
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
            bands = np.ascontiguousarray(pixels.reshape(-1, len(self.layout.all_bands)).T, dtype=np.float32)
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
            yield from (
                (strip, strip.top - window.top, strip[2:]) for strip in window.strips(len(self.layout.all_bands))
            )
            return
        values = max(prod(shape), prod(window[2:])) * len(self.layout.all_bands)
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


def _cut(scene: Window, side: float) -> list[Window]:
    rows, columns = (np.linspace(0, n, max(1, round(n / side)) + 1, dtype=int) for n in scene[2:])
    return [
        Window(scene.top + top, scene.left + left, bottom - top, right - left)
        for top, bottom in pairwise(rows.tolist())
        for left, right in pairwise(columns.tolist())
    ]


def _check_grids(image: Header, mask: Header) -> None:
    if (image.height, image.width) != (mask.height, mask.width):
        raise BadFile(
            f"{mask.name}: is {mask.width}x{mask.height}, but its image {image.name} is {image.width}x{image.height}"
        )
    if not on_one_grid(image, mask):
        raise BadFile(f"{mask.name}: is on another map grid than {image.name}; reproject it onto the image's")
