"""Turns a task's tallies into the contents of metrics.json and test_predictions.csv, and into lines to print."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from shoal.data.samples import Indices
from shoal.errors import listing, unknown
from shoal.search.evidence import Metric, Tallies, interval
from shoal.tasks.contract import Task


def metric_named(task: Task, name: str | None) -> Metric:
    wanted = (name or task.metrics[0].name).replace("-", "_").replace(" ", "_")
    for metric in task.metrics:
        if metric.name in (wanted, f"mean_{wanted}"):
            return metric
    raise unknown("metric", name, [metric.name for metric in task.metrics])


def summarise(task: Task, metric: Metric, tested: Indices, tallies: Tallies, copies: Indices) -> dict[str, Any]:
    """`copies` are the tested samples that the model has seen in training."""
    subjects = np.array(task.samples.subjects)[tested]
    named = sorted(set(subjects.tolist()) - {""})
    original = ~np.isin(tested, copies)
    by_class = task.by_class(tallies)
    return {
        "metric": metric.name,
        "title": metric.title,
        "test": {each.name: each.score(tallies) for each in task.metrics},
        "interval": interval(metric, tallies, task.samples.units[tested]),
        "samples": len(tested),
        "subjects": {name: metric.score(tallies[subjects == name]) for name in named},
        "classes": by_class,
        "untested_classes": [name for name, scores in by_class.items() if None in scores.values()],
        "test_without_copies": metric.score(tallies[original]) if len(copies) and original.any() else None,
    }


def rows(task: Task, metric: Metric, tested: Indices, tallies: Tallies) -> list[dict[str, Any]]:
    columns = {
        "path": [task.samples.names[index] for index in tested],
        "subject": [task.samples.subjects[index] for index in tested],
        metric.name: metric.of(tallies).tolist(),
        **task.columns(tallies),
    }
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def score_lines(metrics: Mapping[str, Any]) -> list[str]:
    """The details first and the score last, where the eye ends up."""
    title, subjects = metrics["title"], metrics["subjects"]
    columns = next(iter(metrics["classes"].values()))
    table = [["class", *({"iou": "IoU", "dice": "Dice"}.get(column, column) for column in columns)]]
    table += [[name, *map(figure, scores.values())] for name, scores in metrics["classes"].items()]
    width = max(len(row[0]) for row in table)
    lines = [f"  {row[0]:<{width}}" + "".join(f"{cell:>12}" for cell in row[1:]) for row in table]
    if subjects:
        lines.append(f"By subject: {listing([f'{name} {score:.3f}' for name, score in subjects.items()], 12)}")
    if metrics["untested_classes"]:
        lines.append(f"Classes that went untested, and are not in the mean: {listing(metrics['untested_classes'], 20)}")
    if metrics["test_without_copies"] is not None:
        lines.append(f"Without the samples that copy training ones: {title} {metrics['test_without_copies']:.3f}")
    return [*lines, headline(metrics)]


def headline(metrics: Mapping[str, Any]) -> str:
    bounds, subjects = metrics["interval"], metrics["subjects"]
    margin = f"95% interval {bounds[0]:.3f} to {bounds[1]:.3f}" if bounds else "too few subjects for an interval"
    whom = f" from {len(subjects)} subject(s)" if subjects else "; not tested on new people or scenes"
    score = metrics["test"][metrics["metric"]]
    return f"Test {metrics['title']} {score:.3f} ({margin}) on {metrics['samples']} samples{whom}"


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.3f}"
