"""From channels over time to an answer, with their size and their rate kept."""

from collections.abc import Sequence
from math import log2, pi
from typing import Any

import torch
from torch import Tensor, nn

from shoal.nets.sequence import SequenceClassifier

BANDS = 8  # of frequency, evenly spaced in octaves
FLOOR = 1e-3  # of a channel's variance in training, under which a band's power does not fall


class SeriesClassifier(SequenceClassifier):
    """Each channel gives its values, their slopes, the power in each band of `hertz`, and the series' duration.

    A recurrent network takes `patch` samples in a step.
    """

    scale: Tensor
    waves: Tensor

    def __init__(
        self,
        channels: int,
        links: Sequence[Sequence[int]],
        hertz: Sequence[float],
        frames: int,
        window: float,
        patch: int = 1,
        **network: Any,
    ) -> None:
        super().__init__()
        self.frames, self.window, self.patch = frames, window, patch
        self.lowest, self.spacing = log2(hertz[0]), max(log2(hertz[1] / hertz[0]), 1.0) / (BANDS - 1)
        angles = 2 * pi * torch.arange(1, frames // 2 + 1)[:, None] * torch.arange(frames) / frames
        taper = torch.hann_window(frames + 2, periodic=False)[1:-1]
        self.register_buffer("waves", torch.cat([angles.cos(), angles.sin()]) * taper * 2 / frames, persistent=False)
        self.register_buffer("scale", torch.ones(channels))
        self.register_buffer("offset", torch.zeros(channels))
        self.standardise = nn.BatchNorm1d(channels * (2 * patch + BANDS + 1), eps=1e-8)
        self.attach(channels, links, 2 * patch + BANDS + 1, steady=BANDS + 1, **network)

    def aligned(self, clips: Tensor) -> Tensor:
        return (clips - self.get_buffer("offset")) / self.scale

    def features(self, clips: Tensor, seconds: Tensor) -> Tensor:
        """(batch, frames, channels) -> (batch, frames / patch, channels, features)"""
        with torch.autocast(clips.device.type, enabled=False):
            slopes = torch.diff(clips, dim=1, prepend=clips[:, :1]) / seconds[:, None, None]
            steps = [one.unflatten(1, (-1, self.patch)).transpose(2, 3) for one in (clips, slopes)]
            duration = seconds.log()[:, None, None].expand(-1, clips.shape[2], 1)
            steady = torch.cat([self._band_powers(clips, seconds), duration], dim=-1)
            x = torch.cat([*steps, steady[:, None].expand(-1, steps[0].shape[1], -1, -1)], dim=-1)
            standard: Tensor = self.standardise(x.flatten(2).flatten(0, 1)).view_as(x)
        return standard.clamp(-12.0, 12.0)

    def _band_powers(self, clips: Tensor, seconds: Tensor) -> Tensor:
        """(batch, channels, bands), in logarithms. Triangular bands overlap, so a tone moves smoothly between them."""
        real, imaginary = (self.waves @ (clips - clips.mean(dim=1, keepdim=True))).chunk(2, dim=1)
        numbers = torch.arange(1, self.frames // 2 + 1, device=clips.device)
        places = ((numbers / (self.frames * seconds[:, None])).log2() - self.lowest) / self.spacing
        weights = (1 - (places.clamp(0, BANDS - 1)[..., None] - torch.arange(BANDS, device=clips.device)).abs()).relu()
        return ((real**2 + imaginary**2).transpose(1, 2) @ weights + FLOOR / BANDS).log()
