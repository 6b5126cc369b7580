import numpy as np
import pytest

from shoal.search.selection import Selector, blended
from shoal.targets.class_metrics import ACCURACY
from shoal.targets.classes import Classes
from shoal.targets.masks import MEAN_IOU, Masks
from shoal.targets.objective import Objective
from shoal.targets.regression import RMSE, Regression

NUMBERS = Regression(["y"], np.zeros((4000, 1)))


def chosen(errors, most=5, fits=lambda _: True, tuned=(0,) * 9):
    predictions = {n: NUMBERS.predictions(np.arange(len(own)), own[:, None]) for n, own in enumerate(errors)}
    return Selector(predictions, tuned, Objective(NUMBERS, RMSE, {})).select(most, fits)


def noises(*deviations):
    return [
        deviation * noise
        for deviation, noise in zip(deviations, np.random.default_rng(0).normal(size=(9, 4000)), strict=False)
    ]


def test_independent_members_are_weighted_by_their_precision():
    assert chosen(noises(1, 2, 50)) == pytest.approx({0: 0.8, 1: 0.2})


def test_a_trial_with_fewer_folds_gets_its_weight_too():
    first, second, third = noises(1, 1, 0.5**0.5)
    assert chosen([first, second, third[:2000]]) == pytest.approx({0: 0.25, 1: 0.25, 2: 0.5}, abs=0.051)


def test_the_least_missed_members_are_dropped_until_the_rest_fit():
    errors = noises(2, 1, 1.2, 1.5, 2.1, 2.2, 2.3)
    assert set(chosen(errors, most=3)) == {1, 2, 3}
    assert set(chosen(errors, fits=lambda members: len(members) < 3)) == {1, 2}
    assert chosen(errors, most=1) == chosen(errors, fits=lambda _: False) == {1: 1.0}


@pytest.mark.parametrize(("rows", "winner"), [(25, 0), (4000, 1)])
def test_on_few_rows_a_tuned_trial_must_gain_more_than_its_luck_could(rows, winner):
    default = noises(1)[0][:rows]
    assert chosen([default, 0.9 * default], tuned=(0, 5)) == {winner: 1.0}


def test_of_two_classifiers_with_the_same_accuracy_the_surer_is_chosen():
    target = Classes(["a", "b"] * 10)
    objective, truth = Objective(target, ACCURACY, target.spec(np.arange(20))), np.eye(2)[target.numbers]
    predictions = {
        n: target.predictions(np.arange(20), 0.5 + lead * (truth - 0.5)) for n, lead in enumerate([0.1, 0.9])
    }
    assert [objective.score(own) for own in predictions.values()] == [1, 1]
    assert Selector(predictions, (0, 0), objective).select(5, lambda _: True) == {1: 1.0}
    assert blended(predictions, {0: 0.5, 1: 0.5})["outputs"][0].tolist() == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize(("rows", "power"), [(5000, 1.6), (2, 1.0)])
def test_timid_probabilities_are_sharpened_to_true_shares_if_there_is_evidence(rows, power):
    rng = np.random.default_rng(0)
    shares = rng.random(rows)
    timid = np.column_stack([1 - shares, shares]) ** (1 / 1.6)
    target = Classes([*np.where(rng.random(rows) < shares, "b", "a"), "a", "b"])
    predictions = target.predictions(np.arange(rows), timid / timid.sum(axis=1, keepdims=True))
    assert target.sharpened(predictions)[1] == pytest.approx(power, abs=0.2)


def test_a_sample_of_pixels_gives_the_whole_masks_score_also_for_a_rare_class():
    rng = np.random.default_rng(0)
    truth = rng.choice(np.array([0, 1, 255], dtype=np.uint8), (1500, 1000), p=[0.9, 0.001, 0.099])
    answers = np.where(rng.random(truth.shape) < 0.8, truth == 1, rng.random(truth.shape) < 0.005).astype(np.uint8)
    target = Masks(["dry", "wet"], np.bincount(truth.ravel())[None, :2])
    votes = 3 * np.eye(2, dtype=np.float32)[answers].transpose(2, 0, 1)
    sampled = target.predictions(truth, votes, rng.random(truth.shape), target.chances(np.arange(1)))
    target.count((whole := target.statistics(1))[0], truth, answers)
    objective = Objective(target, MEAN_IOU, {})
    assert len(sampled) < truth.size / 10
    assert objective.score(sampled) == pytest.approx(MEAN_IOU.score(whole), abs=0.015)
    assert objective.loss(sampled) == pytest.approx(1 - objective.score(sampled), abs=1e-4)
