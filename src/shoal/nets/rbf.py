"""Radial basis function networks. They work in float64, since exact weights are huge and nearly cancel."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

# Each is a function of the squared distance in spreads, and gives 0.5 at a distance of 1.
BASES: dict[str, Callable[[Tensor], Tensor]] = {
    "gaussian": lambda squares: (-(0.8326**2) * squares).exp(),
    "matern": lambda squares: (1 + (r := 1.6783 * squares.sqrt())) * (-r).exp(),
    "exponential": lambda squares: (-0.6931 * squares.sqrt()).exp(),
}


def activations(x: Tensor, centres: Tensor, basis: str) -> Tensor:
    """(n, inputs) and (units, inputs), both in spreads -> (n, units)"""
    squares = torch.addmm((x * x).sum(dim=1, keepdim=True) + (centres * centres).sum(dim=1), x, centres.T, alpha=-2)
    return BASES[basis](squares.clamp(min=1e-30))


class RBFNetwork(nn.Module):
    """y = sum_j weights_j basis(|(x - centres_j) / spreads|) + bias. It is solved for, and not trained."""

    centres: Tensor
    spreads: Tensor
    weights: Tensor
    bias: Tensor

    def __init__(self, inputs: int, outputs: int, basis: str = "gaussian") -> None:
        super().__init__()
        self.basis = basis
        shapes = {"centres": (1, inputs), "spreads": (inputs,), "weights": (1, outputs), "bias": (outputs,)}
        for name, shape in shapes.items():
            self.register_buffer(name, torch.ones(shape, dtype=torch.float64))
        self.register_load_state_dict_pre_hook(_take_the_saved_size)  # type: ignore[no-untyped-call]

    def forward(self, x: Tensor) -> Tensor:
        """(n, inputs) -> (n, outputs)"""
        origin = self.centres[0]  # distances are exact only near it
        units = activations((x - origin) / self.spreads, (self.centres - origin) / self.spreads, self.basis)
        return units @ self.weights + self.bias


def _take_the_saved_size(network: RBFNetwork, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    units = len(state[f"{prefix}centres"])
    network.centres = network.centres.new_empty(units, network.centres.shape[1])
    network.weights = network.weights.new_empty(units, network.weights.shape[1])
