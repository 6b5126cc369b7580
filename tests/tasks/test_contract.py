"""What every kind of data does, on its own demo. A kind that is added to KINDS is tested here."""

import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import shoal
import shoal.api
from shoal import ShoalError
from shoal.progress import Progress
from shoal.report import write_report
from shoal.tasks import KINDS, kind_named
from shoal.tasks.trainer import Trainer

SMALL = {"video": {"backbone": "scratch", "pixels": 32}, "skeleton": {"width": 8}, "table": {"family": "wavelet"}}


class Case(NamedTuple):
    kind: str
    data: Path
    options: dict
    run: shoal.api.Run

    @property
    def source(self):
        """One input of `predict`."""
        name = pd.read_csv(self.run.path / "test_predictions.csv").iloc[0, 0]
        return self.data / (name if isinstance(name, str) else "labels.csv")


@pytest.fixture(scope="module", params=KINDS)
def case(request, tmp_path_factory):
    kind, home = kind_named(request.param), tmp_path_factory.mktemp(request.param)
    kind.write_demo(home / "data")
    options = {**kind.demo_options, "time": None, "trials": 1, "epochs": 2, "quiet": True}
    options["set"] = SMALL.get(request.param, options.get("set"))
    return Case(request.param, home / "data", options, shoal.fit(home / "data", out=home / "run", **options))


def test_it_is_recognised_and_split_with_no_subject_or_copy_on_both_sides(case):
    found = shoal.inspect(case.data, **case.options)
    (split,), units = found.splits, found.task.samples.units
    assert (found.kind, len(split.test)) == (case.kind, case.run.metrics["samples"])
    assert not set(units[split.test]) & set(units[split.seen])


def test_the_fit_scores_each_test_sample_and_holds_its_score_in_its_interval(case):
    low, high = case.run.metrics["interval"]
    assert low <= case.run.score <= high
    assert len(pd.read_csv(case.run.path / "test_predictions.csv")) == case.run.metrics["samples"] > 0


def test_an_interrupted_fit_resumes_to_the_same_model(case, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "model_spec", interrupt)
        shoal.fit(case.data, out=tmp_path / "run", **case.options)
    resumed = shoal.fit(case.data, out=tmp_path / "run", **case.options)
    assert shoal.load(resumed).spec["sha256"] == shoal.load(case.run).spec["sha256"]


def test_its_model_folder_predicts_on_its_own(case, tmp_path):
    model = shoal.load(shutil.copytree(case.run.path / "model", tmp_path / "model"))
    np.testing.assert_array_equal(model.predict(case.source), shoal.load(case.run).predict(case.source))
    out = tmp_path / kind_named(case.kind).predictions
    assert str(out) in model.predict_files([case.source], out, Progress())
    assert any(out.iterdir()) if out.is_dir() else set(pd.read_csv(out).prediction) <= set(model.classes)


def test_evaluating_on_all_its_data_gives_the_test_score_for_what_was_not_seen(case):
    metrics = shoal.evaluate(case.run, case.data, quiet=True)
    assert metrics["test_without_copies"] == pytest.approx(case.run.score, abs=0.005)
    assert "used in training" in metrics["warnings"][0]


def test_its_report_shows_the_score_and_the_figures(case, tmp_path):
    page = write_report(shutil.copytree(case.run.path, tmp_path / "run")).read_text()
    assert f"{case.run.score:.3f}" in page and "Confusion matrix" in page


@pytest.mark.slow
def test_its_graph_answers_as_its_networks_do(case, tmp_path):
    import torch

    model = shoal.load(folder := shutil.copytree(case.run.path / "model", tmp_path / "model"), "cpu")
    inputs = model.graph_inputs(case.source)
    (answers,) = onnxruntime.InferenceSession(shoal.export(folder)).run(None, inputs)
    expected = model.graph().network.eval()(*map(torch.from_numpy, inputs.values()))
    np.testing.assert_allclose(answers, expected.detach().numpy(), atol=1e-4)
    np.testing.assert_allclose(answers.sum(axis=1), 1, atol=1e-4)


def test_bad_input_gets_a_message_and_nothing_is_written(case, tmp_path):
    with pytest.raises(ShoalError):
        shoal.evaluate(case.run, tmp_path)
    (broken := tmp_path / f"broken{case.source.suffix}").write_bytes(b"\x00\x01 not what its name says")
    with pytest.raises(ShoalError, match="broken"):
        shoal.load(case.run).predict_files([broken], tmp_path / "out.csv", Progress())
    assert list(tmp_path.iterdir()) == [broken]
