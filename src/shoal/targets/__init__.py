"""What is predicted: classes, numbers or masks. A target is the same for every kind of data."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from numpy.typing import NDArray

from shoal.data.samples import Indices, Samples
from shoal.targets.figures import Figure
from shoal.targets.metrics import Metric, Predictions, Statistics


class Target(Protocol):
    """The truth of a data set. Trainers also call its `loss` and its `predictions`, whose arguments are its own."""

    @property
    def classes(self) -> Sequence[str]:
        """For regression, the names of the numbers."""

    @property
    def metrics(self) -> Sequence[Metric]:
        """The default first."""

    def smooth_losses(self, metric: Metric, predictions: Predictions, outputs: NDArray[Any]) -> NDArray[Any]:
        """What the search lowers to do well on this metric: one for each of (sets, rows, outputs)."""

    def statistics_of(self, predictions: Predictions, spec: Mapping[str, Any]) -> Statistics:
        """Of a model with this `spec`."""

    def calibration(self, predictions: Predictions, spec: Mapping[str, Any]) -> dict[str, Any]:
        """Changes to a model's `spec`, from its members' out-of-fold predictions."""

    def baseline(self, trained_on: Indices, statistics: Statistics) -> tuple[str, Statistics]:
        """The guess that ignores the inputs, and its statistics on the same samples."""

    def by_class(self, statistics: Statistics) -> dict[str, dict[str, float | None]]: ...

    def details(self, statistics: Statistics, samples: Samples, tested: Indices) -> dict[str, Any]:
        """Its own entries in metrics.json."""

    def never_predicted(self, statistics: Statistics) -> list[str]:
        """The classes that the test holds, and that are never the answer."""

    def columns(self, statistics: Statistics) -> dict[str, list[Any]]:
        """Of test_predictions.csv."""

    def figures(self, statistics: Statistics) -> list[Figure]: ...

    def spec(self, trained_on: Indices) -> dict[str, Any]:
        """Its entries in model.json."""
