"""One or several numbers for each sample, whose statistics are its `truth` and its `prediction`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from shoal.data.samples import Indices, Samples
from shoal.data.table.numbers import Numbers
from shoal.errors import listing
from shoal.targets.figures import Figure, Plot
from shoal.targets.metrics import Metric, Predictions, Statistics, Sums, records

if TYPE_CHECKING:
    from torch import Tensor

COUNT, SQUARED_ERROR, ABSOLUTE_ERROR, CENTRED, CENTRED_SQUARE = range(5)  # a sample's terms are (5, targets)
MOST_DOTS, MOST_PLOTTED = 1000, 4  # rows and targets in the report
FEW_UNITS, LONG_TAIL = 3.5, 1.9  # they hold the coverage in tests/search/test_intervals.py


def _terms(statistics: Statistics, groups: Indices | None = None) -> Sums:
    truth = statistics["truth"]
    errors = statistics["prediction"] - truth
    centred = truth - np.median(truth, axis=0)  # or a large offset would swamp the variance
    return np.stack([np.ones_like(truth), errors**2, abs(errors), centred, centred**2], axis=1)


def _mean(sums: Sums, entry: int) -> Sums:
    return np.asarray(sums[..., entry, :] / np.maximum(sums[..., COUNT, :], 1e-300))


def _rmse(sums: Sums) -> Sums:
    return np.sqrt(np.maximum(_mean(sums, SQUARED_ERROR), 0))


def _r2(sums: Sums) -> Sums:
    """0 where the truth does not vary."""
    variance = _mean(sums, CENTRED_SQUARE) - _mean(sums, CENTRED) ** 2
    varies = variance > 1e-12 * _mean(sums, CENTRED_SQUARE)
    return np.where(varies, 1 - _mean(sums, SQUARED_ERROR) / np.where(varies, variance, 1), 0.0)


def _extremes(sums: Sums, statistics: Statistics, units: Indices) -> Sums:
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


RMSE = Metric("rmse", "RMSE", _terms, lambda sums: _rmse(sums).mean(axis=-1), _extremes, higher_is_better=False)
MAE = Metric(
    "mae", "MAE", _terms, lambda sums: _mean(sums, ABSOLUTE_ERROR).mean(axis=-1), _extremes, higher_is_better=False
)
R2 = Metric("r2", "R2", _terms, lambda sums: _r2(sums).mean(axis=-1), _extremes)


class Regression:
    """With several targets, a metric is the mean of theirs."""

    metrics: Sequence[Metric] = (RMSE, MAE, R2)

    def __init__(self, names: Sequence[str], numbers: Numbers) -> None:
        self.classes, self.numbers = names, numbers

    @property
    def notes(self) -> list[str]:
        scales = self.numbers.std(axis=0)
        if scales.max() > 5 * scales.min():
            return ["RMSE mostly reflects the target that varies most. --metric r2 weighs them equally."]
        return []

    def summary(self) -> str:
        spans = zip(self.classes, self.numbers.min(axis=0), self.numbers.max(axis=0), strict=True)
        return listing([f"{name} runs from {low:g} to {high:g}" for name, low, high in spans], 30)

    @staticmethod
    def loss(outputs: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
        """The mean squared error of (..., samples, targets). Every sample weighs the same."""
        from torch.nn import functional

        return functional.mse_loss(outputs, truth.expand_as(outputs))

    def predictions(self, samples: Indices, numbers: NDArray[Any]) -> Predictions:
        return records(truth=self.numbers[samples], outputs=numbers.astype(np.float64, copy=False))

    def smooth_losses(self, metric: Metric, predictions: Predictions, outputs: NDArray[Any]) -> NDArray[Any]:
        """The metric itself; for R2, the share of the variance that is left."""
        errors = outputs - predictions["truth"]
        if metric is MAE:
            return np.asarray(abs(errors).mean(axis=(1, 2)))
        squares, variances = (errors**2).mean(axis=1), predictions["truth"].var(axis=0)
        return np.asarray(
            (squares / np.where(variances > 0, variances, 1) if metric is R2 else squares**0.5).mean(axis=1)
        )

    def statistics_of(self, predictions: Predictions, spec: Mapping[str, Any]) -> Statistics:
        return records(truth=predictions["truth"], prediction=predictions["outputs"])

    def calibration(self, predictions: Predictions, spec: Mapping[str, Any]) -> dict[str, Any]:
        return {}

    def baseline(self, trained_on: Indices, statistics: Statistics) -> tuple[str, Statistics]:
        guessed = statistics.copy()
        guessed["prediction"] = self.numbers[trained_on].mean(axis=0)
        return "always the training mean", guessed

    def figures(self, statistics: Statistics) -> list[Figure]:
        shown, count = statistics[:: 1 + len(statistics) // (MOST_DOTS + 1)], len(statistics)
        dots = f"{len(shown):,} of the {count:,} test rows" if len(shown) < count else "Every test row"
        figures: list[Figure] = []
        for column, name in enumerate(self.classes[:MOST_PLOTTED]):
            truth, guess = shown["truth"][:, column], shown["prediction"][:, column]
            against = {f"true {name}": truth.tolist(), f"predicted {name}": guess.tolist()}
            residuals = {f"predicted {name}": guess.tolist(), "true - predicted": (truth - guess).tolist()}
            figures.append(Plot("Predicted against true", f"{dots}. The diagonal is perfect.", against, "diagonal"))
            figures.append(Plot("Residuals", "A trend or a funnel shows where the model is weak.", residuals, "zero"))
        return figures

    def by_class(self, statistics: Statistics) -> dict[str, dict[str, float | None]]:
        sums = _terms(statistics).sum(axis=0)
        scores = np.column_stack([_rmse(sums), _mean(sums, ABSOLUTE_ERROR), _r2(sums)]).tolist()
        return {
            name: dict(zip(("rmse", "mae", "r2"), row, strict=True))
            for name, row in zip(self.classes, scores, strict=True)
        }

    def details(self, statistics: Statistics, samples: Samples, tested: Indices) -> dict[str, Any]:
        return {}

    def never_predicted(self, statistics: Statistics) -> list[str]:
        return []

    def columns(self, statistics: Statistics) -> dict[str, list[Any]]:
        return {
            name: values.tolist()
            for field in ("truth", "prediction")
            for name, values in zip(named(field, self.classes), statistics[field].T, strict=True)
        }

    def spec(self, trained_on: Indices) -> dict[str, Any]:
        return {"classes": list(self.classes)}


def named(what: str, targets: Sequence[str]) -> list[str]:
    """The columns of a CSV file that hold it."""
    return [what] if len(targets) == 1 else [f"{what}({name})" for name in targets]
