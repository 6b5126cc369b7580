"""Scores from statistics, and how far they can be trusted.

Statistics are a record for each sample, whose fields the target names. A metric turns them into terms that add up, and
scores a group by their sum.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.data.samples import Indices

Statistics = NDArray[Any]  # a NumPy record for each sample
# A record for each validation sample, or for some of its pixels: its `truth`, and a model's `outputs`, which average.
Predictions = NDArray[Any]
Sums = NDArray[np.float64]  # (samples or groups, ...)

DRAWS = 4000  # of the bootstrap
MOST_UNITS = 400  # past this, units are pooled at random, which keeps their variance


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    terms: Callable[[Statistics, Indices], Sums]  # given each sample's group
    of: Callable[[Sums], NDArray[np.float64]]  # a score for each sum of terms
    # From each unit's sums, the statistics and each sample's unit: the sums of a very bad and of a very good unit.
    extremes: Callable[[Sums, Statistics, Indices], Sums]
    higher_is_better: bool = True
    each: Metric | None = None  # which scores one sample or subject, where this one compares several
    exact: Callable[[Statistics], float] | None = None  # where the terms are rounded

    def score(self, statistics: Statistics) -> float:
        if self.exact:
            return self.exact(statistics)
        return float(self.by_group(statistics, np.zeros(len(statistics), dtype=np.intp))[0])

    def by_group(self, statistics: Statistics, groups: Indices) -> NDArray[np.float64]:
        """Each group's score on its own, in the order of their numbers."""
        return self.of(by_unit(self.terms(statistics, groups), groups))

    def unit_sums(self, statistics: Statistics, units: Indices) -> Sums:
        """Each unit's part of the score of them all."""
        return by_unit(self.terms(statistics, np.zeros_like(units)), units)

    @property
    def sign(self) -> int:
        """Times a score, it gives a number where more is better."""
        return 1 if self.higher_is_better else -1


def records(**fields: NDArray[Any]) -> Statistics:
    """From arrays whose first axis is the sample."""
    layout = [(name, values.dtype, values.shape[1:]) for name, values in fields.items()]
    statistics = np.empty(len(fields["truth"]), dtype=layout)
    for name, values in fields.items():
        statistics[name] = values
    return statistics


def by_unit(terms: Sums, units: Indices) -> Sums:
    order = units.argsort(kind="stable")
    return np.add.reduceat(terms[order], np.unique(units[order], return_index=True)[1])


def interval(metric: Metric, statistics: Statistics, units: Indices) -> tuple[float, float] | None:
    """A 95% interval over independent units, such as subjects; None if there is only one.

    It is the Bayesian bootstrap with one unit more than was seen: a very bad one for the bad end, and a very good one
    for the other. That unit stands for what a small sample can miss. For right and wrong answers, this is exactly
    Clopper and Pearson's interval.
    """
    sums, rng = metric.unit_sums(statistics, units), np.random.default_rng(0)
    if len(sums) < 2:
        return None
    pools = by_unit(sums, rng.permutation(len(sums)) % MOST_UNITS)
    drawn = np.tensordot(rng.standard_exponential((DRAWS, len(pools))), pools, axes=1)
    unseen = rng.standard_exponential(DRAWS)
    ends = [
        metric.of(drawn + np.multiply.outer(unseen, extreme)) for extreme in metric.extremes(sums, statistics, units)
    ]
    lower, upper = ends[:: metric.sign]
    score = metric.score(statistics)
    return min(score, float(np.quantile(lower, 0.025))), max(score, float(np.quantile(upper, 0.975)))


def clearly_better(
    metric: Metric, challenger: Statistics, holder: Statistics, units: Indices, confidence: float
) -> bool:
    """Whether the gain on the same samples is more than the luck of which units were drawn."""
    gain = metric.sign * (metric.score(challenger) - metric.score(holder))
    if len(np.unique(units)) < 2:
        units = np.arange(len(units))
    differences = _leave_one_out(metric, challenger, units) - _leave_one_out(metric, holder, units)
    return gain > _margin(differences, confidence)


def _leave_one_out(metric: Metric, statistics: Statistics, units: Indices) -> NDArray[np.float64]:
    sums = metric.unit_sums(statistics, units)
    return metric.of(sums.sum(axis=0) - sums) if len(sums) > 1 else np.zeros(1)


def _margin(left_out: NDArray[np.float64], quantile: float) -> float:
    from scipy.special import stdtrit

    count = len(left_out)
    return float(stdtrit(count - 1, quantile) * np.sqrt((count - 1) * left_out.var())) if count > 1 else inf
