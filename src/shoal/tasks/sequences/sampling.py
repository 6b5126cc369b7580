"""Cuts windows of a fixed number of frames from sequences of any length, and averages answers over them."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from shoal.data.samples import Indices
from shoal.data.sequences import Clips
from shoal.nets.sequence import SequenceClassifier, view_places
from shoal.training.hardware import Hardware
from shoal.training.transfers import as_tensor, sent

Shares = NDArray[np.float64]

BATCH = 32


def windows(
    clips: Clips, stored: Tensor, rows: Indices, frames: int, spans: Shares, places: Shares
) -> tuple[Tensor, Tensor]:
    """From each row, a window over `spans` of its length, at `places` from 0 (the start) to 1 (the end).

    Gives (rows, frames, ...), interpolated, and the seconds between each window's frames. `stored` holds them all.
    """
    last = clips.lengths[rows] - 1
    times = last[:, None] * (((1 - spans) * places)[:, None] + spans[:, None] * np.linspace(0, 1, frames))
    before = np.minimum(times.astype(np.intp), last[:, None])
    starts = (np.cumsum(clips.lengths) - clips.lengths)[rows, None]
    ends = sent(starts + np.stack([before, np.minimum(before + 1, last[:, None])]), stored.device)
    earlier, later = stored.index_select(0, ends.flatten()).unflatten(0, ends.shape)
    between = sent((times - before).astype(np.float32), stored.device).view(*times.shape, *[1] * len(clips.shape))
    seconds = np.maximum(last, 1) * spans / (frames - 1) / clips.rates[rows]
    return earlier.lerp(later, between), torch.from_numpy(seconds.astype(np.float32))


def views(clips: Clips, rows: Indices, frames: int, window: float) -> tuple[Tensor, Tensor]:
    """The windows that a prediction is averaged over, row by row."""
    places = view_places(window)
    count = len(places)
    spans = np.full(len(rows) * count, window)
    return windows(clips, as_tensor(clips.frames), rows.repeat(count), frames, spans, np.tile(places, len(rows)))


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
