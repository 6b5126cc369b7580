import csv
import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scenes import run_shoal

import shoal
from shoal import ShoalError
from shoal.progress import Progress
from shoal.report import write_report
from shoal.search.study import read_trials

QUICK = {"trials": 1, "epochs": 30, "quiet": True}


def mixes(count, seed=0):
    """Strength follows from a skewed number, a category and the season. Some cells are missing."""
    rng = np.random.default_rng(seed)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1000, count), "D")
    frame = pd.DataFrame({"age": np.exp(rng.normal(3, 1, count)), "noise": rng.normal(size=count), "day": days})
    frame["site"] = rng.choice(["north", "south", "east"], count)
    season = np.sin(2 * np.pi * days.day_of_year / 365)
    frame["strength"] = (
        1000 + 5 * np.log(frame.age) + 6 * (frame.site == "south") + 3 * season + rng.normal(0, 0.3, count)
    )
    frame.loc[::9, "noise"] = np.nan
    return frame


NEW = mixes(50, seed=1)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    home = tmp_path_factory.mktemp("mixes")
    mixes(300).to_csv(home / "mixes.csv", index=False)
    return shoal.fit(
        home / "mixes.csv", target="strength", out=home / "run", **{**QUICK, "trials": 8}
    ), home / "mixes.csv"


def test_the_fish_swarm_tries_every_recipe_and_learns_numbers_categories_and_dates(fitted):
    run, _ = fitted
    assert (run.metrics["metric"], json.loads((run.path / "plan.json").read_text())["swarm"]) == ("rmse", "afsa")
    assert run.metrics["test"]["mae"] < 0.4  # the noise alone gives 0.24
    trials = read_trials(run.path / "study.db")
    assert {trial.user_attrs["recipe"] for trial in trials} == {"rbf", "trees", "linear", "quadratic", "wavelet"}
    assert "FAIL" not in {trial.state.name for trial in trials}
    assert np.abs(shoal.load(run).predict(NEW) - NEW.strength).mean() < 0.6


@pytest.mark.parametrize(
    "options",
    [
        {"model": "wavelet"},
        {"model": "wavelet", "set": {"wavelet": "mexican-hat", "depth": 3}},
        {"model": "wavelet", "set": {"wavelet": "logistic", "depth": 1}, "epochs": 100},
        {"model": "wavelet", "set": {"embedding": 0}},
        {"model": "sbgc-lstm"},
        {"model": "trees"},
        {"model": "trees", "max_params": 2000},
        {"model": "linear", "trials": 2},
        {"model": "quadratic"},
        {"model": "rbf", "set": {"solver": "grown", "units": 30}},
        {"model": "rbf", "set": {"centres": 60}},
        {"model": "rbf", "published": True, "trials": 12},
    ],
    ids=str,
)
def test_every_network_learns(tmp_path, options):
    run = shoal.fit(mixes(300), target="strength", out=tmp_path / "run", **{**QUICK, **options})
    assert run.metrics["test"]["r2"] > (0.5 if "published" in options else 0.8)  # with no ridge, it fits the noise too
    assert {member["family"] for member in shoal.load(run).spec["members"]} == {options["model"]}


def test_predict_reproduces_the_test_and_evaluate_knows_the_training_rows(fitted, tmp_path):
    run, data = fitted
    result = run_shoal("predict", run.path, data, "--out", "out.csv", cwd=tmp_path)
    assert (result.returncode, "Note" in result.stdout) == (0, False)
    written, tested = pd.read_csv(tmp_path / "out.csv"), pd.read_csv(run.path / "test_predictions.csv")
    np.testing.assert_allclose(written.prediction[tested.row - 2], tested.prediction, rtol=1e-7)
    assert np.sqrt(((tested.prediction - tested.truth) ** 2).mean()) == pytest.approx(run.score)
    assert shoal.evaluate(run, data, quiet=True)["test_without_copies"] == pytest.approx(run.score, rel=1e-4)
    with pytest.raises(ShoalError, match="one of the inputs"):
        shoal.load(run).predict_files([data], data, Progress())


def test_columns_are_found_by_name_and_a_missing_one_is_refused(fitted):
    model = shoal.load(fitted[0])
    expected = model.predict(NEW)
    shuffled = NEW[NEW.columns[::-1]].assign(extra="x").rename(columns=str.upper)
    for same in (shuffled, NEW.to_dict("records"), NEW.drop(columns="strength").to_numpy()):
        np.testing.assert_allclose(model.predict(same), expected)
    assert model.predict(NEW.iloc[1].to_dict()) == pytest.approx(expected[1:2])
    with pytest.raises(ShoalError, match="lacks the column 'age'"):
        model.predict(NEW.drop(columns="age"))


@pytest.mark.parametrize(
    ("change", "said"),
    [({"site": "west"}, "'site' has values that training lacked"), ({"noise": 1000}, "'noise' runs from")],
)
def test_a_new_category_or_other_units_are_named_and_still_predicted(fitted, change, said):
    with pytest.warns(UserWarning, match=said):
        assert np.isfinite(shoal.load(fitted[0]).predict(NEW.assign(**change))).all()


def test_nothing_is_learned_from_test_rows(tmp_path):
    clean = mixes(100).assign(split=["test"] * 20 + ["train"] * 80)
    spoiled = clean.copy()
    spoiled.loc[:19, ["age", "site", "strength"]] = [np.nan, "secret", 1e9]
    spoiled.loc[:19, "noise"] *= 1000
    runs = [
        shoal.fit(frame, target="strength", out=tmp_path / name, **{**QUICK, "trials": 3, "epochs": 3})
        for name, frame in (("clean", clean), ("spoiled", spoiled))
    ]
    assert (runs[0].path / "model/model.json").read_bytes() == (runs[1].path / "model/model.json").read_bytes()


def test_ten_trials_and_then_more_are_the_same_as_all_at_once(tmp_path):
    options = {"target": "strength", "epochs": 3, "quiet": True}
    shoal.fit(mixes(100), out=tmp_path / "twice", trials=6, **options)
    runs = [shoal.fit(mixes(100), out=tmp_path / name, trials=9, **options) for name in ("twice", "once")]
    assert (runs[0].path / "model/model.json").read_bytes() == (runs[1].path / "model/model.json").read_bytes()


def test_several_targets_are_predicted_at_once(tmp_path):
    frame = mixes(200).assign(slump=lambda rows: np.log(rows.age) / 1000)
    run = shoal.fit(frame, target=["strength", "slump"], out=tmp_path / "run", **QUICK)
    assert min(scores["r2"] for scores in run.metrics["classes"].values()) > 0.95
    assert shoal.load(run).predict(NEW).shape == (50, 2)
    NEW.to_parquet(tmp_path / "new.parquet")
    shoal.load(run).predict_files([tmp_path / "new.parquet"], tmp_path / "out.csv", Progress())
    assert list(pd.read_csv(tmp_path / "out.csv")) == ["prediction(strength)", "prediction(slump)"]


@pytest.mark.parametrize("model", ["rbf", "wavelet"])
def test_classes_are_weighted_for_the_metric(tmp_path, model):
    rng = np.random.default_rng(0)
    rare = rng.random(1000) < 0.08
    frame = pd.DataFrame({"x": rng.normal(1.2 * rare), "z": rng.random(1000), "ill": rare})
    called = {}
    for metric in ("balanced_accuracy", "accuracy"):
        run = shoal.fit(
            frame, target="ill", metric=metric, model=model, out=tmp_path / metric, **{**QUICK, "epochs": 9}
        )
        called[metric] = shoal.load(run).predict(frame)
    assert called["accuracy"].dtype == bool
    assert called["accuracy"].mean() < 0.05 < 0.15 < called["balanced_accuracy"].mean()


def test_inputs_that_only_reveal_the_subject_score_near_chance(tmp_path):
    rng = np.random.default_rng(0)
    people = np.arange(600) // 4
    frame = pd.DataFrame(rng.normal(size=(150, 4))[people] + rng.normal(0, 0.1, (600, 4)))
    frame = frame.assign(participant=people, ill=rng.integers(2, size=150)[people])
    assert shoal.fit(frame, target="ill", out=tmp_path / "honest", **{**QUICK, "trials": 4, "epochs": 5}).score < 0.7
    assert shoal.fit(frame, target="ill", group="none", drop="participant", out=tmp_path / "leaky", **QUICK).score > 0.8


def test_both_ways_to_write_an_accent_are_one_column_category_and_class(tmp_path):
    frame = pd.DataFrame({"région": ["Zürich", "Bern"] * 30, "x": np.sin(range(60)), "y": ["sûr", "non"] * 30})
    apart = frame.replace({"Zürich": "Zu\u0308rich", "sûr": "su\u0302r"})
    run = shoal.fit(pd.concat([frame[:30], apart[30:]]), target="y", out=tmp_path / "run", **QUICK)
    model, apart = shoal.load(run), apart.rename(columns={"région": "re\u0301gion"})
    assert (model.classes, model.shape.fields[0].levels) == (["non", "sûr"], ["bern", "zürich"])
    np.testing.assert_array_equal(model.predict_proba(apart), model.predict_proba(frame))
    assert shoal.evaluate(run, apart, quiet=True)["test"]["accuracy"] == 1


def test_labels_stay_text(tmp_path):
    frame = NEW.assign(strength=np.where(NEW.site == "south", "=1+1", "<script>"))
    frame.to_csv(tmp_path / "data.csv", index=False)
    run = shoal.fit(tmp_path / "data.csv", target="strength", out=tmp_path / "run", **QUICK)
    shoal.load(run).predict_files([tmp_path / "data.csv"], tmp_path / "out.csv", Progress())
    rows = list(csv.DictReader((tmp_path / "out.csv").open()))
    assert {row["prediction"] for row in rows} == {"'=1+1", "<script>"}
    assert list(rows[0]) == ["prediction", "p(<script>)", "p(=1+1)"]
    assert "<script>" not in write_report(run.path).read_text()


def test_a_large_table_builds_no_matrix_of_all_its_rows(tmp_path, monkeypatch):
    from shoal.nets import rbf

    shapes, distances = [], rbf.squared_distances
    monkeypatch.setattr(
        rbf, "squared_distances", lambda x, units: (shapes.append((len(x), len(units))), distances(x, units))[1]
    )
    run = shoal.fit(mixes(12_000), target="strength", set={"centres": 512}, out=tmp_path / "run", **QUICK)
    assert run.score < 0.4
    assert max(shapes, key=np.prod) == (4096, 512)  # a chunk of rows by the centres


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "target", "said", "least"),
    [
        ("penguins/penguins.csv", "species", "sex (11)", {"balanced_accuracy": 0.95}),
        ("wine_quality_red/winequality-red.csv", "quality", "Regression of quality", {"r2": 0.25}),
        ("bank_marketing/bank.csv", "y", "Classification of y", {"balanced_accuracy": 0.78}),
    ],
)
def test_real_tables_are_understood_and_learned(real_data, tmp_path, capsys, path, target, said, least):
    run = shoal.fit(real_data / path, target=target, out=tmp_path / "run", trials=2, epochs=10)
    assert said in capsys.readouterr().out
    assert all(run.metrics["test"][name] > score for name, score in least.items())


def patients(count=400):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(count, 3)).round(3), columns=list("abc"))
    return frame.assign(ill=np.where(frame.a + 0.7 * rng.normal(size=count) > 1.5, "yes", "no"))


@pytest.mark.parametrize("model", ["rbf", "wavelet", "trees", "linear"])
@pytest.mark.parametrize("metric", ["balanced_accuracy", "accuracy"])
def test_probabilities_are_true_shares_under_every_metric(tmp_path, model, metric):
    frame = patients(1500)
    fitted = shoal.load(shoal.fit(frame, target="ill", model=model, metric=metric, out=tmp_path, **QUICK))
    share, called = (frame.ill == "yes").mean(), (fitted.predict(frame) == "yes").mean()
    assert share == pytest.approx(0.11, abs=0.02)
    assert fitted.predict_proba(frame)[:, 1].mean() == pytest.approx(share, abs=0.02)
    assert called > 1.5 * share if metric == "balanced_accuracy" else called < share


def test_peoples_rows_stay_out_of_the_model_and_other_rows_are_declared(tmp_path):
    def holds_rows(run):
        return any(name.endswith("centres") for name in shoal.load(run).network.state_dict())

    frame, options = patients(), {**QUICK, "target": "ill", "trials": 4, "epochs": 2}
    private = shoal.fit(frame.assign(patient=range(400)), out=tmp_path / "private", **options)
    assert not holds_rows(private)
    assert {trial.user_attrs["settings"]["family"] for trial in read_trials(private.path / "study.db")} == {
        "trees",
        "linear",
        "quadratic",
        "wavelet",
    }
    asked = shoal.fit(frame.assign(patient=range(400)), model="rbf", out=tmp_path / "asked", **options)
    assert holds_rows(asked)
    assert "The model holds 320 training rows" in write_report(asked.path).read_text()


def test_a_fold_learns_its_categories_and_ranges_from_its_own_training_rows(tmp_path):
    frame = patients(60).assign(site=["north", "south"] * 29 + ["north", "lonely"])
    frame.loc[59, "b"] = 1000
    run = shoal.fit(frame, target="ill", folds=3, out=tmp_path, **{**QUICK, "epochs": 1})
    for number, fold in enumerate(json.loads((tmp_path / "plan.json").read_text())["folds"], start=1):
        _, b, _, site = shoal.load(run.path / "folds" / str(number)).shape.fields
        assert (b.high == 1000) == ("lonely" in site.levels) == ("59" not in fold["test"])


def test_a_solve_that_the_budget_cannot_hold_is_not_begun(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 60, (2400, 50))).map("k{}".format).assign(y=rng.normal(size=2400))
    with pytest.raises(ShoalError, match=r"Solving one rbf model takes about"):
        shoal.fit(frame, target="y", set={"centres": 2000, "solver": "exact"}, time=4, out=tmp_path / "a", quiet=True)
    run = shoal.fit(frame, target="y", model="rbf", time=4, trials=1, out=tmp_path / "run", quiet=True)
    assert run.metrics["winners"][0]["parameters"] <= 256 * 50 * 61


def test_a_designed_experiment_gives_its_response_surface(tmp_path):
    def truth(u):
        return 50 + 4 * u[:, 0] - 3 * u[:, 1] ** 2 + 2 * u[:, 0] * u[:, 2] - u[:, 2] ** 2

    rng = np.random.default_rng(0)
    runs = np.array(
        [*itertools.product([-1, 1], repeat=3), *(1.68 * np.eye(3)), *(-1.68 * np.eye(3)), *np.zeros((3, 3))] * 2
    )
    frame = pd.DataFrame(runs).assign(y=truth(runs) + rng.normal(0, 0.4, len(runs)))
    run = shoal.fit(frame, target="y", out=tmp_path, **{**QUICK, "trials": 20, "epochs": 5})
    inside = rng.uniform(-1, 1, (500, 3))
    assert run.metrics["winners"][0]["recipe"] == "quadratic"
    assert np.sqrt(np.mean((shoal.load(run).predict(inside) - truth(inside)) ** 2)) < 0.3


def test_a_rows_record_does_not_grow_with_the_classes(tmp_path):
    frame = pd.DataFrame({"x": np.sin(range(3000)), "y": [f"c{row % 300}" for row in range(3000)]})
    shoal.fit(frame, target="y", model="wavelet", out=tmp_path, **{**QUICK, "epochs": 1})
    assert np.load(tmp_path / "test_tallies.npy")[0].nbytes < 64
