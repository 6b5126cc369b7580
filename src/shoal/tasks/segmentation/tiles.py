"""Runs a network over an image of any size in blended, overlapping tiles, a strip at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import ceil
from threading import Lock

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from shoal.data.segmentation.coding import IGNORED, Labels
from shoal.data.segmentation.layout import reduced_shape, resized
from shoal.data.segmentation.rasters import Pixels, Window
from shoal.training.hardware import Hardware, a_core_each

Strip = tuple[Window, Labels, NDArray[np.float32]]  # and each class's probabilities, (classes, height, width)

OVERLAP = 1 / 8
BATCH_PIXELS = 2**20
MOST_IN_A_BATCH = 16
STRIP_VALUES = 2**26  # class probabilities held at once: 256 MB


@dataclass(frozen=True)
class Tiler:
    network: nn.Module
    hardware: Hardware
    classes: int
    tile: int  # the side, in the pixels that the network is given
    threshold: tuple[int, float] | None = None  # a class, and the probability from which it is the answer

    def strips(self, read: Callable[[Window], Pixels], area: Window, reduction: float = 1.0) -> Iterator[Strip]:
        """Class numbers for `area`, from top to bottom, with IGNORED where the image has no data."""
        side = round(self.tile * reduction)
        overlap = round(side * OVERLAP)
        tall = min(side, max(4 * overlap, STRIP_VALUES // (self.classes * area.width)))
        tops, height = _starts(area.height, tall, overlap)
        lefts, width = _starts(area.width, side, overlap)
        weights = _ramp(height, overlap)[:, None] * _ramp(width, overlap) if len(tops) * len(lefts) > 1 else None
        carried = torch.zeros(self.classes, 0, area.width)
        reading = Lock()  # a file is read by one thread at a time, while the others compute

        def answer(window: Window) -> tuple[NDArray[np.bool_], Tensor | None]:
            with reading:
                pixels = read(window)
            holes = _missing(pixels)
            return holes, None if holes.all() else self._probabilities([pixels], reduction)[0]

        for top, next_top in zip(tops, [*tops[1:], area.height], strict=True):
            votes = functional.pad(carried, (0, 0, 0, height - carried.shape[1]))
            missing = np.zeros((height, area.width), dtype=np.bool_)
            windows = [Window(area.top + top, area.left + left, height, width) for left in lefts]
            for left, (holes, probabilities) in zip(lefts, a_core_each(answer, windows), strict=True):
                missing[:, left : left + width] = holes
                if probabilities is not None:
                    votes[..., left : left + width] += probabilities if weights is None else probabilities * weights
            rows = next_top - top
            carried = votes[:, rows:].clone()
            if weights is not None:
                votes[:, :rows] /= votes[:, :rows].sum(dim=0).clamp_(min=1e-30)
            labels = self._labels(votes[:, :rows], missing[:rows])
            yield Window(area.top + top, area.left, rows, area.width), labels, votes[:, :rows].numpy()

    def batches(self, areas: Sequence[Window]) -> list[list[int]]:
        """Sorts areas into those that can go `together`. One that needs tiles goes alone."""
        alike = defaultdict(list)
        for index, area in enumerate(areas):
            alike[area].append(index)
        batches = []
        for area, members in alike.items():
            room = min(BATCH_PIXELS, STRIP_VALUES // 8 // self.classes) // (area.height * area.width)
            size = max(1, min(room, MOST_IN_A_BATCH)) if max(area[2:]) <= self.tile else 1
            batches += [members[first : first + size] for first in range(0, len(members), size)]
        return batches

    def together(self, images: Sequence[Pixels], area: Window, reduction: float = 1.0) -> list[Strip]:
        """Small images of one size, in one pass, which costs a third of a pass for each."""
        votes = self._probabilities(images, reduction)
        return [
            (area, self._labels(one, _missing(pixels)), one.numpy()) for pixels, one in zip(images, votes, strict=True)
        ]

    def _labels(self, votes: Tensor, missing: NDArray[np.bool_]) -> Labels:
        if self.threshold:
            positive, least = self.threshold
            votes = votes.clone()
            votes[positive] = torch.where(votes[positive] >= least, 2.0, -1.0)
        winners = votes[1] > votes[0] if len(votes) == 2 else votes.max(dim=0).indices  # both are faster than argmax
        labels = winners.to(torch.uint8).numpy()
        labels[missing] = IGNORED
        return labels

    def _probabilities(self, images: Sequence[Pixels], reduction: float) -> Tensor:
        window = Window(0, 0, *images[0].shape[:2])
        small = np.array([resized(pixels, reduced_shape(window, reduction)) for pixels in images], dtype=np.float32)
        with torch.inference_mode(), self.hardware.autocast():
            probabilities: Tensor = self.network(torch.from_numpy(small).permute(0, 3, 1, 2).to(self.hardware.device))
        if probabilities.shape[-2:] != window[2:]:
            probabilities = functional.interpolate(probabilities, size=window[2:], mode="bilinear")
        return probabilities.cpu()


def _missing(pixels: Pixels) -> NDArray[np.bool_]:
    return np.isnan(pixels[..., 0]) if pixels.dtype.kind == "f" else np.zeros(pixels.shape[:2], dtype=np.bool_)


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
