"""The classes of samples that have one label each."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.data.folders import natural_order
from shoal.data.names import name_key
from shoal.data.samples import Indices
from shoal.errors import ShoalError, listing
from shoal.limits import CLASSES, SAMPLES_BY_CLASSES
from shoal.search.evidence import Metric, Tallies
from shoal.tasks.class_exhibits import class_exhibits, score_counts
from shoal.tasks.class_scores import BALANCED_ACCURACY, LABEL_ACCURACY
from shoal.tasks.exhibits import Exhibit

RARE = 5  # samples of a class, under which its score means little


class Labels:
    """`known` are a model's classes, when new data is scored in its terms."""

    metrics: Sequence[Metric] = (BALANCED_ACCURACY, LABEL_ACCURACY)

    def __init__(self, labels: Sequence[str], known: Sequence[str] | None = None) -> None:
        self.counts = Counter(labels)
        CLASSES.check(len(self.counts), "The data")
        SAMPLES_BY_CLASSES.check(len(labels) * len(known or self.counts), "The data")
        self.classes: Sequence[str] = known or sorted(self.counts, key=natural_order)
        numbers = {name_key(label): number for number, label in enumerate(self.classes)}
        if strangers := [label for label in self.counts if name_key(label) not in numbers]:
            raise ShoalError(
                f"The model does not know {listing(strangers)}. Its classes are {listing(self.classes, 20)}."
            )
        if len(self.classes) < 2:
            raise ShoalError(f"Every sample is labelled {self.classes[0]!r}, and a classifier needs two classes.")
        as_spelled = {label: numbers[name_key(label)] for label in self.counts}
        self.numbers: Indices = np.array([as_spelled[label] for label in labels])

    @property
    def notes(self) -> list[str]:
        rare = [f"{label} ({count})" for label, count in self.counts.items() if count < RARE]
        return [f"Classes too rare to assess: {listing(rare, 20)}."] if rare else []

    def summary(self) -> str:
        return f"{len(self.classes)} classes: {listing([f'{name} ({self.counts[name]})' for name in self.classes], 30)}"

    def tallies(self, samples: Indices, probabilities: NDArray[Any]) -> Tallies:
        """A row of zeros is no answer, and counts as a wrong one."""
        tallies = np.zeros((len(samples), 3, len(self.classes)))
        rows = np.arange(len(samples))
        tallies[rows, 1, self.numbers[samples]] = 1
        tallies[rows, 2, probabilities.argmax(axis=1)] = probabilities.any(axis=1)
        tallies[:, 0] = tallies[:, 1] * tallies[:, 2]
        return tallies

    def tested(self, samples: Indices, probabilities: NDArray[Any]) -> Tallies:
        """With the probabilities as a fourth row, for the report."""
        return np.concatenate([self.tallies(samples, probabilities), probabilities[:, None]], axis=1)

    def trivial(self, trained_on: Indices, tested: Indices) -> tuple[str, Tallies]:
        guess = np.arange(len(self.classes)) == np.bincount(self.numbers[trained_on]).argmax()
        return "always the commonest class", self.tallies(tested, np.broadcast_to(guess, (len(tested), len(guess))))

    def exhibits(self, tallies: Tallies) -> list[Exhibit]:
        two = len(self.classes) == 2
        scores = score_counts(tallies[:, 1].argmax(axis=1), tallies[:, 3, 1]) if two else np.zeros(0)
        return class_exhibits(self.classes, tallies[:, 1].T @ tallies[:, 2], scores, "samples")

    def weights(self, train: Indices, metric: str | None) -> NDArray[np.float64]:
        """Of each class in the loss: as the metric weighs them."""
        counts = np.bincount(self.numbers[train], minlength=len(self.classes))
        if metric == LABEL_ACCURACY.name:
            return np.ones(len(counts))
        return np.asarray((counts > 0) * len(train) / len(counts) / np.maximum(counts, 1))

    def by_class(self, tallies: Tallies) -> dict[str, dict[str, float | None]]:
        return {
            name: {
                "recall": hits / truth if truth else None,
                "precision": hits / max(predicted, 1),
                "samples": int(truth),
            }
            for name, (hits, truth, predicted) in zip(self.classes, tallies.sum(axis=0)[:3].T.tolist(), strict=True)
        }

    def columns(self, tallies: Tallies) -> dict[str, list[Any]]:
        names = np.array([*self.classes, ""], dtype=object)
        predicted = np.where(tallies[:, 2].any(axis=1), tallies[:, 2].argmax(axis=1), -1)
        return {"truth": names[tallies[:, 1].argmax(axis=1)].tolist(), "prediction": names[predicted].tolist()}


def answer_row(classes: Sequence[str], probabilities: NDArray[Any], top: int | None) -> dict[str, Any]:
    """One input's cells of the file that `predict` writes."""
    ranked = np.argsort(-probabilities, kind="stable")
    row: dict[str, Any] = {"prediction": classes[ranked[0]]}
    for place, index in enumerate(ranked[: top or 0], start=1):
        row.update({f"top{place}": classes[index], f"top{place}_p": round(float(probabilities[index]), 6)})
    row |= {f"p({label})": round(share, 6) for label, share in zip(classes, probabilities.tolist(), strict=True)}
    return row if probabilities.any() else dict.fromkeys(row, "")
