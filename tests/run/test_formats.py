"""Whole runs that release 0.3.0 saved, in format 1."""

import json

import numpy as np
import pandas as pd
import pytest
from scenes import saved_in_format_1

import shoal
from shoal.report import write_report

pytestmark = pytest.mark.parametrize("name", ["segmentation", "skeleton", "video", "table", "classes"])


def read(path):
    return json.loads(path.read_text())


def test_its_model_keeps_its_answers_and_its_report_can_be_rebuilt(name, tmp_path):
    home = saved_in_format_1(name, tmp_path)
    expected, model, metrics = read(home / "expected.json"), shoal.load(home / "run"), read(home / "run/metrics.json")
    inputs = home / "data/labels.csv" if "target" in expected["options"] else sorted(home.glob("data/*/*"))
    if name == "segmentation":  # bf16 may move a few pixels on another processor
        assert np.mean(np.equal([model.predict(one) for one in inputs[:8]], expected["answers"])) > 0.99
    elif name == "table":
        np.testing.assert_allclose(model.predict(inputs), expected["answers"], rtol=1e-9)
    else:
        tolerance = 0.05 if name == "video" else 1e-5  # its backbone runs in bf16 where it can
        np.testing.assert_allclose(model.predict_proba(inputs), expected["probabilities"], atol=tolerance)
        assert name == "video" or list(model.predict(inputs)) == expected["answers"]
    assert f"{metrics['test'][metrics['metric']]:.3g}"[:3] in write_report(home / "run").read_text()
    assert shoal.evaluate(home / "run", home / "data", quiet=True)["test_without_copies"] is not None


def test_it_is_finished_and_goes_on_with_the_split_that_it_began_with(name, tmp_path):
    home = saved_in_format_1(name, tmp_path)
    run, options = home / "run", {**read(home / "expected.json")["options"], "quiet": True}
    before, evidence = read(run / "metrics.json"), read(run / "evidence.json")
    tested = pd.read_csv(run / "test_predictions.csv").iloc[:, 0].tolist()
    assert shoal.fit(home / "data", out=run, **options).metrics == before
    assert read(run / "evidence.json") == evidence
    assert shoal.fit(home / "data", out=run, **{**options, "trials": options["trials"] + 1}).metrics["finishes"] == 2
    assert pd.read_csv(run / "test_predictions.csv").iloc[:, 0].tolist() == tested
    assert not list(run.glob("*.edited*"))
