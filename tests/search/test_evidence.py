import numpy as np
import pytest

from shoal.search.evidence import Metric, clearly_better, interval

MEAN = Metric("mean", "mean", lambda sums: sums[:, 0] / sums[:, 1], bounds=(-np.inf, np.inf))


def tallies_of(values):
    return np.column_stack([values, np.ones(len(values))])


@pytest.mark.parametrize("subjects", [3, 20])
def test_the_interval_covers_95_percent_even_with_three_subjects(subjects):
    rng = np.random.default_rng(0)
    units = np.repeat(np.arange(subjects), 10)
    draws = (rng.standard_normal(subjects)[units] + 0.3 * rng.standard_normal(len(units)) for _ in range(1000))
    bounds = [interval(MEAN, tallies_of(values), units) for values in draws]
    assert np.mean([low < 0 < high for low, high in bounds]) == pytest.approx(0.95, abs=0.02)


def test_one_subject_gives_no_interval():
    assert interval(MEAN, tallies_of([1, 2, 3]), np.zeros(3, int)) is None


def test_a_steady_gain_is_evidence_and_a_lucky_one_is_not():
    holder, units = np.arange(6.0), np.arange(6)
    assert clearly_better(MEAN, tallies_of(holder + np.array([1, 2, 1, 2, 1, 2]) / 100), tallies_of(holder), units)
    assert not clearly_better(MEAN, tallies_of(holder + np.array([3, -1, 1, -2, 1, -1])), tallies_of(holder), units)
