"""Greedy ensemble selection on out-of-fold predictions (Caruana, Niculescu-Mizil, Crew and Ksikes, 2004).

Whatever is fitted to the validation rows flatters its loss on them, which matters where they are few. So, as in
Akaike's final prediction error, a loss counts as loss (1 + k / rows), with k the members and their tuned settings.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from shoal.targets.metrics import Predictions
from shoal.targets.objective import Objective

Weights = dict[int, float]  # by trial

PICKS = 20  # with replacement, so weights are twentieths
LIGHTEST = 0.02  # a blend within a blend can leave less, which is not worth a member's time


@dataclass(frozen=True)
class Selector:
    predictions: Mapping[int, Predictions]
    tuned: Mapping[int, int]  # the number of each trial's settings that a swarm chose
    objective: Objective

    def select(self, most: int, fits: Callable[[Collection[int]], bool]) -> Weights:
        """At most `most` members, the heaviest first. The least missed is dropped until they `fit`, or one is left."""
        if most == 1:
            rows = min(map(len, self.predictions.values()))
            return {min(self.predictions, key=lambda number: self.objective.loss(self.predictions[number][:rows])): 1.0}
        weights = self._by_coverage()
        ranked = sorted(weights, key=lambda number: -weights[number])
        if len(ranked) == 1 or (len(ranked) <= most and weights[ranked[-1]] >= LIGHTEST and fits(ranked)):
            return {number: weights[number] for number in ranked}
        least_missed = min(ranked, key=lambda number: self._loss_without(number, weights))
        kept = {number: self.predictions[number] for number in ranked if number != least_missed}
        return replace(self, predictions=kept).select(most, fits)

    def _loss_without(self, member: int, weights: Weights) -> float:
        rest = {number: weight / (1 - weights[member]) for number, weight in weights.items() if number != member}
        rows = min(len(self.predictions[number]) for number in weights)
        return self.objective.loss(blended(self.predictions, rest, rows))

    def _by_coverage(self) -> Weights:
        """Trials with the most folds are blended first. That blend then stands as one beside those with fewer."""
        weights: Weights = {}
        for rows in sorted(set(map(len, self.predictions.values())), reverse=True):
            options = [weights] if weights else []
            options += [{number: 1.0} for number, own in self.predictions.items() if len(own) == rows]
            pairs = zip(options, self._greedy(options, rows), strict=True)
            weights = {number: share * weight for option, share in pairs for number, weight in option.items() if share}
        return weights

    def _greedy(self, options: list[Weights], rows: int) -> list[float]:
        blends = [blended(self.predictions, option, rows) for option in options]
        outputs = np.stack([blend["outputs"] for blend in blends])
        tuned = np.array([sum(weight * self.tuned[number] for number, weight in one.items()) for one in options])
        total, counts = np.zeros_like(outputs[0]), np.zeros(len(options))
        for picks in range(1, (PICKS if len(options) > 1 else 1) + 1):
            fitted = np.count_nonzero(counts) + (counts == 0) + (counts @ tuned + tuned) / picks
            best = (self.objective.losses(blends[0], (total + outputs) / picks) * (1 + fitted / rows)).argmin()
            total += outputs[best]
            counts[best] += 1
        return list(map(float, counts / counts.sum()))


def blended(predictions: Mapping[int, Predictions], weights: Weights, rows: int | None = None) -> Predictions:
    """On the rows that all members have, or on the first `rows`."""
    rows = rows or min(len(predictions[number]) for number in weights)
    blend = predictions[next(iter(weights))][:rows].copy()
    blend["outputs"] = sum(weight * predictions[number]["outputs"][:rows] for number, weight in weights.items())
    return blend
