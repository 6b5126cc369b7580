"""A study's trials as arrays: where each one was, and what it showed."""

import math
from collections.abc import Sequence

import numpy as np
from optuna.trial import FrozenTrial, TrialState

from shoal.optuna.pruner import rungs
from shoal.optuna.surrogate import Observations
from shoal.swarm.base import Floats


def final_loss(trial: FrozenTrial, sign: float) -> float:
    """What a finished trial is worth to a swarm without a surrogate: one that did not complete is worst."""
    return sign * trial.value if trial.state == TrialState.COMPLETE and trial.value is not None else math.inf


def observe(trials: Sequence[FrozenTrial], points: Floats, sign: float) -> Observations | None:
    """Each trial's loss at the rungs that it passed and where it ended. None until one is finite."""
    last_step = max(max(trial.last_step or 1 for trial in trials), 1)
    marks = rungs(last_step)
    rows, reached, losses = [], [], []
    for row, trial in enumerate(trials):
        curve = trial.intermediate_values
        seen = {max(step, 1): sign * curve[step] for step in (*marks, trial.last_step) if step in curve}
        if trial.state == TrialState.COMPLETE or (trial.state.is_finished() and not seen):
            seen[last_step] = final_loss(trial, sign)
        for step, loss in seen.items():
            rows.append(row)
            reached.append(1 - math.log(last_step / step) / math.log(max(last_step, 27)))
            losses.append(loss)
    finite = np.isfinite(losses)
    if not finite.any():
        return None
    poor = np.quantile(np.array(losses)[finite], 0.75)  # not the worst: a failure may be no fault of the point's
    return Observations(np.column_stack([points[rows], reached]), np.where(finite, losses, poor))
