"""The Eurygaster optimization algorithm: particles that also probe with two antennae."""

from math import inf, sqrt
from typing import Literal

import numpy as np

from shoal.errors import unknown
from shoal.swarm.base import Floats, Guess, Members, Proposal, into_cube, unit_rows
from shoal.swarm.pso import PSO

OWN, RIGHT, LEFT = range(3)


class EOA(PSO):
    """PSO whose members feel to either side, and lean towards the better one.

    >>> swarm = EOA(2, population=5, seed=0)
    >>> swarm.tell(swarm.ask(), [3, 1, 4, 1, 5])
    >>> len(swarm.ask())  # two antennae each
    10

    A move costs three evaluations. Inertia falls from `inertia` to `final_inertia` over the horizon.
    `blend` is lambda, the velocity's share of a move. `step` is the first antenna step, as a share of the
    cube's diagonal; it shrinks by `shrink` (eta) a move, and the antennae span step / `span_ratio` (c).
    Their `direction` is that of the "velocity", or "random". `antennae=False` leaves them out.
    """

    name = "eoa"
    default_population = 20

    def __init__(
        self,
        dimensions: int,
        *,
        population: int | None = None,
        horizon: int = 10_000,
        seed: int | None = None,
        inertia: float = 0.9,
        final_inertia: float = 0.4,
        cognitive: float = 4.0,
        social: float = 4.0,
        max_speed: float = 0.3,
        blend: float = 0.4,
        step: float = 0.3,
        shrink: float = 0.93,
        span_ratio: float = 8.0,
        direction: Literal["random", "velocity"] = "velocity",
        antennae: bool = True,
    ) -> None:
        super().__init__(
            dimensions,
            population=population,
            horizon=horizon,
            seed=seed,
            inertia=inertia,
            final_inertia=final_inertia,
            cognitive=cognitive,
            social=social,
            max_speed=max_speed,
        )
        if direction not in ("random", "velocity"):
            raise unknown("direction", direction, ["random", "velocity"])
        self.blend = blend
        self.first_step = step * sqrt(dimensions)
        self.shrink = shrink
        self.span_ratio = span_ratio
        self.direction = direction
        self.antennae = antennae
        self._probing = False
        self._headings = np.zeros_like(self.positions)
        self._felt = np.full((3, self.population), np.nan)  # by role; NaN until told

    @property
    def step(self) -> float:
        """step <- eta step, once for each move that has been told."""
        return float(self.first_step * self.shrink ** (self.told / (3 * self.population)))

    @property
    def evaluations_a_move(self) -> int:
        return 3 if self.antennae else 1

    def moves(self, member: int, count: int, guess: Guess) -> Floats:
        members = np.full(count, member)
        headings = self._aim(members)
        right, left = guess(self._tips(members, headings)).reshape(2, count)
        return into_cube(self.positions[member] + self._steps(members, headings, right, left)[0])

    def _next_wave(self) -> Proposal:
        everyone = slice(None)
        self._probing = self.antennae and not self._probing
        if self._probing:
            self._headings = self._aim(everyone)
            self._felt[:] = np.nan
            tickets = np.arange(RIGHT * self.population, (LEFT + 1) * self.population)
            return Proposal(self._tips(everyone, self._headings), tickets)
        steps, self.velocities = self._steps(everyone, self._headings, self._felt[RIGHT], self._felt[LEFT])
        return self._shift(steps)

    def _aim(self, members: Members) -> Floats:
        """b: a unit direction for each member. One that stands still looks in a random direction."""
        velocities = self.velocities[members]
        directions = self.rng.standard_normal(velocities.shape)
        if self.direction == "velocity":
            directions = np.where(velocities.any(axis=1, keepdims=True), velocities, directions)
        return unit_rows(directions)

    def _tips(self, members: Members, headings: Floats) -> Floats:
        """right = x + b d/2, then left = x - b d/2."""
        reach = headings * (self.step / self.span_ratio / 2)
        x = self.positions[members]
        return into_cube(np.concatenate([x + reach, x - reach]))

    def _steps(self, members: Members, headings: Floats, right: Floats, left: Floats) -> tuple[Floats, Floats]:
        """lambda v + (1 - lambda) xi, with xi = -step b sign(f(right) - f(left)); and the new v."""
        velocities = self._accelerated(members)
        lean = ((right < left) * 1.0 - (right > left)) * self.antennae  # 0 while an antenna is untold
        xi = self.step * headings * lean[:, None]
        return self.blend * velocities + (1 - self.blend) * xi, velocities

    def _absorb(self, proposal: Proposal, values: Floats) -> None:
        roles, members = np.divmod(proposal.tickets, self.population)
        self._felt[roles, members] = values
        for role in range(roles.min(), roles.max() + 1):  # a probe that beats a member's best is kept too
            rows = (roles == role) & (values < inf)
            super()._absorb(Proposal(proposal.points[rows], members[rows]), values[rows])
