"""Decision trees as tensors, so that they are saved, run and exported like any network."""

from functools import reduce

import torch
from torch import Tensor

from shoal.nets.solved import SolvedModule

AT_ONCE = 128  # trees, whose nodes for a batch of rows stay in the processor's cache


class Trees(SolvedModule):
    """The sum of the leaves that a row reaches. All the trees' nodes lie end to end.

    A row goes from a node to `lefts`, or to the node after that if its input `features` is over `thresholds`.
    A leaf leads to itself.
    """

    roots: Tensor  # (rounds, outputs)
    features: Tensor
    thresholds: Tensor
    lefts: Tensor
    values: Tensor

    def __init__(self, inputs: int, outputs: int, depth: int) -> None:
        super().__init__(
            roots=torch.zeros(1, outputs, dtype=torch.long),
            **{name: torch.zeros(1, dtype=torch.long) for name in ("features", "lefts")},
            thresholds=torch.full([1], torch.inf, dtype=torch.float64),
            values=torch.zeros(1, dtype=torch.float64),
        )
        self.depth = depth

    def forward(self, x: Tensor) -> Tensor:
        """(n, inputs) -> (n, outputs)"""
        rounds, outputs = self.roots.shape
        columns = x.T.contiguous()
        parts = self.roots.split(rounds if torch.compiler.is_exporting() else max(1, AT_ONCE // outputs))
        return reduce(Tensor.add, (self._leaves(columns, roots).sum(dim=0) for roots in parts)).T

    def _leaves(self, columns: Tensor, roots: Tensor) -> Tensor:
        """(inputs, n) -> (rounds, outputs, n)"""
        nodes = roots.reshape(-1, 1).expand(-1, columns.shape[1])
        for _ in range(self.depth):
            nodes = self.lefts[nodes] + (columns.gather(0, self.features[nodes]) > self.thresholds[nodes])
        return self.values[nodes].view(*roots.shape, -1)
