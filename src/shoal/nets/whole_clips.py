"""Classifiers of sequences as single modules, from whole clips of any one length to probabilities, for export.

They repeat in tensors what `Body.normalised`, `signer_of` and `views` do to one clip's arrays. Lengths are counted by
summing ones, so that an exported graph does not depend on them.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from shoal.nets.backbone import Backbone
from shoal.nets.sequence import SequenceClassifier, view_places


class WholeClips(nn.Module):
    """(batch, frames, ...), and each clip's frames a second -> the mean over the members and their windows."""

    def __init__(self, members: Sequence[SequenceClassifier]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, clips: Tensor, rates: Tensor) -> Tensor:
        return torch.stack([_over_windows(member, clips, rates) for member in self.members]).mean(dim=0)  # type: ignore[arg-type]


class WholeRecordings(nn.Module):
    """(batch, frames, joints, dimensions) in any units, at one rate."""

    def __init__(self, members: Sequence[SequenceClassifier], bones: Sequence[Sequence[int]], rate: float) -> None:
        super().__init__()
        self.whole, self.rate = WholeClips(members), rate
        self.starts, self.ends = (list(joints) for joints in zip(*bones, strict=True))

    def forward(self, joints: Tensor) -> Tensor:
        centred = joints - joints.mean(dim=(1, 2), keepdim=True)
        bones = centred[:, :, self.starts] - centred[:, :, self.ends]
        size = 10 * _median_frame((bones * bones).sum(dim=-1).sqrt()).mean(dim=-1)
        probabilities: Tensor = self.whole(centred / size[..., None, None], torch.full_like(size[:, 0], self.rate))
        return probabilities


class WholeSigns(nn.Module):
    """(batch, frames, joints, 3) in pixels."""

    def __init__(self, members: Sequence[SequenceClassifier], shoulders: Sequence[int]) -> None:
        super().__init__()
        self.whole, self.shoulders = WholeClips(members), list(shoulders)

    def forward(self, joints: Tensor, rates: Tensor) -> Tensor:
        left, right = _median_frame(joints[:, :, self.shoulders]).chunk(2, dim=2)
        width = ((left - right) ** 2).sum(dim=-1, keepdim=True).sqrt().clamp(min=1.0)
        probabilities: Tensor = self.whole((joints - (left + right) / 2) / width, rates)
        return probabilities


class WholeVideos(nn.Module):
    """(batch, frames, side, side, 3) bytes."""

    def __init__(self, members: Sequence[SequenceClassifier], backbone: Backbone) -> None:
        super().__init__()
        self.whole, self.backbone = WholeClips(members), backbone

    def forward(self, frames: Tensor) -> Tensor:
        maps = self.backbone.maps(frames.flatten(0, 1).float()).unflatten(0, frames.shape[:2])
        features = self.backbone.pooled(maps)
        probabilities: Tensor = self.whole(features, torch.ones_like(features[:, 0, 0]))  # these ignore the rate
        return probabilities


def _over_windows(member: SequenceClassifier, clips: Tensor, rates: Tensor) -> Tensor:
    places, last = view_places(member.window), _last_frame(clips)
    steps = [member.window * step / (member.frames - 1) for step in range(member.frames)]
    times = last * torch.tensor([(1 - member.window) * place + step for place in places for step in steps])
    before = times.floor().minimum(last)
    earlier, later = (clips.index_select(1, at.long()) for at in (before, (before + 1).minimum(last)))
    x = earlier + (later - earlier) * (times - before).view(-1, *[1] * (clips.ndim - 2))
    seconds = (last.clamp(min=1) * steps[1] / rates)[:, None].expand(-1, len(places))
    probabilities: Tensor = member(x.reshape(-1, member.frames, *clips.shape[2:]), seconds.flatten())
    return probabilities.view(-1, len(places), probabilities.shape[1]).mean(dim=1)


def _last_frame(clips: Tensor) -> Tensor:
    return torch.ones_like(clips[0].flatten(1)[:, 0]).sum(dim=0, keepdim=True) - 1


def _median_frame(values: Tensor) -> Tensor:
    """(batch, frames, ...) -> (batch, 1, ...)"""
    middle = _last_frame(values) / 2
    return values.sort(dim=1).values.index_select(1, torch.cat([middle.floor(), middle.ceil()]).long()).mean(1, True)
