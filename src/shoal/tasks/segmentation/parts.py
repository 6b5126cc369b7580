"""Cuts the cached images into parts that a network can take whole, and picks those that are validated on."""

from collections.abc import Sequence
from itertools import pairwise
from math import ceil
from typing import NamedTuple

import numpy as np

from shoal.data.cache import MappedFile
from shoal.data.samples import Indices
from shoal.data.segmentation.coding import IGNORED
from shoal.data.segmentation.rasters import Window
from shoal.data.segmentation.scan import Item


class Part(NamedTuple):
    item: int
    window: Window

    @property
    def pixels(self) -> int:
        return self.window.height * self.window.width


class Cutting(NamedTuple):
    side: int = 1024  # of a part, at most
    unit: int = 1  # of which the cuts are multiples
    validated: int = 2**24  # pixels, past which validation looks at evenly spaced parts

    def parts(self, cache: MappedFile, items: Sequence[Item], samples: Indices) -> list[Part]:
        """Those with a labelled pixel."""
        parts = []
        for index in samples.tolist():
            rows, columns = map(self._cuts, items[index].labels.shape)
            windows = [
                Window(top, left, bottom - top, right - left)
                for top, bottom in pairwise(rows)
                for left, right in pairwise(columns)
            ]
            labels = cache[items[index].labels]
            parts += [Part(index, one) for one in windows if len(windows) == 1 or labels[one.slices].min() < IGNORED]
        return parts

    def validation(self, cache: MappedFile, items: Sequence[Item], samples: Indices) -> list[Part]:
        parts = self.parts(cache, items, samples)
        count = ceil(len(parts) * min(1.0, self.validated / max(1, sum(part.pixels for part in parts))))
        return [parts[index] for index in np.linspace(0, len(parts) - 1, count).round().astype(int)]

    def _cuts(self, extent: int) -> list[int]:
        count, units = ceil(extent / self.side), ceil(extent / self.unit)
        return [min(extent, units * cut // count * self.unit) for cut in range(count + 1)]
