"""A swarm that moves in coordinates learned from its own covariance (the active CMA-ES update)."""

from collections import deque
from math import exp, inf, log, sqrt

import numpy as np

from shoal.swarm.base import Floats, into_cube


class CovarianceSwarm:
    """Draws each generation from N(mean, sigma^2 C), and learns all three from how it ranks.

    Symbols are those of Hansen's CMA-ES. `floor` is the least spread of each coordinate, which keeps
    whole-number dimensions from freezing inside one cell.
    """

    def __init__(self, mean: Floats, sigma: float, size: int, floor: Floats, rng: np.random.Generator) -> None:
        n = len(mean)
        self.mean, self.sigma, self.size, self.floor, self.rng = mean.copy(), sigma, size, floor, rng
        self.generation = 0
        self.best_value = inf
        self._leaders: deque[float] = deque(maxlen=10 + 30 * n // size)
        self._covariance = np.eye(n)
        self._axes = np.eye(n)  # B
        self._scales = np.ones(n)  # D
        self._sigma_path = np.zeros(n)
        self._covariance_path = np.zeros(n)
        self._steps = np.zeros((size, n))
        self._set_rates(n)

    def _set_rates(self, n: int) -> None:
        weights = log((self.size + 1) / 2) - np.log(np.arange(1, self.size + 1))
        self._parents = self.size // 2
        good, bad = weights[: self._parents], weights[self._parents :]
        mu = self._mu_eff = good.sum() ** 2 / (good**2).sum()
        self._c_sigma = (mu + 2) / (n + mu + 3)
        self._damping = 1 + 2 * max(0, sqrt((mu - 1) / (n + 1)) - 1) + self._c_sigma
        self._c_path = (4 + mu / n) / (n + 4 + 2 * mu / n)
        self._c_one = 2 / ((n + 1.3) ** 2 + mu)
        self._c_mu = min(1 - self._c_one, 2 * (0.25 + mu - 2 + 1 / mu) / ((n + 2) ** 2 + mu))
        negative = min(
            1 + self._c_one / self._c_mu,
            1 + 2 * bad.sum() ** 2 / (bad**2).sum() / (mu + 2),
            (1 - self._c_one - self._c_mu) / (n * self._c_mu),
        )
        self._weights = np.concatenate([good / good.sum(), negative * bad / -bad.sum()])
        self._decompose_every = max(1, int(1 / (10 * n * (self._c_one + self._c_mu))))

    def ask(self) -> Floats:
        """A generation. Members may fall outside the cube; they are evaluated at its nearest point."""
        self._steps = (self.rng.standard_normal(self._steps.shape) * self._scales) @ self._axes.T
        points = self.mean + self.sigma * self._steps
        if self.floor.any():
            points += self.floor * self.rng.standard_normal(points.shape)
        return into_cube(points)

    def tell(self, values: Floats) -> None:
        n = len(self.mean)
        order = self._ranking(values)
        y = self._steps[order]
        z = y @ self._axes / self._scales
        parents = self._weights[: self._parents]
        shift = parents @ y[: self._parents]
        self.mean = self.mean + self.sigma * shift
        self.generation += 1
        self._leaders.append(float(values.min()))
        self.best_value = min(self.best_value, self._leaders[-1])

        c = self._c_sigma
        whitened = self._axes @ (parents @ z[: self._parents])
        self._sigma_path = (1 - c) * self._sigma_path + sqrt(c * (2 - c) * self._mu_eff) * whitened
        length = sqrt(self._sigma_path @ self._sigma_path) / (sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n)))
        steady = length / sqrt(1 - (1 - c) ** (2 * self.generation)) < 1.4 + 2 / (n + 1)  # h_sigma
        self.sigma *= exp(min(1.0, c / self._damping * (length - 1)))

        c = self._c_path
        self._covariance_path = (1 - c) * self._covariance_path + steady * sqrt(c * (2 - c) * self._mu_eff) * shift
        weights = self._weights.copy()
        weights[self._parents :] *= n / ((z[self._parents :] ** 2).sum(axis=1) + 1e-12)
        self._covariance *= 1 - self._c_one - self._c_mu * self._weights.sum()
        self._covariance += self._c_one * np.outer(self._covariance_path, self._covariance_path)
        self._covariance += self._c_mu * (y.T * weights) @ y
        if self.generation % self._decompose_every == 0:
            variances, self._axes = np.linalg.eigh(self._covariance)
            self._scales = np.sqrt(np.maximum(variances, variances[-1] * 1e-16))

    def _ranking(self, values: Floats) -> np.ndarray[tuple[int, ...], np.dtype[np.intp]]:
        """Best first. A member loses ranks for how far outside the cube it fell, in the swarm's spreads."""
        wanted = self.mean + self.sigma * self._steps
        outside = (wanted - into_cube(wanted)) / (self.sigma * np.sqrt(self._covariance.diagonal()))
        ranks = values.argsort(kind="stable").argsort()
        return np.argsort(ranks + 0.1 * self.size * (outside**2).sum(axis=1), kind="stable")

    def finished(self, record: float) -> bool:
        """Whether it has converged, or has settled in a basin that will not beat the `record`."""
        spread = self.sigma * self._scales
        if not 1e-15 < spread.max() < 1e3 or spread.min() < 1e-7 * spread.max():
            return True
        if len(self._leaders) < (self._leaders.maxlen or 0):
            return False
        change = max(self._leaders) - min(self._leaders)
        flat = not change > 1e-13 * abs(self.best_value) + 1e-300  # also true when every value is inf
        return flat or change < 0.05 * (self.best_value - record)
