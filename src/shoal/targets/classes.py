"""One class for each sample, and the decision between classes.

A sample's statistics are its `truth`, its `prediction` or -1, the `true_probability`, and the `positive_probability`
with whether it `is_positive`. Unless classes are very many, also all `probabilities`, and the `leanings` that decided.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shoal.data.folders import natural_order
from shoal.data.names import places_among
from shoal.data.samples import Indices, Samples, first_alike
from shoal.data.spans import NOTHING
from shoal.errors import ShoalError, listing, unknown
from shoal.limits import CLASSES, SAMPLES_BY_CLASSES
from shoal.targets.class_metrics import ACCURACY, AUC, BALANCED_ACCURACY, LOG_LOSS, SUREST, ratio
from shoal.targets.figures import Figure, class_figures, score_counts
from shoal.targets.metrics import Metric, Predictions, Statistics, by_unit, interval, records

if TYPE_CHECKING:
    from torch import Tensor

RARE = 5  # samples of a class, under which its score means little
POWERS, POWER_PULL = np.geomspace(0.5, 2, 13), 3.0  # the pull keeps a few samples from choosing an extreme
FEWEST_TO_REJECT = 5  # classes, under which a stranger can't be told from a known one by its confidence
REJECTED = (0.05, 0.1, 0.2)  # the shares for which a test gives both error rates
MOST_LISTED = 200  # classes, up to which a test keeps every probability
_UNREMARKABLE = re.compile(
    r"controls?|healthy.*|normal|typical|neg.*|benign|absent|none|nothing|false|0|-1|hc|co|no?|(no|non|not)[ _-].+"
)


def confusion_of(truth: NDArray[Any], predicted: NDArray[Any], classes: int) -> NDArray[np.intp]:
    """Class numbers of `classes` or more, on either side, are not counted."""
    pairs = np.minimum(truth, classes).astype(np.intp) * (classes + 1) + np.minimum(predicted, classes)
    return np.bincount(pairs.ravel(), minlength=(classes + 1) ** 2).reshape(classes + 1, -1)[:-1, :-1]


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


def decision_of(spec: Mapping[str, Any]) -> str:
    if "grading" not in spec:
        return "The label is the class with the largest probability times its entry in `class_weights`."
    if spec["grading"]["stretch"] is None:
        return "The grade is their median."
    return "With m the mean place among them, the grade's is centre + stretch (m - centre) of `grading`, rounded."


@dataclass(frozen=True)
class Classifier:
    """Turns probabilities, which are true shares, into labels. Several samples get one by their mean leaning."""

    classes: Sequence[str]
    class_weights: Sequence[float]
    positive: int | None = None
    grading: Mapping[str, Any] | None = None  # if the classes are ordered
    threshold: float | None = None  # the probability from which the positive class is the answer
    confidences: Sequence[float] | None = None  # the percentiles of the largest probability, out of fold
    least: float = 0.0  # of that, under which there is no answer

    @classmethod
    def saved_in(cls, spec: Mapping[str, Any]) -> Classifier:
        return cls(
            spec["classes"],
            spec["class_weights"],
            spec["positive"],
            spec.get("grading"),
            confidences=spec.get("confidences"),
        )

    def asked(self, threshold: float | None = None, reject: float | None = None) -> Classifier:
        """With `reject`, so large a share of samples like the training ones gets no answer."""
        changed = self if threshold is None else replace(self, threshold=thresholded(self.positive, threshold)[1])
        if reject is None:
            return changed
        if not 0 <= reject < 1:
            raise ShoalError(f"--reject {reject:g} is no share between 0 and 1. Write it like 0.1.")
        if self.confidences is None:
            raise ShoalError("--reject needs a model that kept its validation's confidences. Fit it again.")
        return replace(changed, least=float(np.quantile(self.confidences, reject)) if reject else 0.0)

    def answer(self, probabilities: NDArray[Any]) -> int:
        """For the (samples, classes) of one input or one subject; -1 for none."""
        leanings, shares = self.leanings(probabilities).mean(axis=0), probabilities.mean(axis=0)
        if self.threshold is not None:
            leanings[self.positive] = np.inf if shares[self.positive] >= self.threshold else -1
        return int(decided(leanings, len(self.classes))) if shares.any() and shares.max() >= self.least else -1

    def leanings(self, probabilities: NDArray[Any]) -> NDArray[Any]:
        """(..., classes), of which the largest is the answer; for grades, (..., 1), the answer before rounding."""
        if self.grading is None:
            return np.asarray(probabilities * self.class_weights)
        centre, stretch = self.grading["centre"], self.grading["stretch"]
        if stretch is None:
            return np.asarray((probabilities.cumsum(axis=-1) < 0.5).sum(axis=-1, keepdims=True), dtype=np.float64)
        return np.asarray(centre + stretch * (probabilities @ np.arange(len(self.classes))[:, None] - centre))

    def decide(self, probabilities: NDArray[Any]) -> Indices:
        """A class number for each row. A row of zeros is no answer, and gets -1."""
        return np.asarray(
            np.where(probabilities.any(axis=-1), decided(self.leanings(probabilities), len(self.classes)), -1)
        )

    def row(self, probabilities: NDArray[Any], top: int | None) -> dict[str, Any]:
        """The cells of the file that `predict` writes, for the (samples, classes) of one input or one subject."""
        leanings, shares = self.leanings(probabilities).mean(axis=0), probabilities.mean(axis=0)
        row: dict[str, Any] = {"prediction": [*self.classes, ""][self.answer(probabilities)]}
        for place, index in enumerate(np.argsort(-(shares if self.grading else leanings), kind="stable")[: top or 0]):
            row |= {f"top{place + 1}": self.classes[index], f"top{place + 1}_p": round(float(shares[index]), 6)}
        row |= {f"p({label})": round(share, 6) for label, share in zip(self.classes, shares.tolist(), strict=True)}
        return row if shares.any() else dict.fromkeys(row, "")

    def typed(self) -> NDArray[Any]:
        """The classes as numbers, or as True and False, if they all are."""
        if set(self.classes) == {"False", "True"}:
            return np.array([name == "True" for name in self.classes])
        numbers = pd.to_numeric(pd.Series(self.classes), errors="coerce")
        are_numbers = numbers.notna().all() and [f"{number:.15g}" for number in numbers] == list(self.classes)
        return numbers.to_numpy() if are_numbers else np.array(self.classes, dtype=object)


def _familiarity(probabilities: NDArray[Any], truth: Indices, confidences: Sequence[float] | None) -> NDArray[Any]:
    """(samples, 2): the largest --reject that lets each pass; and that would, had its own class been unknown."""
    if confidences is None or probabilities.shape[1] < FEWEST_TO_REJECT:
        return np.zeros((len(truth), 0))
    others = probabilities.copy()
    others[np.arange(len(truth)), truth] = 0
    largest = np.column_stack([probabilities.max(axis=1), ratio(others.max(axis=1), others.sum(axis=1))])
    return np.asarray(np.interp(largest, confidences, np.linspace(0, 1, len(confidences))))


def decided(leanings: NDArray[Any], classes: int) -> Indices:
    is_grade = leanings.shape[-1] == 1
    return np.asarray(leanings[..., 0].round().clip(0, classes - 1) if is_grade else leanings.argmax(axis=-1), np.intp)


class Classes:
    """`known` are a model's classes, when new data is scored in its terms."""

    def __init__(self, labels: Sequence[str], known: Sequence[str] | None = None, metric: str | None = None) -> None:
        self.counts = Counter(labels)
        self.balances = metric not in (ACCURACY.name, LOG_LOSS.name)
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
        self.positive = self._usual_positive()

    @property
    def metrics(self) -> Sequence[Metric]:
        return (BALANCED_ACCURACY, ACCURACY, *([] if self.positive is None else [AUC]), LOG_LOSS)

    def _usual_positive(self) -> int | None:
        """The only one that is not named like a control; or else the rarer of two, and of two equal ones the second."""
        remarkable = [number for number, name in enumerate(self.classes) if not _UNREMARKABLE.fullmatch(name.lower())]
        if len(remarkable) == 1 and (len(self.classes) == 2 or NOTHING in self.classes):
            return remarkable[0]
        return int(2 * self.numbers.sum() <= len(self.numbers)) if len(self.classes) == 2 else None

    @property
    def notes(self) -> list[str]:
        rare = [f"{label} ({count})" for label, count in self.counts.items() if count < RARE]
        return [f"Classes too rare to assess: {listing(rare, 20)}."] if rare else []

    def summary(self) -> str:
        counts = listing([f"{name} ({self.counts[name]})" for name in self.classes], 30)
        sought = "" if self.positive is None else f"; {self.classes[self.positive]} is looked for (or use --positive)"
        return f"{len(self.classes)} classes: {counts}{sought}"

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
        truth, probabilities, classifier = predictions["truth"], predictions["outputs"], Classifier.saved_in(spec)
        weighted = probabilities * classifier.class_weights  # so that folds with other shares of the classes rank alike
        listed = len(self.classes) if len(self.classes) <= MOST_LISTED else 0
        return records(
            truth=truth,
            prediction=classifier.decide(probabilities),
            true_probability=probabilities[np.arange(len(truth)), truth].astype(np.float64),
            positive_probability=ratio(weighted[:, self.positive or 0], weighted.sum(axis=1)),
            is_positive=truth == (self.positive or 0),
            probabilities=probabilities[:, :listed].astype(np.float32),
            familiarity=_familiarity(probabilities, truth, classifier.confidences),
            leanings=classifier.leanings(probabilities)[:, :listed].astype(np.float32),
        )

    def calibration(self, predictions: Predictions, spec: Mapping[str, Any]) -> dict[str, Any]:
        return {"confidences": np.percentile(predictions["outputs"].max(axis=1), range(101)).round(6).tolist()}

    def baseline(self, trained_on: Indices, statistics: Statistics) -> tuple[str, Statistics]:
        guessed, prior = statistics.copy(), self.prior(trained_on)
        guessed["prediction"], guessed["positive_probability"] = prior.argmax(), prior[self.positive or 0]
        guessed["true_probability"] = prior[statistics["truth"]]
        return "always the commonest class", guessed

    def confusion(self, statistics: Statistics) -> NDArray[np.intp]:
        answered = statistics[statistics["prediction"] >= 0]
        return confusion_of(answered["truth"], answered["prediction"], len(self.classes))

    def figures(self, statistics: Statistics) -> list[Figure]:
        is_binary = len(self.classes) == 2
        seconds = statistics["probabilities"][:, 1].astype(np.float64) if is_binary else None
        scores = np.zeros(0) if seconds is None else score_counts(statistics["truth"], seconds)
        return class_figures(self.classes, self.confusion(statistics), scores, "samples", self.positive)

    def by_class(self, statistics: Statistics) -> dict[str, dict[str, float | None]]:
        confusion = self.confusion(statistics)
        counts = np.bincount(statistics["truth"], minlength=len(self.classes))
        columns = np.column_stack([confusion.diagonal(), counts, confusion.sum(axis=0)]).tolist()
        return {
            name: {"recall": hits / truth if truth else None, "precision": hits / max(predicted, 1), "samples": truth}
            for name, (hits, truth, predicted) in zip(self.classes, columns, strict=True)
        }

    def details(self, statistics: Statistics, samples: Samples, tested: Indices) -> dict[str, Any]:
        """Where each subject has one label, their samples are pooled for one answer, as `predict --by-subject` does."""
        details: dict[str, Any] = {} if self.positive is None else {"positive": self.classes[self.positive]}
        if statistics["familiarity"].size:
            rates = {share: (statistics["familiarity"] >= share).mean(axis=0) for share in REJECTED}
            details["reject"] = [
                {"share": share, "known_rejected": float(1 - known), "unknown_passed": float(stranger)}
                for share, (known, stranger) in rates.items()
            ]
        if not (all(samples.subjects) and statistics["leanings"].size):
            return details
        people = first_alike(samples.subjects)
        if (self.numbers[people] != self.numbers).any():
            return details
        people = np.unique(people[tested], return_inverse=True)[1]
        pooled, is_answered = statistics[np.unique(people, return_index=True)[1]], statistics["prediction"] >= 0
        counts = by_unit(is_answered.astype(np.float64), people)
        leanings = by_unit(statistics["leanings"] * is_answered[:, None], people) / np.maximum(counts, 1)[:, None]
        pooled["prediction"] = np.where(counts > 0, decided(leanings, len(self.classes)), -1)
        pooled["positive_probability"] = by_unit(statistics["positive_probability"], people) / np.maximum(counts, 1)
        scored = {name: (metric, own) for name, (metric, own) in self._of_subjects(pooled).items() if len(own)}
        level = dict.fromkeys(["sensitivity", "specificity", "auc"]) | {
            name: m.score(own) for name, (m, own) in scored.items()
        }
        intervals = {name: interval(metric, own, np.arange(len(own))) for name, (metric, own) in scored.items()}
        return details | {"subject_level": {**level, "intervals": intervals, "subjects": len(pooled)}}

    def _of_subjects(self, pooled: Statistics) -> dict[str, tuple[Metric, Statistics]]:
        """Each score over subjects, as a metric and those that it is of."""
        if self.positive is None:
            return {"accuracy": (ACCURACY, pooled)}
        found, is_positive = pooled.copy(), pooled["is_positive"]
        found["truth"], found["prediction"] = is_positive, pooled["prediction"] == self.positive
        return {
            "accuracy": (ACCURACY, pooled),
            "sensitivity": (ACCURACY, found[is_positive]),
            "specificity": (ACCURACY, found[~is_positive]),
            "auc": (AUC, pooled if 0 < is_positive.sum() < len(pooled) else pooled[:0]),
        }

    def never_predicted(self, statistics: Statistics) -> list[str]:
        return [self.classes[number] for number in np.setdiff1d(statistics["truth"], statistics["prediction"])]

    def columns(self, statistics: Statistics) -> dict[str, list[Any]]:
        names = np.array([*self.classes, ""], dtype=object)
        shares = statistics["probabilities"].astype(np.float64).round(6).T.tolist()
        labels = {field: names[statistics[field]].tolist() for field in ("truth", "prediction")}
        return labels | {f"p({name})": column for name, column in zip(self.classes, shares, strict=False)}

    def spec(self, trained_on: Indices) -> dict[str, Any]:
        weights = self.weights(trained_on).tolist()
        return {"classes": list(self.classes), "class_weights": weights, "positive": self.positive}
