"""Solves RBF networks in closed form."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from shoal.nets.rbf import RBFNetwork, activations
from shoal.solvers.examples import Examples
from shoal.solvers.ridge import Penalty, Solution, calibrated, on_features, on_kernel

ROWS_A_CENTRE = 40  # more gain little
FEWEST_ROWS = 10_000  # that are used whatever the number of centres
CANDIDATES = 2000  # for growing, on at most twice as many rows

# Seconds on two cores: for a unit's activation, for an input of a city-block distance, and for a multiply-add.
ACTIVATION, DIFFERENCE, PRODUCT = 1.2e-8, 6e-10, 3e-11


@dataclass(frozen=True)
class Design:
    basis: str
    centres: int  # at most
    penalty: Penalty
    grown: bool = False
    goal: float = 0.0  # the mean squared error at which growing stops


def solved(examples: Examples, spreads: Tensor, design: Design, seed: int) -> tuple[RBFNetwork, float]:
    """The network, whose outputs are logits if the examples are classes; and the ridge that it was solved with."""
    rng = np.random.default_rng(seed)
    examples = examples.some(rows_for(design.centres), rng).merged()
    origin = examples.x[0]
    scaled = replace(examples, x=(examples.x - origin) / spreads)
    centres = (
        _grown(scaled.some(2 * CANDIDATES, rng), design, rng) if design.grown else scaled.some(design.centres, rng).x
    )
    if design.penalty.ridge == 0:
        solution = _least_squares(scaled, centres, design)
    elif centres is scaled.x:
        solution = on_kernel(scaled, partial(activations, basis=design.basis, among=centres), design.penalty, rng)
    else:
        solution = _on_some(scaled, centres, design, rng)
    if examples.classifies:
        solution = calibrated(solution)
    network = RBFNetwork(examples.x.shape[1], examples.y.shape[1], design.basis)
    network.centres, network.spreads = centres * spreads + origin, spreads.clone()
    network.weights, network.bias = solution.weights, solution.bias
    return network, solution.ridge


def solving_seconds(rows: int, features: int, outputs: int, centres: int) -> float:
    """Roughly. A solve can't be interrupted, so a budget must be held against this beforehand."""
    rows, pair = min(rows, rows_for(centres)), ACTIVATION + DIFFERENCE * features + PRODUCT * outputs
    if rows <= centres:
        return 0.2 + rows**2 / 2 * pair + rows**3 / 6 * PRODUCT
    return 0.2 + rows * centres * pair + (2 * rows + 10 * centres) * centres**2 * PRODUCT


def rows_for(centres: int) -> int:
    return max(FEWEST_ROWS, ROWS_A_CENTRE * centres)


def _least_squares(examples: Examples, centres: Tensor, design: Design) -> Solution:
    """As published: weights and a bias, and the least such where many fit."""
    units = torch.nn.functional.pad(activations(examples.x, centres, design.basis), (0, 1), value=1.0)
    roots = examples.weights.sqrt()[:, None]
    found = torch.linalg.lstsq((roots * units).cpu(), (roots * examples.y).cpu(), driver="gelsd").solution.to(units)
    return Solution(found[:-1], found[-1], examples, units @ found, 0.0)


def _on_some(examples: Examples, centres: Tensor, design: Design, rng: np.random.Generator) -> Solution:
    """Ridge regression on the units, whitened so that the ridge means what it does with all rows as centres."""
    among = activations(centres, centres, design.basis)
    factor = torch.linalg.cholesky(among + 1e-12 * len(among) * torch.eye(len(among)).to(among))

    def whitened(x: Tensor) -> Tensor:
        units: Tensor = torch.linalg.solve_triangular(
            factor.T, activations(x, centres, design.basis), upper=True, left=False
        )
        return units

    solution = on_features(examples, whitened, design.penalty, rng)
    return solution._replace(weights=torch.linalg.solve_triangular(factor.T, solution.weights, upper=True))


def _grown(examples: Examples, design: Design, rng: np.random.Generator) -> Tensor:
    """Orthogonal least squares: each step adds the row whose unit explains most of what is left."""
    candidates, weights = examples.some(max(CANDIDATES, design.centres), rng).x, examples.weights
    units = activations(candidates, examples.x, design.basis)
    units = (units - (units @ weights / weights.sum())[:, None]) * weights.sqrt()  # the bias is there from the start
    left = weights.sqrt()[:, None] * (examples.y - examples.mean)
    lengths, overlaps = (units * units).sum(dim=1), units @ left
    floor, chosen = 1e-14 * lengths, list[int]()
    basis = units.new_zeros(min(design.centres, len(candidates)), len(examples))
    while len(chosen) < len(basis) and (not chosen or (left**2).mean() > design.goal * weights.mean()):
        gains = ((overlaps**2).sum(dim=1) / lengths).where(lengths > floor, -1.0)
        if gains[best := int(gains.argmax())] <= 0:
            break
        direction, earlier = units[best], basis[: len(chosen)]
        for _ in range(2):  # once leaves too much rounding
            direction = direction - (earlier @ direction) @ earlier
        basis[len(chosen)] = direction = direction / direction.norm()
        shares, explained = units @ direction, direction @ left
        lengths, overlaps, left = (
            lengths - shares**2,
            overlaps - shares.outer(explained),
            left - direction.outer(explained),
        )
        lengths[best] = 0
        chosen.append(best)
    return candidates[chosen or [0]]
