"""Ridge regression on a kernel or on features. One factorisation gives every ridge's leave-one-out errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax
from torch import Tensor

from shoal.data.samples import Indices
from shoal.solvers.examples import Examples
from shoal.swarm.base import Floats

Kernel = Callable[[Tensor, Tensor], Tensor]  # (n, inputs) and (m, inputs) -> (n, m)

CHECKED = 4000  # rows whose leave-one-out errors are computed
CHUNK = 4096
BAND = 256  # rows of a kernel matrix that are made at once
SHARPNESS = (0.1, 20.0)  # the range of the factor from outputs to logits, for up to 20 classes
OFFSET_PULL = 0.1  # keeps the offsets finite where classes are separable


@dataclass(frozen=True)
class Penalty:
    ridge: float | None = None  # None takes the one with the least leave-one-out error, times `smoothing`
    smoothing: float = 1.0
    chosen_on: int = 2000  # rows at most, for a kernel: trying every ridge costs some twenty solves


class Solution(NamedTuple):
    weights: Tensor
    bias: Tensor
    checked: Examples  # some of the rows,
    held_out: Tensor  # and the outputs for each when it is left out
    ridge: float
    scatter: Tensor | float = 0.0  # what the differences among a row's replicates add to its squared error


def on_kernel(examples: Examples, kernel: Kernel, penalty: Penalty, rng: np.random.Generator) -> Solution:
    """Its weights are those of the rows."""
    if len(examples) <= penalty.chosen_on:
        return _by_eigenvalues(examples, kernel, penalty)
    order = rng.permutation(len(examples))
    examples = examples[order]
    checked = examples[torch.arange(len(examples) - penalty.chosen_on, len(examples))]
    ridge = _by_eigenvalues(checked, kernel, penalty).ridge
    roots = _roots(examples)
    matrix = roots.new_zeros(len(roots), len(roots))
    for first in range(0, len(roots), BAND):  # Cholesky's method reads only the lower half
        rows, earlier = slice(first, first + BAND), slice(first + BAND)
        matrix[rows, earlier] = kernel(examples.x[rows], examples.x[earlier]) * roots[rows] * roots[earlier].T
    factor, ridge = _factored(matrix, ridge)
    halfway = torch.linalg.solve_triangular(factor, roots * (examples.y - examples.mean), upper=False)
    alpha = torch.linalg.solve_triangular(factor.T, halfway, upper=True)
    # The inverse's last rows on its diagonal follow from the factor's last block alone.
    last = slice(-len(checked), None)
    diagonal = torch.cholesky_inverse(factor[last, last]).diagonal()[:, None]
    held_out, scatter = _one_left_out(checked, alpha[last] / diagonal / roots[last], ridge * diagonal)
    return Solution((roots * alpha)[order.argsort()], examples.mean, checked, held_out, ridge, scatter)


def leaving_groups_out(matrix: Tensor, examples: Examples, groups: Sequence[Indices], ridge: float) -> Solution:
    """On a given kernel matrix. Each group of rows is left out together, as a subject's must be.

    With A = (K + ridge)^-1 and alpha = A y, a group's errors are its block of A, inverted, times its part of alpha.
    """
    factor, ridge = _factored(matrix.clone(), ridge)
    inverse = torch.cholesky_inverse(factor)
    alpha, held_out = inverse @ (examples.y - examples.mean), examples.y.clone()
    for rows in groups:
        held_out[rows] -= torch.linalg.solve(inverse[rows][:, rows], alpha[rows])
    return Solution(alpha, examples.mean, examples, held_out, ridge)


def on_features(
    examples: Examples, features: Callable[[Tensor], Tensor], penalty: Penalty, rng: np.random.Generator
) -> Solution:
    """No matrix is larger than a chunk of rows by the features."""
    total, y_mean, width = examples.weights.sum(), examples.mean, features(examples.x[:1]).shape[1]
    gram, moments, mean = (total.new_zeros(shape) for shape in [(width, width), (width, len(y_mean)), (width,)])
    for rows in torch.arange(len(examples)).split(CHUNK):
        part = examples[rows]
        made = features(part.x)
        weighted = part.weights[:, None] * made
        gram.addmm_(weighted.T, made)
        moments.addmm_(weighted.T, part.y - y_mean)
        mean += weighted.sum(dim=0) / total
    values, vectors = torch.linalg.eigh(gram - total * mean.outer(mean))
    values, projected = values.clamp(min=0)[:, None], vectors.T @ moments
    checked = examples.some(CHECKED, rng)
    turned = ((made if len(examples) <= CHECKED else features(checked.x)) - mean) @ vectors
    squares = turned**2

    def with_ridge(ridge: float) -> Solution:
        slopes = projected / (values + ridge)
        leverage = checked.weights[:, None] * (squares @ (1 / (values + ridge)) + 1 / total)
        free = (1 - leverage).clamp(min=1e-12)
        held_out, scatter = _one_left_out(checked, (checked.y - y_mean - turned @ slopes) / free, free)
        return Solution(slopes, y_mean, checked, held_out, ridge, scatter)

    best = _best(with_ridge, float(values.max()) or 1.0, penalty)
    slopes = vectors @ best.weights
    return best._replace(weights=slopes, bias=y_mean - mean @ slopes)


def calibrated(solution: Solution, with_offsets: bool = True) -> Solution:
    """Scaled and shifted to the logits under which its left-out outputs give the best probabilities.

    They are measured from the classes' shares, which is what outputs that tell nothing then give.
    """
    mean = solution.checked.mean
    prior = mean.clamp(min=1e-2 / len(solution.checked)).log()
    outputs, truth, weights = (
        part.cpu().numpy() for part in (solution.held_out - mean, solution.checked.y, solution.checked.weights[:, None])
    )

    def surprise(point: Floats) -> tuple[float, Floats]:
        factor, offsets = point[0], point[1:]
        logs = log_softmax(factor * outputs + offsets + prior.cpu().numpy(), axis=1)
        slopes = weights * (np.exp(logs) - truth)
        value = OFFSET_PULL / 2 * (offsets**2).sum() - (weights * truth * logs).sum()
        return value, np.append((slopes * outputs).sum(), slopes.sum(axis=0) + OFFSET_PULL * offsets)

    classes, reach = truth.shape[1], np.inf if with_offsets else 0.0
    bounds = [(SHARPNESS[0], max(SHARPNESS[1], classes)), *[(-reach, reach)] * classes]
    start = np.append(4.0, np.zeros(classes))
    best = minimize(surprise, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 50}).x
    bias = best[0] * (solution.bias - mean) + prior + solution.bias.new_tensor(best[1:])
    return solution._replace(weights=best[0] * solution.weights, bias=bias)


def held_out_error(solution: Solution) -> float:
    squares = ((solution.held_out - solution.checked.y) ** 2).sum(dim=1) + solution.scatter
    return float(solution.checked.weights @ squares)


def _roots(examples: Examples) -> Tensor:
    return examples.weights.sqrt().clamp(min=1e-8)[:, None]


def _factored(matrix: Tensor, ridge: float) -> tuple[Tensor, float]:
    """It adds the ridge in place, and more of it if rounding has left the matrix indefinite."""
    added = 0.0
    for _ in range(20):
        matrix.diagonal().add_(ridge - added)
        factor, failed = torch.linalg.cholesky_ex(matrix)
        if not failed:
            return factor, ridge
        added, ridge = ridge, max(30 * ridge, 1e-12)
    raise ArithmeticError("the kernel matrix is not finite")


def _by_eigenvalues(examples: Examples, kernel: Kernel, penalty: Penalty) -> Solution:
    """S K S = Q L Q';  alpha = Q (L + ridge)^-1 Q' S y;  a row's left-out error is alpha_i / (K + ridge)^-1_ii."""
    roots = _roots(examples)
    values, vectors = torch.linalg.eigh(roots * kernel(examples.x, examples.x) * roots.T)
    values, squares = values.clamp(min=0)[:, None], vectors**2
    projected = vectors.T @ (roots * (examples.y - examples.mean))

    def with_ridge(ridge: float) -> Solution:
        alpha = vectors @ (projected / (values + ridge))
        diagonal = squares @ (1 / (values + ridge))
        held_out, scatter = _one_left_out(examples, alpha / diagonal / roots, ridge * diagonal)
        return Solution(roots * alpha, examples.mean, examples, held_out, ridge, scatter)

    return _best(with_ridge, float(values.max()) or 1.0, penalty)


def _one_left_out(rows: Examples, errors: Tensor, free: Tensor) -> tuple[Tensor, Tensor | float]:
    """The outputs and the scatter, from each row's error when all of it is left out. `free` is 1 - its leverage h.

    With only one of its n replicates left out, a residual grows by 1 / (1 - h / n).
    """
    if rows.replicates is None:
        return rows.y - errors, 0.0
    counts, variances = rows.replicates.split(1, dim=1)
    kept = (counts - 1 + free) / counts
    return rows.y - errors * free / kept, (variances / kept**2)[:, 0]


def _best(with_ridge: Callable[[float], Solution], largest: float, penalty: Penalty) -> Solution:
    def error(ridge: float) -> float:
        return held_out_error(with_ridge(ridge))

    if penalty.ridge is not None:
        return with_ridge(penalty.ridge)
    coarse = min(largest * 10.0 ** -np.arange(16), key=error)
    return with_ridge(float(penalty.smoothing * min(coarse * 10 ** np.array([0.5, 0.25, 0, -0.25, -0.5]), key=error)))
