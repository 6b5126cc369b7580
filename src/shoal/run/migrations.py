"""Brings what an earlier release saved up to today's format. Nothing else knows the earlier formats."""

from pathlib import Path
from typing import Any

import numpy as np

from shoal.files import read_json, write_array, write_json
from shoal.outputs import sign

FORMAT = 2


def model_spec(spec: dict[str, Any]) -> dict[str, Any]:
    """Format 1 balanced the classes in training, so its likeliest class is its answer."""
    if spec["shoal_format"] > 1:
        return spec
    return {**spec, "class_weights": [1.0] * len(spec["classes"])}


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
    if saved["metric"] in ("accuracy", "balanced_accuracy") and saved["kind"] != "segmentation":
        for home in (run, *run.glob("folds/*")):
            for path in (*home.glob("test_tallies.npy"), *home.glob("checkpoints/trial*-fold*-*.npy")):
                _compact_label_tallies(path)
    for path in (run / "report.html", run / "test_predictions.csv", run / "model" / "model.onnx"):
        if path.exists():
            sign(path)
    write_json(run / "plan.json", {**plan(saved, run), "shoal_format": FORMAT})


def _compact_label_tallies(path: Path) -> None:
    """From (samples, rows, classes), whose rows were the hit, the truth, the answer and a test's probabilities."""
    try:
        dense = np.load(path)
    except (ValueError, EOFError):  # a damaged file is dealt with where it is needed
        return
    if dense.ndim == 3:
        scored = np.maximum.accumulate(np.where(dense[:, 1].any(axis=1), np.arange(len(dense)), 0))
        dense = dense[scored]  # a row that validation passed over repeats the one before
        answers = np.where(dense[:, 2].any(axis=1), dense[:, 2].argmax(axis=1), -1)
        write_array(path, np.column_stack([dense[:, 1].argmax(axis=1), answers, dense[:, -1, -1]]))
