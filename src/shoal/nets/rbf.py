"""Radial basis function networks. They work in float64, since exact weights are huge and nearly cancel."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

# Each is a function of the squared distance in spreads, and gives 0.5 at a distance of 1.
ROUND: dict[str, Callable[[Tensor], Tensor]] = {
    "gaussian": lambda squares: (-(0.8326**2) * squares).exp(),
    "matern": lambda squares: (1 + (r := 1.6783 * squares.sqrt())) * (-r).exp(),
    "exponential": lambda squares: (-0.6931 * squares.sqrt()).exp(),
}
BASES = (*ROUND, "diamond", "blended")
SAME = 1e-11  # the squared distance, in spreads, within which a row is a centre's twin


def activations(
    x: Tensor, centres: Tensor, basis: str, squares: Tensor | None = None, among: Tensor | None = None
) -> Tensor:
    """(n, inputs) and (units, inputs), both in spreads -> (n, units)

    A diamond unit falls exponentially with the city-block distance. Its creases run along the inputs, so it follows
    thresholds as trees do. A blended unit is the mean of a diamond and a round exponential one. If the centres
    are only some of a network's, `among` has them all.
    """
    if basis == "diamond":
        return (-0.6931 * _shrink(centres if among is None else among) * _city_blocks(x, centres)).exp()
    if basis == "blended":
        return (activations(x, centres, "diamond", among=among) + activations(x, centres, "exponential", squares)) / 2
    return ROUND[basis](squared_distances(x, centres) if squares is None else squares)


def squared_distances(x: Tensor, centres: Tensor) -> Tensor:
    squares = torch.addmm((x * x).sum(dim=1, keepdim=True) + (centres * centres).sum(dim=1), x, centres.T, alpha=-2)
    return squares.clamp(min=1e-30)


def _shrink(centres: Tensor) -> Tensor:
    """Of city-block distances, to about the straight ones."""
    offsets = centres - centres.mean(dim=0)
    return ((offsets**2).mean(dim=0).sum().sqrt() + 1e-30) / (offsets.abs().mean(dim=0).sum() + 1e-30)


def _city_blocks(x: Tensor, centres: Tensor) -> Tensor:
    if not torch.compiler.is_exporting():
        return torch.cdist(x, centres, p=1)
    parts = zip(x.split(8, dim=1), centres.split(8, dim=1), strict=True)  # ONNX has no such operator
    sums: list[Tensor] = [(rows[:, None] - units).abs().sum(dim=2) for rows, units in parts]
    return reduce(Tensor.add, sums)


class RBFNetwork(nn.Module):
    """y = sum_j weights_j basis(|(x - centres_j) / spreads|) + bias. It is solved for, and not trained.

    Only a network that was saved with a `recall` table has one. A row that equals centre j then also gets `recall_j`.
    """

    centres: Tensor
    spreads: Tensor
    weights: Tensor
    recall: Tensor | None
    bias: Tensor

    def __init__(self, inputs: int, outputs: int, basis: str = "gaussian") -> None:
        super().__init__()
        self.basis = basis
        shapes = {"centres": (1, inputs), "spreads": (inputs,), "weights": (1, outputs), "bias": (outputs,)}
        for name, shape in shapes.items():
            self.register_buffer(name, torch.ones(shape, dtype=torch.float64))
        self.register_buffer("recall", None)
        self.register_load_state_dict_pre_hook(_take_the_saved_size)  # type: ignore[no-untyped-call]

    def forward(self, x: Tensor) -> Tensor:
        """(n, inputs) -> (n, outputs)"""
        origin = self.centres[0]  # distances are exact only near it
        x, centres = (x - origin) / self.spreads, (self.centres - origin) / self.spreads
        squares = squared_distances(x, centres)
        outputs = activations(x, centres, self.basis, squares) @ self.weights + self.bias
        return outputs if self.recall is None else outputs + (squares < SAME).to(x.dtype) @ self.recall


def _take_the_saved_size(network: RBFNetwork, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    units = len(state[f"{prefix}centres"])
    network.centres = network.centres.new_empty(units, network.centres.shape[1])
    network.weights = network.weights.new_empty(units, network.weights.shape[1])
    network.recall = torch.zeros_like(network.weights) if f"{prefix}recall" in state else None
