"""A swarm as an Optuna sampler."""

import zlib
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial
from threadpoolctl import ThreadpoolController

from shoal.optuna.cube import Axis, Cube, Tried
from shoal.optuna.history import final_loss, observe
from shoal.optuna.surrogate import Surrogate
from shoal.swarm import Proposal, Swarm, swarm_named
from shoal.swarm.base import Floats, into_cube

MOVES = 256
REFINEMENTS = 3
POLISHING = 0.05  # a move this close to a tried point learns little

_thread_pools = cache(ThreadpoolController)


class SwarmSampler(BaseSampler):
    """Trials are a swarm's members, in turn. A surrogate picks the most promising of each one's moves.

    >>> import optuna
    >>> study = optuna.create_study(sampler=SwarmSampler(seed=0))
    >>> study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 2) ** 2, n_trials=30)
    >>> round(study.best_params["x"])
    2

    The sampler keeps nothing but its arguments. It rebuilds the swarm from the study for each trial, so a
    study that is restarted with the same seed goes on as if it had never stopped.

    Args:
        swarm: "pso", "eoa" or "afsa".
        seed: Makes the study repeatable.
        population: The swarm's size. That many trials are spread out before any member moves.
        surrogate: False gives the plain swarm, whose antennae and prey probes are trials of their own.
        start: Parameters for the first trial. The other members begin near them.
        horizon: About how many trials there will be. The swarm's steps shrink over that many.
        boldness: The surrogate's taste for the unknown, in standard deviations. A pruner makes a bad guess cheap.
    """

    def __init__(
        self,
        swarm: str = "pso",
        seed: int | None = None,
        *,
        population: int = 8,
        surrogate: bool = True,
        start: Mapping[str, Any] | None = None,
        horizon: int = 200,
        boldness: float = 3.5,
    ) -> None:
        swarm_named(swarm)(1, population=population, horizon=horizon)  # refuse bad arguments now
        self.swarm = swarm
        self.seed = int(np.random.default_rng().integers(2**32)) if seed is None else seed
        self.population = population
        self.surrogate = surrogate
        self.start = dict(start or {})
        self.horizon = horizon
        self.boldness = boldness
        self._encoded: tuple[dict[str, BaseDistribution], dict[tuple[Any, ...], Floats]] = ({}, {})

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        """Every parameter seen so far, conditional ones included, with its latest distribution."""
        space: dict[str, BaseDistribution] = {}
        for earlier in study.get_trials(deepcopy=False):
            space.update(earlier.distributions)
        return {name: space[name] for name in sorted(space) if not space[name].single()}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        """A parameter that the swarm has not met yet."""
        self._raise_error_if_multi_objective(study)
        axis = Axis(param_distribution)
        if param_name in self.start and not np.isnan(axis.unit(self.start[param_name])):
            return self.start[param_name]
        return axis.value(self._rng(trial.number, zlib.crc32(param_name.encode())).random())

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        self._raise_error_if_multi_objective(study)
        if not search_space:
            return {}
        cube = Cube(search_space)
        trials = [t for t in study.get_trials(deepcopy=False) if t.number < trial.number and t.params]
        points = self._points(cube, search_space, trials)
        sign = -1.0 if study.direction == StudyDirection.MAXIMIZE else 1.0
        if not self.surrogate:
            return cube.params(self._plain_move(cube, trials, points, sign))
        with _thread_pools().limit(limits=1, user_api="blas"):  # threads only slow matrices this small
            return cube.params(self._guided_move(cube, trials, points, sign, trial.number))

    def _plain_move(self, cube: Cube, trials: Sequence[FrozenTrial], points: Floats, sign: float) -> Floats:
        """Replay the study's asks and tells, then ask once more."""
        swarm = self._new_swarm(cube, self.seed)
        for trial, point in zip(trials, points, strict=True):
            asked = swarm.ask(1)
            if trial.state.is_finished():
                tried = np.where(np.isnan(point), asked.points[0], point)
                swarm.tell(Proposal(tried[None], asked.tickets), [final_loss(trial, sign)])
        first: Floats = swarm.ask(1).points[0]
        return first

    def _guided_move(
        self, cube: Cube, trials: Sequence[FrozenTrial], points: Floats, sign: float, number: int
    ) -> Floats:
        rng = self._rng(number)
        start = cube.point(self.start)
        tried = Tried(cube, points, np.nan_to_num(start, nan=0.5))
        points = tried.points
        observations = observe(trials, points, sign) if len(trials) >= self.population else None
        if observations is None:
            near = into_cube(start + 0.15 * rng.standard_normal(len(start)) * ~cube.unordered)
            anew = np.isnan(start) | (cube.unordered & (rng.random(len(start)) < 0.2))
            return np.where(anew, rng.random(len(start)), near)
        surrogate = Surrogate(observations, cube.unordered)
        expected = surrogate.mean(points)  # puts pruned and complete trials on one scale
        swarm = self._new_swarm(cube, int(rng.integers(2**32)))
        for trial, point, loss in zip(trials, points, expected, strict=True):
            swarm.place(trial.number % self.population, point, loss)
        moves = self._moves(swarm, number % self.population, surrogate, cube)
        return _most_promising(moves, tried, surrogate, self.boldness, rng)

    def _moves(self, swarm: Swarm, member: int, surrogate: Surrogate, cube: Cube) -> Floats:
        return swarm.moves(member, MOVES, lambda probes: surrogate.mean(cube.snapped(probes)))

    def _points(self, cube: Cube, space: dict[str, BaseDistribution], trials: Sequence[FrozenTrial]) -> Floats:
        """(trials, parameters), with NaN where a trial lacks one. Remembered, since trials are many."""
        known = self._encoded[1] if self._encoded[0] == space else {}
        keys = [tuple(trial.params.items()) for trial in trials]
        known = {key: known[key] if key in known else cube.point(dict(key)) for key in keys}
        self._encoded = (dict(space), known)
        return np.array([known[key] for key in keys]).reshape(len(trials), len(space))

    def _new_swarm(self, cube: Cube, seed: int) -> Swarm:
        swarm = swarm_named(self.swarm)(len(cube.axes), population=self.population, horizon=self.horizon, seed=seed)
        start = cube.point(self.start)
        swarm.start_at(np.where(np.isnan(start), swarm.positions[0], start))
        return swarm

    def _rng(self, *keys: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *keys])


def _most_promising(
    moves: Floats, tried: Tried, surrogate: Surrogate, boldness: float, rng: np.random.Generator
) -> Floats:
    """The best untried point among the moves, after a few rounds of jitter around the leaders."""
    for _ in range(REFINEMENTS):
        moves = tried.settled(np.vstack([moves, _jittered(moves, tried.cube, rng)]))
        bounds = surrogate.optimistic(moves, boldness)
        bounds[[move in tried for move in moves]] = np.inf
        moves = moves[bounds.argsort(kind="stable")[:4]].repeat(24, axis=0)
    best: Floats = moves[0]
    # A surrogate that only polishes may have written a parameter off too soon, so test that now and then.
    if np.abs(tried.points - best).max(axis=1).min() < POLISHING and rng.random() < 0.5:
        doubts = np.tile(best, (8, 1))
        doubts[np.arange(8), rng.integers(len(best), size=8)] = rng.random(8)
        best = next((doubt for doubt in tried.settled(doubts) if doubt not in tried), best)
    return best


def _jittered(points: Floats, cube: Cube, rng: np.random.Generator) -> Floats:
    """Each point moved in a few of its coordinates, by a step of a size of its own."""
    count, width = points.shape
    sizes = np.exp(rng.uniform(np.log(0.02), np.log(0.4), (count, 1)))
    moved = rng.random((count, width)) < rng.uniform(1 / width, min(1.0, 8 / width), (count, 1))
    moved[np.arange(count), rng.integers(width, size=count)] = True
    stepped = into_cube(points + sizes * rng.standard_normal((count, width)))
    redrawn = np.where(rng.random((count, width)) < 2 * sizes, rng.random((count, width)), points)
    return np.where(moved, np.where(cube.unordered, redrawn, stepped), points)
