"""A Gaussian process that guesses a trial's final loss from the learning curves so far."""

from dataclasses import dataclass
from functools import lru_cache
from math import log, sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve, cholesky, lapack, solve_triangular
from scipy.optimize import minimize

from shoal.swarm.base import Floats

MOST_OBSERVATIONS = 200


@dataclass(frozen=True)
class Observations:
    """Losses at points of the cube. The last input is how far training had got: 1 at its end."""

    inputs: Floats  # (n, parameters + 1)
    losses: Floats  # (n,)

    def first(self, count: int) -> Observations:
        return Observations(self.inputs[:count], self.losses[:count])

    def condensed(self) -> tuple[Floats, Floats]:
        """Inputs and standard scores of the best and the latest, few enough to fit in milliseconds."""
        rows = np.arange(len(self.losses))
        if len(rows) > MOST_OBSERVATIONS:
            half = MOST_OBSERVATIONS // 2
            rows = np.concatenate([np.sort(self.losses[:-half].argsort(kind="stable")[:half]), rows[-half:]])
        gaps = self.losses[rows] - self.losses.min()
        # A few disasters must not flatten the differences among good trials.
        warped = np.log1p(gaps / (np.median(gaps) + 1e-12 * gaps.max() + 1e-300))
        return self.inputs[rows], (warped - warped.mean()) / (warped.std() + 1e-12)


class Surrogate:
    """A Matern 5/2 process with a length scale for each input. Unordered inputs are only equal or not."""

    def __init__(self, observations: Observations, unordered: NDArray[np.bool_]) -> None:
        self._unordered = np.append(unordered, False)
        self._inputs, scores = observations.condensed()
        # The kernel is refitted only when the data has grown by a sixth, and always on a prefix, so
        # that a study that was restarted finds the same kernel as one that was not.
        count = len(observations.losses)
        fitted_on = observations.first(count if count < 12 else int(1.17 ** int(log(count, 1.17))))
        arrays = (*fitted_on.condensed(), self._unordered)
        logs = _fit_kernel(*(array.tobytes() for array in arrays))
        self._weights, self._variance, noise = _unpack(logs)
        self._factor = cholesky(self._kernel(self._inputs) + noise * np.eye(len(scores)), lower=True)
        self._alpha = cho_solve((self._factor, True), scores)

    def mean(self, points: Floats) -> Floats:
        """The expected final loss, as a standard score."""
        return np.asarray(self._kernel(_at_the_end(points)) @ self._alpha)

    def optimistic(self, points: Floats, boldness: float) -> Floats:
        """A lower confidence bound, that many standard deviations under the mean."""
        cross = self._kernel(_at_the_end(points))
        explained = solve_triangular(self._factor, cross.T, lower=True, check_finite=False)
        deviation = np.sqrt(np.maximum(self._variance - (explained**2).sum(axis=0), 0.0))
        bound: Floats = cross @ self._alpha - boldness * deviation
        return bound

    def _kernel(self, inputs: Floats) -> Floats:
        stretch = np.sqrt(self._weights) * ~self._unordered
        a, b = inputs * stretch, self._inputs * stretch
        squares = np.maximum((a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T, 0.0)
        for column in np.flatnonzero(self._unordered):
            squares += self._weights[column] * (inputs[:, column, None] != self._inputs[:, column])
        return self._variance * _matern(squares)[0]


def _at_the_end(points: Floats) -> Floats:
    return np.column_stack([points, np.ones(len(points))])


def _matern(squares: Floats) -> tuple[Floats, Floats]:
    """k = (1 + r + r^2/3) exp(-r) with r = sqrt(5) distance, and its slope against the squared distance."""
    r = np.sqrt(5 * squares)
    decay = np.exp(-r)
    return (1 + r + r * r / 3) * decay, -5 / 6 * (1 + r) * decay


def _unpack(logs: Floats) -> tuple[Floats, float, float]:
    """1 / length scale^2 for each input, the signal's variance and the noise's."""
    return np.exp(-2 * logs[:-2]), float(np.exp(logs[-2])), float(np.exp(logs[-1])) + 1e-6


@lru_cache(maxsize=4)
def _fit_kernel(input_bytes: bytes, score_bytes: bytes, unordered_bytes: bytes) -> Floats:
    """The most probable kernel parameters under log-normal priors. Takes bytes, which can key the cache."""
    scores, unordered = np.frombuffer(score_bytes), np.frombuffer(unordered_bytes, dtype=np.bool_)
    count, width = len(scores), len(unordered)
    inputs = np.frombuffer(input_bytes).reshape(count, width)
    gaps = (inputs[:, None] - inputs).reshape(-1, width)
    gaps = np.where(unordered, gaps != 0, gaps * gaps)
    centre = np.array([log(0.5 * sqrt(width))] * width + [0.0, log(1e-3)])
    spread = np.array([1.0] * width + [1.0, 2.0])

    def cost(logs: Floats) -> tuple[float, Floats]:
        weights, variance, noise = _unpack(logs)
        shape, slope = _matern((gaps @ weights).reshape(count, count))
        factor = cholesky(variance * shape + noise * np.eye(count), lower=True, check_finite=False)
        alpha = cho_solve((factor, True), scores, check_finite=False)
        inverse = lapack.dpotri(factor, lower=True)[0]
        pull = (inverse + np.tril(inverse, -1).T - np.outer(alpha, alpha)) / 2  # d cost / d K
        by_scale = -2 * weights * variance * ((pull * slope).ravel() @ gaps)
        gradient = np.append(by_scale, [variance * (pull * shape).sum(), noise * pull.trace()])
        prior = (logs - centre) / spread
        value = scores @ alpha / 2 + np.log(factor.diagonal()).sum() + prior @ prior / 2
        return float(value), gradient + prior / spread

    bounds = list(zip(centre - 4 * spread, centre + 4 * spread, strict=True))
    return minimize(cost, centre, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 25}).x
