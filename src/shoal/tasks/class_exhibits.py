"""The evidence on classes, of whole samples or of pixels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.tasks.exhibits import Confusion, Exhibit, Plot, Table

SCORE_BINS = 200
MOST_CONFUSED = 12


def class_exhibits(classes: Sequence[str], confusion: NDArray[Any], scores: NDArray[Any], unit: str) -> list[Exhibit]:
    """`confusion` is true by predicted. For two classes, `scores` is their `score_counts`."""
    cells = [[*cell, int(confusion[tuple(cell)])] for cell in np.argwhere(confusion).tolist()]
    caption = f"Test {unit}. Each row is a true class, and its colours are shares of that row."
    exhibits: list[Exhibit] = [Confusion("Confusion matrix", caption, list(classes), cells)]
    if len(classes) == 2 and confusion.any(axis=1).all():
        return exhibits + _two_classes(classes, confusion, scores, unit)
    rows = [[classes[truth], classes[guess], count] for truth, guess, count in most_confused(confusion)]
    if rows and len(classes) > 2:
        exhibits.append(Table("Most confused", "The commonest mistakes.", ["true", "taken for", unit], rows, bars=2))
    return exhibits


def most_confused(confusion: NDArray[Any]) -> list[tuple[int, int, int]]:
    mistakes = [(a, b, int(confusion[a, b])) for a, b in np.argwhere(confusion).tolist() if a != b]
    return sorted(mistakes, key=lambda mistake: -mistake[2])[:MOST_CONFUSED]


def score_counts(truth: NDArray[Any], chances: NDArray[Any]) -> NDArray[np.intp]:
    """(bins, 2): how often each of two classes got each chance of being the second. The bins are even in log-odds."""
    odds = np.log(chances + 1e-9) - np.log(1 - chances + 1e-9)
    bins = np.clip((odds / 20 + 0.5) * SCORE_BINS, 0, SCORE_BINS - 1).astype(np.intp)
    return np.bincount(2 * bins + truth, minlength=2 * SCORE_BINS).reshape(SCORE_BINS, 2)


def _two_classes(classes: Sequence[str], confusion: NDArray[Any], scores: NDArray[Any], unit: str) -> list[Exhibit]:
    """The rarer class is the one that is looked for; of two equal ones, the second."""
    sought = int(confusion[1].sum() <= confusion[0].sum())
    recalls = (confusion.diagonal() / confusion.sum(axis=1)).tolist()
    called = np.vstack([[0, 0], scores[::-1] if sought else scores]).cumsum(axis=0)
    false, true = (called / np.maximum(called[-1], 1)).T[[1 - sought, sought]]
    rows = [["sensitivity", recalls[sought]], ["specificity", recalls[1 - sought]]]
    rows.append(["area under the ROC curve", float(np.trapezoid(true, false))])
    finding = f"finding the class \u201c{classes[sought]}\u201d among the test {unit}"
    axes = {"false alarms (1 - specificity)": false.round(4).tolist(), "sensitivity": true.round(4).tolist()}
    return [
        Table("Sensitivity and specificity", f"For {finding}.", ["", "value"], rows, bars=1),
        Plot("ROC curve", f"Every threshold for {finding}. The diagonal is chance.", axes, "diagonal", joined=True),
    ]
