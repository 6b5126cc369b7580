import pickle

import numpy as np
import optuna
import pytest
from optuna.testing import pytest_samplers as contract

from shoal.optuna import SwarmPruner, SwarmSampler

VARIANTS = [(swarm, surrogate) for swarm in ("pso", "eoa", "afsa") for surrogate in (True, False)]
optuna.logging.set_verbosity(optuna.logging.ERROR)


@pytest.fixture(params=VARIANTS, ids=str)
def make(request):
    swarm, surrogate = request.param
    return lambda seed=0: SwarmSampler(swarm, seed, population=3, surrogate=surrogate, horizon=40)


class TestOptunasContract(
    contract.BasicSamplerTestCase, contract.RelativeSamplerTestCase, contract.SingleOnlySamplerTestCase
):
    @pytest.fixture
    def sampler(self, make):
        return make


def untidy(trial):
    """Log scales, categories, a conditional parameter, failures and pruning."""
    loss = (np.log10(trial.suggest_float("rate", 1e-6, 1, log=True)) + 4) ** 2
    if trial.suggest_categorical("kind", ["plain", "deep", None]) == "deep":
        loss += abs(trial.suggest_int("layers", 1, 9, step=2) - 5) / 4
    else:
        loss += 1.5
    if trial.number % 7 == 3:
        raise ArithmeticError
    for step in range(1, 10):
        trial.report(loss + 1 / step, step)
        if trial.should_prune():
            raise optuna.TrialPruned
    return loss


def test_a_restarted_or_pickled_sampler_goes_on_as_if_it_had_not_stopped(make, tmp_path):
    whole = optuna.create_study(sampler=make(), pruner=SwarmPruner())
    whole.optimize(untidy, n_trials=21, catch=[ArithmeticError])
    storage, sampler = f"sqlite:///{tmp_path}/study.db", make()
    for again in (lambda: sampler, lambda: pickle.loads(pickle.dumps(sampler)), make):
        parts = optuna.create_study(
            storage=storage, study_name="s", sampler=again(), pruner=SwarmPruner(), load_if_exists=True
        )
        parts.optimize(untidy, n_trials=7, catch=[ArithmeticError])
    assert [trial.params for trial in parts.trials] == [trial.params for trial in whole.trials]


@pytest.mark.parametrize("swarm", ["pso", "eoa", "afsa"])
def test_finds_a_conditional_optimum_despite_failures_and_pruning(swarm):
    studies = [optuna.create_study(sampler=SwarmSampler(swarm, seed), pruner=SwarmPruner()) for seed in range(5)]
    for study in studies:
        study.optimize(untidy, n_trials=60, catch=[ArithmeticError])
    assert np.median([study.best_value for study in studies]) < 0.2
    for study in studies:  # a change to an unused parameter is no new trial
        assert len({str(trial.params) for trial in study.trials[8:]}) >= 50


@pytest.mark.parametrize("swarm", ["pso", "eoa", "afsa"])
@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_gets_far_closer_than_chance_would(swarm, direction, sign):
    study = optuna.create_study(direction=direction, sampler=SwarmSampler(swarm, seed=1))
    study.optimize(lambda t: sign * sum((t.suggest_float(name, -5, 5) - 1) ** 2 for name in "abcd"), n_trials=60)
    assert sign * study.best_value < 0.5  # one run of 60 random points in 140 gets this close


def test_begins_at_the_start_and_spreads_out_near_it():
    study = optuna.create_study(sampler=SwarmSampler(seed=0, start={"x": 90.0}))
    study.optimize(lambda trial: trial.suggest_float("x", 0, 100), n_trials=8)
    first, *others = (trial.params["x"] for trial in study.trials)
    assert first == 90
    assert 40 < min(others) < 90


def test_tries_nothing_twice_while_something_new_is_left():
    study = optuna.create_study(sampler=SwarmSampler(seed=0, population=2))
    study.optimize(lambda trial: trial.suggest_int("n", 1, 12), n_trials=10)
    assert len({trial.params["n"] for trial in study.trials[2:]}) == 8
