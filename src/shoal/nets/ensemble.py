"""Several trained networks as one."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from torch import Tensor, nn


class Ensemble(nn.Module):
    """The weighted mean of its members' answers. Without `weights`, they count alike.

    A member's probabilities are first raised to the power of its `sharpness`, and scaled to add up to 1 again.
    """

    def __init__(
        self, members: Sequence[nn.Module], weights: Sequence[float] = (), sharpness: Sequence[float] = ()
    ) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.weights = list(weights or [1 / len(members)] * len(members))
        self.sharpness = list(sharpness or [1.0] * len(members))

    def forward(self, raw: Tensor) -> Tensor:
        return self.mean(lambda member: member(raw))

    def mean(self, answer: Callable[[Any], Tensor]) -> Tensor:
        answers = (_sharpened(answer(one), power) for one, power in zip(self.members, self.sharpness, strict=True))
        if len(self.members) == 1:
            return next(answers)
        return reduce(Tensor.add, (weight * one for one, weight in zip(answers, self.weights, strict=True)))


def _sharpened(answers: Tensor, power: float) -> Tensor:
    if power == 1:
        return answers
    raised: Tensor = answers**power
    return raised / raised.sum(dim=1, keepdim=True)
