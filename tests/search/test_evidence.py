import numpy as np

from shoal.targets.metrics import Metric, clearly_better

MEAN = Metric("mean", "mean", lambda values, _: values, lambda sums: sums[:, 0] / sums[:, 1], extremes=None)


def statistics_of(values):
    return np.column_stack([values, np.ones(len(values))])


def test_a_steady_gain_is_evidence_and_a_lucky_one_is_not():
    holder, units = np.arange(6.0), np.arange(6)
    assert clearly_better(
        MEAN, statistics_of(holder + np.array([1, 2, 1, 2, 1, 2]) / 100), statistics_of(holder), units, 0.85
    )
    assert not clearly_better(
        MEAN, statistics_of(holder + np.array([3, -1, 1, -2, 1, -1])), statistics_of(holder), units, 0.85
    )
