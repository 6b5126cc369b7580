"""Cuts windows of a fixed number of frames from recordings of any length, and augments them."""

from math import radians

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shoal.data.samples import Indices
from shoal.data.skeletons.body import Body
from shoal.data.skeletons.dataset import Clips
from shoal.nets.movement import rotated
from shoal.search.space import Settings

Shares = NDArray[np.float64]


def windows(clips: Clips, rows: Indices, frames: int, spans: Shares, places: Shares) -> tuple[Tensor, Tensor]:
    """From each row, a window over `spans` of its length, at `places` from 0 (the start) to 1 (the end).

    Gives (rows, frames, joints, dimensions), interpolated, and the seconds between each window's frames.
    """
    last = clips.lengths[rows] - 1
    times = last[:, None] * (((1 - spans) * places)[:, None] + spans[:, None] * np.linspace(0, 1, frames))
    before = np.minimum(times.astype(np.intp), last[:, None])
    starts = (np.cumsum(clips.lengths) - clips.lengths)[rows, None]
    stored = clips.frames
    earlier, later = (torch.from_numpy(stored[starts + at]) for at in (before, np.minimum(before + 1, last[:, None])))
    between = torch.from_numpy((times - before).astype(np.float32))[..., None, None]
    seconds = np.maximum(last, 1) * spans / (frames - 1) / clips.rates[rows]
    return earlier.lerp(later, between), torch.from_numpy(seconds.astype(np.float32))


def views(clips: Clips, rows: Indices, frames: int, window: float) -> tuple[Tensor, Tensor]:
    """The windows that a prediction is averaged over: for each row, as many as cover it twice."""
    count = 1 if window > 0.97 else min(9, round(2 / window))
    places = np.linspace(0, 1, count) if count > 1 else np.array([0.5])
    return windows(clips, rows.repeat(count), frames, np.full(len(rows) * count, window), np.tile(places, len(rows)))


def augmented(x: Tensor, body: Body, settings: Settings, rng: np.random.Generator) -> Tensor:
    """Another camera angle, another build and a slightly misplaced sensor, the same throughout a clip."""

    def uniform(limit: float, *shape: int) -> Tensor:
        return torch.from_numpy(rng.uniform(-limit, limit, (len(x), *shape)).astype(np.float32)).to(x.device)

    dimensions = body.dimensions
    level = [(body.vertical + turn) % dimensions for turn in range(1, dimensions)]
    if settings["mirror"]:
        reflected = x[:, :, body.mirrored].clone()
        reflected[..., level[0]] *= -1
        x = torch.where(uniform(1, 1, 1, 1) > 0, reflected, x)
    x = x * uniform(settings["stretch"], 1, 1, dimensions).exp() + uniform(settings["noise"], 1, *x.shape[2:])
    if dimensions == 3:
        x = rotated(x, uniform(radians(settings["turn"])), *level)
    for axis in level:
        x = rotated(x, uniform(radians(settings["tilt"])), body.vertical, axis)
    return x
