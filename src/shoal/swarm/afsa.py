"""The artificial fish swarm."""

from math import inf, sqrt

import numpy as np

from shoal.swarm.base import Floats, Guess, Indices, Proposal, Swarm, into_cube, unit_rows

OWN, CENTRE, PREY = range(3)


class AFSA(Swarm):
    """Fish that swarm, follow and prey, with a bulletin (`best_point`) of the best food seen.

    >>> AFSA(2, population=5, seed=0, survival=False).ask().points.shape
    (5, 2)

    Visual shrinks geometrically over the horizon from `visual` to `final_visual`, both shares of the
    cube's diagonal, and Step is `step` times Visual. A place is crowded when `crowding` of the swarm is in
    sight. A preying fish looks at up to `tries` points.

    With `survival`, fish compete: food is rank, scaled to 0..1, and a fish with less than `starvation` of
    the best one's dies and is reborn at random. A newborn is spared for `grace` moves.
    """

    name = "afsa"
    default_population = 10

    def __init__(
        self,
        dimensions: int,
        *,
        population: int | None = None,
        horizon: int = 10_000,
        seed: int | None = None,
        visual: float = 0.5,
        final_visual: float = 2e-5,
        step: float = 0.7,
        crowding: float = 0.8,
        tries: int = 5,
        survival: bool = True,
        starvation: float = 0.1,
        grace: int = 5,
    ) -> None:
        super().__init__(dimensions, population, horizon, seed)
        self.first_visual = visual * sqrt(dimensions)
        self.shrinkage = final_visual / visual
        self.step = step
        self.crowding = crowding
        self.tries = tries
        self.survival = survival
        self.starvation = starvation
        self.grace = grace
        self.values = np.full(self.population, inf)
        self.ages = np.zeros(self.population, dtype=np.intp)
        self._looks = 0  # waves of looking since the last move
        self._goals = self.positions.copy()  # the best place that each fish has seen since it moved
        self._goal_values = self.values.copy()

    @property
    def visual(self) -> float:
        """How far a fish sees now."""
        return float(self.first_visual * self.shrinkage**self.progress)

    @property
    def evaluations_a_move(self) -> int:
        return 2 + self.tries

    def moves(self, member: int, count: int, guess: Guess) -> Floats:
        fish = np.full(count, member)
        social, centres = self._look_around()
        if member in social:
            centre = centres[social == member]
            self._notice(np.array([member]), centre, guess(centre))
        goals = self._goals[fish]
        hungry = np.flatnonzero(self._goal_values[fish] >= self.values[member])
        for _ in range(self.tries):
            if len(hungry):
                prey = self._in_sight(fish[hungry])
                found = guess(prey) < self.values[member]
                goals[hungry[found]] = prey[found]
                hungry = hungry[~found]
        goals[hungry] = self._in_sight(fish[hungry])
        return self._toward(self.positions[fish], goals)

    def _next_wave(self) -> Proposal:
        self._looks += 1
        if self._looks == 1:
            social, centres = self._look_around()
            if len(social):
                return Proposal(centres, social + CENTRE * self.population)
            self._looks += 1
        hungry = (self._goal_values >= self.values).nonzero()[0]
        if len(hungry) and self._looks <= 1 + self.tries:
            return Proposal(self._in_sight(hungry), hungry + PREY * self.population)
        self._looks = 0
        self._goals[hungry] = self._in_sight(hungry)  # a fish that found nothing moves at random
        self.positions = self._toward(self.positions, self._goals)
        self._renew()
        return self._whole_swarm()

    def _look_around(self) -> tuple[Indices, Floats]:
        """Follow: aim at the best neighbour. Swarm: return the uncrowded fish and their neighbours' centres."""
        x = self.positions - self.best_point  # centred, so that tiny distances survive the subtraction
        products = x @ x.T
        squares = products.diagonal()
        near = squares[:, None] + squares - 2 * products < self.visual**2
        near.flat[:: self.population + 1] = False
        counts = near.sum(axis=1)
        social = ((counts > 0) & (counts < self.crowding * self.population)).nonzero()[0]
        near = near[social]
        seen = np.where(near, self.values, inf)
        self._goal_values = self.values.copy()
        self._notice(social, self.positions[seen.argmin(axis=1)], seen.min(axis=1))
        return social, into_cube(near @ self.positions / counts[social, None])

    def _in_sight(self, fish: Indices) -> Floats:
        """A random point for each fish, from the cube that fits inside its Visual."""
        dimensions = self.positions.shape[1]
        reach = self.visual / sqrt(dimensions)
        points = self.rng.uniform(-reach, reach, (len(fish), dimensions))
        points += self.positions.take(fish, axis=0)
        return into_cube(points)

    def _toward(self, x: Floats, goals: Floats) -> Floats:
        """x + rand Step (z - x) / |z - x|"""
        lengths = self.rng.uniform(0.0, self.step * self.visual, (len(x), 1))
        return into_cube(x + lengths * unit_rows(goals - x))

    def _renew(self) -> None:
        """Survival and competition: a fish dies when E < eps E_max. The best has E = E_max, so it lives."""
        self.ages += 1
        if self.best_value == inf:  # no food anywhere yet: look elsewhere
            self.positions = self.rng.random(self.positions.shape)
        elif self.survival:
            starving = int(np.ceil(min(self.starvation, 1.0) * (self.population - 1)))
            weakest = self.values.argsort(kind="stable")[self.population - starving :]
            dead = weakest[self.ages[weakest] > self.grace]
            self.positions[dead] = self.rng.random((len(dead), self.positions.shape[1]))
            self.ages[dead] = 0

    def _notice(self, fish: Indices, points: Floats, values: Floats) -> None:
        better = (values < self._goal_values[fish]).nonzero()[0]
        lucky = fish[better]
        self._goal_values[lucky] = values[better]
        self._goals[lucky] = points.take(better, axis=0)

    def _absorb(self, proposal: Proposal, values: Floats) -> None:
        if proposal.tickets[0] < self.population:  # a wave holds one role only
            self.values[proposal.tickets] = values
        else:
            self._notice(proposal.tickets % self.population, proposal.points, values)
