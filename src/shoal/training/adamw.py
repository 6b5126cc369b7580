"""AdamW on torch's fused kernel. `torch.optim.AdamW` would import the compiler, which takes seconds of a budget."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

CONSTANTS: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "amsgrad": False,
    "maximize": False,
    "fused": True,
}


class Group(NamedTuple):
    parameters: Sequence[nn.Parameter]
    learning_rate: float
    weight_decay: float


class AdamW:
    """Its `state` holds only what was learned, so a checkpoint can go on under other rates."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self.groups = groups
        self._moments = {
            parameter: (
                torch.zeros_like(parameter),
                torch.zeros_like(parameter),
                torch.zeros((), device=parameter.device),
            )
            for group in groups
            for parameter in group.parameters
        }

    def state(self, named: Mapping[str, nn.Parameter]) -> dict[str, Tensor]:
        """The live tensors: each parameter's mean gradient, mean square and count of steps."""
        return {
            f"{name}.{n}": one for name, parameter in named.items() for n, one in enumerate(self._moments[parameter])
        }

    @torch.no_grad()
    def step(self, share: float) -> None:
        """At this share of the learning rates. It uses the gradients up."""
        for parameters, rate, decay in self.groups:
            if not (moving := [(one, one.grad, *self._moments[one]) for one in parameters if one.grad is not None]):
                continue
            weights, gradients, means, squares, counts = map(list, zip(*moving, strict=True))
            adamw(weights, gradients, means, squares, [], counts, lr=share * rate, weight_decay=decay, **CONSTANTS)
            for parameter in parameters:
                parameter.grad = None
