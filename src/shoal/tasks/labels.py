"""The classes of samples that have one label each, and the decision between them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.data.folders import natural_order
from shoal.data.names import places_among
from shoal.data.samples import Indices
from shoal.errors import ShoalError, listing
from shoal.limits import CLASSES, SAMPLES_BY_CLASSES
from shoal.search.evidence import Metric, Tallies
from shoal.tasks.class_exhibits import class_exhibits, score_counts
from shoal.tasks.class_scores import (
    BALANCED_ACCURACY,
    LABEL_ACCURACY,
    LAST_CHANCE,
    PREDICTED_CLASS,
    TRUE_CLASS,
    confusion_of,
)
from shoal.tasks.exhibits import Exhibit

RARE = 5  # samples of a class, under which its score means little
DECISION = "The label is the class with the largest probability times its entry in `class_weights`."


@dataclass(frozen=True)
class Classifier:
    """Turns probabilities, which are true shares, into labels."""

    classes: Sequence[str]
    class_weights: Sequence[float]

    @classmethod
    def saved_in(cls, spec: Mapping[str, Any]) -> "Classifier":
        return cls(spec["classes"], spec["class_weights"])

    def decide(self, probabilities: NDArray[Any]) -> Indices:
        """A class number for each row. A row of zeros is no answer, and gets -1."""
        return np.where(probabilities.any(axis=-1), (probabilities * self.class_weights).argmax(axis=-1), -1)

    def row(self, probabilities: NDArray[Any], top: int | None) -> dict[str, Any]:
        """One input's cells of the file that `predict` writes."""
        ranked = np.argsort(-probabilities * self.class_weights, kind="stable")
        row: dict[str, Any] = {"prediction": self.classes[ranked[0]]}
        for place, index in enumerate(ranked[: top or 0], start=1):
            row.update({f"top{place}": self.classes[index], f"top{place}_p": round(float(probabilities[index]), 6)})
        shares = zip(self.classes, probabilities.tolist(), strict=True)
        row |= {f"p({label})": round(share, 6) for label, share in shares}
        return row if probabilities.any() else dict.fromkeys(row, "")


class Labels:
    """`known` are a model's classes, when new data is scored in its terms."""

    metrics: Sequence[Metric] = (BALANCED_ACCURACY, LABEL_ACCURACY)

    def __init__(self, labels: Sequence[str], known: Sequence[str] | None = None, metric: str | None = None) -> None:
        self.counts = Counter(labels)
        self.balances = metric != LABEL_ACCURACY.name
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

    def classifier(self, train: Indices) -> Classifier:
        return Classifier(self.classes, self.weights(train).tolist())

    def tallies(self, samples: Indices, probabilities: NDArray[Any], classifier: Classifier | None = None) -> Tallies:
        """Without a classifier, the likeliest class is the answer."""
        decided = (classifier or Classifier(self.classes, [1.0] * len(self.classes))).decide(probabilities)
        return np.column_stack([self.numbers[samples], decided, probabilities[:, -1]]).astype(np.float64)

    def trivial(self, trained_on: Indices, tested: Indices) -> tuple[str, Tallies]:
        guesses = np.full(len(tested), np.bincount(self.numbers[trained_on]).argmax())
        return "always the commonest class", np.column_stack([self.numbers[tested], guesses, np.zeros(len(tested))])

    def confusion(self, tallies: Tallies) -> NDArray[np.intp]:
        answered = tallies[tallies[:, PREDICTED_CLASS] >= 0].astype(np.intp)
        return confusion_of(answered[:, TRUE_CLASS], answered[:, PREDICTED_CLASS], len(self.classes))

    def exhibits(self, tallies: Tallies) -> list[Exhibit]:
        truth = tallies[:, TRUE_CLASS].astype(np.intp)
        scores = score_counts(truth, tallies[:, LAST_CHANCE]) if len(self.classes) == 2 else np.zeros(0)
        return class_exhibits(self.classes, self.confusion(tallies), scores, "samples")

    def by_class(self, tallies: Tallies) -> dict[str, dict[str, float | None]]:
        confusion = self.confusion(tallies)
        counts = np.bincount(tallies[:, TRUE_CLASS].astype(np.intp), minlength=len(self.classes))
        columns = np.column_stack([confusion.diagonal(), counts, confusion.sum(axis=0)]).tolist()
        return {
            name: {"recall": hits / truth if truth else None, "precision": hits / max(predicted, 1), "samples": truth}
            for name, (hits, truth, predicted) in zip(self.classes, columns, strict=True)
        }

    def never_predicted(self, tallies: Tallies) -> list[str]:
        missed = np.setdiff1d(tallies[:, TRUE_CLASS], tallies[:, PREDICTED_CLASS])
        return [self.classes[int(number)] for number in missed]

    def columns(self, tallies: Tallies) -> dict[str, list[Any]]:
        names = np.array([*self.classes, ""], dtype=object)
        truth, predicted = names[tallies[:, [TRUE_CLASS, PREDICTED_CLASS]].T.astype(np.intp)]
        return {"truth": truth.tolist(), "prediction": predicted.tolist()}
