"""Solves RBF networks in closed form, after finding a spread for each input.

One factorisation gives every ridge's leave-one-out errors. The spreads maximise the marginal likelihood of the
network's Gaussian process.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import log
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax
from torch import Tensor

from shoal.nets.rbf import RBFNetwork, activations
from shoal.solvers.examples import Examples
from shoal.swarm.base import Floats

ROWS_A_CENTRE = 40  # more gain little
FEWEST_ROWS = 10_000  # that are used whatever the number of centres
CANDIDATES = 2000  # for growing, on at most twice as many rows
CHECKED = 4000  # rows whose leave-one-out errors are computed

CHUNK = 4096
PRODUCTS_A_SECOND = 1.5e9  # of city-block distances, which are the slowest
SHARPNESS = (0.5, 20.0)  # the range of the factor from outputs to logits
OFFSET_PULL = 0.1  # keeps the offsets finite where classes are separable
BLOCK = 384  # rows a step
STEPS = 40
RATE = 0.25
LEAST_NOISE = 1e-6
PULL = 0.25  # of the prior that keeps the log spreads together


@dataclass(frozen=True)
class Recipe:
    basis: str
    centres: int  # at most
    grown: bool = False
    goal: float = 0.0  # the mean squared error at which growing stops
    ridge: float | None = None  # None takes the one with the least leave-one-out error, times `smoothing`
    smoothing: float = 1.0


class Solution(NamedTuple):
    weights: Tensor
    bias: Tensor
    checked: Examples  # some of the rows,
    held_out: Tensor  # and the outputs for each when it is left out
    ridge: float
    scatter: Tensor | float = 0.0  # what the differences among a row's replicates add to its squared error


def solved(examples: Examples, spreads: Tensor, recipe: Recipe, seed: int) -> tuple[RBFNetwork, float]:
    """The network, whose outputs are logits if the examples are classes; and the ridge that it was solved with."""
    rng = np.random.default_rng(seed)
    examples = enough_rows(examples, recipe.centres, rng).merged()
    origin = examples.x[0]
    scaled = replace(examples, x=(examples.x - origin) / spreads)
    centres = (
        _grown(scaled.some(2 * CANDIDATES, rng), recipe, rng) if recipe.grown else scaled.some(recipe.centres, rng).x
    )
    if recipe.ridge == 0:
        solution = _least_squares(scaled, centres, recipe)
    else:
        solution = _on_all(scaled, recipe) if centres is scaled.x else _on_some(scaled, centres, recipe, rng)
    sharpness, offsets = _calibration(solution) if examples.classifies else (1.0, 0.0)
    network = RBFNetwork(examples.x.shape[1], examples.y.shape[1], recipe.basis)
    network.centres, network.spreads = centres * spreads + origin, spreads.clone()
    network.weights, network.bias = sharpness * solution.weights, sharpness * solution.bias + offsets
    return network, solution.ridge


def enough_rows(examples: Examples, centres: int, rng: np.random.Generator) -> Examples:
    return examples.some(_rows_for(centres), rng)


def solving_seconds(rows: int, features: int, outputs: int, centres: int) -> float:
    """Roughly, on two cores. A solve can't be interrupted, so a budget must be held against this beforehand."""
    return min(rows, _rows_for(centres)) * min(rows, centres) * (features + outputs) / PRODUCTS_A_SECOND


def _rows_for(centres: int) -> int:
    return max(FEWEST_ROWS, ROWS_A_CENTRE * centres)


def _least_squares(examples: Examples, centres: Tensor, recipe: Recipe) -> Solution:
    """As published: weights and a bias, and the least such where many fit."""
    units = torch.nn.functional.pad(activations(examples.x, centres, recipe.basis), (0, 1), value=1.0)
    roots = examples.weights.sqrt()[:, None]
    found = torch.linalg.lstsq((roots * units).cpu(), (roots * examples.y).cpu(), driver="gelsd").solution.to(units)
    return Solution(found[:-1], found[-1], examples, units @ found, 0.0)


def _on_all(examples: Examples, recipe: Recipe) -> Solution:
    """S K S = Q L Q';  alpha = Q (L + ridge)^-1 Q' S y;  a row's left-out error is alpha_i / (K + ridge)^-1_ii."""
    roots = examples.weights.sqrt().clamp(min=1e-8)[:, None]
    values, vectors = torch.linalg.eigh(roots * activations(examples.x, examples.x, recipe.basis) * roots.T)
    values, squares = values.clamp(min=0)[:, None], vectors**2
    projected = vectors.T @ (roots * (examples.y - examples.mean))

    def with_ridge(ridge: float) -> Solution:
        alpha = vectors @ (projected / (values + ridge))
        diagonal = squares @ (1 / (values + ridge))
        held_out, scatter = _one_left_out(examples, alpha / diagonal / roots, ridge * diagonal)
        return Solution(roots * alpha, examples.mean, examples, held_out, ridge, scatter)

    return _best(with_ridge, float(values.max()), recipe)


def _on_some(examples: Examples, centres: Tensor, recipe: Recipe, rng: np.random.Generator) -> Solution:
    """Ridge regression on the units, whitened so that the ridge means what it does with all rows as centres.

    No matrix is larger than a chunk of rows by the centres.
    """
    among = activations(centres, centres, recipe.basis)
    factor = torch.linalg.cholesky(among + 1e-12 * len(among) * torch.eye(len(among)).to(among))

    def whitened(part: Examples) -> Tensor:
        units = activations(part.x, centres, recipe.basis)
        return torch.linalg.solve_triangular(factor.T, units, upper=True, left=False)  # type: ignore[no-any-return]

    total, y_mean = examples.weights.sum(), examples.mean
    gram, moments, mean = torch.zeros_like(among), among.new_zeros(len(among), len(y_mean)), torch.zeros_like(among[0])
    for rows in torch.arange(len(examples)).split(CHUNK):
        part = examples[rows]
        features = whitened(part)
        weighted = part.weights[:, None] * features
        gram.addmm_(weighted.T, features)
        moments.addmm_(weighted.T, part.y - y_mean)
        mean += weighted.sum(dim=0) / total
    values, vectors = torch.linalg.eigh(gram - total * mean.outer(mean))
    values, projected = values.clamp(min=0)[:, None], vectors.T @ moments
    checked = examples.some(CHECKED, rng)
    turned = ((features if len(examples) <= CHECKED else whitened(checked)) - mean) @ vectors
    squares = turned**2

    def with_ridge(ridge: float) -> Solution:
        slopes = projected / (values + ridge)
        leverage = checked.weights[:, None] * (squares @ (1 / (values + ridge)) + 1 / total)
        free = (1 - leverage).clamp(min=1e-12)
        held_out, scatter = _one_left_out(checked, (checked.y - y_mean - turned @ slopes) / free, free)
        return Solution(slopes, y_mean, checked, held_out, ridge, scatter)

    best = _best(with_ridge, float(values.max()) or 1.0, recipe)
    slopes = vectors @ best.weights
    return best._replace(
        weights=torch.linalg.solve_triangular(factor.T, slopes, upper=True), bias=y_mean - mean @ slopes
    )


def _one_left_out(rows: Examples, errors: Tensor, free: Tensor) -> tuple[Tensor, Tensor | float]:
    """The outputs and the scatter, from each row's error when all of it is left out. `free` is 1 - its leverage h.

    With only one of its n replicates left out, a residual grows by 1 / (1 - h / n).
    """
    if rows.replicates is None:
        return rows.y - errors, 0.0
    counts, variances = rows.replicates.split(1, dim=1)
    kept = (counts - 1 + free) / counts
    return rows.y - errors * free / kept, (variances / kept**2)[:, 0]


def _best(with_ridge: Callable[[float], Solution], largest: float, recipe: Recipe) -> Solution:
    def error(ridge: float) -> float:
        solution = with_ridge(ridge)
        squares = ((solution.held_out - solution.checked.y) ** 2).sum(dim=1) + solution.scatter
        return float(solution.checked.weights @ squares)

    if recipe.ridge is not None:
        return with_ridge(recipe.ridge)
    coarse = min(largest * 10.0 ** -np.arange(16), key=error)
    return with_ridge(float(recipe.smoothing * min(coarse * 10 ** np.array([0.5, 0.25, 0, -0.25, -0.5]), key=error)))


def _grown(examples: Examples, recipe: Recipe, rng: np.random.Generator) -> Tensor:
    """Orthogonal least squares: each step adds the row whose unit explains most of what is left."""
    candidates, weights = examples.some(max(CANDIDATES, recipe.centres), rng).x, examples.weights
    units = activations(candidates, examples.x, recipe.basis)
    units = (units - (units @ weights / weights.sum())[:, None]) * weights.sqrt()  # the bias is there from the start
    left = weights.sqrt()[:, None] * (examples.y - examples.mean)
    lengths, overlaps = (units * units).sum(dim=1), units @ left
    floor, chosen = 1e-14 * lengths, list[int]()
    basis = units.new_zeros(min(recipe.centres, len(candidates)), len(examples))
    while len(chosen) < len(basis) and (not chosen or (left**2).mean() > recipe.goal * weights.mean()):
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


def _calibration(solution: Solution) -> tuple[float, Tensor]:
    """The factor and the offsets under which the softmax of the left-out outputs gives the best probabilities."""
    outputs, truth, weights = (
        part.cpu().numpy() for part in (solution.held_out, solution.checked.y, solution.checked.weights[:, None])
    )

    def surprise(point: Floats) -> tuple[float, Floats]:
        factor, offsets = point[0], point[1:]
        logs = log_softmax(factor * outputs + offsets, axis=1)
        slopes = weights * (np.exp(logs) - truth)
        value = OFFSET_PULL / 2 * (offsets**2).sum() - (weights * truth * logs).sum()
        return value, np.append((slopes * outputs).sum(), slopes.sum(axis=0) + OFFSET_PULL * offsets)

    start, bounds = np.append(4.0, np.zeros(truth.shape[1])), [SHARPNESS, *[(-np.inf, np.inf)] * truth.shape[1]]
    best = minimize(surprise, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 50}).x
    return float(best[0]), solution.bias.new_tensor(best[1:])


def usual_distance(x: Tensor) -> float:
    """Between two rows."""
    return float((2 * x.var(dim=0, correction=0).sum()).sqrt()) or 1.0


def learned_spreads(examples: Examples, basis: str, seed: int) -> Tensor:
    """Adam on random blocks of rows, with the signal's variance solved for:

    cost = k/2 (n log(y' K^-1 y) + log |K|),   K = basis(|x - x'| / spreads) + noise

    Weights decide how often a row is drawn. Taken as less noise, they would shrink the spreads round a rare class.
    """
    rng = np.random.default_rng(seed)
    examples = examples.some(BLOCK * STEPS, rng).merged()
    x, y = examples.x - examples.x.mean(dim=0), examples.y - examples.mean
    chances = examples.weights.clamp(min=1e-9).cpu().numpy()
    logs = torch.cat([x.new_full([x.shape[1]], log(usual_distance(x))), x.new_tensor([log(0.1)])]).requires_grad_()
    if not y.any():
        return logs[:-1].detach().exp()
    optimizer = torch.optim.Adam([logs], RATE, betas=(0.7, 0.9))
    for step in range(STEPS):
        rows = rng.choice(len(x), min(len(x), BLOCK), replace=False, p=chances / chances.sum())
        with torch.enable_grad():
            scaled = x[rows] / logs[:-1].exp()
            kernel = activations(scaled, scaled, basis) + (logs[-1].exp() + LEAST_NOISE).expand(len(rows)).diag()
            surrogate = (kernel * _slope(kernel.detach(), y[rows])).sum()
            optimizer.zero_grad()
            (surrogate + PULL / 2 * ((logs[:-1] - logs[:-1].mean()) ** 2).sum()).backward()
        optimizer.param_groups[0]["lr"] = RATE * min(1.0, 2 * (1 - step / STEPS))
        optimizer.step()
    return logs[:-1].detach().exp()


def _slope(kernel: Tensor, y: Tensor) -> Tensor:
    """d cost / d K, for each output."""
    factor, failed = torch.linalg.cholesky_ex(kernel)
    if failed:
        return -torch.eye(len(y)).to(kernel)  # more noise
    inverse = torch.cholesky_inverse(factor)
    alpha = inverse @ y
    return (inverse - len(y) / (alpha * y).sum().clamp(min=1e-300) * alpha @ alpha.T) / 2
