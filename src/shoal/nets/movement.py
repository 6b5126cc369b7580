"""From normalised joint positions to class probabilities, in one module."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from shoal.nets.graph import Graph
from shoal.nets.sequence import SequenceClassifier

ANCHORS = 6  # joints that the stream of distances measures from


class MovementClassifier(SequenceClassifier):
    """Turns a clip to face one way, derives the input streams, and runs the network of its `family`.

    `across` holds pairs of joints from right to left; without any, clips are not turned. Motion is in
    distance a second, so a walk keeps its speed however many frames it is sampled to. `hands` holds the left
    and the right hand's joints, wrist first. With `twins`, each joint's twin on the other side, a clip in
    which the left hand leads is mirrored.
    """

    across: Tensor
    hands: Tensor
    twins: Tensor
    parents: Tensor
    anchors: Tensor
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
        hands: Sequence[Sequence[int]] = (),
        twins: Sequence[int] = (),
        family: str = "sbgc-lstm",
        **network: Any,
    ) -> None:
        super().__init__()
        graph = Graph(joints, bones)
        self.centre, self.vertical, self.streams = graph.centre, vertical, list(streams)
        sides = list(zip(*across, strict=True)) if dimensions == 3 else []
        for name, numbers in {"across": sides, "hands": hands, "twins": twins}.items():
            # As lists, they would be copied to a GPU in every step, and the host would wait for that.
            self.register_buffer(name, torch.tensor(numbers, dtype=torch.long), persistent=False)
        self.frames, self.window = frames, window
        self.register_buffer("parents", graph.parents())
        self.register_buffer("part_means", graph.part_means())
        self.register_buffer("anchors", graph.ends(ANCHORS), persistent=False)
        channels = sum(len(self.anchors) if name == "distances" else dimensions for name in streams)
        self.standardise = nn.BatchNorm1d(joints * channels, eps=1e-4)
        self.attach(joints, bones, channels, family=family, **network)

    def aligned(self, clips: Tensor) -> Tensor:
        if len(self.twins):
            left_leads = leads(clips[:, :, self.hands[0]], clips[:, :, self.hands[1]])
            clips = torch.where(left_leads[:, None, None, None], mirrored(clips, self.twins, 0), clips)
        if not len(self.across):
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
        if name == "distances":  # which no camera angle changes
            return (((clips[:, :, :, None] - clips[:, :, None, self.anchors]) ** 2).sum(dim=-1) + 1e-6).sqrt()
        if name in ("bones", "directions"):
            bones = clips - clips[:, :, self.parents]
            return bones if name == "bones" else bones * ((bones * bones).sum(dim=-1, keepdim=True) + 1e-4).rsqrt()
        centred = clips - clips[:, :, self.centre, None]
        if name == "hands":  # each hand's shape, wherever it is and however near the camera
            for hand in self.hands:
                shape = clips[:, :, hand] - clips[:, :, hand[:1]]
                centred[:, :, hand] = shape * ((shape * shape).mean(dim=(2, 3), keepdim=True) + 1e-3).rsqrt()
        return self.part_means @ centred if name == "parts" else centred


def leads(hand: Tensor, other: Tensor) -> Tensor:
    """For each clip, whether this hand is held higher and moved more than the other. In a picture, y runs down."""

    def effort(joints: Tensor) -> Tensor:
        middle = joints.mean(dim=2)
        return (middle - middle.mean(dim=1, keepdim=True)).abs().mean(dim=1).sum(dim=-1) - middle[..., 1].mean(dim=1)

    return effort(hand) > effort(other)


def mirrored(clips: Tensor, twins: Tensor, axis: int) -> Tensor:
    return clips[:, :, twins] * (1 - 2 * (torch.arange(clips.shape[-1], device=clips.device) == axis))


def rotated(clips: Tensor, angles: Tensor, first: int, second: int) -> Tensor:
    """Each clip turned by its angle, in the plane of two axes."""
    cosine, sine = angles.cos()[:, None, None], angles.sin()[:, None, None]
    axes = list(clips.unbind(dim=-1))
    axes[first], axes[second] = cosine * axes[first] - sine * axes[second], sine * axes[first] + cosine * axes[second]
    return torch.stack(axes, dim=-1)
