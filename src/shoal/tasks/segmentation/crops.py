"""Draws batches of augmented crops from the cache."""

from collections.abc import Callable, Sequence
from math import exp
from statistics import median

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from shoal.data.images.coding import IGNORED
from shoal.data.images.scan import Item
from shoal.nets import Segmenter
from shoal.search.space import Settings
from shoal.tasks.gradient import Batches
from shoal.training.transfers import sent, view_of

CROP_UNIT = 32  # the stride of the deepest encoder
TURNS: list[Callable[[Tensor], Tensor]] = [lambda t: t.flip(-1), lambda t: t.flip(-2), lambda t: t.transpose(-1, -2)]


class Crops:
    """An epoch draws from each image as many crops as it would take to cover it. None leaves its image."""

    def __init__(self, cache: Tensor, items: Sequence[Item], settings: Settings, tile: int | None, seed: int) -> None:
        self.cache, self.items, self.settings = cache, items, settings
        self.downscale = settings["downscale"]
        usual_side = median(max(item.labels.shape) for item in items)
        side = min(settings["crop"], min(usual_side, tile or usual_side) / self.downscale)
        self.side = max(1, round(side / CROP_UNIT)) * CROP_UNIT  # as the network sees it
        area = (self.side * self.downscale) ** 2
        counts = [max(1, round(np.prod(item.labels.shape) / area)) for item in items]
        self.batches = Batches(np.repeat(np.arange(len(items)), counts), settings["batch_size"], seed)

    def batch(self, step: int, rng: np.random.Generator, segmenter: Segmenter) -> tuple[Tensor, Tensor]:
        """Standardised pixels (batch, bands, side, side) and their labels, on the segmenter's device."""
        side = round(self.side * exp(self.settings["zoom"] * rng.uniform(-1, 1)))
        pixels, labels = self._cut([self.items[index] for index in self.batches[step]], side * self.downscale, rng)
        middle = self.downscale // 2
        device = segmenter.mean.device
        x = segmenter.standardise(sent(pixels, device).permute(0, 3, 1, 2))
        y = sent(labels[:, None, middle :: self.downscale, middle :: self.downscale].contiguous(), device)
        if side != self.side:
            x = functional.interpolate(x, size=self.side, mode="bilinear")
            y = functional.interpolate(y.float(), size=self.side, mode="nearest-exact")
        x, y = self._flipped(x, y, rng)
        return self._jittered(x, rng).contiguous(memory_format=torch.channels_last), y[:, 0].long()

    def _cut(self, items: Sequence[Item], side: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """An image smaller than the crop is padded as in prediction, and the padding is not labelled."""
        pixels = self.cache.new_empty((len(items), side, side, items[0].pixels.shape[-1]), dtype=torch.float32)
        labels = self.cache.new_full((len(items), side, side), IGNORED)
        for row, item in enumerate(items):
            # Drawn a little past the edges and pushed back, or pixels near an edge would rarely be seen.
            reach = [(extent - side, side // 4 if extent > side else 0) for extent in item.labels.shape]
            top, left = (
                int(np.clip(rng.integers(-past, max(room, 0) + past + 1), 0, max(room, 0))) for room, past in reach
            )
            window = np.s_[top : top + side, left : left + side]
            known = view_of(self.cache, *item.labels)[window]
            height, width = known.shape
            labels[row, :height, :width] = known
            pixels[row, :height, :width] = view_of(self.cache, *item.pixels)[window]
            if min(height, width) < side:
                pixels[row, height:, :width] = pixels[row, height - 1, :width].clone()
                pixels[row, :, width:] = pixels[row, :, width - 1, None].clone()
        return pixels, labels

    def _flipped(self, x: Tensor, y: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        for turn in TURNS[: {"none": 0, "horizontal": 1, "all": 3}[self.settings["flips"]]]:
            rows = sent(np.flatnonzero(rng.random(len(x)) < 0.5), x.device)
            x[rows], y[rows] = turn(x[rows]), turn(y[rows])
        return x, y

    def _jittered(self, x: Tensor, rng: np.random.Generator) -> Tensor:
        """A random gain and offset for each crop, mostly the same in all its bands."""
        noise = rng.standard_normal((2, len(x), 1, 1, 1)) + 0.3 * rng.standard_normal((2, *x.shape[:2], 1, 1))
        gain, offset = sent((self.settings["jitter"] * noise).astype(np.float32), x.device)
        return torch.addcmul(offset, x, gain.exp())
