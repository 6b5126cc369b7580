"""Runs and models that release 0.3.0 saved, in format 1."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shoal
from shoal.report import write_report

SAVED = Path(__file__).parent / "format1_run"
OPTIONS = {"target": "ill", "trials": 2, "epochs": 3, "set": {"width": 4, "copies": 1}, "quiet": True}


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(SAVED / "run", tmp_path / "run")


def test_its_model_keeps_its_answers_and_its_report_can_be_rebuilt(old):
    expected, model = pd.read_csv(SAVED / "predictions.csv"), shoal.load(old)
    assert model.predict(SAVED / "rows.csv").tolist() == expected.prediction.tolist()
    np.testing.assert_allclose(model.predict_proba(SAVED / "rows.csv")[:, 1], expected["p(yes)"], atol=1e-6)
    score = json.loads((old / "metrics.json").read_text())["test"]["balanced_accuracy"]
    assert f"{score:.3f}" in write_report(old).read_text()
    assert shoal.evaluate(old, SAVED / "rows.csv", quiet=True)["test_without_copies"] == pytest.approx(score)


def test_it_is_finished_and_goes_on_with_the_split_that_it_began_with(old):
    before, tested = json.loads((old / "metrics.json").read_text()), pd.read_csv(old / "test_predictions.csv")
    evidence = json.loads((old / "evidence.json").read_text())
    assert shoal.fit(SAVED / "rows.csv", out=old, **OPTIONS).metrics == before
    assert json.loads((old / "evidence.json").read_text()) == evidence
    assert shoal.fit(SAVED / "rows.csv", out=old, **{**OPTIONS, "trials": 4}).metrics["finishes"] == 2
    assert pd.read_csv(old / "test_predictions.csv").row.tolist() == tested.row.tolist()
    assert not list(old.glob("*.edited*"))
