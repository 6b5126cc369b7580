"""The shape that the networks of skeletons, series and video share."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from shoal.nets.bilstm import BiLSTM
from shoal.nets.rocket import Rocket
from shoal.nets.sbgc_lstm import SBGCLSTM


def view_places(window: float) -> list[float]:
    """Where a prediction's windows lie, from 0 (the start) to 1 (the end): as many as cover the clip twice."""
    count = min(9, round(2 / window))
    return [0.5] if window > 0.97 else [place / (count - 1) for place in range(count)]


class SequenceClassifier(nn.Module):
    """It reads `frames` frames from a window over the share `window` of a clip.

    Training augments a clip between `aligned` and `features`.
    """

    frames: int
    window: float
    network: SBGCLSTM | BiLSTM | Rocket
    standardise: nn.BatchNorm1d
    regresses: bool

    def attach(
        self,
        parts: int,
        links: Sequence[Sequence[int]],
        channels: int,
        classes: int,
        family: str,
        steady: int = 0,
        inputs: int = 0,
        regresses: bool = False,
        **network: Any,
    ) -> None:
        """Builds the network, for `channels` features on each of some linked parts. The last `steady` are constant."""
        self.regresses = regresses
        if regresses:
            self.register_buffer("target_mean", torch.zeros(1))
            self.register_buffer("target_deviation", torch.ones(1))
        if family == "ridge":
            is_steady = [channel >= channels - steady for channel in range(channels)] * parts + [True] * inputs
            self.network = Rocket(len(is_steady), classes, self.frames, steady=is_steady, **network)
        elif family == "bilstm":
            self.network = BiLSTM(parts * channels + inputs, classes, **network)
        else:
            self.network = SBGCLSTM(parts, links, channels + inputs, classes, **network)

    def forward(self, clips: Tensor, seconds: Tensor, inputs: Tensor | None = None) -> Tensor:
        """(batch, frames, ...), the seconds between frames, and (batch, inputs) -> (batch, classes)"""
        return self.answer(self.joined(self.features(self.aligned(clips), seconds), inputs))

    def joined(self, x: Tensor, inputs: Tensor | None) -> Tensor:
        """With the inputs as further features of every frame, and for a graph of every part."""
        if inputs is None or inputs.shape[1] == 0:
            return x
        x = x if isinstance(self.network, SBGCLSTM) else x.flatten(2)
        spread = inputs[:, None, None] if x.ndim == 4 else inputs[:, None]
        return torch.cat([x, spread.expand(*x.shape[:-1], -1)], dim=-1)

    def answer(self, x: Tensor) -> Tensor:
        """Probabilities, or a number."""
        if self.regresses:
            return self.get_buffer("target_mean") + self.get_buffer("target_deviation") * self.network.scores(x)
        probabilities: Tensor = self.network(x)
        return probabilities

    def aligned(self, clips: Tensor) -> Tensor:
        return clips

    def features(self, clips: Tensor, seconds: Tensor) -> Tensor:
        raise NotImplementedError


class FrameClassifier(SequenceClassifier):
    """A classifier of each frame's backbone features.

    `centring` is the share of the clip's mean feature that is taken off, and with it the room and the clothes.
    """

    def __init__(self, features: int, frames: int, window: float, centring: float, **network: Any) -> None:
        super().__init__()
        self.frames, self.window, self.centring = frames, window, centring
        self.standardise = nn.BatchNorm1d(features, eps=1e-4, affine=False)
        self.attach(1, (), features, **{"family": "bilstm", **network})

    def features(self, clips: Tensor, seconds: Tensor) -> Tensor:
        centred = clips - self.centring * clips.mean(dim=1, keepdim=True)
        standard: Tensor = self.standardise(centred.flatten(0, 1)).view_as(clips)
        return standard.clamp(-8.0, 8.0)
