"""Particle swarm optimization."""

from math import inf

import numpy as np

from shoal.swarm.base import Floats, Guess, Members, Proposal, Swarm, into_cube


class PSO(Swarm):
    """Particles pulled towards their own best point and the swarm's.

    >>> PSO(2, population=5, seed=0).ask().points.shape
    (5, 2)

    `inertia`, `cognitive` and `social` are w, c1 and c2, at their constriction values. Given a `final_inertia`,
    w moves to it over the horizon. `max_speed` caps each coordinate's velocity, as a share of its range.
    """

    name = "pso"
    default_population = 40

    def __init__(
        self,
        dimensions: int,
        *,
        population: int | None = None,
        horizon: int = 10_000,
        seed: int | None = None,
        inertia: float = 0.7298,
        final_inertia: float | None = None,
        cognitive: float = 1.496,
        social: float = 1.496,
        max_speed: float = 0.2,
    ) -> None:
        super().__init__(dimensions, population, horizon, seed)
        self.inertia = inertia
        self.final_inertia = inertia if final_inertia is None else final_inertia
        self.cognitive = cognitive
        self.social = social
        self.max_speed = max_speed
        self.velocities = np.zeros_like(self.positions)
        self.own_best_points = self.positions.copy()
        self.own_best_values = np.full(self.population, inf)

    def place(self, member: int, point: Floats, value: float) -> None:
        if self.own_best_values[member] < inf:
            self.velocities[member] = point - self.positions[member]
        super().place(member, point, value)

    def moves(self, member: int, count: int, guess: Guess) -> Floats:
        return into_cube(self.positions[member] + self._accelerated(np.full(count, member)))

    def _next_wave(self) -> Proposal:
        self.velocities = self._accelerated(slice(None))
        return self._shift(self.velocities)

    def _accelerated(self, members: Members) -> Floats:
        """v <- w v + c1 r1 (pbest - x) + c2 r2 (gbest - x), in place where that saves an allocation."""
        x = self.positions[members]
        velocities, towards_swarm = self.rng.random((2, *x.shape))
        velocities *= self.own_best_points[members] - x
        velocities *= self.cognitive
        towards_swarm *= self.best_point - x
        towards_swarm *= self.social
        velocities += towards_swarm
        inertia = self.inertia + (self.final_inertia - self.inertia) * self.progress
        velocities += inertia * self.velocities[members]
        capped: Floats = velocities.clip(-self.max_speed, self.max_speed, out=velocities)
        return capped

    def _shift(self, steps: Floats) -> Proposal:
        """x <- x + step; a coordinate that hits a bound loses its velocity."""
        if self.best_value == inf:  # nothing valid has been seen, so there is nothing to be pulled towards
            self.positions = self.rng.random(self.positions.shape)
            self.velocities[:] = 0.0
            return self._whole_swarm()
        wanted = self.positions + steps
        self.positions = into_cube(wanted)
        self.velocities[wanted != self.positions] = 0.0
        return self._whole_swarm()

    def _absorb(self, proposal: Proposal, values: Floats) -> None:
        members = proposal.tickets
        better = (values < self.own_best_values[members]).nonzero()[0]
        if len(better):
            improved = members[better]
            self.own_best_values[improved] = values[better]
            self.own_best_points[improved] = proposal.points.take(better, axis=0)
