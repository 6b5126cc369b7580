"""Greedy ensemble selection on out-of-fold predictions (Caruana, Niculescu-Mizil, Crew and Ksikes, 2004)."""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from shoal.targets.metrics import Predictions
from shoal.targets.objective import Objective

Weights = dict[int, float]  # by trial

PICKS = 20  # with replacement, so weights are twentieths


def select(
    predictions: Mapping[int, Predictions], objective: Objective, most: int, fits: Callable[[Collection[int]], bool]
) -> Weights:
    """At most `most` members, the heaviest first. The lightest is dropped until they `fit`, but one always stays."""
    while True:
        weights = _by_coverage(predictions, objective)
        ranked = sorted(weights, key=lambda number: -weights[number])
        if len(ranked) == 1 or (len(ranked) <= most and fits(ranked)):
            return {number: weights[number] for number in ranked}
        kept = ranked[: min(most, len(ranked) - 1)] if most > 1 else [_best(predictions, objective)]
        predictions = {number: predictions[number] for number in kept}


def blended(predictions: Mapping[int, Predictions], weights: Weights, rows: int | None = None) -> Predictions:
    """On the rows that all members have, or on the first `rows`."""
    rows = rows or min(len(predictions[number]) for number in weights)
    blend = predictions[next(iter(weights))][:rows].copy()
    blend["outputs"] = sum(weight * predictions[number]["outputs"][:rows] for number, weight in weights.items())
    return blend


def _best(predictions: Mapping[int, Predictions], objective: Objective) -> int:
    rows = min(map(len, predictions.values()))
    return min(predictions, key=lambda number: objective.loss(predictions[number][:rows]))


def _by_coverage(predictions: Mapping[int, Predictions], objective: Objective) -> Weights:
    """Trials with the most folds are blended first. That blend then stands as one beside those with fewer."""
    weights: Weights = {}
    for rows in sorted(set(map(len, predictions.values())), reverse=True):
        options = [weights] if weights else []
        options += [{number: 1.0} for number, own in predictions.items() if len(own) == rows]
        shares = _greedy([blended(predictions, option, rows) for option in options], objective)
        pairs = zip(options, shares, strict=True)
        weights = {number: share * weight for option, share in pairs for number, weight in option.items() if share}
    return weights


def _greedy(options: list[Predictions], objective: Objective) -> list[float]:
    outputs = np.stack([option["outputs"] for option in options])
    total, counts = np.zeros_like(outputs[0]), np.zeros(len(options))
    for picks in range(1, (PICKS if len(options) > 1 else 1) + 1):
        best = objective.losses(options[0], (total + outputs) / picks).argmin()
        total += outputs[best]
        counts[best] += 1
    return list(map(float, counts / counts.sum()))
