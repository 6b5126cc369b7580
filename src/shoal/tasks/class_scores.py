"""Metrics over classes.

A mask's tally is (3, classes): its hits, its true counts and its predicted counts. A test's tallies have more rows, for
the report. A label's tally is its true class, its predicted class or -1, and the probability of the last class.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.data.samples import Indices
from shoal.search.evidence import Metric, Tallies

TRUE_CLASS, PREDICTED_CLASS, LAST_CHANCE = range(3)
BAD_SHARE = 0.4  # of the score, that a very bad unit gets if it holds several classes


def tally(truth: NDArray[Any], predicted: NDArray[Any], classes: int) -> Tallies:
    return tally_of(confusion_of(truth, predicted, classes))


def confusion_of(truth: NDArray[Any], predicted: NDArray[Any], classes: int) -> NDArray[np.intp]:
    """Class numbers of `classes` or more, on either side, are not counted."""
    pairs = np.minimum(truth, classes).astype(np.intp) * (classes + 1) + np.minimum(predicted, classes)
    return np.bincount(pairs.ravel(), minlength=(classes + 1) ** 2).reshape(classes + 1, -1)[:-1, :-1]


def tally_of(confusion: NDArray[Any]) -> Tallies:
    return np.array([confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)], dtype=np.float64)


def iou(sums: Tallies) -> Tallies:
    hits, truth, predicted = np.moveaxis(sums, -2, 0)[:3]
    return _ratio(hits, truth + predicted - hits)


def dice(sums: Tallies) -> Tallies:
    hits, truth, predicted = np.moveaxis(sums, -2, 0)[:3]
    return _ratio(2 * hits, truth + predicted)


def _ratio(part: NDArray[Any], whole: NDArray[Any]) -> Tallies:
    return np.asarray(part / np.where(whole > 0, whole, 1))


def _mean(per_class: Callable[[Tallies], Tallies]) -> Callable[[Tallies], Tallies]:
    """Over the classes that occur in the truth: the others went untested."""

    def mean(sums: Tallies) -> Tallies:
        occurs = sums[..., 1, :] > 0
        return _ratio((per_class(sums) * occurs).sum(axis=-1), occurs.sum(axis=-1))

    return mean


def _pixel_accuracy(sums: Tallies) -> Tallies:
    return _ratio(sums[..., 0, :].sum(axis=-1), sums[..., 1, :].sum(axis=-1))


def _extreme_masks(sums: Tallies, tallies: Tallies, units: Indices) -> Tallies:
    """Each class has as many pixels as in the units that hold most of it. The good unit has them all right."""
    total = sums.sum(axis=0)
    usual = _ratio((sums[:, 1] ** 2).sum(axis=0), total[1])
    hits = BAD_SHARE * usual * iou(total)
    return np.array([[hits, usual, hits], [usual, usual, usual]])


def _mask_metric(name: str, title: str, of: Callable[[Tallies], Tallies]) -> Metric:
    return Metric(name, title, of, _extreme_masks, lambda tallies, groups: tallies[:, :3])


def _equal_samples(tallies: Tallies, groups: Indices) -> Tallies:
    """(samples, 2): the weight if it is right, and the weight."""
    return np.column_stack([tallies[:, TRUE_CLASS] == tallies[:, PREDICTED_CLASS], np.ones(len(tallies))])


def _equal_classes(tallies: Tallies, groups: Indices) -> Tallies:
    classes = tallies[:, TRUE_CLASS].astype(np.intp)
    _, cells, sizes = np.unique(groups * (classes.max() + 1) + classes, return_inverse=True, return_counts=True)
    return np.asarray(_equal_samples(tallies, groups) / sizes[cells, None])


def _extreme_labels(sums: Tallies, tallies: Tallies, units: Indices) -> Tallies:
    """As heavy as the heaviest unit. One with a single label, such as a diagnosis, may well be wholly wrong."""
    cells = np.unique(np.column_stack([units, tallies[:, TRUE_CLASS]]), axis=0)
    is_mixed = np.unique(cells[:, 0], return_counts=True)[1].min() > 1
    bad = BAD_SHARE * sums[:, 0].sum() / sums[:, 1].sum() if is_mixed else 0.0
    return np.asarray(sums[:, 1].max() * np.array([[bad, 1.0], [1.0, 1.0]]))


def _label_metric(name: str, title: str, terms: Callable[[Tallies, Indices], Tallies]) -> Metric:
    return Metric(name, title, lambda sums: _ratio(sums[:, 0], sums[:, 1]), _extreme_labels, terms, is_share=True)


MEAN_IOU = _mask_metric("mean_iou", "mean IoU", _mean(iou))
MEAN_DICE = _mask_metric("mean_dice", "mean Dice", _mean(dice))
ACCURACY = _mask_metric("accuracy", "accuracy", _pixel_accuracy)
LABEL_ACCURACY = _label_metric("accuracy", "accuracy", _equal_samples)
BALANCED_ACCURACY = _label_metric("balanced_accuracy", "balanced accuracy", _equal_classes)
