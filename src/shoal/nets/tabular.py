"""From a table's coded rows to answers, in one module: imputing, scaling, a network, and the target's units.

Users' pickled scikit-learn estimators name this module, so it can't be renamed.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.sparse.csgraph import minimum_spanning_tree
from torch import Tensor, nn

from shoal.nets.graph import Graph
from shoal.nets.sbgc_lstm import SBGCLSTM

STRONG = 0.7  # a correlation that joins two columns


class Inputs(nn.Module):
    """(n, columns) float64 -> (n, features): standardised numbers, a mark for each gap, and one-hot categories.

    `levels` has each column's number of categories, or 0 for a number. `gaps` are the columns that get a mark.
    A number's long tails are drawn in by sign(z) log(1 + |z|), where `learn` finds that this evens it out.
    """

    fill: Tensor
    knee: Tensor
    reach: Tensor
    bent: Tensor
    mean: Tensor
    deviation: Tensor
    codes: Tensor

    def __init__(self, levels: Sequence[int], gaps: Sequence[int] = ()) -> None:
        super().__init__()
        self.numbers, self.gaps = [column for column, count in enumerate(levels) if not count], list(gaps)
        self.owners = [column for column, count in enumerate(levels) for _ in range(count)]
        self.features = len(self.numbers) + len(self.gaps) + len(self.owners)
        codes = [code for count in levels for code in range(count)]
        self.register_buffer("codes", torch.tensor(codes, dtype=torch.float64), persistent=False)
        for name in ("fill", "knee", "reach", "bent", "mean", "deviation"):
            self.register_buffer(
                name, torch.full([len(self.numbers)], name in ("reach", "deviation"), dtype=torch.float64)
            )

    def forward(self, raw: Tensor) -> Tensor:
        parts = [(self._evened(raw) - self.mean) / self.deviation] if self.numbers else []
        parts += [raw[:, self.gaps].isnan().double()] if self.gaps else []
        parts += [(raw[:, self.owners] == self.codes).double()] if self.owners else []
        return torch.cat(parts, dim=1)

    def learn(self, raw: Tensor, unskew: bool) -> None:
        """From training rows."""
        if not self.numbers:
            return
        self.fill = raw[:, self.numbers].nanmedian(dim=0).values.nan_to_num()
        self.knee = self.fill.clone()
        if unskew and len(raw) > 10:
            self._learn_bends(self._filled(raw[:: 1 + len(raw) // 2000]).sort(dim=0).values)
        deviation, self.mean = torch.std_mean(self._evened(raw), dim=0, correction=0)
        self.deviation = deviation.where(deviation > 0, 1.0)

    def _learn_bends(self, ordered: Tensor) -> None:
        """Each column takes the knee and the reach under which its quantiles line up best with a normal's."""
        normal = torch.special.ndtri((torch.arange(len(ordered)) + 0.5) / len(ordered)).to(ordered)

        def straightness(values: Tensor) -> Tensor:
            return torch.nan_to_num(normal @ (values - values.mean(dim=0)) / values.std(dim=0) / len(values))

        best, spread = straightness(ordered) + 0.01, ordered.std(dim=0).clamp(min=1e-300)
        for knee in (ordered[0], self.fill, ordered[-1]):
            for share in (2.0, 1.0, 0.5, 0.2, 0.1, 0.03, 0.01):
                score = straightness(_bend((ordered - knee) / (share * spread)))
                gains = score > best + 0.001
                self.knee, self.reach = knee.where(gains, self.knee), (share * spread).where(gains, self.reach)
                self.bent, best = self.bent.masked_fill(gains, 1.0), score.where(gains, best)

    def _filled(self, raw: Tensor) -> Tensor:
        numbers = raw[:, self.numbers]
        return torch.where(numbers.isnan(), self.fill, numbers)

    def _evened(self, raw: Tensor) -> Tensor:
        z = (self._filled(raw) - self.knee) / self.reach
        return torch.where(self.bent > 0, _bend(z), z)


class TableNetwork(nn.Module):
    """(n, columns) float64 -> class probabilities, or the targets in their own units."""

    offset: Tensor
    scale: Tensor

    def __init__(self, inputs: Inputs, network: nn.Module, outputs: int, classifies: bool) -> None:
        super().__init__()
        self.inputs, self.network, self.classifies = inputs, network, classifies
        self.register_buffer("offset", torch.zeros(outputs, dtype=torch.float64))
        self.register_buffer("scale", torch.ones(outputs, dtype=torch.float64))

    def forward(self, raw: Tensor) -> Tensor:
        outputs: Tensor = self.network(self.inputs(raw)).double()
        return outputs.softmax(dim=1) if self.classifies else outputs * self.scale + self.offset


class ColumnGraph(nn.Module):
    """SBGC-LSTM on one time step, in which each feature is a joint."""

    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        super().__init__()
        self.network = SBGCLSTM(
            inputs, [], 1, outputs, width, (1, 1, 1), dropout=0.0, residual=True, learn_graph=True, joint_codes=True
        )

    def forward(self, x: Tensor) -> Tensor:
        """(n, inputs) -> (n, outputs)"""
        return self.each(x).mean(dim=0)

    def each(self, x: Tensor) -> Tensor:
        """(2, n, outputs): the global and the local head."""
        return self.network.logits(self.network.read(x.float()[:, None, :, None]).features)[:, 0]

    @property
    def output_biases(self) -> list[Tensor]:
        return self.network.output_biases

    def connect(self, x: Tensor) -> None:
        """Join strongly correlated features, and all others by the tree of their strongest correlations."""
        strength = np.atleast_2d(torch.corrcoef(x.T).nan_to_num().abs().cpu().numpy())
        links = (minimum_spanning_tree(2 - strength).toarray() > 0) | (np.triu(strength, 1) > STRONG)
        for layer in self.network.layers:
            layer.subsets = Graph(len(links), np.argwhere(links).tolist()).subsets()


def _bend(z: Tensor) -> Tensor:
    return z.sign() * (1 + z.abs()).log()
