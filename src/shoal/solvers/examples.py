"""What a table's network learns from, in the form that `fit` and the scikit-learn estimators share."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shoal.data.samples import Indices

REPEATED = 3  # rows for each input, from which new rows will mostly have known inputs
DISAGREEING = 0.2  # the share of repeated inputs with several answers, from which repeats are no copies


@dataclass(frozen=True)
class Examples:
    x: Tensor  # (n, features)
    y: Tensor  # (n, outputs): numbers, or one-hot classes, which may be bytes until they are used
    weights: Tensor  # (n,), with a mean of about 1
    classifies: bool
    replicates: Tensor | None = None  # (n, 2): of how many measurements a row is the mean, and their variance

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Indices | Tensor) -> Examples:
        replicates = None if self.replicates is None else self.replicates[rows]
        return Examples(self.x[rows], self.y[rows], self.weights[rows], self.classifies, replicates)

    def to(self, device: torch.device, dtype: torch.dtype) -> Examples:
        x, y, weights = (part.to(device, dtype) for part in (self.x, self.y, self.weights))
        return Examples(x, y, weights, self.classifies)

    def some(self, most: int, rng: np.random.Generator) -> Examples:
        return self if len(self) <= most else self[rng.choice(len(self), most, replace=False)]

    def merged(self) -> Examples:
        """Rows with equal inputs as one. Copies are one measurement, or each would predict its twin when left out."""
        rows = np.ascontiguousarray(self.x.cpu().numpy())
        _, firsts, which = np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), return_index=True, return_inverse=True)
        if len(firsts) == len(rows):
            return self
        groups = torch.from_numpy(which).to(self.x.device)
        weights = self.weights.new_zeros(len(firsts)).index_add(0, groups, self.weights)
        sums = self.y.new_zeros(len(firsts), self.y.shape[1]).index_add(0, groups, self.weights[:, None] * self.y)
        means, counts = sums / weights[:, None].clamp(min=1e-300), groups.bincount()
        squares = self.weights * ((self.y - means[groups]) ** 2).sum(dim=1)
        variances = torch.zeros_like(weights).index_add(0, groups, squares) / weights.clamp(min=1e-300)
        disagreeing = (variances[counts > 1] > 1e-12 * self.y.var()).double().mean()
        are_copies = len(rows) < REPEATED * len(firsts) and disagreeing < DISAGREEING
        replicates = None if are_copies else torch.stack([counts.to(variances), variances], dim=1)
        return Examples(self.x[firsts], means, weights, self.classifies, replicates)

    @property
    def mean(self) -> Tensor:
        return self.weights @ self.y / self.weights.sum()


def standardised(y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The targets, and the offset and the scale that restore them."""
    deviation, offset = torch.std_mean(y, dim=0, correction=0)
    scale = deviation.where(deviation > 0, 1.0)
    return (y - offset) / scale, offset, scale
