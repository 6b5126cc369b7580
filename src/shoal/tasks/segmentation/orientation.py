"""Tells from the training images whether they have a top, as street photos do, or also a left, as chest X-rays do."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.data.cache import MappedFile
from shoal.data.images.scan import Item

LOOKED_AT = 200  # images
GRID = 64  # pixels a side that are looked at
SURE = 4.0  # standard errors
TOP_HEAVY = 0.25  # a lean of 1 is a class, or all the light, wholly in one half of every image
ONE_SIDED = 0.8  # traffic keeps to a side too, and still gains from mirroring


def harmless_flips(cache: MappedFile, items: Sequence[Item]) -> str:
    """A value of the setting `flips`. Blocks of a scene are no views, and lie where they were cut."""
    views = [item for item in items if not item.is_block]
    leans = np.array([_leans(cache, item) for item in views[:: 1 + len(views) // LOOKED_AT]])
    if len(leans) and _is_steady(leans[:, 1], ONE_SIDED):
        return "none"
    return "horizontal" if len(leans) and _is_steady(leans[:, 0], TOP_HEAVY) else "all"


def _leans(cache: MappedFile, item: Item) -> NDArray[np.float64]:
    """(2, classes + bands): how far each lies up, and to the left, from -1 to 1; NaN for a class that is not there."""
    grid = np.ix_(*(np.linspace(0, size - 1, GRID).round().astype(int) for size in item.labels.shape))
    pixels = np.nan_to_num(cache[item.pixels][grid])
    classes = cache[item.labels][grid][..., None] == np.arange(len(item.class_pixels))
    marks = np.concatenate([classes, pixels > pixels.mean(axis=(0, 1))], axis=-1)
    sides = np.repeat([1.0, -1.0], GRID // 2)
    leans = np.array([sides @ marks.sum(axis=1), sides @ marks.sum(axis=0)])
    counts = marks.sum(axis=(0, 1))
    return np.asarray(leans / np.where(counts > 0, counts, np.nan))


def _is_steady(leans: NDArray[Any], least: float) -> bool:
    for column in leans.T:
        known = column[~np.isnan(column)]
        if len(known) >= 8 and abs(known.mean()) > max(least, SURE * known.std(ddof=1) / np.sqrt(len(known))):
            return True
    return False
