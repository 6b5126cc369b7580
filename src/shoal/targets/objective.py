"""How the search judges predictions: by a smooth loss, which a count of right answers is not."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from shoal.targets import Target
from shoal.targets.metrics import Metric, Predictions


@dataclass(frozen=True)
class Objective:
    target: Target
    metric: Metric
    spec: Mapping[str, Any]  # the target's, for a model trained on the search's samples

    def losses(self, predictions: Predictions, outputs: NDArray[Any]) -> NDArray[Any]:
        """For each of several sets of outputs, (sets, rows, outputs), on the rows of these predictions."""
        return self.target.smooth_losses(self.metric, predictions, outputs)

    def loss(self, predictions: Predictions) -> float:
        return float(self.losses(predictions, predictions["outputs"][None])[0])

    def score(self, predictions: Predictions) -> float:
        """By the run's metric, which is what users are shown."""
        return self.metric.score(self.target.statistics_of(predictions, self.spec))
