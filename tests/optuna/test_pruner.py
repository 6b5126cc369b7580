import optuna
import pytest

from shoal.optuna import SwarmPruner


def steps_run(levels, last_step, direction="minimize", pruner=None):
    """How far each trial gets when its loss is its level, less a little for each step."""
    study = optuna.create_study(direction=direction, pruner=pruner or SwarmPruner())
    sign = 1 if direction == "minimize" else -1

    def objective(trial):
        for step in range(1, last_step + 1):
            trial.report(sign * (levels[trial.number] + 1 / step), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return sign * levels[trial.number]

    study.optimize(objective, n_trials=len(levels))
    return [trial.last_step for trial in study.trials]


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
@pytest.mark.parametrize(("last_step", "first_rung"), [(1, 1), (3, 1), (52, 2), (1000, 37)])
def test_learns_the_length_and_stops_only_those_that_are_behind(direction, last_step, first_rung):
    assert steps_run([5, 9, 2, 3], last_step, direction) == [last_step, first_rung, last_step, first_rung]


def test_lets_more_through_as_the_field_grows():
    assert steps_run([1, *[9] * 8, 2], 27)[-1] == 3


def test_stops_a_trial_that_reports_nan_at_once():
    assert steps_run([float("nan"), 1], 50) == [1, 50]


def test_never_stops_a_tie():
    assert steps_run([1, 1, 1], 9) == [9, 9, 9]
