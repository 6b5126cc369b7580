"""From whole clips to probabilities. Training, `predict` and an exported graph all go through these functions.

Lengths are counted by summing ones, so that an exported graph does not depend on them.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from shoal.nets.backbone import Backbone
from shoal.nets.ensemble import Ensemble
from shoal.nets.sequence import SequenceClassifier, view_places

LONGEST_LIMB = 6  # bones, from an elbow to a fingertip


class Extents(NamedTuple):
    """Where some clips lie among frames that are stored end to end. Each is (clips, 1)."""

    starts: Tensor
    last: Tensor  # the number of its last frame
    rates: Tensor  # frames a second


def with_gaps_bridged(values: Tensor) -> Tensor:
    """(batch, frames, ...), in which NaN becomes a straight line between the frames around. All NaN stays so."""
    known = ~values.isnan()
    times = torch.ones_like(values).cumsum(dim=1) - 1
    order = (times + (~known) * (times[:, -1:] + 1)).sort(dim=1).indices  # the known times first
    seen = known.long().cumsum(dim=1)
    ranks = (seen - 1).clamp(min=0), seen.minimum(seen[:, -1:] - 1).clamp(min=0)
    before, after = (order.gather(1, rank) for rank in ranks)
    share = ((times - before) / (after - before).clamp(min=1)).clamp(0, 1)
    return values.where(known, values.gather(1, before).lerp(values.gather(1, after), share))


def with_lost_joints(joints: Tensor, bones: Sequence[Sequence[int]]) -> Tensor:
    """(batch, frames, joints, dimensions). One that is never seen goes to the middle of its neighbours."""
    joints, links = with_gaps_bridged(joints), np.zeros((joints.shape[2],) * 2, dtype=np.float32)
    links[tuple(np.transpose(bones))] = 1
    for neighbours in [links + links.T] * LONGEST_LIMB + [np.ones_like(links)]:
        known, weights = ~joints.isnan(), torch.from_numpy(neighbours)
        joints = joints.where(known, (weights @ joints.where(known, 0.0)) / (weights @ known.float()))
    return joints


def in_bone_lengths(joints: Tensor, bones: Sequence[Sequence[int]]) -> Tensor:
    """(batch, frames, joints, dimensions), centred and in units of ten bones, so that units and origin don't matter."""
    starts, ends = (list(side) for side in zip(*bones, strict=True))
    centred = joints - joints.mean(dim=(1, 2), keepdim=True)
    spans = centred[:, :, starts] - centred[:, :, ends]
    size = 10 * _median_frame((spans * spans).sum(dim=-1).sqrt()).mean(dim=-1)
    return centred / size.where(size > 0, 1.0)[..., None, None]


def in_shoulder_widths(joints: Tensor, shoulders: Sequence[int]) -> Tensor:
    """(batch, frames, joints, 3) in pixels, measured from between the shoulders."""
    left, right = _median_frame(joints[:, :, list(shoulders)]).chunk(2, dim=2)
    width = ((left - right) ** 2).sum(dim=-1, keepdim=True).sqrt().clamp(min=1.0)
    return (joints - (left + right) / 2) / width


def windows(
    stored: Tensor,
    clips: Extents,
    frames: int,
    spans: Tensor,
    places: Tensor,
    send: Callable[[Tensor], Tensor] = lambda values: values,
) -> tuple[Tensor, Tensor]:
    """Windows over `spans` of each clip's length, at `places` from 0 (the start) to 1 (the end).

    Both broadcast to (clips, windows). Gives (clips x windows, frames, ...), interpolated, and the seconds between
    each window's frames. `send` brings a tensor to the device of `stored`.
    """
    steps, last = spans.new_tensor(np.linspace(0, 1, frames).tolist()), clips.last[..., None]
    times = last * (((1 - spans) * places)[..., None] + spans[..., None] * steps)
    before = times.floor().minimum(last)
    ends = (clips.starts[..., None] + at for at in (before, (before + 1).minimum(last)))
    earlier, later = (stored.index_select(0, send(at.flatten().long())) for at in ends)
    between = send((times - before).float()).reshape(-1, *[1] * (stored.ndim - 1))
    seconds = clips.last.clamp(min=1) * spans / (frames - 1) / clips.rates
    return earlier.lerp(later, between).reshape(-1, frames, *stored.shape[1:]), seconds.flatten().float()


def views(stored: Tensor, clips: Extents, frames: int, window: float) -> tuple[Tensor, Tensor]:
    """The windows that a prediction is averaged over, clip by clip."""
    places = clips.last.new_tensor(view_places(window))
    return windows(stored, clips, frames, torch.full_like(places, window), places)


def averaged(ensemble: Ensemble, stored: Tensor, clips: Extents, inputs: Tensor | None = None) -> Tensor:
    """(clips, classes): the mean over the members and their views."""

    def answer(member: SequenceClassifier) -> Tensor:
        device = next(member.buffers()).device
        count = len(view_places(member.window))
        beside = [] if inputs is None else [inputs[:, None].expand(-1, count, -1).flatten(0, 1)]
        each: Tensor = member(
            *(one.to(device) for one in (*views(stored, clips, member.frames, member.window), *beside))
        )
        return each.view(-1, count, each.shape[1]).mean(dim=1)

    return ensemble.mean(answer)


class WholeClips(nn.Module):
    """What is exported: (batch, frames, ...), and each clip's frames a second unless all have `rate`; any inputs."""

    def __init__(self, ensemble: Ensemble, prepare: Callable[[Tensor], Tensor], rate: float | None) -> None:
        super().__init__()
        self.ensemble, self.prepare, self.rate = ensemble, prepare, rate

    def forward(self, raw: Tensor, second: Tensor | None = None, third: Tensor | None = None) -> Tensor:
        clips = self.prepare(raw)
        rates, inputs = (second, third) if self.rate is None else (None, second)
        lengths = torch.ones_like(clips.flatten(2)[:, :, 0]).sum(dim=1, keepdim=True)
        each = torch.full_like(lengths, self.rate or 1.0) if rates is None else rates[:, None]
        extents = Extents(lengths.cumsum(dim=0) - lengths, lengths - 1, each)
        return averaged(self.ensemble, clips.flatten(0, 1), extents, inputs)


class FrameFeatures(nn.Module):
    """(batch, frames, side, side, 3) bytes -> (batch, frames, features)"""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, frames: Tensor) -> Tensor:
        return self.backbone.pooled(self.backbone.maps(frames.flatten(0, 1).float()).unflatten(0, frames.shape[:2]))


def _median_frame(values: Tensor) -> Tensor:
    """(batch, frames, ...) -> (batch, 1, ...)"""
    middle = (torch.ones_like(values[0].flatten(1)[:, 0]).sum(dim=0, keepdim=True) - 1) / 2
    return values.sort(dim=1).values.index_select(1, torch.cat([middle.floor(), middle.ceil()]).long()).mean(1, True)
