"""From normalised joint positions to class probabilities, in one module."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from shoal.nets.graph import Graph
from shoal.nets.sbgc_lstm import SBGCLSTM


class MovementClassifier(nn.Module):
    """Samples a clip in time, turns it to face one way, derives the input streams, and runs SBGC-LSTM.

    `across` holds pairs of joints from right to left; without any, clips are not turned. Motion is in
    distance a second, so a walk keeps its speed however many frames it is sampled to.
    """

    parents: Tensor
    part_means: Tensor

    def __init__(
        self,
        joints: int,
        bones: Sequence[Sequence[int]],
        dimensions: int,
        vertical: int,
        across: Sequence[Sequence[int]],
        streams: Sequence[str],
        frames: int,
        window: float,
        **network: Any,
    ) -> None:
        super().__init__()
        graph = Graph(joints, bones)
        self.centre, self.vertical, self.streams = graph.centre, vertical, list(streams)
        self.across = [list(side) for side in zip(*across, strict=True)] if dimensions == 3 else []
        self.frames, self.window = frames, window
        self.register_buffer("parents", graph.parents())
        self.register_buffer("part_means", graph.part_means())
        self.standardise = nn.BatchNorm1d(joints * dimensions * len(streams), eps=1e-4)
        self.network = SBGCLSTM(joints, bones, dimensions * len(streams), **network)

    def forward(self, clips: Tensor, seconds: Tensor) -> Tensor:
        """(batch, frames, joints, dimensions), and the seconds between frames -> (batch, classes)"""
        probabilities: Tensor = self.network(self.features(self.facing_forward(clips), seconds))
        return probabilities

    def facing_forward(self, clips: Tensor) -> Tensor:
        if not self.across:
            return clips
        first, second = (self.vertical + 1) % 3, (self.vertical + 2) % 3
        sideways = (clips[:, :, self.across[1]] - clips[:, :, self.across[0]]).mean(dim=(1, 2))
        return rotated(clips, -torch.atan2(sideways[:, second], sideways[:, first]), first, second)

    def features(self, clips: Tensor, seconds: Tensor) -> Tensor:
        with torch.autocast(clips.device.type, enabled=False):  # differences of near positions need fp32
            streams = [self._stream(name, clips, seconds) for name in self.streams]
            x = torch.cat(streams, dim=-1)
            standard: Tensor = self.standardise(x.flatten(2).flatten(0, 1)).view_as(x)
        return standard.clamp(-8.0, 8.0)

    def _stream(self, name: str, clips: Tensor, seconds: Tensor) -> Tensor:
        if name == "motion":
            steps = clips.diff(dim=1) / seconds[:, None, None, None]
            return torch.cat([steps[:, :1], steps], dim=1)
        if name == "bones":
            return clips - clips[:, :, self.parents]
        centred = clips - clips[:, :, self.centre, None]
        return self.part_means @ centred if name == "parts" else centred


def rotated(clips: Tensor, angles: Tensor, first: int, second: int) -> Tensor:
    """Each clip turned by its angle, in the plane of two axes."""
    cosine, sine = angles.cos()[:, None, None], angles.sin()[:, None, None]
    axes = list(clips.unbind(dim=-1))
    axes[first], axes[second] = cosine * axes[first] - sine * axes[second], sine * axes[first] + cosine * axes[second]
    return torch.stack(axes, dim=-1)
