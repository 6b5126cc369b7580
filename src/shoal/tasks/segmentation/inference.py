"""Runs a network over images: a large one in strips, and small ones in batches, a batch to a core."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal.data.segmentation.layout import Layout, Ranges
from shoal.data.segmentation.rasters import Pixels, Raster, Window
from shoal.data.segmentation.scenes import Scene
from shoal.progress import Progress
from shoal.tasks.segmentation.tiles import Strip, Tiler
from shoal.training.hardware import a_core_each

SMALL = 2**21  # pixels
LARGEST_WINDOW = 4096  # pixels a side that are read for one tile of a finer map


class Area(NamedTuple):
    scene: Scene
    window: Window


@dataclass(frozen=True)
class Predictor:
    tiler: Tiler
    layout: Layout
    ranges: Ranges  # of each band in training
    asks_about_fills: bool = True  # until the user has said what the new images' fill is

    def check(self, raster: Raster) -> None:
        self.layout.check(raster, self.ranges if self.asks_about_fills else None)

    def each(
        self, areas: Sequence[Area], take: Callable[[int, Iterable[Strip]], None], progress: Progress, phase: str
    ) -> None:
        """Calls `take` with each area's number and its strips, from several threads."""

        def run(batch: list[int]) -> int:
            with ExitStack() as stack:
                rasters = [stack.enter_context(areas[index].scene.opened()) for index in batch]
                answers = self._strips_of_each(rasters, areas[batch[0]].window, progress.say)
                for index, strips in zip(batch, answers, strict=True):
                    take(index, strips)
            return len(batch)

        def counts() -> Iterator[int]:
            """A large image gets all the cores, and all the memory."""
            batches = self.tiler.batches([area.window for area in areas])
            sizes = [prod(areas[batch[0]].window[2:]) for batch in batches]
            yield from a_core_each(run, [batch for batch, size in zip(batches, sizes, strict=True) if size <= SMALL])
            yield from (run(batch) for batch, size in zip(batches, sizes, strict=True) if size > SMALL)

        done = 0
        progress.show(phase, f"0 of {len(areas)} images")
        for count in counts():
            done += count
            progress.show(phase, f"{done} of {len(areas)} images")

    def strips(self, raster: Raster, area: Window, warn: Callable[[str], None]) -> Iterator[Strip]:
        glimpses = []

        def read(window: Window) -> Pixels:
            pixels = self.layout.read(raster, window)
            glimpses.append(_glimpse(pixels))
            return pixels

        tiler, reduction = self.tiler, self.layout.reduction(raster.header)
        if self.layout.pixel_size and reduction > 1:
            tiler = replace(tiler, tile=min(tiler.tile, int(LARGEST_WINDOW / reduction)))
        yield from tiler.strips(read, area, reduction)
        self._check_bands(np.concatenate(glimpses, axis=1), raster.header.name, warn)

    def _strips_of_each(
        self, rasters: Sequence[Raster], area: Window, warn: Callable[[str], None]
    ) -> Iterable[Iterable[Strip]]:
        """For one of the tiler's `batches`."""
        reductions = {self.layout.reduction(raster.header) for raster in rasters}
        if len(rasters) == 1 or len(reductions) > 1 or min(reductions) < 1:
            return [self.strips(raster, area, warn) for raster in rasters]
        images = [self.layout.read(raster, area) for raster in rasters]
        for raster, pixels in zip(rasters, images, strict=True):
            self._check_bands(_glimpse(pixels), raster.header.name, warn)
        return [[strip] for strip in self.tiler.together(images, area, reductions.pop())]

    def _check_bands(self, glimpse: NDArray[np.float32], name: str, warn: Callable[[str], None]) -> None:
        known = glimpse[:, ~np.isnan(glimpse[0])]
        if known.size == 0:
            return
        low, high = np.transpose(self.ranges)
        span, least, greatest = high - low, known.min(axis=1), known.max(axis=1)
        outside = (np.abs(known - (low + high)[:, None] / 2) > 0.75 * span[:, None]).mean(axis=1) > 0.25
        squeezed = (least < greatest) & (greatest - least < span / 100) & (known != known.round()).any(axis=1)
        strange = [
            f"band {self.layout.all_bands[n].name or n + 1} runs from {least[n]:.4g} to {greatest[n]:.4g}, "
            f"but from {low[n]:.4g} to {high[n]:.4g} in training"
            for n in np.flatnonzero(outside | squeezed)
        ]
        if strange:
            warn(f"{name}: {'; '.join(strange)}. Is it in other units? Its mask may be wrong.")


def _glimpse(pixels: Pixels) -> NDArray[np.float32]:
    """(bands, about a thousand pixels)"""
    few = pixels[:: 1 + pixels.shape[0] // 32, :: 1 + pixels.shape[1] // 32]
    return few.reshape(-1, pixels.shape[-1]).T.astype(np.float32, order="C")
