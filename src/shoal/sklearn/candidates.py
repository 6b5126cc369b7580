"""scikit-learn's parameter distributions as questions to an Optuna trial."""

from collections.abc import Mapping, Sequence
from math import inf, prod
from numbers import Real as Number
from typing import Any

import numpy as np
from optuna import Trial

from shoal.errors import ShoalError
from shoal.swarm.space import Categorical, Dimension, Integer, Real, levels, value_at

DRAWS = 256  # that stand in for a distribution with no quantile function
EDGE = 1e-4  # an unbounded distribution has no quantile at 0 or 1


class Candidates:
    """Takes what RandomizedSearchCV takes, and Shoal's own dimensions."""

    def __init__(self, distributions: Mapping[str, Any] | Sequence[Mapping[str, Any]], seed: int) -> None:
        branches = [distributions] if isinstance(distributions, Mapping) else list(distributions)
        if not branches or not all(isinstance(branch, Mapping) for branch in branches):
            raise ShoalError("param_distributions must be a dict, or a list of dicts.")
        self.branches = [{name: _source(name, branch[name], seed) for name in sorted(branch)} for branch in branches]

    @property
    def count(self) -> float:
        """How many different candidates there are."""
        return sum(prod(map(_count, branch.values())) for branch in self.branches)

    def suggest(self, trial: Trial) -> dict[str, Any]:
        branch = trial.suggest_categorical("branch", range(len(self.branches)))
        return {name: _suggest(trial, f"{branch}:{name}", source) for name, source in self.branches[branch].items()}


def _source(name: str, given: Any, seed: int) -> Any:
    if isinstance(given, Categorical):
        return list(given.choices)
    if hasattr(given, "pmf") and np.ptp(given.support()) < DRAWS:  # counted, so that none is tried twice
        low, high = given.support()
        return [value for value in range(int(low), int(high) + 1) if given.pmf(value) > 0]
    if isinstance(given, Dimension) or hasattr(given, "ppf"):
        return given
    if hasattr(given, "rvs"):
        state = np.random.RandomState(seed)
        given = [given.rvs(random_state=state) for _ in range(DRAWS)]
    if isinstance(given, str) or not isinstance(given, Sequence | np.ndarray) or len(given) == 0:
        raise ShoalError(f"The parameter {name!r} needs a list of values or a distribution, not {given!r}.")
    return sorted(given) if _ordered(given) else list(given)


def _count(source: Any) -> float:
    if isinstance(source, list):
        return len(source)
    return levels(source) if isinstance(source, Integer) else inf


def _ordered(values: Any) -> bool:
    return all(isinstance(value, Number) and not isinstance(value, bool) for value in values)


def _suggest(trial: Trial, name: str, source: Any) -> Any:
    if isinstance(source, list):
        if _ordered(source):
            return source[trial.suggest_int(name, 0, len(source) - 1)]
        return source[trial.suggest_categorical(name, range(len(source)))]
    if isinstance(source, Integer):
        return trial.suggest_int(name, source.low, source.high, log=source.log)
    quantile = trial.suggest_float(name, 0, 1)
    if isinstance(source, Real):
        return value_at(source, quantile)
    value = source.ppf(np.clip(quantile, EDGE, 1 - EDGE))
    return int(value) if hasattr(source, "pmf") else float(value)
