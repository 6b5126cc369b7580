"""Chooses the next trial's settings: the sampler's wish, pulled back if it is too large or too slow."""

from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.study import Study
from optuna.trial import FrozenTrial

from shoal.errors import ShoalError, unknown
from shoal.optuna import SwarmSampler
from shoal.optuna.cube import distribution_of
from shoal.search.contract import Trainer
from shoal.search.space import SearchSpace, Setting, Settings
from shoal.swarm.base import swarm_names
from shoal.swarm.space import Categorical, value_at

POPULATION = 5  # few, since a whole search may be ten trials
HORIZON = 60


def check_swarm(name: str) -> None:
    if name not in (names := [*swarm_names(), "tpe", "random"]):
        raise unknown("swarm", name, names)


def within(space: SearchSpace, trainer: Trainer, max_params: int | None) -> SearchSpace:
    """The space with the first of its defaults that has at most `max_params` parameters."""
    if max_params is None:
        return space
    sizes = []
    for changes in [{}, *space.smaller]:
        sizes.append(trainer.size(space.with_defaults(changes).defaults()).parameters)
        if sizes[-1] <= max_params:
            return space.with_defaults(changes)
    raise ShoalError(f"--max-params {max_params} is too few: the smallest network here has {min(sizes):,}.")


@dataclass
class Proposer:
    space: SearchSpace
    trainer: Trainer
    swarm: str
    seed: int
    published: bool
    max_params: int | None

    def __post_init__(self) -> None:
        self.default = self.space.defaults()
        start = {name: setting.default for name, setting in self.space.settings.items()}
        if self.swarm not in ("tpe", "random"):
            self._swarm = SwarmSampler(
                self.swarm,
                self.seed,
                population=POPULATION,
                surrogate=not self.published,
                start=start,
                horizon=HORIZON,
            )
        self._default_cost: float | None = None
        rivals = [] if self.published else [self.space.with_defaults(r).defaults() for r in self.space.rivals]
        self.starts = [self.default]
        for rival in rivals:
            if rival not in self.starts and self._affordable(rival, inf):
                self.starts.append(rival)

    @property
    def has_choices(self) -> bool:
        return any(self.space.settings[name].free for name in self.default)

    def propose(self, study: Study, trial: FrozenTrial, dearest: float) -> Settings:
        """The default and its rivals come first. `dearest` caps the cost, as a multiple of the default's."""
        if trial.number < len(self.starts):
            return self.starts[trial.number]
        sampler = self._sampler(trial.number)
        relative = sampler.sample_relative(study, trial, sampler.infer_relative_search_space(study, trial))

        def sample(name: str, setting: Setting) -> Any:
            if name in relative:
                return relative[name]
            return sampler.sample_independent(study, trial, name, distribution_of(setting.dimension))

        wish = self.space.build(sample)
        for pull in (0.0, 0.25, 0.5, 0.75, 0.9):
            settings = self._towards_default(wish, pull)
            if self._affordable(settings, dearest):
                return settings
        return self.default

    def params(self, settings: Settings) -> dict[str, tuple[Any, BaseDistribution]]:
        free = {name: self.space.settings[name] for name in settings if self.space.settings[name].free}
        return {name: (settings[name], distribution_of(setting.dimension)) for name, setting in free.items()}

    def _sampler(self, number: int) -> BaseSampler:
        """Optuna's samplers are seeded anew for each trial, so that a resumed run draws the same."""
        seed = int(np.random.default_rng([self.seed, number]).integers(2**32))
        if self.swarm == "tpe":
            return TPESampler(seed=seed, n_startup_trials=POPULATION)
        return RandomSampler(seed) if self.swarm == "random" else self._swarm

    def _towards_default(self, wish: Settings, pull: float) -> Settings:
        def blend(name: str, setting: Setting) -> Any:
            value, dimension = wish.get(name, setting.default), setting.dimension
            if pull == 0 or isinstance(dimension, Categorical):
                return value if pull < 0.7 else setting.default
            return value_at(dimension, (1 - pull) * dimension.encode(value) + pull * dimension.encode(setting.default))

        return self.space.build(blend)

    def _affordable(self, settings: Settings, dearest: float) -> bool:
        if dearest == inf and self.max_params is None:
            return True
        self._default_cost = self._default_cost or self.trainer.size(self.default).cost
        size = self.trainer.size(settings)
        return size.parameters <= (self.max_params or inf) and size.cost <= dearest * self._default_cost
