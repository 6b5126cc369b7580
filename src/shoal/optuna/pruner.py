"""Stops trials that fall behind."""

import math

from optuna.pruners import BasePruner
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from shoal.errors import ShoalError


def rungs(last_step: int) -> list[int]:
    """The steps at which trials are compared, and then the last: each a third of the next."""
    return sorted({max(1, round(last_step / 3**power)) for power in range(4)})


class SwarmPruner(BasePruner):
    """At 1/27, 1/9 and 1/3 of the way, a trial goes on only if it is among the best that got there.

    >>> import optuna
    >>> study = optuna.create_study(pruner=SwarmPruner())

    Args:
        last_step: The step at which trials end. By default it is learned from the trials that have
            completed, and nothing is pruned before one has, unless it reports NaN.
        keep: The share of trials that pass each comparison.
    """

    def __init__(self, last_step: int | None = None, keep: float = 0.2) -> None:
        if not 0 < keep <= 1:
            raise ShoalError(f"keep is a share of the trials, above 0 and at most 1; not {keep}.")
        self.last_step = last_step
        self.keep = keep

    def prune(self, study: Study, trial: FrozenTrial) -> bool:
        step = trial.last_step
        if step is None:
            return False
        if math.isnan(trial.intermediate_values[step]):
            return True
        trials = study.get_trials(deepcopy=False)
        completed = (other.last_step or 0 for other in trials if other.state == TrialState.COMPLETE)
        last_step = self.last_step or max(completed, default=0)
        previous = max((earlier for earlier in trial.intermediate_values if earlier < step), default=0)
        if step >= last_step or not any(previous < rung <= step for rung in rungs(last_step)[:-1]):
            return False
        sign = -1 if study.direction == StudyDirection.MAXIMIZE else 1
        losses = [sign * other.intermediate_values[step] for other in trials if step in other.intermediate_values]
        ahead = sum(loss < sign * trial.intermediate_values[step] for loss in losses)
        return ahead >= max(1, int(self.keep * len(losses)))
