"""Chooses the settings of a recipe's next trial: the swarm's move, pulled back if it is too large or too slow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState, create_trial

from shoal.errors import ShoalError, unknown
from shoal.optuna import SwarmSampler
from shoal.optuna.cube import distribution_of
from shoal.search.contract import Trainer
from shoal.search.recipes import Recipe, Setting, Settings
from shoal.search.trials import RUNG, Trial
from shoal.swarm.base import swarm_named, swarm_names
from shoal.swarm.space import Categorical, value_at

POPULATION = 4  # few, since a recipe may get ten trials
HORIZON = 60
BOLDNESS = 0.7  # little: defaults are good, and an ensemble has no use for a poor trial from a corner of the space
PUBLISHED_MOVES = 3  # of the whole swarm
REMEMBERED = 100  # of the latest trials, and of the best, that guide a move
PULLS = (0.0, 0.3, 0.6, 0.9)  # of the way back to the defaults

Affordable = Callable[[Settings], bool]


def check_swarm(name: str) -> None:
    if name not in (names := [*swarm_names(), "tpe", "random"]):
        raise unknown("swarm", name, names)


def trials_to_move(swarm: str) -> int:
    """What a swarm needs where its probes are trials too."""
    each = swarm_named(swarm)(1).evaluations_a_move if swarm in swarm_names() else 1
    return POPULATION * (1 + PUBLISHED_MOVES * each)


def shrunk(recipe: Recipe, affordable: Affordable) -> Recipe | None:
    """With the first of its defaults that can be afforded."""
    return next((one for one in map(recipe.with_defaults, [{}, *recipe.smaller]) if affordable(one.defaults())), None)


def within(recipes: Sequence[Recipe], trainer: Trainer, max_params: int | None) -> list[Recipe]:
    """Those that can do with at most `max_params` parameters, with their defaults shrunk to that."""
    if max_params is None:
        return list(recipes)
    fitted = (shrunk(recipe, lambda settings: trainer.size(settings).parameters <= max_params) for recipe in recipes)
    if kept := [recipe for recipe in fitted if recipe]:
        return kept
    least = min(trainer.size(r.with_defaults([{}, *r.smaller][-1]).defaults()).parameters for r in recipes)
    raise ShoalError(f"--max-params {max_params} is too few: the smallest network here has {least:,}.")


def distributions(recipe: Recipe, settings: Settings) -> dict[str, BaseDistribution]:
    return {name: distribution_of(recipe.settings[name].dimension) for name in settings if recipe.settings[name].free}


@dataclass(frozen=True)
class Proposer:
    swarm: str
    seed: int
    guided: bool

    def propose(self, recipe: Recipe, peers: Sequence[Trial], affordable: Affordable) -> Settings | None:
        """The defaults and the variants come first. None if the recipe has nothing new that can be afforded."""
        if (fitted := shrunk(recipe, affordable)) is None:
            return None
        tried = [trial.settings for trial in peers]
        for changes in [{}, *recipe.variants] if self.guided else [{}]:
            if (settings := fitted.with_defaults(changes).defaults()) not in tried and affordable(settings):
                return settings
        if not distributions(fitted, fitted.defaults()):
            return None
        move = self._move(fitted, peers)
        settings = next(filter(affordable, (_pulled(fitted, move, pull) for pull in PULLS)), fitted.defaults())
        return None if recipe.solved and self.guided and tried.count(settings) > 1 else settings

    def _move(self, recipe: Recipe, peers: Sequence[Trial]) -> Settings:
        """Samplers are made anew for each trial, from the trials alone, so that a resumed run draws the same."""
        sampler = self._sampler(recipe, len(peers))
        if self.guided:
            kept = {
                trial.number for trial in [*peers[-REMEMBERED:], *sorted(peers, key=attrgetter("loss"))[:REMEMBERED]]
            }
            peers = [trial for trial in peers if trial.number in kept]
        study = optuna.create_study(sampler=sampler)
        study.add_trials(_frozen(trial, recipe) for trial in peers)
        number = study.ask().number
        draft = study.get_trials(deepcopy=False)[number]
        relative = sampler.sample_relative(study, draft, sampler.infer_relative_search_space(study, draft))

        def sample(name: str, setting: Setting) -> Any:
            if name in relative:
                return relative[name]
            return sampler.sample_independent(study, draft, name, distribution_of(setting.dimension))

        return recipe.build(sample)

    def _sampler(self, recipe: Recipe, count: int) -> BaseSampler:
        seed = int(np.random.default_rng([self.seed, count, *recipe.name.encode()]).integers(2**32))
        if self.swarm in ("tpe", "random"):
            return TPESampler(seed=seed, n_startup_trials=POPULATION) if self.swarm == "tpe" else RandomSampler(seed)
        start = {name: setting.default for name, setting in recipe.settings.items()}
        return SwarmSampler(
            self.swarm,
            seed if self.guided else self.seed,  # the plain swarm is replayed from its first move
            population=POPULATION,
            surrogate=self.guided,
            start=start,
            horizon=HORIZON,
            boldness=BOLDNESS,
        )


def _frozen(trial: Trial, recipe: Recipe) -> FrozenTrial:
    """As a sampler sees it, with the smooth loss for its value."""
    known = distributions(recipe, trial.settings)
    curve = {} if trial.early_loss is None else {1: trial.early_loss}
    state = {"complete": TrialState.COMPLETE, "failed": TrialState.FAIL}.get(trial.state)
    return create_trial(
        state=state if state is not None else TrialState.PRUNED if curve else TrialState.RUNNING,
        value=trial.loss if trial.state == "complete" else None,
        params={name: trial.settings[name] for name in known},
        distributions=known,
        intermediate_values=curve | {RUNG: trial.loss} if trial.state == "complete" else curve,
    )


def _pulled(recipe: Recipe, move: Settings, pull: float) -> Settings:
    def blend(name: str, setting: Setting) -> Any:
        value, dimension = move.get(name, setting.default), setting.dimension
        if pull == 0 or isinstance(dimension, Categorical):
            return value if pull < 0.5 else setting.default
        return value_at(dimension, (1 - pull) * dimension.encode(value) + pull * dimension.encode(setting.default))

    return recipe.build(blend)
