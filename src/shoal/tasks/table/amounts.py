"""Numeric targets and their metrics. A sample's tally is (7, targets), in the order of the names below."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shoal.data.samples import Indices
from shoal.data.tabular.numbers import Numbers
from shoal.errors import listing
from shoal.search.evidence import Metric, Tallies
from shoal.tasks.exhibits import Exhibit, Plot

COUNT, SQUARED_ERROR, ABSOLUTE_ERROR, CENTRED, CENTRED_SQUARE, TRUTH, PREDICTION = range(7)
MOST_DOTS, MOST_PLOTTED = 1000, 4  # rows and targets in the report
FEW_UNITS, LONG_TAIL = 3.5, 1.9  # they hold the coverage in tests/search/test_intervals.py


def _mean(sums: Tallies, entry: int) -> Tallies:
    return np.asarray(sums[..., entry, :] / np.maximum(sums[..., COUNT, :], 1e-300))


def _rmse(sums: Tallies) -> Tallies:
    return np.sqrt(np.maximum(_mean(sums, SQUARED_ERROR), 0))


def _r2(sums: Tallies) -> Tallies:
    """0 where the truth does not vary."""
    variance = _mean(sums, CENTRED_SQUARE) - _mean(sums, CENTRED) ** 2
    varies = variance > 1e-12 * _mean(sums, CENTRED_SQUARE)
    return np.where(varies, 1 - _mean(sums, SQUARED_ERROR) / np.where(varies, variance, 1), 0.0)


def _extremes(sums: Tallies, tallies: Tallies, units: Indices) -> Tallies:
    """Errors have no bound. The bad unit's lie past the worst unit's: further if units are few, or the tail is long."""
    means, total = sums / sums[:, COUNT, None], sums.sum(axis=0)
    usual, rmse = total / len(sums), _rmse(total)
    worst_normal = np.sqrt(2 * np.log(len(sums))) * np.where(rmse > 0, rmse, 1.0)  # about, of as many normal errors
    tail = np.sqrt(means[:, SQUARED_ERROR].max(axis=0)) / worst_normal
    stretch = np.maximum(1 + FEW_UNITS / len(sums), LONG_TAIL * tail)
    bad, good = usual.copy(), usual.copy()
    bad[SQUARED_ERROR] = usual[COUNT] * stretch**2 * means[:, SQUARED_ERROR].max(axis=0)
    bad[ABSOLUTE_ERROR] = usual[COUNT] * stretch * means[:, ABSOLUTE_ERROR].max(axis=0)
    good[[SQUARED_ERROR, ABSOLUTE_ERROR]] = 0
    good[CENTRED_SQUARE] = usual[COUNT] * means[:, CENTRED_SQUARE].max(axis=0)
    return np.array([bad, good])


RMSE = Metric("rmse", "RMSE", lambda sums: _rmse(sums).mean(axis=-1), _extremes, higher_is_better=False)
MAE = Metric("mae", "MAE", lambda sums: _mean(sums, ABSOLUTE_ERROR).mean(axis=-1), _extremes, higher_is_better=False)
R2 = Metric("r2", "R2", lambda sums: _r2(sums).mean(axis=-1), _extremes)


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

    def tallies(self, samples: Indices, predictions: Numbers, classifier: object = None) -> Tallies:
        truth = self.numbers[samples]
        errors, centred = predictions - truth, truth - self._centre
        return np.stack([np.ones_like(truth), errors**2, abs(errors), centred, centred**2, truth, predictions], axis=1)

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

    def never_predicted(self, tallies: Tallies) -> list[str]:
        return []

    def columns(self, tallies: Tallies) -> dict[str, list[Any]]:
        truth, predictions = named("truth", self.classes), named("prediction", self.classes)
        return dict(
            zip(truth + predictions, [*tallies[:, TRUTH].T.tolist(), *tallies[:, PREDICTION].T.tolist()], strict=True)
        )


def named(what: str, targets: Sequence[str]) -> list[str]:
    """The columns of a CSV file that hold it."""
    return [what] if len(targets) == 1 else [f"{what}({name})" for name in targets]
