"""Solves the head of a `Rocket` by ridge regression."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor, nn

from shoal.data.samples import Indices
from shoal.solvers.examples import Examples
from shoal.solvers.ridge import calibrated, held_out_error, leaving_groups_out

RIDGES = (0.02, 0.2, 2.0, 20.0)  # against a sample's mean squared length of 1
GROUPS = 10  # of whole subjects, which are left out in turn to choose the ridge and the probabilities' sharpness


@dataclass(frozen=True)
class Described:
    """Some samples' features, standardised: x = (raw - mean) scale. All folds share them."""

    x: Tensor
    mean: Tensor
    scale: Tensor

    @classmethod
    def of(cls, raw: Tensor, blocks: Sequence[tuple[int, float]]) -> Described:
        """The features come in blocks, each with its count and its share of the variance."""
        deviation, mean = torch.std_mean(raw, dim=0, correction=0)
        total = sum(share for count, share in blocks if count)
        shares = torch.cat([mean.new_full([count], share / total / count) for count, share in blocks if count])
        scale = shares.sqrt() / (deviation + 0.1 * deviation.mean() + 1e-6)  # one that hardly varies is not blown up
        return cls((raw - mean) * scale, mean, scale)

    @cached_property
    def products(self) -> Tensor:
        return (self.x @ self.x.T).cpu().double()  # MPS has no float64


@torch.no_grad()
def solve_head(
    head: nn.Linear, described: Described, rows: Indices, y: Tensor, units: Indices, ridge: float, seed: int
) -> None:
    """On these `rows` of the described samples, with their subjects. `ridge` is a factor on the best one.

    `y` holds one-hot classes, or one column of standardised numbers.
    """
    places = np.unique(units, return_inverse=True)[1] if len(set(units)) > 1 else np.arange(len(units))
    hands = np.random.default_rng(seed).permutation(places.max() + 1)[places] % GROUPS
    groups = [np.flatnonzero(hands == hand) for hand in np.unique(hands)]
    matrix = described.products[rows][:, rows] + 1  # the one is for the bias
    solve = partial(leaving_groups_out, matrix, Examples(y, y, y.new_ones(len(y)), y.shape[1] > 1), groups)
    best = min(map(solve, RIDGES), key=held_out_error)
    best = best if ridge == 1 else solve(ridge * best.ridge)
    if best.checked.classifies:
        best = calibrated(best, with_offsets=False)
    duals = described.x.new_zeros(len(described.x), head.out_features)
    duals[rows] = best.weights.float().to(duals.device)
    slopes = (described.x.T @ duals) * described.scale[:, None]
    head.weight.copy_(slopes.T)
    head.bias.copy_((best.bias + best.weights.sum(dim=0)).float().to(duals.device) - described.mean @ slopes)
