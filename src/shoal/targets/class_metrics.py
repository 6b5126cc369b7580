"""The metrics of classes and of ordered grades."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.data.samples import Indices
from shoal.targets.metrics import Metric, Statistics, Sums

BAD_SHARE = 0.4  # of the score, that a very bad unit gets if it holds several classes
SUREST = 1e-6  # is added to a probability, so that one confident mistake does not outweigh all other samples
RANKED = 2_000_000  # samples times bins, from which an AUC's interval is drawn on ranks that are pooled


def ratio(part: NDArray[Any], whole: NDArray[Any]) -> Sums:
    return np.asarray(part / np.where(whole > 0, whole, 1))


def _equal_samples(statistics: Statistics, groups: Indices) -> Sums:
    """(samples, 2): the weight if it is right, and the weight."""
    return np.column_stack([statistics["truth"] == statistics["prediction"], np.ones(len(statistics))])


def _equal_classes(statistics: Statistics, groups: Indices) -> Sums:
    classes = statistics["truth"]
    _, cells, sizes = np.unique(groups * (classes.max() + 1) + classes, return_inverse=True, return_counts=True)
    return np.asarray(_equal_samples(statistics, groups) / sizes[cells, None])


def _is_mixed(statistics: Statistics, units: Indices) -> bool:
    """A unit with a single label, such as a diagnosis, may well be wholly wrong."""
    cells = np.unique(np.column_stack([units, statistics["truth"]]), axis=0)
    return bool(np.unique(cells[:, 0], return_counts=True)[1].min() > 1)


def _extremes(sums: Sums, statistics: Statistics, units: Indices) -> Sums:
    """As heavy as the heaviest unit."""
    bad = BAD_SHARE * sums[:, 0].sum() / sums[:, 1].sum() if _is_mixed(statistics, units) else 0.0
    return np.asarray(sums[:, 1].max() * np.array([[bad, 1.0], [1.0, 1.0]]))


def _mean(sums: Sums) -> Sums:
    return ratio(sums[:, 0], sums[:, 1])


def _error_extremes(sums: Sums, statistics: Statistics, units: Indices) -> Sums:
    """The bad unit errs twice as much as the worst that was seen, and by at least 1."""
    return np.asarray(sums[:, 1].mean() * np.array([[max(1.0, 2 * _mean(sums).max()), 1.0], [0.0, 1.0]]))


def _surprises(statistics: Statistics, groups: Indices) -> Sums:
    return np.column_stack([np.log((1 + SUREST) / (statistics["true_probability"] + SUREST)), np.ones(len(statistics))])


def _answers(statistics: Statistics) -> Indices:
    """No answer counts as the grade that lies furthest off."""
    truth, top = statistics["truth"], max(statistics["truth"].max(), statistics["prediction"].max())
    return np.where(statistics["prediction"] < 0, top * (2 * truth < top), statistics["prediction"])


def _moments(truth: NDArray[Any], answers: NDArray[Any]) -> Sums:
    return np.column_stack([np.ones(len(truth)), truth, answers, truth**2 + answers**2, truth * answers])


def _kappa(sums: Sums) -> Sums:
    """Cohen's, with quadratic weights: 1 - E(t - a)^2 over what that would be if t and a were independent."""
    _, truth, answers, squares, products = (sums / np.maximum(sums[:, :1], 1e-300)).T
    by_chance = squares - 2 * truth * answers
    return np.where(by_chance > 1e-12, 1 - ratio(squares - 2 * products, by_chance), 0.0)


def _kappa_extremes(sums: Sums, statistics: Statistics, units: Indices) -> Sums:
    """The bad one has the set's grades in the opposite order. The good one is right about the two ends of the scale.

    Kappa rises with the spread of the grades, of which a few patients may show little.
    """
    truth = np.sort(statistics["truth"])
    ends = np.resize(
        [min(truth[0], _answers(statistics).min()), max(truth[-1], _answers(statistics).max())], len(truth)
    )
    return np.array([_moments(*pair).sum(axis=0) / len(sums) for pair in ((truth, truth[::-1]), (ends, ends))])


def _rank_counts(statistics: Statistics, groups: Indices) -> Sums:
    """(samples, 2, bins): whether it is positive, and the rank of its probability of that. The end bins stay empty."""
    values, ranks = np.unique(statistics["positive_probability"], return_inverse=True)
    bins = int(np.clip(RANKED // len(ranks), 10, 500))
    ranks = ranks if len(values) <= bins else ranks * bins // len(values)
    counts = np.zeros((len(ranks), 2, ranks.max() + 3))
    counts[np.arange(len(ranks)), statistics["is_positive"].astype(np.intp), ranks + 1] = 1
    return counts


def _auc(sums: Sums) -> Sums:
    """The share of pairs in which the positive one is ranked higher; a tie counts half. With no pair it is a half."""
    negatives, positives = sums[:, 0], sums[:, 1]
    pairs = negatives.sum(axis=1) * positives.sum(axis=1)
    return np.where(pairs > 0, ratio((positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1), pairs), 0.5)


def _exact_auc(statistics: Statistics) -> float:
    ranks = np.unique(statistics["positive_probability"], return_inverse=True)[1]
    counts = [np.bincount(ranks, statistics["is_positive"] == side, ranks.max() + 1) for side in (False, True)]
    return float(_auc(np.array([counts], dtype=np.float64))[0])


def _auc_extremes(sums: Sums, statistics: Statistics, units: Indices) -> Sums:
    """Of the rarer side, and ranked past all that was seen."""
    sides = sums.sum(axis=2)
    side = int(sides.sum(axis=0).argmin())
    extremes = np.zeros((2, *sums.shape[1:]))
    extremes[0, side, side - 1] = extremes[1, side, -side] = sides[:, side].sum() / max(1, (sides[:, side] > 0).sum())
    return extremes


def grade_error(values: NDArray[np.float64]) -> Metric:
    """`values` are those of the grades, in their order."""

    return Metric("mae", "MAE", partial(_grade_errors, values), _mean, _error_extremes, higher_is_better=False)


def _grade_errors(values: NDArray[np.float64], statistics: Statistics, groups: Indices) -> Sums:
    return np.column_stack([abs(values[statistics["truth"]] - values[_answers(statistics)]), np.ones(len(statistics))])


def _grade_moments(statistics: Statistics, groups: Indices) -> Sums:
    return _moments(statistics["truth"], _answers(statistics))


ACCURACY = Metric("accuracy", "accuracy", _equal_samples, _mean, _extremes)
BALANCED_ACCURACY = Metric("balanced_accuracy", "balanced accuracy", _equal_classes, _mean, _extremes)
LOG_LOSS = Metric("log_loss", "log loss", _surprises, _mean, _error_extremes, higher_is_better=False)
AUC = Metric("auc", "AUC", _rank_counts, _auc, _auc_extremes, each=ACCURACY, exact=_exact_auc)
KAPPA = Metric("kappa", "weighted kappa", _grade_moments, _kappa, _kappa_extremes, each=ACCURACY)
