"""Cuts windows of a fixed number of frames from sequences of any length, and averages answers over them."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from shoal.data.samples import Indices
from shoal.data.sequences import Clips
from shoal.nets.sequence import SequenceClassifier, view_places
from shoal.training.hardware import Hardware

Shares = NDArray[np.float64]

BATCH = 32


def windows(clips: Clips, rows: Indices, frames: int, spans: Shares, places: Shares) -> tuple[Tensor, Tensor]:
    """From each row, a window over `spans` of its length, at `places` from 0 (the start) to 1 (the end).

    Gives (rows, frames, ...), interpolated, and the seconds between each window's frames.
    """
    last = clips.lengths[rows] - 1
    times = last[:, None] * (((1 - spans) * places)[:, None] + spans[:, None] * np.linspace(0, 1, frames))
    before = np.minimum(times.astype(np.intp), last[:, None])
    starts = (np.cumsum(clips.lengths) - clips.lengths)[rows, None]
    stored = clips.frames
    earlier, later = (torch.from_numpy(stored[starts + at]) for at in (before, np.minimum(before + 1, last[:, None])))
    between = torch.from_numpy((times - before).astype(np.float32)).view(*times.shape, *[1] * len(clips.shape))
    seconds = np.maximum(last, 1) * spans / (frames - 1) / clips.rates[rows]
    return earlier.lerp(later, between), torch.from_numpy(seconds.astype(np.float32))


def views(clips: Clips, rows: Indices, frames: int, window: float) -> tuple[Tensor, Tensor]:
    """The windows that a prediction is averaged over, row by row."""
    places = view_places(window)
    count = len(places)
    return windows(clips, rows.repeat(count), frames, np.full(len(rows) * count, window), np.tile(places, len(rows)))


def members_of(network: nn.Module) -> list[SequenceClassifier]:
    """Of an ensemble, or the one network itself."""
    return [module for module in network.modules() if isinstance(module, SequenceClassifier)]


@torch.no_grad()
def probabilities_of(network: nn.Module, clips: Clips, rows: Indices, hardware: Hardware) -> NDArray[np.float32]:
    """(rows, classes): the mean over members and views. In full precision, so that its batch does not matter."""

    def answers(member: SequenceClassifier, batch: Indices) -> Tensor:
        x, seconds = (part.to(hardware.device) for part in views(clips, batch, member.frames, member.window))
        probabilities: Tensor = member(x, seconds)
        return probabilities.view(len(batch), len(x) // len(batch), -1).mean(dim=1)

    batches = np.split(rows, range(BATCH, len(rows), BATCH))
    means = [torch.stack([answers(member, batch) for member in members_of(network)]).mean(dim=0) for batch in batches]
    return torch.cat(means).cpu().numpy()
