"""Random convolutions and summary statistics under a linear head, after MiniRocket (Dempster and others, 2021)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

TAPS, RAISED = 9, 3  # a kernel is -1, but for three taps of 2
MIXED = 3  # channels that a kernel reads
LEVELS = 3  # thresholds on each kernel's response
SEGMENTS = 3  # of a clip, that each get a mean
AT_ONCE = 2**19  # responses
SOFTNESS = 0.25  # of a response's deviation. A step would let rounding change the answer


class Rocket(nn.Module):
    """Classifies sequences of `frames` feature vectors. Only the head is learned, in closed form.

    >>> Rocket(features=10, classes=4, frames=16, kernels=32)(torch.zeros(5, 16, 10)).shape
    torch.Size([5, 4])
    """

    moving: Tensor
    steady: Tensor
    mix: Tensor
    taps: Tensor
    slopes: Tensor
    levels: Tensor

    def __init__(self, features: int, classes: int, frames: int, kernels: int, steady: Sequence[bool] = ()) -> None:
        """Features that are `steady` in time go to the head as they are."""
        super().__init__()
        is_steady = torch.tensor(steady or [False] * features)
        self.register_buffer("moving", (~is_steady).nonzero()[:, 0], persistent=False)
        self.register_buffer("steady", is_steady.nonzero()[:, 0], persistent=False)
        features = len(self.moving)
        self.dilations = [2**power for power in range(6) if power == 0 or 2**power * (TAPS - 1) <= 2 * frames]
        kernels -= kernels % len(self.dilations)
        signs = torch.randint(2, (MIXED, kernels)) * 2.0 - 1
        mix = torch.zeros(features, kernels).scatter(0, torch.randint(features, (MIXED, kernels)), signs)
        self.register_buffer("mix", mix.to(torch.int8))
        self.register_buffer("taps", (torch.rand(kernels, 1, TAPS).argsort() < RAISED) * 3.0 - 1)
        self.register_buffer("slopes", torch.ones(kernels, 1))
        self.register_buffer("levels", torch.zeros(LEVELS, kernels, 1))
        self.convolved = LEVELS * kernels  # of its features; the statistics follow, and then the steady ones
        self.head = nn.Linear(self.convolved + (4 + SEGMENTS) * features + len(self.steady), classes)

    def forward(self, x: Tensor) -> Tensor:
        """(batch, time, features...) -> (batch, classes) probabilities"""
        return self.scores(x).softmax(dim=-1)

    def scores(self, x: Tensor) -> Tensor:
        scores: Tensor = self.head(self.described(x))
        return scores

    def described(self, x: Tensor) -> Tensor:
        """The share of the time that each response is over each level; then each channel's statistics."""
        x, steady = self._moving(x), [x.flatten(2)[..., self.steady].mean(dim=1)] if len(self.steady) else []
        is_apart = x.is_cpu and not torch.compiler.is_exporting()  # so that the responses stay in the cache
        parts = x.split(1 + AT_ONCE // (x.shape[2] * len(self.taps))) if is_apart else [x]
        shares = torch.cat([self._shares(part) for part in parts])
        mean = x.mean(dim=2, keepdim=True)
        deviation = (((x - mean) ** 2).mean(dim=2) + 1e-6).sqrt()
        frames = x.shape[2]
        segments = [x[..., frames * n // SEGMENTS : -(-frames * (n + 1) // SEGMENTS)] for n in range(SEGMENTS)]
        statistics = [mean[..., 0], deviation, x.amax(dim=2), x.amin(dim=2), *(part.mean(dim=2) for part in segments)]
        return torch.cat([shares, *statistics, *steady], dim=1)

    @torch.no_grad()
    def set_levels(self, x: Tensor) -> None:
        """At random quantiles of the responses to these samples."""
        responses = self._responses(self._moving(x)).transpose(0, 1).flatten(1)
        self.slopes = 1 / (SOFTNESS * responses.std(dim=1, keepdim=True, correction=0)).clamp(min=1e-3)
        drawn = torch.randint(responses.shape[1], (len(responses), LEVELS)).to(responses.device)
        self.levels = (responses.gather(1, drawn) * self.slopes).T[..., None].contiguous()

    def _shares(self, x: Tensor) -> Tensor:
        responses = self._responses(x) * self.slopes
        return torch.cat([(responses - level).clamp_(-0.5, 0.5).mean(dim=2) for level in self.levels], dim=1)

    def _moving(self, x: Tensor) -> Tensor:
        return (x.flatten(2)[..., self.moving] if len(self.steady) else x.flatten(2)).transpose(1, 2)

    def _responses(self, x: Tensor) -> Tensor:
        """(batch, features, time) -> (batch, kernels, time)"""
        count = len(self.dilations)
        parts = zip((self.mix.T.float() @ x).chunk(count, dim=1), self.taps.chunk(count), self.dilations, strict=True)
        return torch.cat(
            [
                functional.conv1d(mixed, taps, padding=TAPS // 2 * dilation, dilation=dilation, groups=len(taps))
                for mixed, taps, dilation in parts
            ],
            dim=1,
        )
