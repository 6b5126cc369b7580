"""Numeric targets and their metrics. A sample's tally is (7, targets), in the order of the names below."""

from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np

from shoal.data.samples import Indices
from shoal.data.tabular.cells import Numbers
from shoal.errors import listing
from shoal.search.evidence import Metric, Tallies
from shoal.tasks.exhibits import Exhibit, Plot

COUNT, SQUARED_ERROR, ABSOLUTE_ERROR, CENTRED, CENTRED_SQUARE, TRUTH, PREDICTION = range(7)
MOST_DOTS, MOST_PLOTTED = 1000, 4  # rows and targets in the report


def _mean(sums: Tallies, entry: int) -> Tallies:
    return np.asarray(sums[..., entry, :] / np.maximum(sums[..., COUNT, :], 1))


def _rmse(sums: Tallies) -> Tallies:
    return np.sqrt(np.maximum(_mean(sums, SQUARED_ERROR), 0))


def _r2(sums: Tallies) -> Tallies:
    """0 where the truth does not vary."""
    variance = _mean(sums, CENTRED_SQUARE) - _mean(sums, CENTRED) ** 2
    varies = variance > 1e-12 * _mean(sums, CENTRED_SQUARE)
    return np.where(varies, 1 - _mean(sums, SQUARED_ERROR) / np.where(varies, variance, 1), 0.0)


RMSE = Metric("rmse", "RMSE", lambda sums: _rmse(sums).mean(axis=-1), False, (0.0, inf))
MAE = Metric("mae", "MAE", lambda sums: _mean(sums, ABSOLUTE_ERROR).mean(axis=-1), False, (0.0, inf))
R2 = Metric("r2", "R2", lambda sums: _r2(sums).mean(axis=-1), bounds=(-inf, 1.0))


class Amounts:
    """It stands where `Labels` does for classes. With several targets, a metric is the mean of theirs."""

    metrics: Sequence[Metric] = (RMSE, MAE, R2)

    def __init__(self, names: Sequence[str], numbers: Numbers) -> None:
        self.classes, self.numbers = names, numbers
        self._centre = np.median(numbers, axis=0)  # or a large offset would swamp the variance

    @property
    def notes(self) -> list[str]:
        scales = self.numbers.std(axis=0)
        uneven = scales.max() > 5 * scales.min()
        return ["RMSE mostly reflects the target that varies most. --metric r2 weighs them equally."] * bool(uneven)

    def summary(self) -> str:
        spans = zip(self.classes, self.numbers.min(axis=0), self.numbers.max(axis=0), strict=True)
        return listing([f"{name} runs from {low:g} to {high:g}" for name, low, high in spans], 30)

    def tallies(self, samples: Indices, predictions: Numbers) -> Tallies:
        truth = self.numbers[samples]
        errors, centred = predictions - truth, truth - self._centre
        return np.stack([np.ones_like(truth), errors**2, abs(errors), centred, centred**2, truth, predictions], axis=1)

    tested = tallies

    def trivial(self, trained_on: Indices, tested: Indices) -> tuple[str, Tallies]:
        mean = np.tile(self.numbers[trained_on].mean(axis=0), (len(tested), 1))
        return "always the training mean", self.tallies(tested, mean)

    def exhibits(self, tallies: Tallies) -> list[Exhibit]:
        shown = tallies[:: 1 + len(tallies) // (MOST_DOTS + 1)]
        dots = f"{len(shown):,} of the {len(tallies):,} test rows" if len(shown) < len(tallies) else "Every test row"
        exhibits: list[Exhibit] = []
        for name, (truth, guess) in zip(self.classes[:MOST_PLOTTED], shown[:, [TRUTH, PREDICTION]].T, strict=False):
            against = {f"true {name}": truth.tolist(), f"predicted {name}": guess.tolist()}
            residuals = {f"predicted {name}": guess.tolist(), "true - predicted": (truth - guess).tolist()}
            exhibits.append(Plot("Predicted against true", f"{dots}. The diagonal is perfect.", against, "diagonal"))
            exhibits.append(Plot("Residuals", "A trend or a funnel shows where the model is weak.", residuals, "zero"))
        return exhibits

    def by_class(self, tallies: Tallies) -> dict[str, dict[str, float | None]]:
        sums = tallies.sum(axis=0)
        scores = np.column_stack([_rmse(sums), _mean(sums, ABSOLUTE_ERROR), _r2(sums)]).tolist()
        return {
            name: dict(zip(("rmse", "mae", "r2"), row, strict=True))
            for name, row in zip(self.classes, scores, strict=True)
        }

    def columns(self, tallies: Tallies) -> dict[str, list[Any]]:
        truth, predictions = named("truth", self.classes), named("prediction", self.classes)
        return dict(
            zip(truth + predictions, [*tallies[:, TRUTH].T.tolist(), *tallies[:, PREDICTION].T.tolist()], strict=True)
        )


def named(what: str, targets: Sequence[str]) -> list[str]:
    """The columns of a CSV file that hold it."""
    return [what] if len(targets) == 1 else [f"{what}({name})" for name in targets]
