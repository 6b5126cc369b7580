"""A class for every pixel.

An image's statistics are its `hits`, `truth` and `predicted` pixels of each class. A test's also hold, for the report,
its true and predicted `hectares`, its `confusion` matrix and, for two classes, the counts of their `scores`.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from shoal.data.samples import Indices, Samples
from shoal.data.segmentation.coding import IGNORED, Labels
from shoal.targets.class_metrics import BAD_SHARE, ratio
from shoal.targets.classes import confusion_of
from shoal.targets.figures import SCORE_BINS, Figure, class_figures, score_counts
from shoal.targets.metrics import Metric, Predictions, Statistics, Sums, records

if TYPE_CHECKING:
    from torch import Tensor

COUNTS = ("hits", "truth", "predicted")  # a metric's terms are these, as (3, classes)
_BLOCK = re.compile(r"\[\d+:\d+, \d+:\d+\]$")  # ends the name of a scene's block
SAMPLED = 400_000  # probabilities that a validation keeps
MOST_CONFUSED = 40  # classes for which each test image keeps a confusion matrix


def counts_of(statistics: Statistics, groups: Indices | None = None) -> Sums:
    return np.stack([statistics[name] for name in COUNTS], axis=1)


def iou(sums: Sums) -> Sums:
    hits, truth, predicted = np.moveaxis(sums, -2, 0)
    return ratio(hits, truth + predicted - hits)


def dice(sums: Sums) -> Sums:
    hits, truth, predicted = np.moveaxis(sums, -2, 0)
    return ratio(2 * hits, truth + predicted)


def _mean(per_class: Callable[[Sums], Sums]) -> Callable[[Sums], Sums]:
    """Over the classes that occur in the truth: the others went untested."""

    def mean(sums: Sums) -> Sums:
        occurs = sums[..., 1, :] > 0
        return ratio((per_class(sums) * occurs).sum(axis=-1), occurs.sum(axis=-1))

    return mean


def _accuracy(sums: Sums) -> Sums:
    hits, truth, _ = np.moveaxis(sums, -2, 0)
    return ratio(hits.sum(axis=-1), truth.sum(axis=-1))


def _extremes(sums: Sums, statistics: Statistics, units: Indices) -> Sums:
    """Each class has as many pixels as in the units that hold most of it. The good unit has them all right."""
    truth = sums[:, 1]
    usual = ratio((truth**2).sum(axis=0), truth.sum(axis=0))
    hits = BAD_SHARE * usual * iou(sums.sum(axis=0))
    return np.array([[hits, usual, hits], [usual, usual, usual]])


MEAN_IOU = Metric("mean_iou", "mean IoU", counts_of, _mean(iou), _extremes)
MEAN_DICE = Metric("mean_dice", "mean Dice", counts_of, _mean(dice), _extremes)
ACCURACY = Metric("accuracy", "accuracy", counts_of, _accuracy, _extremes)


@dataclass(frozen=True)
class Masks:
    metrics: ClassVar[Sequence[Metric]] = (MEAN_IOU, MEAN_DICE, ACCURACY)

    classes: Sequence[str]
    pixels: NDArray[np.intp]  # (samples, classes)
    positive: int | None = None  # the class that is looked for

    @staticmethod
    def loss(logits: Tensor, labels: Tensor, dice_weight: float) -> Tensor:
        """Cross-entropy plus soft Dice over the batch, which keeps a rare class from being ignored."""
        import torch
        from torch.nn import functional

        logits = logits.float().contiguous()
        if logits.shape[-2:] != labels.shape[-2:]:
            logits = functional.interpolate(logits, size=labels.shape[-2:], mode="bilinear")
        log_probabilities = logits.log_softmax(dim=1)
        known = labels[:, None] != IGNORED
        truth = (labels[:, None] == torch.arange(logits.shape[1], device=labels.device)[:, None, None]).float()
        entropy = -(log_probabilities * truth).sum() / known.sum().clamp(min=1)
        probabilities = log_probabilities.exp() * known
        over = (0, 2, 3)
        dice = (2 * (probabilities * truth).sum(over) + 1) / (probabilities.sum(over) + truth.sum(over) + 1)
        return entropy + dice_weight * (1 - dice.mean())

    def statistics(self, samples: int, for_test: bool = False) -> Statistics:
        """Of images of which nothing has been counted yet."""
        count = len(self.classes)
        shapes: dict[str, tuple[int, ...]] = dict.fromkeys(COUNTS, (count,))
        if for_test:
            shapes["hectares"] = (2, count)
        if for_test and count <= MOST_CONFUSED:
            shapes["confusion"] = (count, count)
        if for_test and count == 2:
            shapes["scores"] = (SCORE_BINS, 2)
        return np.zeros(samples, dtype=[(name, np.float64, shape) for name, shape in shapes.items()])

    def count(self, record: np.void, truth: Labels, predicted: Labels, votes: NDArray[Any] | None = None) -> None:
        """Adds a part of an image to its record. Scores are of every other pixel each way, which is plenty."""
        confusion, fields = confusion_of(truth, predicted, len(self.classes)), record.dtype.names or ()
        record["hits"] += confusion.diagonal()
        record["truth"] += confusion.sum(axis=1)
        record["predicted"] += confusion.sum(axis=0)
        if "confusion" in fields:
            record["confusion"] += confusion
        if "scores" in fields and votes is not None:
            truth, votes = truth[::2, ::2], votes[:, ::2, ::2]
            counted = (truth < 2) & (predicted[::2, ::2] < 2)
            record["scores"] += score_counts(truth[counted], votes[1][counted] / votes.sum(axis=0)[counted])

    def chances(self, samples: Indices) -> NDArray[np.float64]:
        """For each label, that a pixel of these samples is kept. Classes get as many each, so a rare one counts."""
        count, chances = len(self.classes), np.zeros(IGNORED + 1)
        chances[:count] = np.minimum(1.0, SAMPLED / count**2 / np.maximum(self.pixels[samples].sum(axis=0), 1))
        return chances

    @staticmethod
    def predictions(
        truth: Labels, votes: NDArray[Any], luck: NDArray[Any], chances: NDArray[np.float64]
    ) -> Predictions:
        """Of a part of an image. A pixel is kept if its `luck`, from 0 to 1, is under its class's chance."""
        is_kept = luck < chances[truth]
        kept = votes[:, is_kept].T
        outputs = kept / np.maximum(kept.sum(axis=1, keepdims=True), 1e-30)
        return records(truth=truth[is_kept], outputs=outputs, pixels=(1 / chances[truth[is_kept]]).astype(np.float32))

    def smooth_losses(self, metric: Metric, predictions: Predictions, outputs: NDArray[Any]) -> NDArray[Any]:
        """One minus the metric, where each pixel is shared among the classes by its probabilities' fourth powers."""
        sharp = np.square(np.square(outputs))
        return 1 - metric.of(self._counts(predictions, sharp / (sharp.sum(axis=-1, keepdims=True) + 1e-30)))

    def statistics_of(self, predictions: Predictions, spec: Mapping[str, Any]) -> Statistics:
        """One record, for all the pixels."""
        answers = np.eye(len(self.classes), dtype=np.float32)[predictions["outputs"].argmax(axis=1)]
        return records(**dict(zip(COUNTS, self._counts(predictions, answers[None]).swapaxes(0, 1), strict=True)))

    def _counts(self, predictions: Predictions, shares: NDArray[Any]) -> Sums:
        """(sets, 3, classes), from each pixel's shares as (sets, pixels, classes)."""
        truth, pixels = predictions["truth"], predictions["pixels"]
        weighted = np.eye(len(self.classes), dtype=np.float32)[truth] * pixels[:, None]
        hits = shares[:, np.arange(len(truth)), truth] @ weighted
        return np.stack(np.broadcast_arrays(hits, weighted.sum(axis=0), pixels @ shares), axis=1).astype(np.float64)

    def calibration(self, predictions: Predictions, spec: Mapping[str, Any]) -> dict[str, Any]:
        return {}

    def baseline(self, trained_on: Indices, statistics: Statistics) -> tuple[str, Statistics]:
        is_guess = np.arange(len(self.classes)) == self.pixels[trained_on].sum(axis=0).argmax()
        guessed, truth = self.statistics(len(statistics)), statistics["truth"]
        guessed["hits"], guessed["truth"] = truth * is_guess, truth
        guessed["predicted"] = truth.sum(axis=1, keepdims=True) * is_guess
        return "the commonest class everywhere", guessed

    def by_class(self, statistics: Statistics) -> dict[str, dict[str, float | None]]:
        sums, scores = counts_of(statistics).sum(axis=0), {}
        for number, (name, twice, count) in enumerate(zip(self.classes, dice(sums).tolist(), sums[1], strict=True)):
            found = self._found(statistics, number)
            shares = {
                "iou": found["iou"],
                "dice": twice,
                "precision": found["precision"] or 0.0,
                "recall": found["recall"],
            }
            scores[name] = {key: share if count else None for key, share in shares.items()} | {"pixels": int(count)}
        return scores

    def details(self, statistics: Statistics, samples: Samples, tested: Indices) -> dict[str, Any]:
        """How well the positive class is found: in all, and in each group, or else in each scene."""
        if self.positive is None:
            return {}
        events = np.array([samples.subjects[index] or _BLOCK.sub("", samples.names[index]) for index in tested])
        order = events.argsort(kind="stable")
        names, starts = np.unique(events[order], return_index=True)
        parts = zip(names.tolist(), np.split(statistics[order], starts[1:]), strict=True)
        return {
            "positive": self.classes[self.positive],
            "found": self._found(statistics, self.positive),
            "events": {name: self._found(part, self.positive) for name, part in parts},
        }

    @staticmethod
    def _found(statistics: Statistics, number: int) -> dict[str, float | None]:
        hits, truth, predicted = counts_of(statistics)[..., number].sum(axis=0).tolist()
        is_on_map = "hectares" in (statistics.dtype.names or ()) and statistics["hectares"].any(axis=(1, 2)).all()
        areas = statistics["hectares"][..., number].sum(axis=0).tolist() if is_on_map else [truth, predicted]
        return {
            "iou": hits / (truth + predicted - hits) if truth or predicted else None,
            "precision": hits / predicted if predicted else None,
            "recall": hits / truth if truth else None,
            "area_error": areas[1] / areas[0] - 1 if truth else None,
            **(dict(zip(("true_hectares", "predicted_hectares"), areas, strict=True)) if is_on_map else {}),
        }

    def never_predicted(self, statistics: Statistics) -> list[str]:
        is_missed = statistics["truth"].any(axis=0) & ~statistics["predicted"].any(axis=0)
        return [self.classes[number] for number in np.flatnonzero(is_missed).tolist()]

    def columns(self, statistics: Statistics) -> dict[str, list[Any]]:
        overlaps = np.ma.masked_where(statistics["truth"] == 0, iou(counts_of(statistics))).T.tolist()
        scores = {f"iou {name}": column for name, column in zip(self.classes, overlaps, strict=True)}
        if self.positive is not None:
            found = [self._found(statistics[row : row + 1], self.positive) for row in range(len(statistics))]
            scores |= {key: [one[key] for one in found] for key in ("precision", "recall", "area_error")}
        return {"pixels": statistics["truth"].sum(axis=1).astype(int).tolist(), **scores}

    def figures(self, statistics: Statistics) -> list[Figure]:
        if len(self.classes) > MOST_CONFUSED:
            return []
        scores = statistics["scores"].sum(axis=0) if len(self.classes) == 2 else np.zeros(0)
        return class_figures(self.classes, statistics["confusion"].sum(axis=0), scores, "pixels", self.positive)

    def spec(self, trained_on: Indices) -> dict[str, Any]:
        return {"classes": list(self.classes), "positive": self.positive}
