"""Whole runs that release 0.3.0 saved, in format 1."""

import json

import numpy as np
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


@pytest.mark.parametrize("is_finished", [True, False])
def test_fit_gives_its_result_or_says_that_it_cannot_go_on_and_touches_nothing(name, tmp_path, is_finished):
    def contents():
        return {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}

    home = saved_in_format_1(name, tmp_path)
    run, options = home / "run", {**read(home / "expected.json")["options"], "quiet": True}
    if not is_finished:
        (run / "metrics.json").unlink()
    before = contents()
    if is_finished:
        assert shoal.fit(home / "data", out=run, **options).metrics == read(run / "metrics.json")
    with pytest.raises(shoal.ShoalError, match=r"Shoal 0\.3\.0, whose search can't be trained further"):
        shoal.fit(home / "data", out=run, **{**options, "trials": options["trials"] + is_finished})
    assert contents() == before


def test_its_score_is_not_given_for_other_data(name, tmp_path):
    home = saved_in_format_1(name, tmp_path)
    options = {**read(home / "expected.json")["options"], "quiet": True}
    plan = read(home / "run/plan.json")
    (home / "run/plan.json").write_text(json.dumps({**plan, "fingerprint": "of other data"}))
    with pytest.raises(shoal.ShoalError, match="other data"):
        shoal.fit(home / "data", out=home / "run", **options)
