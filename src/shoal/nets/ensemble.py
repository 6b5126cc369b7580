"""Several trained networks as one."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from torch import Tensor, nn


class Ensemble(nn.Module):
    """The weighted mean of its members' answers. Without `weights`, they count alike."""

    def __init__(self, members: Sequence[nn.Module], weights: Sequence[float] | None = None) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.weights = list(weights or [1 / len(members)] * len(members))

    def forward(self, raw: Tensor) -> Tensor:
        return self.mean(lambda member: member(raw))

    def mean(self, answer: Callable[[Any], Tensor]) -> Tensor:
        if len(self.members) == 1:
            return answer(self.members[0])
        return reduce(Tensor.add, (w * answer(member) for member, w in zip(self.members, self.weights, strict=True)))
