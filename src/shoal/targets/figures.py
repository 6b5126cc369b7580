"""What the report shows of a model: numbers and pictures, with nothing on how they are drawn."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

SCORE_BINS = 200
MOST_CONFUSED = 12


@dataclass(frozen=True)
class Figure:
    title: str
    caption: str

    def saved(self) -> dict[str, Any]:
        name = type(self).__name__.lower()
        return {"type": {"bodymap": "figure"}.get(name, name), **asdict(self)}  # as every saved run names a body map


@dataclass(frozen=True)
class Table(Figure):
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    bars: int | None = None  # the column that is also drawn as bars


@dataclass(frozen=True)
class Confusion(Figure):
    classes: Sequence[str]
    cells: Sequence[Sequence[int]]  # the true class, the predicted one and the count, where that is not 0


@dataclass(frozen=True)
class Plot(Figure):
    axes: Mapping[str, Sequence[float]]  # x and y, by their names
    guide: str  # "diagonal" or "zero"
    joined: bool = False


@dataclass(frozen=True)
class BodyMap(Figure):
    """A body, with a number on each joint."""

    joints: Sequence[str]
    places: Sequence[Sequence[float]]  # x to the right and y up
    bones: Sequence[Sequence[int]]
    values: Sequence[float]
    top: float  # of the colour scale, which starts at 0


@dataclass(frozen=True)
class Timeline(Figure):
    rows: Sequence[str]
    values: Sequence[Sequence[float]]  # (rows, steps), from 0 to 1


@dataclass(frozen=True)
class Spans(Figure):
    rows: Mapping[str, Sequence[tuple[float, float, str]]]  # each span's start, end and label


@dataclass(frozen=True)
class Pictures(Figure):
    pictures: Sequence[tuple[str, str]]  # a caption, and a JPEG in base64
    legend: Sequence[tuple[str, str]] = ()  # a name, and a colour like #0a78e6


def jpeg(pixels: NDArray[np.uint8]) -> str:
    from PIL import Image

    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=85, subsampling=0)
    return base64.b64encode(buffer.getvalue()).decode()


def class_figures(
    classes: Sequence[str], confusion: NDArray[Any], scores: NDArray[Any], unit: str, positive: int | None = None
) -> list[Figure]:
    """`confusion` is true by predicted. For two classes, `scores` is their `score_counts`."""
    cells = [[*cell, int(confusion[tuple(cell)])] for cell in np.argwhere(confusion).tolist()]
    caption = f"Test {unit}. Each row is a true class, and its colours are shares of that row."
    figures: list[Figure] = [Confusion("Confusion matrix", caption, list(classes), cells)]
    if len(classes) == 2 and confusion.any(axis=1).all():
        return figures + _two_classes(classes, confusion, scores, unit, positive)
    rows = [[classes[truth], classes[guess], count] for truth, guess, count in most_confused(confusion)]
    if rows and len(classes) > 2:
        figures.append(Table("Most confused", "The commonest mistakes.", ["true", "taken for", unit], rows, bars=2))
    return figures


def most_confused(confusion: NDArray[Any]) -> list[tuple[int, int, int]]:
    mistakes = [(a, b, int(confusion[a, b])) for a, b in np.argwhere(confusion).tolist() if a != b]
    return sorted(mistakes, key=lambda mistake: -mistake[2])[:MOST_CONFUSED]


def score_counts(truth: NDArray[Any], chances: NDArray[Any]) -> NDArray[np.intp]:
    """(bins, 2): how often each of two classes got each chance of being the second. The bins are even in log-odds."""
    odds = np.log(chances + 1e-9) - np.log(1 - chances + 1e-9)
    bins = np.clip((odds / 20 + 0.5) * SCORE_BINS, 0, SCORE_BINS - 1).astype(np.intp)
    return np.bincount(2 * bins + truth, minlength=2 * SCORE_BINS).reshape(SCORE_BINS, 2)


def _two_classes(
    classes: Sequence[str], confusion: NDArray[Any], scores: NDArray[Any], unit: str, positive: int | None
) -> list[Figure]:
    """With no `positive` class, the rarer one is looked for; of two equal ones, the second."""
    sought = int(confusion[1].sum() <= confusion[0].sum()) if positive is None else positive
    recalls = (confusion.diagonal() / confusion.sum(axis=1)).tolist()
    called = np.vstack([[0, 0], scores[::-1] if sought else scores]).cumsum(axis=0)
    false, true = (called / np.maximum(called[-1], 1)).T[[1 - sought, sought]]
    rows = [["sensitivity", recalls[sought]], ["specificity", recalls[1 - sought]]]
    rows.append(["area under the ROC curve", float(np.trapezoid(true, false))])
    finding = f"finding the class \u201c{classes[sought]}\u201d among the test {unit}"
    axes = {"false alarms (1 - specificity)": false.round(4).tolist(), "sensitivity": true.round(4).tolist()}
    return [
        Table("Sensitivity and specificity", f"For {finding}.", ["", "value"], rows, bars=1),
        Plot("ROC curve", f"Every threshold for {finding}. The diagonal is chance.", axes, "diagonal", joined=True),
    ]
