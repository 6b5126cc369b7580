import csv
import json
import shutil

import numpy as np
import optuna
import pytest
from scenes import QUICK, save, scene, write_manifest, write_set

import shoal
from shoal import ShoalError
from shoal.report import write_report
from shoal.run.folder import RunFolder
from shoal.search.study import read_trials


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def plan_of(run):
    return json.loads((run.path / "plan.json").read_text())


def test_the_run_folder_is_as_documented(trained):
    run, data = trained
    for name in ("model/model.safetensors", "metrics.json", "test_predictions.csv", "report.html"):
        assert (run.path / name).stat().st_size > 0
    assert not (run.path / "cache").exists()
    assert str(data.parent) not in (run.path / "model/model.json").read_text()
    assert set(run.metrics["validation"]) == {run.metrics["metric"]} == {"mean_iou"}
    assert len(optuna.load_study(study_name=None, storage=f"sqlite:///{run.path}/study.db").trials) == 2


def test_a_moved_run_predicts_the_same_without_its_data(data, tmp_path):
    run = shoal.fit(data, out=tmp_path / "odd ?#% name", **QUICK)
    before = shoal.load(run).predict(scene(50)[0])
    shutil.rmtree(data)
    np.testing.assert_array_equal(shoal.load(run.path.rename(tmp_path / "moved")).predict(scene(50)[0]), before)


def test_no_choice_reads_the_test_set_and_the_seed_does_not_move_it(data, tmp_path):
    options = {**QUICK, "trials": 3}
    first = shoal.fit(data, out=tmp_path / "first", **options)
    test = plan_of(first)["split"]["test"]
    assert plan_of(shoal.fit(data, out=tmp_path / "seeded", **QUICK, seed=5))["split"]["test"] == test
    write_manifest(data, "split", lambda number: "test" if number < 2 else "train")
    clean = shoal.fit(data, out=tmp_path / "clean", **options)
    save(255 - scene(0)[0], data / "images/00.png")
    save(~scene(1)[1], data / "masks/01.png")
    spoiled = shoal.fit(data, out=tmp_path / "spoiled", **options)
    assert spoiled.score != clean.score
    assert list(contents(spoiled.path / "model").values()) == list(contents(clean.path / "model").values())


def test_a_finished_run_is_not_tested_again_until_its_budget_grows(data, tmp_path):
    runs = [shoal.fit(data, out=tmp_path / "run", **{**QUICK, "trials": count}) for count in (2, 2, 1, 3)]
    assert [(run.metrics["trials"], run.metrics["finishes"]) for run in runs] == [(2, 1), (2, 1), (2, 1), (3, 2)]


def test_other_data_or_options_are_refused_and_nothing_is_overwritten(data, tmp_path):
    run = shoal.fit(data, out=tmp_path / "run", **QUICK)
    before = contents(run.path)
    with pytest.raises(ShoalError, match=r"--seed \(it was 0\)"):
        shoal.fit(data, out=run, **QUICK, seed=1)
    with pytest.raises(ShoalError, match="other data"):
        shoal.fit(write_set(tmp_path / "other", count=11), out=run, **QUICK)
    with RunFolder(run.path).claimed(), pytest.raises(ShoalError, match="Another fit"):
        shoal.fit(data, out=run, **QUICK)
    assert contents(run.path) == before


def test_a_folder_of_other_files_is_refused(data):
    before = contents(data)
    with pytest.raises(ShoalError, match="holds other files"):
        shoal.fit(data, out=data, **QUICK)
    assert contents(data) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"set": {"batchsize": 4}}, "Did you mean batch_size"),
        ({"set": {"batch_size": "big"}}, "whole numbers from 2"),
        ({"metric": "rmse"}, "Choose from: mean_iou"),
        ({"swarm": "ants"}, "tpe, random"),
        ({"max_params": 10}, "smallest network"),
        ({"time": "soon"}, "not a length of time"),
        ({"trails": 3}, "Did you mean trials"),
        ({"folds": "subject"}, "needs a subject column"),
    ],
)
def test_a_bad_option_is_refused_and_leaves_no_folder(data, tmp_path, options, message):
    with pytest.raises(ShoalError, match=message):
        shoal.fit(data, out=tmp_path / "runs/new", **{**QUICK, **options})
    assert not (tmp_path / "runs").exists()


def test_a_setting_can_be_given_a_range(data, tmp_path):
    run = shoal.fit(data, out=tmp_path / "run", **{**QUICK, "trials": 4, "set": {**QUICK["set"], "jitter": (0.4, 0.5)}})
    assert all(0.4 <= trial.params["jitter"] <= 0.5 for trial in read_trials(run.path / "study.db"))


def test_a_budget_gone_before_training_gets_its_reason_and_can_be_raised(data, tmp_path):
    with pytest.raises(ShoalError, match="longer --time"):
        shoal.fit(data, out=tmp_path / "run", time=0.01, set=QUICK["set"])
    assert shoal.fit(data, out=tmp_path / "run", **QUICK).metrics["trials"] == 1


def test_an_epoch_longer_than_the_budget_is_cut_short(data, tmp_path, monkeypatch):
    monkeypatch.setattr("shoal.tasks.segmentation.trainer.UNetTrainer.steps_per_epoch", lambda *_: 10**9)
    run = shoal.fit(data, out=tmp_path / "run", time=4, set=QUICK["set"], quiet=True)
    assert read_trials(run.path / "study.db")[0].user_attrs["trial"]["saved"]["epochs"] < 1e-3
    assert shoal.load(run).predict(scene(0)[0]).shape == (32, 32)


def test_folds_test_every_sample_once_and_then_fit_on_all(data, tmp_path):
    write_manifest(data, "patient", lambda number: "abcd"[number % 4])
    run = shoal.fit(data, out=tmp_path / "run", folds="subject", **QUICK)
    rows = list(csv.DictReader((run.path / "test_predictions.csv").open()))
    assert [row["path"] for row in rows] == [f"images/{number:02}.png" for number in range(10)]
    assert (run.metrics["folds"], run.metrics["trials"], list(run.metrics["subjects"])) == (4, 5, list("abcd"))
    assert len(plan_of(run)["inputs"]) == 10


def test_a_leaking_split_is_also_scored_without_its_copies(data, tmp_path):
    shutil.copy(data / "images/09.png", data / "images/00.png")
    write_manifest(data, "split", lambda number: "test" if number < 2 else "train")
    run = shoal.fit(data, out=tmp_path / "run", **QUICK)
    _, original = csv.DictReader((run.path / "test_predictions.csv").open())
    assert run.metrics["test_without_copies"] == pytest.approx(float(original["mean_iou"]))


def test_users_text_stays_text(data, tmp_path, capsys):
    names = ["<script>x</script>", "=1+1", "\x1b[2J[bold]", "d"]
    write_manifest(data, "subject,split", lambda n: f"{names[n]},test" if n < 4 else f"p{n},train")
    run = shoal.fit(data, out=tmp_path / "run", **{**QUICK, "quiet": False})
    assert "&lt;script&gt;" in write_report(run.path).read_text()
    assert "<script>" not in write_report(run.path).read_text()
    assert ",'=1+1," in (run.path / "test_predictions.csv").read_text()
    assert "?[2J[bold]" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.safetensors", lambda content: content[:-9], "damaged"),
        ("model.json", lambda content: content[:50], "damaged"),
        ("model.json", lambda content: content.replace(b"255", b"254"), "has been changed"),
        ("model.json", lambda content: content.replace(b'"members"', b'"m"'), "damaged"),
        ("model.json", lambda content: content.replace(b'"shoal_format": 2', b'"shoal_format": 99'), "Upgrade"),
    ],
)
def test_a_damaged_or_newer_model_gets_a_clear_error(trained, tmp_path, name, damage, message):
    model = shutil.copytree(trained[0].path / "model", tmp_path / "model")
    (model / name).write_bytes(damage((model / name).read_bytes()))
    with pytest.raises(ShoalError, match=message):
        shoal.load(model)


def test_a_damaged_study_gets_a_clear_error(trained, tmp_path):
    run = shutil.copytree(trained[0].path, tmp_path / "run")
    (run / "study.db").write_bytes(b"junk" * 999)
    with pytest.raises(ShoalError, match=r"study\.db is damaged"):
        write_report(run)
