"""Training batches: augmented crops of the cached images, and crops of their cached tokens."""

from collections.abc import Sequence
from math import ceil, exp
from statistics import median
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from shoal.data.cache import MappedFile
from shoal.data.samples import Indices
from shoal.data.segmentation.coding import IGNORED
from shoal.data.segmentation.rasters import Window
from shoal.data.segmentation.scan import Item
from shoal.nets import Segmenter
from shoal.nets.token_unet import band_groups
from shoal.search.recipes import Settings
from shoal.tasks.segmentation.tokens import STEP, VIEWS, Tokens, viewed
from shoal.training.batches import Batches
from shoal.training.hardware import sent, view_of

CROP_UNIT = 32  # the stride of the deepest encoder
PROBES = 256  # pixels of an image, among which a crop's place is drawn
CENTRED_ON = 32  # tiles, whose mean token is taken off all


def _cut(cache: Tensor, corners: Sequence[tuple[Item, Window]], side: int) -> tuple[Tensor, Tensor]:
    """Pixels (batch, bands, side, side) and labels. A smaller window is padded as in prediction, and not labelled."""
    pixels = cache.new_empty((len(corners), side, side, corners[0][0].pixels.shape[-1]), dtype=torch.float32)
    labels = cache.new_full((len(corners), side, side), IGNORED)
    for row, (item, window) in enumerate(corners):
        known = view_of(cache, *item.labels)[window.slices]
        height, width = known.shape
        labels[row, :height, :width] = known
        pixels[row, :height, :width] = view_of(cache, *item.pixels)[window.slices]
        if min(height, width) < side:
            pixels[row, height:, :width] = pixels[row, height - 1, :width].clone()
            pixels[row, :, width:] = pixels[row, :, width - 1, None].clone()
    return pixels.permute(0, 3, 1, 2), labels


def _rarities(counts: NDArray[Any], settings: Settings) -> NDArray[np.float64]:
    """The weight of each label, from the count of each class. What is not labelled has none."""
    return np.pad(np.maximum(counts, 1.0) ** -settings["balance"], (0, IGNORED + 1 - len(counts)))


class Crops:
    """An epoch draws from each image as many crops as it would take to cover it. None leaves its image."""

    def __init__(
        self,
        cache: Tensor,
        file: MappedFile,
        items: Sequence[Item],
        settings: Settings,
        tile: int | None,
        window: int,
        seed: int,
    ) -> None:
        self.cache, self.items, self.settings = cache, items, settings
        self.file, self.weights = file, _rarities(np.sum([item.class_pixels for item in items], axis=0), settings)
        self.downscale = settings["downscale"]
        usual_side = median(max(item.labels.shape) for item in items)
        side = min(settings["crop"], min(usual_side, tile or usual_side) / self.downscale)
        self.side = window or max(1, round(side / CROP_UNIT)) * CROP_UNIT  # as the network sees it
        area = (self.side * self.downscale) ** 2
        counts = [max(1, round(np.prod(item.labels.shape) / area)) for item in items]
        self.batches = Batches(np.repeat(np.arange(len(items)), counts), settings["batch_size"], seed)
        self.per_epoch = self.batches.per_epoch

    def batch(self, step: int, rng: np.random.Generator, segmenter: Segmenter) -> tuple[Tensor, Tensor]:
        """Standardised pixels (batch, bands, side, side) and their labels, on the segmenter's device."""
        side = round(self.side * exp(self.settings["zoom"] * rng.uniform(-1, 1)))
        corners = [self._drawn(self.items[index], side * self.downscale, rng) for index in self.batches[step]]
        pixels, labels = _cut(self.cache, corners, side * self.downscale)
        middle = self.downscale // 2
        device = segmenter.mean.device
        x = segmenter.standardise(sent(pixels, device))
        y = sent(labels[:, None, middle :: self.downscale, middle :: self.downscale].contiguous(), device)
        if side != self.side:
            x = functional.interpolate(x, size=self.side, mode="bilinear")
            y = functional.interpolate(y.float(), size=self.side, mode="nearest-exact")
        x, y = self._flipped(x, y, rng)
        return self._jittered(x, rng).contiguous(memory_format=torch.channels_last), y[:, 0].long()

    def _drawn(self, item: Item, side: int, rng: np.random.Generator) -> tuple[Item, Window]:
        """Over one of some random pixels, which is the likelier the rarer its class is."""
        places = rng.integers(item.labels.shape, size=(PROBES, 2))
        odds = self.weights[self.file[item.labels][tuple(places.T)]].cumsum()
        place = places[odds.searchsorted(rng.random() * odds[-1])] - rng.integers(side, size=2)
        top, left = np.clip(place, 0, np.maximum(np.subtract(item.labels.shape, side), 0)).tolist()
        return item, Window(top, left, side, side)

    def _flipped(self, x: Tensor, y: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        for view in {"none": [], "horizontal": [1], "all": [1, 2, 4]}[self.settings["flips"]]:
            rows = sent(np.flatnonzero(rng.random(len(x)) < 0.5), x.device)
            x[rows], y[rows] = viewed(x[rows], view), viewed(y[rows], view)
        return x, y

    def _jittered(self, x: Tensor, rng: np.random.Generator) -> Tensor:
        """A random gain and offset for each crop, mostly the same in all its bands."""
        noise = rng.standard_normal((2, len(x), 1, 1, 1)) + 0.3 * rng.standard_normal((2, *x.shape[:2], 1, 1))
        gain, offset = sent((self.settings["jitter"] * noise).astype(np.float32), x.device)
        return torch.addcmul(offset, x, gain.exp())


class TokenCrops:
    """Squares of tokens with their pixels. Each lies over a token that is the likelier the rarer its class is."""

    def __init__(
        self, cache: Tensor, items: Sequence[Item], stored: Tensor, tokens: Tokens, train: Indices, settings: Settings
    ) -> None:
        self.cache, self.items, self.stored, self.settings = cache, items, stored, settings
        self.file = tokens.file
        self.pitch: int = tokens.frozen.reading["pitch"]
        own, views = set(train.tolist()), VIEWS[settings["flips"]]
        self.entries = [entry for entry in tokens.entries if entry.part.item in own and entry.view in views]
        self.side = min(settings["tokens"], int(median(max(entry.rarest.shape) for entry in self.entries)))
        rarest = [tokens.file[entry.rarest].ravel() for entry in self.entries]
        self.starts, classes = np.cumsum([0, *map(len, rarest)]), np.concatenate(rarest)
        self.odds = _rarities(np.bincount(classes)[:IGNORED], settings)[classes].cumsum()
        self.per_epoch = ceil(len(classes) / self.side**2 / settings["batch_size"])

    def centre(self) -> Tensor:
        """The mean token, as (stages, channels)."""
        some = self.entries[:: 1 + len(self.entries) // CENTRED_ON]
        return STEP * torch.tensor(np.mean([self.file[one.tokens].mean(axis=(0, 1)) for one in some], axis=0))

    def batch(self, step: int, rng: np.random.Generator, segmenter: Segmenter) -> tuple[Tensor, Tensor, Tensor]:
        """Standardised pixels, their tokens, and a label for each logit."""
        outputs = 2 ** self.settings["levels"]  # along a token's side
        side, pitch, device = self.side, self.pitch, segmenter.mean.device
        draws = rng.random(int(self.settings["batch_size"]))
        anchors = np.searchsorted(self.odds, draws * float(self.odds[-1]), side="right")
        tokens = self.stored.new_zeros((len(anchors), side, side, *self.entries[0].tokens.shape[2:]), dtype=torch.int8)
        corners, views = [], []
        for row, anchor in enumerate(anchors):
            number = self.starts.searchsorted(anchor, side="right") - 1
            (item, window), view, slot, rarest = self.entries[number]
            place = np.subtract(divmod(anchor - self.starts[number], rarest.shape[1]), rng.integers(side, size=2))
            top, left = np.clip(place, 0, np.maximum(np.subtract(rarest.shape, side), 0)).tolist()
            known = view_of(self.stored, *slot)[top : top + side, left : left + side]
            tokens[row, : known.shape[0], : known.shape[1]] = known
            height, width = (
                min(side * pitch, extent - at * pitch) for extent, at in zip(window[2:], (top, left), strict=True)
            )
            corners.append(
                (self.items[item], Window(window.top + top * pitch, window.left + left * pitch, height, width))
            )
            views.append(view)
        pixels, labels = _cut(self.cache, corners, side * pitch)
        for maps in (pixels, labels, tokens.permute(0, 3, 4, 1, 2)):
            for row in np.flatnonzero(views).tolist():
                maps[row] = viewed(maps[row], views[row])
        # One pixel under each logit: over many steps, the logit learns the classes' shares of them all.
        rows, columns = sent(
            ((np.arange(side * outputs) + rng.random((2, 1))) * pitch / outputs).astype(int), labels.device
        )
        labels = labels[:, rows][:, :, columns]
        return segmenter.standardise(sent(pixels, device)), sent(tokens, device) * STEP, sent(labels, device).long()


def without_a_source(
    inputs: Sequence[Tensor], spans: Sequence[slice], chance: float, rng: np.random.Generator
) -> list[Tensor]:
    """In each crop, by this chance, one source is made average, so that no network leans on one alone.

    `inputs` are standardised pixels and perhaps their tokens, which lose every group of bands that the source is in.
    """
    pixels, *tokens = inputs
    kept = np.ones(pixels.shape[:2], dtype=np.float32)
    for row in np.flatnonzero(rng.random(len(kept)) < chance):
        kept[row, spans[int(rng.integers(len(spans)))]] = 0
    dropped = [pixels * sent(kept, pixels.device)[..., None, None]]
    if tokens:
        groups = kept[:, band_groups(kept.shape[1])].min(axis=2)
        channels = groups.repeat(tokens[0].shape[-1] // groups.shape[1], axis=1)
        dropped += [tokens[0], sent(channels, pixels.device)]
    return dropped
