"""Patients, grades, numbers and inputs beside the recordings."""

import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score, log_loss, roc_auc_score

import shoal
from shoal import ShoalError
from shoal.progress import Progress
from shoal.tasks.model import Request
from shoal.tasks.skeleton.demo import walk

RIDGE = {"model": "ridge", "trials": 1, "quiet": True, "set": {"kernels": 100}}
GRADES = ["severe", "moderate", "mild", "normal"]


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """Patients walk slowly, the more so the worse they are. `falls` follows from age and sex alone."""
    folder, rng, rows = tmp_path_factory.mktemp("clinic"), np.random.default_rng(0), []
    for person in range(32):
        pace, age, sex = 0.55 + 0.15 * (person % 4) + rng.uniform(0, 0.05), rng.integers(50, 90), "FM"[person // 4 % 2]
        for take in range(3):
            np.save(folder / f"{person}_{take}.npy", walk("normal", rng, pace=pace).astype(np.float32))
            label, falls = (
                "control" if person % 4 == 3 else "parkinson",
                "yes" if age + 20 * (sex == "F") > 80 else "no",
            )
            grade = GRADES[person % 4] if person or take else ""
            rows.append((f"{person}_{take}.npy", label, f"P{person}", age, sex, falls, grade, round(100 * pace, 1)))
    columns = ["path", "label", "subject", "Age", "sex", "falls", "grade", "speed"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "labels.csv", index=False, sep=";", decimal=",")
    return folder


def predicted(run, data, out, **request):
    shoal.load(run).predict_files([data], out, Progress(), Request(**request))
    return pd.read_csv(out)


def test_each_patient_gets_one_answer(clinic, tmp_path):
    run = shoal.fit(clinic, out=tmp_path / "run", folds=3, **RIDGE)
    rows, level = pd.read_csv(run.path / "test_predictions.csv"), run.metrics["subject_level"]
    people = rows.groupby("subject").agg({"truth": "first", "p(parkinson)": "mean"})
    assert run.metrics["positive"] == "parkinson"  # though controls are the rarer
    assert level["auc"] == pytest.approx(roc_auc_score(people.truth == "parkinson", people["p(parkinson)"]), abs=0.02)
    assert level["accuracy"] == pytest.approx((24 * level["sensitivity"] + 8 * level["specificity"]) / 32)
    assert all(low <= level[name] <= high for name, (low, high) in level["intervals"].items())
    assert run.metrics["test"]["auc"] == pytest.approx(roc_auc_score(rows.truth, rows["p(parkinson)"]), abs=0.02)
    assert run.metrics["test"]["log_loss"] == pytest.approx(log_loss(rows.truth, rows["p(parkinson)"]), abs=1e-3)
    assert run.metrics["confounds"]["the recording's length"]["balanced_accuracy"] < 0.7 < run.score
    assert len(set(run.metrics["notes"])) == len(run.metrics["notes"])
    page = (run.path / "report.html").read_text()
    assert all(part in page for part in ("One answer for each subject", "Confounds", "When in the recording"))
    each, pooled = (
        predicted(run, clinic, tmp_path / "a.csv"),
        predicted(run, clinic, tmp_path / "b.csv", by_subject=True),
    )
    assert (len(pooled), set(pooled.recordings)) == (32, {3})
    np.testing.assert_allclose(pooled["p(control)"], each["p(control)"].to_numpy().reshape(-1, 3).mean(1), atol=1e-5)
    strict = predicted(run, clinic, tmp_path / "c.csv", threshold=0.999)
    assert ((strict.prediction == "parkinson") == (strict["p(parkinson)"] >= 0.999)).all()
    with pytest.raises(ShoalError, match="names the subject of each file"):
        predicted(run, clinic / "0_0.npy", tmp_path / "d.csv", by_subject=True)


def test_the_positive_class_can_be_named(clinic):
    assert shoal.inspect(clinic, positive="Control").task.target.positive == 0
    with pytest.raises(ShoalError, match="Did you mean parkinson"):
        shoal.inspect(clinic, positive="parkinsons")


def test_grades_keep_their_order_and_are_scored_by_kappa(clinic, tmp_path):
    run = shoal.fit(clinic, out=tmp_path / "run", target="grade", problem="ordinal", **RIDGE)
    rows = pd.read_csv(run.path / "test_predictions.csv")
    truth, answers = (rows[column].map(GRADES[::-1].index) for column in ("truth", "prediction"))
    assert shoal.load(run).classes == GRADES[::-1]
    assert run.score == pytest.approx(cohen_kappa_score(truth, answers, weights="quadratic", labels=range(4)))
    assert run.score > 0.8
    assert run.metrics["test"]["mae"] == pytest.approx((truth - answers).abs().mean())
    assert "Left out 1 row(s) with no grade" in " ".join(run.metrics["notes"])
    assert shoal.evaluate(run, clinic, quiet=True)["test_without_copies"] == pytest.approx(run.score)


def test_a_table_takes_grades_too(tmp_path):
    x = np.random.default_rng(0).normal(size=(200, 2))
    y = np.digitize(x[:, 0], [-1, 0, 1]) * 5
    run = shoal.fit(x, y, out=tmp_path / "run", metric="kappa", model="trees", trials=1, quiet=True)
    assert run.score > 0.85
    assert (shoal.load(run).predict(x) == y).mean() > 0.75


@pytest.mark.parametrize("options", [RIDGE, {"model": "bilstm", "trials": 1, "epochs": 30, "quiet": True}])
def test_a_score_is_a_number(clinic, tmp_path, options):
    run = shoal.fit(clinic, out=tmp_path / "run", target="speed", **options)
    assert run.metrics["test"]["mae"] < 6 < run.metrics["trivial"]["rmse"]
    assert shoal.load(run).predict(walk("normal", np.random.default_rng(1), pace=0.9)) == pytest.approx(90, abs=12)
    assert list(predicted(run, clinic, tmp_path / "a.csv", by_subject=True)) == ["subject", "prediction", "recordings"]


def test_many_whole_numbers_may_be_scores_or_codes(clinic):
    with pytest.raises(ShoalError, match="scores or codes"):
        shoal.inspect(clinic, target="age")


@pytest.fixture(scope="module")
def with_inputs(clinic, tmp_path_factory):
    out = tmp_path_factory.mktemp("inputs") / "run"
    return shoal.fit(clinic, out=out, target="falls", input=["age", "sex"], folds=3, **RIDGE)


def test_inputs_are_used_and_their_own_score_shows(with_inputs, clinic, tmp_path):
    assert min(with_inputs.score, with_inputs.metrics["confounds"]["age, sex"]["balanced_accuracy"]) > 0.8
    model, paths = shoal.load(with_inputs), [clinic / "0_0.npy"] * 2
    assert model.predict(paths, inputs={"AGE": [50, 88], "sex": ["m", "F"]}) == ["no", "yes"]
    assert len(predicted(with_inputs, clinic, tmp_path / "a.csv")) == 96
    for inputs, message in ((None, "also needs age, sex"), ({"age": "old", "sex": "F"}, "must be a number")):
        with pytest.raises(ShoalError, match=message):
            model.predict(paths, inputs=inputs)
    with pytest.raises(ShoalError, match="in a manifest with those columns"):
        predicted(with_inputs, paths[0], tmp_path / "b.csv")


def test_a_graph_network_takes_inputs_and_a_number(clinic, tmp_path):
    options = {"model": "sbgc-lstm", "trials": 1, "epochs": 12, "set": {"width": 16}, "quiet": True}
    run = shoal.fit(clinic, out=tmp_path / "run", target="age", problem="regression", input=["falls", "sex"], **options)
    assert run.score < run.metrics["trivial"]["rmse"]


@pytest.mark.slow
def test_the_exported_graph_takes_the_inputs(with_inputs, clinic, tmp_path):
    folder = shutil.copytree(with_inputs.path / "model", tmp_path / "model")
    model, given = shoal.load(folder), {"source": clinic / "5_1.npy", "inputs": {"age": 70, "sex": None}}
    (answers,) = onnxruntime.InferenceSession(shoal.export(folder)).run(None, model.graph_inputs(**given))
    np.testing.assert_allclose(answers[0], model.predict_proba(**given), atol=1e-3)
