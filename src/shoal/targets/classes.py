"""One class for each sample, and the decision between classes.

A sample's statistics are its `truth`, its `prediction` or -1, and the `last_probability`, that of the last class.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from shoal.data.folders import natural_order
from shoal.data.names import places_among
from shoal.data.samples import Indices, Samples
from shoal.errors import ShoalError, listing, unknown
from shoal.limits import CLASSES, SAMPLES_BY_CLASSES
from shoal.targets.figures import Figure, class_figures, score_counts
from shoal.targets.metrics import Metric, Predictions, Statistics, Sums, records

if TYPE_CHECKING:
    from torch import Tensor

BAD_SHARE = 0.4  # of the score, that a very bad unit gets if it holds several classes
RARE = 5  # samples of a class, under which its score means little
SUREST = 1e-6  # is added to a probability, so that one confident mistake does not outweigh all other samples
POWERS, POWER_PULL = np.geomspace(0.5, 2, 13), 3.0  # the pull keeps a few samples from choosing an extreme
DECISION = "The label is the class with the largest probability times its entry in `class_weights`."


def confusion_of(truth: NDArray[Any], predicted: NDArray[Any], classes: int) -> NDArray[np.intp]:
    """Class numbers of `classes` or more, on either side, are not counted."""
    pairs = np.minimum(truth, classes).astype(np.intp) * (classes + 1) + np.minimum(predicted, classes)
    return np.bincount(pairs.ravel(), minlength=(classes + 1) ** 2).reshape(classes + 1, -1)[:-1, :-1]


def ratio(part: NDArray[Any], whole: NDArray[Any]) -> Sums:
    return np.asarray(part / np.where(whole > 0, whole, 1))


def positive_among(classes: Sequence[str], label: str) -> int:
    if (number := places_among([label], classes)[0]) < 0:
        raise unknown("--positive class", label, classes)
    return number


def thresholded(positive: int | None, threshold: float) -> tuple[int, float]:
    """Checks that this probability can decide for the positive class."""
    if positive is None:
        raise ShoalError("--threshold is for the positive class, and this model has none. Fit it with --positive.")
    if not 0 < threshold < 1:
        raise ShoalError(f"--threshold {threshold:g} is no probability between 0 and 1. Write it like 0.3.")
    return positive, threshold


def _equal_samples(statistics: Statistics, groups: Indices) -> Sums:
    """(samples, 2): the weight if it is right, and the weight."""
    return np.column_stack([statistics["truth"] == statistics["prediction"], np.ones(len(statistics))])


def _equal_classes(statistics: Statistics, groups: Indices) -> Sums:
    classes = statistics["truth"]
    _, cells, sizes = np.unique(groups * (classes.max() + 1) + classes, return_inverse=True, return_counts=True)
    return np.asarray(_equal_samples(statistics, groups) / sizes[cells, None])


def _extremes(sums: Sums, statistics: Statistics, units: Indices) -> Sums:
    """As heavy as the heaviest unit. One with a single label, such as a diagnosis, may well be wholly wrong."""
    cells = np.unique(np.column_stack([units, statistics["truth"]]), axis=0)
    is_mixed = np.unique(cells[:, 0], return_counts=True)[1].min() > 1
    bad = BAD_SHARE * sums[:, 0].sum() / sums[:, 1].sum() if is_mixed else 0.0
    return np.asarray(sums[:, 1].max() * np.array([[bad, 1.0], [1.0, 1.0]]))


def _share_right(sums: Sums) -> Sums:
    return ratio(sums[:, 0], sums[:, 1])


ACCURACY = Metric("accuracy", "accuracy", _equal_samples, _share_right, _extremes)
BALANCED_ACCURACY = Metric("balanced_accuracy", "balanced accuracy", _equal_classes, _share_right, _extremes)


@dataclass(frozen=True)
class Classifier:
    """Turns probabilities, which are true shares, into labels."""

    classes: Sequence[str]
    class_weights: Sequence[float]

    @classmethod
    def saved_in(cls, spec: Mapping[str, Any]) -> Classifier:
        return cls(spec["classes"], spec["class_weights"])

    def decide(self, probabilities: NDArray[Any]) -> Indices:
        """A class number for each row. A row of zeros is no answer, and gets -1."""
        likeliest = (probabilities * self.class_weights).argmax(axis=-1)
        return np.asarray(np.where(probabilities.any(axis=-1), likeliest, -1))

    def row(self, probabilities: NDArray[Any], top: int | None) -> dict[str, Any]:
        """One input's cells of the file that `predict` writes."""
        ranked = np.argsort(-probabilities * self.class_weights, kind="stable")
        row: dict[str, Any] = {"prediction": self.classes[ranked[0]]}
        for place, index in enumerate(ranked[: top or 0], start=1):
            row.update({f"top{place}": self.classes[index], f"top{place}_p": round(float(probabilities[index]), 6)})
        shares = zip(self.classes, probabilities.tolist(), strict=True)
        row |= {f"p({label})": round(share, 6) for label, share in shares}
        return row if probabilities.any() else dict.fromkeys(row, "")


class Classes:
    """`known` are a model's classes, when new data is scored in its terms."""

    metrics: Sequence[Metric] = (BALANCED_ACCURACY, ACCURACY)

    def __init__(self, labels: Sequence[str], known: Sequence[str] | None = None, metric: str | None = None) -> None:
        self.counts = Counter(labels)
        self.balances = metric != ACCURACY.name
        CLASSES.check(len(self.counts), "The data")
        SAMPLES_BY_CLASSES.check(len(labels) * len(known or self.counts), "The data")
        self.classes: Sequence[str] = known or sorted(self.counts, key=natural_order)
        numbers = dict(zip(self.counts, places_among(list(self.counts), self.classes), strict=True))
        if strangers := [label for label, number in numbers.items() if number < 0]:
            raise ShoalError(
                f"The model does not know {listing(strangers)}. Its classes are {listing(self.classes, 20)}."
            )
        if len(self.classes) < 2:
            raise ShoalError(f"Every sample is labelled {self.classes[0]!r}, and a classifier needs two classes.")
        self.numbers: Indices = np.array([numbers[label] for label in labels])

    @property
    def notes(self) -> list[str]:
        rare = [f"{label} ({count})" for label, count in self.counts.items() if count < RARE]
        return [f"Classes too rare to assess: {listing(rare, 20)}."] if rare else []

    def summary(self) -> str:
        return f"{len(self.classes)} classes: {listing([f'{name} ({self.counts[name]})' for name in self.classes], 30)}"

    def prior(self, train: Indices) -> NDArray[np.float64]:
        """Each class's share. One that training lacks gets a trace, so that its logarithm is finite."""
        counts = np.maximum(np.bincount(self.numbers[train], minlength=len(self.classes)), 0.01)
        return np.asarray(counts / counts.sum())

    def weights(self, train: Indices) -> NDArray[np.float64]:
        """For balanced accuracy, the best decision divides each probability by its class's share.

        That also multiplies its error, so a class with few samples to learn from gets only part of the lift.
        """
        counts = np.bincount(self.numbers[train], minlength=len(self.classes))
        lifts = counts.max() / np.maximum(counts, 1)
        return np.asarray(lifts ** (counts / (counts + RARE))) if self.balances else np.ones(len(counts))

    def smoothed(self, train: Indices, smoothing: float) -> NDArray[np.float64]:
        """Each class's label, drawn towards the prior. Evenly smoothed, it would lift a rare class past its share."""
        return (1 - smoothing) * np.eye(len(self.classes)) + smoothing * self.prior(train)

    @staticmethod
    def loss(logits: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
        """Cross-entropy of (..., samples, classes)."""
        return -(logits.log_softmax(dim=-1) * (weights[:, None] * truth)).sum() / logits[..., 0].numel()

    def predictions(self, samples: Indices, probabilities: NDArray[Any]) -> Predictions:
        return records(truth=self.numbers[samples], outputs=probabilities)

    def smooth_losses(self, metric: Metric, predictions: Predictions, outputs: NDArray[Any]) -> NDArray[Any]:
        """The log loss. True probabilities serve every metric, since the decision is made afterwards."""
        right = outputs[:, np.arange(len(predictions)), predictions["truth"]]
        return np.asarray(np.log((1 + SUREST) / (right + SUREST)).mean(axis=1))

    @staticmethod
    def sharpened(predictions: Predictions) -> tuple[Predictions, float]:
        """With the power of the probabilities that fits the truth best (temperature scaling), and that power."""
        raised = predictions["outputs"] ** POWERS[:, None, None]
        raised /= raised.sum(axis=2, keepdims=True)
        right = raised[:, np.arange(len(predictions)), predictions["truth"]]
        best = (np.log(right + SUREST).sum(axis=1) - POWER_PULL * np.log(POWERS) ** 2).argmax()
        outputs = raised[best].astype(predictions["outputs"].dtype)
        return records(truth=predictions["truth"], outputs=outputs), round(float(POWERS[best]), 4)

    def statistics_of(self, predictions: Predictions, spec: Mapping[str, Any]) -> Statistics:
        probabilities = predictions["outputs"]
        decided, last = Classifier.saved_in(spec).decide(probabilities), probabilities[:, -1].astype(np.float64)
        return records(truth=predictions["truth"], prediction=decided, last_probability=last)

    def baseline(self, trained_on: Indices, statistics: Statistics) -> tuple[str, Statistics]:
        guessed = statistics.copy()
        guessed["prediction"] = np.bincount(self.numbers[trained_on]).argmax()
        return "always the commonest class", guessed

    def confusion(self, statistics: Statistics) -> NDArray[np.intp]:
        answered = statistics[statistics["prediction"] >= 0]
        return confusion_of(answered["truth"], answered["prediction"], len(self.classes))

    def figures(self, statistics: Statistics) -> list[Figure]:
        is_binary = len(self.classes) == 2
        scores = score_counts(statistics["truth"], statistics["last_probability"]) if is_binary else np.zeros(0)
        return class_figures(self.classes, self.confusion(statistics), scores, "samples")

    def by_class(self, statistics: Statistics) -> dict[str, dict[str, float | None]]:
        confusion = self.confusion(statistics)
        counts = np.bincount(statistics["truth"], minlength=len(self.classes))
        columns = np.column_stack([confusion.diagonal(), counts, confusion.sum(axis=0)]).tolist()
        return {
            name: {"recall": hits / truth if truth else None, "precision": hits / max(predicted, 1), "samples": truth}
            for name, (hits, truth, predicted) in zip(self.classes, columns, strict=True)
        }

    def details(self, statistics: Statistics, samples: Samples, tested: Indices) -> dict[str, Any]:
        return {}

    def never_predicted(self, statistics: Statistics) -> list[str]:
        return [self.classes[number] for number in np.setdiff1d(statistics["truth"], statistics["prediction"])]

    def columns(self, statistics: Statistics) -> dict[str, list[Any]]:
        names = np.array([*self.classes, ""], dtype=object)
        return {field: names[statistics[field]].tolist() for field in ("truth", "prediction")}

    def spec(self, trained_on: Indices) -> dict[str, Any]:
        return {"classes": list(self.classes), "class_weights": self.weights(trained_on).tolist()}
