"""What `minimize` does when no swarm is named."""

from math import log
from typing import NoReturn

import numpy as np

from shoal.errors import ShoalError
from shoal.swarm.base import Floats
from shoal.swarm.covariance import CovarianceSwarm
from shoal.swarm.local import descend, sweep
from shoal.swarm.objective import Objective

# The most of the budget that each cheap part may take.
FIRST_DESCENT = 0.06
SWEEPS = 0.3
RANDOM_DESCENTS = 0.08
FINISH = 0.04

LINE_SAMPLES = 60
SHORT_DESCENT = 12  # gradients
SPREAD = 0.2  # of a new swarm, as a share of each range


class Hybrid:
    """Cheap local searches, then covariance swarms of growing size, then a local finish.

    Each part suits another kind of landscape: descents a smooth one, sweeps one whose variables act
    separately, descents from random points one with a few basins, and the swarm one that is rugged or
    badly scaled. A part that does not pay stops after a small share of the budget.
    """

    def __init__(self, objective: Objective, population: int | None, seed: int | None) -> None:
        if population is not None and population < 4:
            raise ShoalError(f"The default optimizer needs a population of at least 4, not {population}.")
        self.objective = objective
        self.rng = np.random.default_rng(seed)
        self.levels = objective.space.levels
        self.dimensions = len(self.levels)
        self.population = population or int(8 + 6 * log(self.dimensions))

    def run(self, start: Floats | None) -> NoReturn:
        """Search until the objective raises `LimitReached`."""
        first = self._somewhere() if start is None else start
        self.objective(first[None])
        descend(self.objective, first, self._share(FIRST_DESCENT))
        self._sweep_while_it_pays()
        self._descend_from_random_points()
        size = self.population
        self._swarm(first, size)
        while True:
            descend(self.objective, self.objective.best_point, self._share(FINISH), central=True)
            size = min(2 * size, 32 * self.population)
            self._swarm(self._somewhere(), size)

    def _share(self, share: float) -> float:
        return share * self.objective.horizon

    def _somewhere(self) -> Floats:
        return self.rng.uniform(0.1, 0.9, self.dimensions)

    def _sweep_while_it_pays(self) -> None:
        last = self.objective.count + self._share(SWEEPS)
        hits = misses = 0
        axes = self.rng.permutation(self.dimensions)
        for turn in range(3 * self.dimensions):
            if self.objective.count + LINE_SAMPLES > last or misses >= min(self.dimensions, 2 + 2 * hits):
                break
            found = sweep(self.objective, int(axes[turn % self.dimensions]), LINE_SAMPLES, self.rng)
            hits += found
            misses = 0 if found else misses + 1
        if hits:
            descend(self.objective, self.objective.best_point, self._share(FINISH))

    def _descend_from_random_points(self) -> None:
        last = self.objective.count + self._share(RANDOM_DESCENTS)
        while self.objective.count < last and not self.levels.all():
            descend(self.objective, self._somewhere(), SHORT_DESCENT * (self.dimensions + 1))

    def _swarm(self, centre: Floats, size: int) -> None:
        """One swarm, until it has converged or only the local finish's share of the budget is left."""
        floor = np.where(self.levels > 0, 0.2 / np.maximum(self.levels, 1), 0.0)
        swarm = CovarianceSwarm(centre, SPREAD, size, floor, self.rng)
        finish_is_ahead = self.objective.count < self._share(1 - FINISH)
        while not swarm.finished(self.objective.best_value):
            swarm.tell(self.objective(swarm.ask()))
            if finish_is_ahead and self.objective.count >= self._share(1 - FINISH):
                finish_is_ahead = False
                descend(self.objective, self.objective.best_point, self._share(FINISH), central=True)
