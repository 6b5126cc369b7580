"""Turns a task's tallies into the contents of metrics.json and test_predictions.csv, and into lines to print."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from shoal.data.samples import Indices
from shoal.errors import listing, unknown
from shoal.progress import figure
from shoal.search.evidence import Metric, Tallies, by_unit, interval
from shoal.tasks.contract import Task

HEADINGS = {"iou": "IoU", "dice": "Dice", "rmse": "RMSE", "mae": "MAE", "r2": "R2"}


def metric_named(task: Task, name: str | None) -> Metric:
    wanted = (name or task.metrics[0].name).replace("-", "_").replace(" ", "_")
    for metric in task.metrics:
        if metric.name in (wanted, f"mean_{wanted}"):
            return metric
    raise unknown("metric", name, [metric.name for metric in task.metrics])


def summarise(task: Task, metric: Metric, tested: Indices, tallies: Tallies, copies: Indices) -> dict[str, Any]:
    """`copies` are the tested samples that the model has seen in training."""
    named, subjects = np.unique(np.array(task.samples.subjects)[tested], return_inverse=True)
    by_subject = metric.of(by_unit(tallies, subjects)).tolist()
    original = ~np.isin(tested, copies)
    by_class = task.by_class(tallies)
    return {
        "metric": metric.name,
        "title": metric.title,
        "test": {each.name: each.score(tallies) for each in task.metrics},
        "titles": {each.name: each.title for each in task.metrics},
        "interval": interval(metric, tallies, task.samples.units[tested]),
        "samples": len(tested),
        "subjects": {name: score for name, score in zip(named.tolist(), by_subject, strict=True) if name},
        "classes": by_class,
        "untested_classes": [name for name, scores in by_class.items() if None in scores.values()],
        "test_without_copies": metric.score(tallies[original]) if len(copies) and original.any() else None,
    }


def rows(task: Task, metric: Metric, tested: Indices, tallies: Tallies) -> Iterator[dict[str, Any]]:
    columns = {
        task.samples.called: [task.samples.names[index] for index in tested],
        "subject": [task.samples.subjects[index] for index in tested],
        metric.name: metric.of(tallies).tolist(),
        **task.columns(tallies),
    }
    return (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))


def class_table(metrics: Mapping[str, Any]) -> list[list[Any]]:
    """A header, and a row for each class or numeric target."""
    columns = next(iter(metrics["classes"].values()))
    header = ["target" if "rmse" in columns else "class", *(HEADINGS.get(column, column) for column in columns)]
    return [header, *([name, *scores.values()] for name, scores in metrics["classes"].items())]


def score_lines(metrics: Mapping[str, Any]) -> list[str]:
    """The details first and the score last, where the eye ends up."""
    title, subjects = metrics["title"], metrics["subjects"]
    table = [[cell if isinstance(cell, str) else figure(cell) for cell in row] for row in class_table(metrics)]
    width = max(len(row[0]) for row in table)
    lines = [f"  {row[0]:<{width}}" + "".join(f"{cell:>12}" for cell in row[1:]) for row in table]
    if subjects:
        lines.append(f"By subject: {listing([f'{name} {figure(score)}' for name, score in subjects.items()], 12)}")
    if metrics["untested_classes"]:
        lines.append(f"Classes that went untested, and are not in the mean: {listing(metrics['untested_classes'], 20)}")
    if metrics["test_without_copies"] is not None:
        lines.append(f"Without the samples that copy training ones: {title} {figure(metrics['test_without_copies'])}")
    return [*lines, headline(metrics)]


def headline(metrics: Mapping[str, Any]) -> str:
    bounds, subjects = metrics["interval"], metrics["subjects"]
    margin = (
        f"95% interval {figure(bounds[0])} to {figure(bounds[1])}" if bounds else "too few subjects for an interval"
    )
    whom = f" from {len(subjects)} subject(s)" if subjects else "; not tested on new people or scenes"
    score = metrics["test"][metrics["metric"]]
    return f"Test {metrics['title']} {figure(score)} ({margin}) on {metrics['samples']} samples{whom}"
