"""Scores a saved model on new labelled data, and writes that evidence to a folder."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shoal.data.ground import FEWEST_SCENES
from shoal.data.split import Split
from shoal.errors import ShoalError
from shoal.files import write_csv, write_json
from shoal.options import Options
from shoal.outputs import new_output, refuse_to_overwrite
from shoal.progress import Progress
from shoal.run.folder import RunFolder
from shoal.run.saved_model import load_model
from shoal.run.scores import metric_named, rows, score_lines, summarise, warning_lines
from shoal.run.seen import already_seen
from shoal.tasks import kind_named
from shoal.tasks.contract import Data

WRITTEN = ("metrics.json", "test_predictions.csv", "report.html")


class Evaluation(NamedTuple):
    metrics: dict[str, Any]
    data: dict[str, Any]  # what a run's plan says of its own
    exhibits: list[dict[str, Any]]


def evaluate_model(run: Path, data: Data, options: Options, out: Path | None, progress: Progress) -> Evaluation:
    if out and out.is_file():
        raise ShoalError(f"--out {out} is a file. Name a folder.")
    for name in WRITTEN if out else ():
        refuse_to_overwrite(Path(out or "", name))
    model, folder = load_model(run, options.device), RunFolder(run)
    spec, kind = model.spec, kind_named(model.spec["kind"])
    task = kind.read(data, options, None, progress, spec)
    seen = already_seen(task.samples, folder)
    if len(seen) and task.samples.footprints and len(task.samples) < FEWEST_SCENES:  # parts of them may be new
        task = kind.read(data, options, None, progress, {**spec, "in_blocks": True})
        seen = already_seen(task.samples, folder)
    metric, everyone = metric_named(task, options.metric or spec["metric"]), np.arange(len(task.samples))
    statistics = task.test(model, everyone, progress)
    metrics = summarise(task, metric, everyone, statistics, seen) | {"notes": list(task.notes), "kind": spec["kind"]}
    if len(seen):
        whose = f"their {task.samples.group}s or ground"
        leak = f"{len(seen)} of these {len(everyone)} samples, or {whose}, were used in training."
        metrics["notes"].append(leak)
        metrics["warnings"].insert(0, f"{leak} Only a score without them says how it does on new data.")
    progress.say("\n".join([*warning_lines(metrics), *(f"Note: {note}" for note in task.notes), *score_lines(metrics)]))
    described = {"kind": spec["kind"], "summary": task.summary(), "higher_is_better": metric.higher_is_better}
    if out is None:
        return Evaluation(metrics, described, [])
    explanation = task.explain(model, Split((), everyone, everyone), statistics)
    with new_output(out / "metrics.json") as partial:
        write_json(partial, metrics)
    with new_output(out / "test_predictions.csv") as partial:
        write_csv(partial, rows(task, metric, everyone, statistics))
    figures = [*task.figures(statistics, everyone), *explanation.figures]
    return Evaluation(metrics | {"findings": explanation.lines}, described, [figure.saved() for figure in figures])
