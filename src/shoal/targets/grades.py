"""Ordered classes, such as a clinical scale's. A near miss counts for less than a far one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.data.names import name_key
from shoal.data.samples import Indices
from shoal.errors import ShoalError, listing
from shoal.targets.class_metrics import ACCURACY, BALANCED_ACCURACY, KAPPA, LOG_LOSS, grade_error
from shoal.targets.classes import Classes
from shoal.targets.metrics import Metric, Predictions, Statistics

LADDERS = (
    ("none", "normal", "minimal", "slight", "mild", "moderate", "marked", "severe", "very severe"),
    ("none", "very low", "low", "medium", "high", "very high"),
    ("very poor", "poor", "fair", "good", "very good", "excellent"),
    ("0", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x"),
)
MOST_STRETCH = 2.0


class Grades(Classes):
    """The networks give each grade's probability, as for classes. The loss, the metrics and the decision differ."""

    def __init__(self, labels: Sequence[str], known: Sequence[str] | None = None, metric: str | None = None) -> None:
        values = _values_of(known or sorted(set(labels)))
        super().__init__(labels, sorted(values, key=values.__getitem__), ACCURACY.name)
        self.values = np.array([values[name] for name in self.classes])
        self.positive, self.by_mean = None, metric in (None, KAPPA.name)

    @property
    def metrics(self) -> Sequence[Metric]:
        error = grade_error(self.values)
        return (replace(KAPPA, each=error), error, ACCURACY, BALANCED_ACCURACY, LOG_LOSS)

    def summary(self) -> str:
        return super().summary().replace("classes", "grades, in order", 1)

    def smooth_losses(self, metric: Metric, predictions: Predictions, outputs: NDArray[Any]) -> NDArray[Any]:
        """The ranked probability score: the squared error of the chance of being at or under each grade."""
        is_under = predictions["truth"][:, None] <= np.arange(len(self.classes))
        return np.asarray(((outputs.cumsum(axis=2) - is_under) ** 2).sum(axis=2).mean(axis=1))

    def spec(self, trained_on: Indices) -> dict[str, Any]:
        grading = {"centre": float(self.numbers[trained_on].mean()), "stretch": 1.0 if self.by_mean else None}
        return {**super().spec(trained_on), "grading": grading}

    def calibration(self, predictions: Predictions, spec: Mapping[str, Any]) -> dict[str, Any]:
        """Mean grades huddle round the centre, and kappa is highest where answers vary as much as the truth."""
        known = super().calibration(predictions, spec)
        if not self.by_mean:
            return known
        means = predictions["outputs"] @ np.arange(len(self.classes))
        stretch = np.clip(predictions["truth"].std() / max(means.std(), 1e-9), 1.0, MOST_STRETCH)
        return known | {"grading": {**spec["grading"], "stretch": round(float(stretch), 4)}}

    def _of_subjects(self, pooled: Statistics) -> dict[str, tuple[Metric, Statistics]]:
        return {metric.name: (metric, pooled) for metric in self.metrics[:3]}


def _values_of(names: Sequence[str]) -> dict[str, float]:
    """Numbers, also in names like "grade 2"; or the words of a known scale."""
    numbers = [re.findall(r"(?<![\w.])-?\d+(?:[.,]\d+)?|\d+(?:[.,]\d+)?", name) for name in names]
    values = [float(found[0].replace(",", ".")) for found in numbers if found]
    if len(set(values)) == len(names):
        return dict(zip(names, values, strict=True))
    for ladder in LADDERS:
        if all(name_key(name) in ladder for name in names):
            ranked = sorted(names, key=lambda name: ladder.index(name_key(name)))
            return {name: float(rank) for rank, name in enumerate(ranked)}
    raise ShoalError(f"Can't tell the order of the grades {listing(names)}. Number them, as in '1 mild'.")
