"""Scores from tallies, and how far they can be trusted.

A tally is an array of counts for one sample. Tallies add up, so any group's score is the metric of a sum.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from shoal.data.samples import Indices

Tallies = NDArray[np.float64]  # (samples, ...)

EVIDENCE = 0.85  # the one-sided confidence that a change needs


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    of: Callable[[Tallies], NDArray[np.float64]]  # (n, ...) sums -> n scores
    higher_is_better: bool = True
    bounds: tuple[float, float] = (0.0, 1.0)
    is_share: bool = False  # of samples that are right

    def score(self, tallies: Tallies) -> float:
        return float(self.of(tallies.sum(axis=0, keepdims=True))[0])

    @property
    def sign(self) -> int:
        """Times a score, it gives a number where more is better."""
        return 1 if self.higher_is_better else -1


def by_unit(tallies: Tallies, units: Indices) -> Tallies:
    which = np.unique(units, return_inverse=True)[1]
    sums = np.zeros((which.max() + 1, *tallies.shape[1:]))
    np.add.at(sums, which, tallies)
    return sums


def interval(metric: Metric, tallies: Tallies, units: Indices) -> tuple[float, float] | None:
    """A 95% interval over independent units, such as subjects; None if there is only one.

    It is the jackknife's standard error with Student's t, which widens as it must when units are few.
    """
    margin = _margin(_leave_one_out(metric, tallies, units), 0.975)
    if margin == inf:
        return None
    score = metric.score(tallies)
    low, high = score - margin, score + margin
    if metric.is_share:  # never narrower than Wilson's interval, even if every subject has the same score
        pull = 1.96**2 / len(tallies)
        reach = (pull * score * (1 - score) + pull**2 / 4) ** 0.5
        low, high = (
            min(low, (score + pull / 2 - reach) / (1 + pull)),
            max(high, (score + pull / 2 + reach) / (1 + pull)),
        )
    return max(metric.bounds[0], low), min(metric.bounds[1], high)


def clearly_better(
    metric: Metric, challenger: Tallies, holder: Tallies, units: Indices, confidence: float = EVIDENCE
) -> bool:
    """Whether the gain on the same samples is more than the luck of which units were drawn."""
    gain = metric.sign * (metric.score(challenger) - metric.score(holder))
    if len(np.unique(units)) < 2:
        units = np.arange(len(units))
    differences = _leave_one_out(metric, challenger, units) - _leave_one_out(metric, holder, units)
    return gain > _margin(differences, confidence)


def _leave_one_out(metric: Metric, tallies: Tallies, units: Indices) -> NDArray[np.float64]:
    sums = by_unit(tallies, units)
    return metric.of(sums.sum(axis=0) - sums) if len(sums) > 1 else np.zeros(1)


def _margin(left_out: NDArray[np.float64], quantile: float) -> float:
    count = len(left_out)
    return float(stdtrit(count - 1, quantile) * np.sqrt((count - 1) * left_out.var())) if count > 1 else inf
