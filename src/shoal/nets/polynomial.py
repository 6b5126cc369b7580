"""Linear and quadratic models."""

import torch
from torch import Tensor

from shoal.nets.solved import SolvedModule


class Polynomial(SolvedModule):
    """y = [x, x_i x_j for (i, j) in pairs] weights + bias

    In the products, x is held within `reach`, so that a row far outside the data gets no wild answer.
    """

    pairs: Tensor  # (2, products)
    reach: Tensor  # (2, inputs): the least and the most
    weights: Tensor
    bias: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        shapes = {"reach": (2, inputs), "weights": (inputs, outputs), "bias": (outputs,)}
        floats = {name: torch.zeros(shape, dtype=torch.float64) for name, shape in shapes.items()}
        super().__init__(pairs=torch.zeros(2, 0, dtype=torch.long), **floats)

    def forward(self, x: Tensor) -> Tensor:
        """(n, inputs) -> (n, outputs)"""
        return self.terms(x) @ self.weights + self.bias

    def terms(self, x: Tensor) -> Tensor:
        if not self.pairs.numel():
            return x
        held = x.maximum(self.reach[0]).minimum(self.reach[1])
        return torch.cat([x, held.index_select(1, self.pairs[0]) * held.index_select(1, self.pairs[1])], dim=1)
