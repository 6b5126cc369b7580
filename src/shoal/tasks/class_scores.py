"""Metrics over classes. A sample's tally is (3, classes): its hits, its true counts and its predicted counts.

A test's tallies have more rows, for the report.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.search.evidence import Metric, Tallies


def tally(truth: NDArray[Any], predicted: NDArray[Any], classes: int) -> Tallies:
    return tally_of(confusion_of(truth, predicted, classes))


def confusion_of(truth: NDArray[Any], predicted: NDArray[Any], classes: int) -> NDArray[np.intp]:
    """Class numbers of `classes` or more, on either side, are not counted."""
    pairs = np.minimum(truth, classes).astype(np.intp) * (classes + 1) + np.minimum(predicted, classes)
    return np.bincount(pairs.ravel(), minlength=(classes + 1) ** 2).reshape(classes + 1, -1)[:-1, :-1]


def tally_of(confusion: NDArray[Any]) -> Tallies:
    return np.array([confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)], dtype=np.float64)


def recall(sums: Tallies) -> Tallies:
    return np.asarray(sums[..., 0, :] / np.maximum(sums[..., 1, :], 1))


def iou(sums: Tallies) -> Tallies:
    hits, truth, predicted = np.moveaxis(sums, -2, 0)[:3]
    return np.asarray(hits / np.maximum(truth + predicted - hits, 1))


def dice(sums: Tallies) -> Tallies:
    hits, truth, predicted = np.moveaxis(sums, -2, 0)[:3]
    return np.asarray(2 * hits / np.maximum(truth + predicted, 1))


def _mean(per_class: Callable[[Tallies], Tallies]) -> Callable[[Tallies], Tallies]:
    """Over the classes that occur in the truth: the others went untested."""

    def mean(sums: Tallies) -> Tallies:
        occurs = sums[..., 1, :] > 0
        return np.asarray((per_class(sums) * occurs).sum(axis=-1) / np.maximum(occurs.sum(axis=-1), 1))

    return mean


def _accuracy(sums: Tallies) -> Tallies:
    return np.asarray(sums[..., 0, :].sum(axis=-1) / np.maximum(sums[..., 1, :].sum(axis=-1), 1))


MEAN_IOU = Metric("mean_iou", "mean IoU", _mean(iou))
MEAN_DICE = Metric("mean_dice", "mean Dice", _mean(dice))
ACCURACY = Metric("accuracy", "accuracy", _accuracy)
LABEL_ACCURACY = Metric("accuracy", "accuracy", _accuracy, is_share=True)
BALANCED_ACCURACY = Metric("balanced_accuracy", "balanced accuracy", _mean(recall), is_share=True)
