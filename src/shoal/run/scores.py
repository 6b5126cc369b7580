"""Turns a task's statistics into the contents of metrics.json and test_predictions.csv, and into lines to print."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from shoal.data.samples import Indices
from shoal.data.split import STRANGERS, Split
from shoal.errors import listing, unknown
from shoal.progress import format_number
from shoal.targets.metrics import Metric, Statistics, clearly_better, interval
from shoal.tasks.contract import Task

HEADINGS = {"iou": "IoU", "dice": "Dice", "rmse": "RMSE", "mae": "MAE", "r2": "R2", "area_error": "area error"}
EVENT_SCORES = ("event_f1", "precision", "recall", "false_alarms_a_minute")
MOST_EVENTS = 12  # that the terminal lists
BEATS_TRIVIAL = 0.95  # the confidence that it takes


def metric_named(task: Task[Any, Any], name: str | None) -> Metric:
    metrics: Sequence[Metric] = task.target.metrics
    wanted = (name or metrics[0].name).replace("-", "_").replace(" ", "_")
    for metric in metrics:
        if metric.name in (wanted, f"mean_{wanted}"):
            return metric
    raise unknown("metric", name, [metric.name for metric in metrics])


def summarise(
    task: Task[Any, Any], metric: Metric, tested: Indices, statistics: Statistics, leaked: Indices
) -> dict[str, Any]:
    """`leaked` are the tested samples that are not new to the model. With no tested sample, every score is None."""
    named, subjects = np.unique(np.array(task.samples.subjects)[tested], return_inverse=True)
    each = metric.each or metric
    by_subject = each.by_group(statistics, subjects).tolist() if len(tested) else []
    is_new = ~np.isin(tested, leaked)
    by_class = task.target.by_class(statistics) if len(tested) else {}
    missed = task.target.never_predicted(statistics)
    return {
        "metric": metric.name,
        "title": metric.title,
        "test": {one.name: one.score(statistics) if len(tested) else None for one in task.target.metrics},
        "titles": {one.name: one.title for one in task.target.metrics},
        "interval": interval(metric, statistics, task.samples.units[tested]) if len(tested) else None,
        "samples": len(tested),
        "group": task.samples.group,
        **(task.details(statistics, tested) if len(tested) else {}),
        "subjects": {name: score for name, score in zip(named.tolist(), by_subject, strict=True) if name},
        "subjects_title": each.title,
        "classes": by_class,
        "untested_classes": [name for name, scores in by_class.items() if None in scores.values()],
        "test_without_copies": metric.score(statistics[is_new]) if len(leaked) and is_new.any() else None,
        "warnings": [f"These classes are in the test set, and are never predicted: {listing(missed, 20)}."]
        if missed
        else [],
    }


def beside_trivial(
    task: Task[Any, Any], metric: Metric, trained_on: Indices, tested: Indices, statistics: Statistics
) -> tuple[dict[str, Any], list[str]]:
    """The guess that ignores the inputs, with its score; and a warning unless the model beats it."""
    guess, guessed = task.target.baseline(trained_on, statistics)
    score, trivial = metric.score(statistics), metric.score(guessed)
    warnings = []
    if not clearly_better(metric, statistics, guessed, task.samples.units[tested], BEATS_TRIVIAL):
        how = "not clearly" if metric.sign * (score - trivial) > 0 else "no"
        warnings.append(
            f"The model is {how} better than a trivial guess: {metric.title} {format_number(score)}, against "
            f"{format_number(trivial)} for {guess}. Check the labels, or give it more data or time."
        )
    return {"guess": guess, metric.name: trivial}, warnings


def confound_scores(task: Task[Any, Any], metric: Metric, splits: Sequence[Split]) -> dict[str, dict[str, Any]]:
    """By what each plain model was given: its score on the same test samples, and over subjects if there is one."""
    tests = [split for split in splits if len(split.test)]
    tested, each = np.concatenate([split.test for split in tests]), [task.confounds(split) for split in tests]
    pooled = {name: np.concatenate([own[name] for own in each]) for name in each[0]}
    return {
        name: {
            metric.name: metric.score(own),
            "subject_level": task.target.details(own, task.samples, tested).get("subject_level"),
        }
        for name, own in pooled.items()
    }


def rows(task: Task[Any, Any], metric: Metric, tested: Indices, statistics: Statistics) -> Iterator[dict[str, Any]]:
    metric = metric.each or metric
    columns = {
        task.samples.called: [task.samples.names[index] for index in tested],
        "subject": [task.samples.subjects[index] for index in tested],
        metric.name: metric.by_group(statistics, np.arange(len(tested))).tolist(),
        **task.target.columns(statistics),
    }
    return (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))


def class_table(metrics: Mapping[str, Any]) -> list[list[Any]]:
    """A header, and a row for each class or numeric target."""
    columns = next(iter(metrics["classes"].values()))
    header = ["target" if "rmse" in columns else "class", *(HEADINGS.get(column, column) for column in columns)]
    return [header, *([name, *scores.values()] for name, scores in metrics["classes"].items())]


def score_lines(metrics: Mapping[str, Any]) -> list[str]:
    """The details first and the score last, where the eye ends up."""
    if not metrics["samples"]:
        return ["No test score: the model was trained on every sample."]
    title, subjects = metrics["title"], metrics["subjects"]
    table = [[cell if isinstance(cell, str) else format_number(cell) for cell in row] for row in class_table(metrics)]
    width = max(len(row[0]) for row in table)
    lines = [f"  {row[0]:<{width}}" + "".join(f"{cell:>12}" for cell in row[1:]) for row in table]
    if len(events := metrics.get("events", {})) <= MOST_EVENTS and len(events) > 1:
        lines += [f"{name}: {found_line(found)}" for name, found in events.items()]
    elif subjects:
        each_title = "" if metrics["subjects_title"] == title else f", {metrics['subjects_title']}"
        each = [f"{name} {format_number(score)}" for name, score in subjects.items()]
        lines.append(f"By {group_of(metrics)}{each_title}: {listing(each, 12)}")
    if metrics["untested_classes"]:
        lines.append(f"Classes that went untested, and are not in the mean: {listing(metrics['untested_classes'], 20)}")
    for name, scores in metrics.get("confounds", {}).items():
        people = f"; {subjects_right(scores['subject_level'])}" if scores["subject_level"] else ""
        lines.append(f"From {name} alone: {title} {format_number(scores[metrics['metric']])}{people}")
    if level := metrics.get("subject_level"):
        scores = (f"{name} {format_number(score)} ({bounds})" for name, score, bounds in subject_rows(metrics))
        lines.append(f"One answer for each subject, {subjects_right(level)}: {', '.join(scores)}")
    if timeline := metrics.get("timeline"):
        parts = (f"{key.replace('_', ' ').replace('f1', 'F1')} {format_number(timeline[key])}" for key in EVENT_SCORES)
        lines.append(f"By events, at an overlap of {timeline['overlap']:.0%}: {', '.join(parts)}")
    if "found" in metrics:
        lines.append(f"Class {metrics['positive']}: {found_line(metrics['found'])}")
    lines.append(headline(metrics))
    if (without := metrics["test_without_copies"]) is not None:
        lines.append(f"Without the samples that are not new to the model: {title} {format_number(without)}")
    return lines


def subjects_right(level: Mapping[str, Any]) -> str:
    return f"{round(level['accuracy'] * level['subjects'])} of {level['subjects']} subjects right"


def subject_rows(metrics: Mapping[str, Any]) -> list[tuple[str, float, str]]:
    """Each score over subjects, with its 95% interval."""
    level, titles = metrics["subject_level"], {"sensitivity": f"sensitivity to {metrics.get('positive')}", "auc": "AUC"}
    return [
        (
            titles.get(name, HEADINGS.get(name, name)),
            level[name],
            " to ".join(f"{end:.2f}" for end in bounds or ()) or "no interval",
        )
        for name, bounds in level["intervals"].items()
    ]


def found_line(found: Mapping[str, float | None]) -> str:
    shares = [f"{HEADINGS.get(key, key)} {format_number(found[key])}" for key in ("iou", "precision", "recall")]
    return ", ".join([*shares, f"area {signed_percent(found['area_error'])}"])


def signed_percent(share: float | None) -> str:
    return "-" if share is None else f"{share:+.0%}"


def group_of(metrics: Mapping[str, Any]) -> str:
    return str(metrics.get("group", "subject"))


def search_lines(metrics: Mapping[str, Any]) -> list[str]:
    """With no validation score: that is from before the final training, and would not compare with the test's."""
    members = " + ".join(f"{winner['weight']:.0%} {winner['recipe']}" for winner in metrics["winners"])
    return [f"{metrics['trials']} trial(s). The model: {members}. {speed_of(metrics)}".strip(), metrics["outlook"]]


def speed_of(metrics: Mapping[str, Any]) -> str:
    if not (seconds := metrics["prediction_seconds"]):
        return ""
    return f"It took {float(f'{1000 * seconds:.2g}'):g} ms for each test sample."


def warning_lines(metrics: Mapping[str, Any]) -> list[str]:
    return [f"Warning: {warning}" for warning in metrics.get("warnings", [])]


def headline(metrics: Mapping[str, Any]) -> str:
    bounds, subjects, group = metrics["interval"], metrics["subjects"], group_of(metrics)
    margin = (
        f"95% interval {format_number(bounds[0])} to {format_number(bounds[1])}"
        if bounds
        else f"too few {group}s for an interval"
    )
    whom = f" from {len(subjects)} {group}(s)" if subjects else f"; not tested on new {STRANGERS[group]}"
    score = metrics["test"][metrics["metric"]]
    return f"Test {metrics['title']} {format_number(score)} ({margin}) on {metrics['samples']} samples{whom}"
