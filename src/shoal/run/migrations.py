"""Brings what an earlier release saved up to today's format."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.files import read_json, write_array, write_json
from shoal.outputs import sign
from shoal.targets.metrics import Statistics, records

FORMAT = 2


def model_spec(spec: dict[str, Any]) -> dict[str, Any]:
    """Format 1 balanced the classes in training, so its likeliest class is its answer.

    It knew no fill values of images, and only the usual rate of recordings, which it took for whatever gave none.
    """
    if spec["shoal_format"] > 1:
        return spec
    spec = {**spec, "class_weights": [1.0] * len(spec["classes"])}
    if spec["kind"] == "segmentation":
        from shoal.data.segmentation.surveys import certain_fills

        spec["layout"] = {**spec["layout"], "fills": certain_fills(min(low for low, _ in spec["ranges"]))}
    if spec["kind"] == "skeleton":
        spec["rates"] = {"undeclared": spec["rate"]}
    return spec


def plan(saved: dict[str, Any], run: Path) -> dict[str, Any]:
    """Format 1 kept neither the subjects that were trained on nor, but in its model, a table's columns."""
    if saved["shoal_format"] > 1:
        return saved
    choices, columns = saved["choices"], None
    if saved["kind"] == "table":
        choices = {**choices, "without_rbf": ""}
        if (run / "model" / "model.json").exists():
            spec = read_json(run / "model" / "model.json")
            columns = [*(field["name"] for field in spec["fields"]), *spec["targets"]]
    return {**saved, "choices": choices, "columns": columns, "subjects": []}


def upgrade_run(run: Path) -> None:
    """Rewrites the files that only training and the report read. It can be repeated after a kill."""
    saved = read_json(run / "plan.json")
    if saved["shoal_format"] > 1:
        return
    is_regression = saved["metric"] in ("rmse", "mae", "r2")
    named = _of_masks if saved["kind"] == "segmentation" else _of_numbers if is_regression else _of_classes
    for home in (run, *run.glob("folds/*")):
        for path in (*home.glob("test_tallies.npy"), *home.glob("checkpoints/trial*-fold*-*.npy")):
            with suppress(ValueError, EOFError):  # a damaged file is dealt with where it is needed
                if (rows := np.load(path)).dtype.names is None:
                    write_array(path, named(rows))
    for path in (run / "report.html", run / "test_predictions.csv", run / "model" / "model.onnx"):
        if path.exists():
            sign(path)
    write_json(run / "plan.json", {**plan(saved, run), "shoal_format": FORMAT})


def _filled(rows: NDArray[Any], is_scored: Any) -> NDArray[Any]:
    """A sample that validation passed over repeats the one before."""
    return np.asarray(rows[np.maximum.accumulate(np.where(is_scored, np.arange(len(rows)), 0))])


def _of_classes(rows: NDArray[Any]) -> Statistics:
    """From (samples, rows, classes), whose rows were the hit, the truth, the answer and a test's probabilities."""
    rows = _filled(rows, rows[:, 1].any(axis=1))
    answers = np.where(rows[:, 2].any(axis=1), rows[:, 2].argmax(axis=1), -1)
    return records(truth=rows[:, 1].argmax(axis=1), prediction=answers, last_probability=rows[:, -1, -1])


def _of_numbers(rows: NDArray[Any]) -> Statistics:
    """From (samples, 7, targets): a count, four terms, the truth and the prediction."""
    rows = _filled(rows, rows[:, 0, 0] > 0)
    return records(truth=rows[:, 5], prediction=rows[:, 6])


def _of_masks(rows: NDArray[Any]) -> Statistics:
    """From (samples, rows, classes): three counts, and then a test's confusion matrix and scores, if it had them."""
    confusion, scores = np.split(rows[:, 3:], [rows.shape[2]], axis=1)
    extras = {name: part for name, part in (("confusion", confusion), ("scores", scores)) if part.shape[1]}
    return records(hits=rows[:, 0], truth=rows[:, 1], predicted=rows[:, 2], **extras)
