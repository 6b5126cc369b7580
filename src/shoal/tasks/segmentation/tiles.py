"""Runs a network over an image of any size in blended, overlapping tiles, a strip at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from shoal.data.images.coding import IGNORED, Labels
from shoal.data.images.layout import reduced_shape, resized
from shoal.data.images.rasters import Pixels, Window
from shoal.training.hardware import Hardware

Strip = tuple[Window, Labels, NDArray[np.float32]]  # and each class's votes, (classes, height, width)

OVERLAP = 1 / 8
STRIP_VALUES = 2**26  # class probabilities held at once: 256 MB


@dataclass(frozen=True)
class Tiler:
    network: nn.Module
    hardware: Hardware
    classes: int
    tile: int  # the side, in the pixels that the network is given

    def strips(self, read: Callable[[Window], Pixels], area: Window, reduction: float = 1.0) -> Iterator[Strip]:
        """Class numbers for `area`, from top to bottom, with IGNORED where the image has no data."""
        side = round(self.tile * reduction)
        overlap = round(side * OVERLAP)
        tall = min(side, max(4 * overlap, STRIP_VALUES // (self.classes * area.width)))
        tops, height = _starts(area.height, tall, overlap)
        lefts, width = _starts(area.width, side, overlap)
        weights = _ramp(height, overlap)[:, None] * _ramp(width, overlap) if len(tops) * len(lefts) > 1 else None
        carried = torch.zeros(self.classes, 0, area.width)
        for top, next_top in zip(tops, [*tops[1:], area.height], strict=True):
            votes = functional.pad(carried, (0, 0, 0, height - carried.shape[1]))
            missing = np.zeros((height, area.width), dtype=np.bool_)
            for left in lefts:
                window = Window(area.top + top, area.left + left, height, width)
                pixels = read(window)
                if pixels.dtype.kind == "f":
                    missing[:, left : left + width] = np.isnan(pixels[..., 0])
                if not missing[:, left : left + width].all():
                    probabilities = self._probabilities(resized(pixels, reduced_shape(window, reduction)), window)
                    votes[..., left : left + width] += probabilities if weights is None else probabilities * weights
            rows = next_top - top
            labels = votes[:, :rows].max(dim=0).indices.to(torch.uint8).numpy()  # max is faster than argmax here
            labels[missing[:rows]] = IGNORED
            carried = votes[:, rows:].clone()
            yield Window(area.top + top, area.left, rows, area.width), labels, votes[:, :rows].numpy()

    def _probabilities(self, pixels: Pixels, window: Window) -> Tensor:
        raw = torch.from_numpy(np.array(pixels, dtype=np.float32, order="C"))[None].permute(0, 3, 1, 2)
        with torch.no_grad(), self.hardware.autocast():
            probabilities: Tensor = self.network(raw.to(self.hardware.device))
        if probabilities.shape[-2:] != window[2:]:
            probabilities = functional.interpolate(probabilities, size=window[2:], mode="bilinear")
        return probabilities[0].cpu()


def _starts(extent: int, side: int, overlap: int) -> tuple[list[int], int]:
    """The fewest equal tiles, no larger than `side`, that cover the extent; and their size."""
    if extent <= side:
        return [0], extent
    count = ceil((extent - overlap) / (side - overlap))
    size = min(side, ceil((overlap + (extent - overlap) / count) / 64) * 64)  # few sizes, and no padding
    return np.linspace(0, extent - size, count).round().astype(int).tolist(), size


def _ramp(size: int, overlap: int) -> Tensor:
    """A tile's say fades towards its edges, where it sees least."""
    steps = torch.arange(1, size + 1, dtype=torch.float32)
    return torch.minimum(steps, steps.flip(0)).clamp(max=max(1, overlap))
