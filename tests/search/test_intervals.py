"""Seeded simulations of a fixed model on new test sets. Each interval must hold the model's true score."""

import numpy as np
import pytest
from scipy.stats import binomtest

from shoal.targets.class_metrics import ACCURACY, AUC, BALANCED_ACCURACY, KAPPA, LOG_LOSS, grade_error
from shoal.targets.masks import Masks
from shoal.targets.metrics import interval, records
from shoal.targets.regression import MAE, RMSE, Regression

REPEATS = 400


@pytest.fixture(autouse=True)
def fewer_draws(monkeypatch):
    monkeypatch.setattr("shoal.targets.metrics.DRAWS", 600)


def coverage(metric, draw):
    """`draw(rng, times)` gives the statistics and the units of a test set, or of one that many times as large."""
    rng = np.random.default_rng(0)
    true = metric.score(draw(rng, 5000)[0])
    bounds = np.array([interval(metric, *draw(rng, 1)) for _ in range(REPEATS)])
    return np.mean((bounds[:, 0] <= true) & (true <= bounds[:, 1]))


def label_statistics(truth, right):
    return records(truth=truth, prediction=np.where(right, truth, -1))


def rare(counts, recalls):
    def draw(rng, times):
        truth = np.repeat(np.arange(len(counts)), np.multiply(counts, times))
        return label_statistics(truth, rng.random(len(truth)) < np.array(recalls)[truth]), np.arange(len(truth))

    return draw


def people(count, one_label, skill):
    def draw(rng, times):
        units = np.repeat(np.arange(count * times), 30)
        truth = units % 2 if one_label else np.arange(len(units)) % 5
        return label_statistics(truth, rng.random(len(units)) < skill(rng, count * times)[units]), units

    return draw


def mostly_right(rng, count):
    return np.where(rng.random(count) < 0.85, 0.99, 0.05)


@pytest.mark.parametrize("metric", [BALANCED_ACCURACY, ACCURACY], ids=lambda metric: metric.name)
@pytest.mark.parametrize(
    "draw",
    [
        rare((195, 5), (0.97, 0.8)),
        rare((98, 2), (0.97, 0.7)),
        rare((60, 2, 2, 2), (0.97, 0.7, 0.7, 0.7)),
        rare((2,) * 50, (0.7,) * 50),
        *(people(count, True, mostly_right) for count in (4, 6, 20)),
        people(4, False, mostly_right),
        people(3, False, lambda rng, count: rng.beta(4.5, 0.5, count)),
    ],
)
def test_labels_with_rare_classes_few_subjects_or_one_label_a_subject(metric, draw):
    assert coverage(metric, draw) >= 0.92


@pytest.mark.parametrize("metric", [AUC, LOG_LOSS], ids=lambda metric: metric.name)
@pytest.mark.parametrize(("count", "each", "every", "apart"), [(22, 1, 2, 1.5), (60, 1, 12, 2.5), (8, 5, 2, 1.0)])
def test_probabilities_of_few_patients(metric, count, each, every, apart):
    def draw(rng, times):
        units = np.repeat(np.arange(count * times), each)
        truth = units % every == 0
        chances = 1 / (1 + np.exp(apart * (0.5 - truth) - rng.normal(size=count * times)[units]))
        fields = {"positive_probability": chances, "true_probability": np.where(truth, chances, 1 - chances)}
        return records(truth=truth, is_positive=truth, **fields), units

    assert coverage(metric, draw) >= 0.92


@pytest.mark.parametrize("metric", [KAPPA, grade_error(np.arange(5.0))], ids=lambda metric: metric.name)
@pytest.mark.parametrize(("count", "each"), [(6, 15), (24, 1)])
def test_grades_of_few_patients(metric, count, each):
    def draw(rng, times):
        units = np.repeat(np.arange(count * times), each)
        severity, bias = rng.normal([[1.5], [0]], [[1.0], [0.6]], (2, count * times))[:, units]
        truth, answers = ((severity + own + rng.normal(0, 0.4, len(units))).round().clip(0, 4) for own in (0, bias))
        return records(truth=truth.astype(int), prediction=answers.astype(int)), units

    assert coverage(metric, draw) >= 0.92


@pytest.mark.parametrize("metric", Masks.metrics, ids=lambda metric: metric.name)
@pytest.mark.parametrize(("scenes", "flooded"), [(3, 0.3), (10, 0.3), (20, 0.03), (70, 0.01)])
def test_masks_with_few_scenes_or_a_rare_class(metric, scenes, flooded):
    def draw(rng, times):
        count = scenes * times
        water = rng.beta(0.5, 0.5 / flooded - 0.5, count)
        found, false = water * rng.beta(4, 1.5, count), (1 - water) * rng.beta(0.5, 3 / flooded, count)
        dry = [1 - water - false, 1 - water, 1 - found - false]
        hits, truth, predicted = 1e4 * np.stack([dry, [found, water, found + false]], axis=-1)
        return records(hits=hits, truth=truth, predicted=predicted), np.arange(count)

    assert coverage(metric, draw) >= 0.92


ERRORS = {
    "normal": lambda rng, count: rng.normal(size=count),
    "laplace": lambda rng, count: rng.laplace(size=count),
    "lognormal": lambda rng, count: rng.lognormal(size=count) - np.exp(0.5),
}


def amounts(errors, units, each):
    def draw(rng, times):
        unit = np.repeat(np.arange(units * times), each)
        guess = 2 * rng.normal(size=units * times)[unit]
        scale = np.exp(0.4 * rng.normal(size=units * times))[unit] if each > 1 else 1.0
        truth = guess + scale * ERRORS[errors](rng, len(unit))
        return records(truth=truth[:, None], prediction=guess[:, None]), unit

    return draw


@pytest.mark.parametrize("metric", Regression.metrics, ids=lambda metric: metric.name)
@pytest.mark.parametrize(
    "case",
    [("normal", 20, 1), ("laplace", 20, 1), ("lognormal", 60, 1), ("normal", 3, 20), ("laplace", 6, 20)],
    ids=str,
)
def test_amounts_with_few_subjects_or_long_tails(metric, case):
    assert coverage(metric, amounts(*case)) >= 0.92


def test_twenty_rows_cannot_show_a_very_long_tail():
    assert 0.7 < coverage(RMSE, amounts("lognormal", 20, 1)) < coverage(MAE, amounts("lognormal", 20, 1))


@pytest.mark.parametrize(("right", "count"), [(6, 6), (17, 20), (800, 1000)])
def test_for_right_and_wrong_answers_it_is_no_wider_than_the_exact_interval(monkeypatch, right, count):
    monkeypatch.setattr("shoal.targets.metrics.DRAWS", 20_000)
    statistics = label_statistics(np.zeros(count, int), np.arange(count) < right)
    assert interval(ACCURACY, statistics, np.arange(count)) == pytest.approx(
        binomtest(right, count).proportion_ci(), abs=0.01
    )


def test_one_subject_gives_no_interval():
    assert interval(BALANCED_ACCURACY, label_statistics(np.arange(3), True), np.zeros(3, int)) is None
