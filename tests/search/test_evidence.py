import numpy as np

from shoal.search.evidence import Metric, clearly_better

MEAN = Metric("mean", "mean", lambda sums: sums[:, 0] / sums[:, 1], extremes=None)


def tallies_of(values):
    return np.column_stack([values, np.ones(len(values))])


def test_a_steady_gain_is_evidence_and_a_lucky_one_is_not():
    holder, units = np.arange(6.0), np.arange(6)
    assert clearly_better(MEAN, tallies_of(holder + np.array([1, 2, 1, 2, 1, 2]) / 100), tallies_of(holder), units)
    assert not clearly_better(MEAN, tallies_of(holder + np.array([3, -1, 1, -2, 1, -1])), tallies_of(holder), units)
