import pickle

import numpy as np
import pytest
from joblib import parallel_config
from scipy.stats import loguniform, randint
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, RandomizedSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from shoal import Real
from shoal.sklearn import SwarmSearchCV

X, Y = load_iris(return_X_y=True)


@pytest.mark.parametrize("swarm", ["pso", "eoa", "afsa"])
def test_stands_in_for_randomized_search_on_a_pipeline(swarm):
    pipeline = Pipeline([("scale", StandardScaler()), ("model", SVC())])
    space = {
        "scale": [StandardScaler(), "passthrough"],
        "model__C": loguniform(1e-3, 1e3),
        "model__degree": randint(1, 4),
    }
    arguments = {"n_iter": 12, "random_state": 0, "scoring": ["accuracy", "f1_macro"], "refit": "f1_macro", "cv": 3}
    ours = SwarmSearchCV(pipeline, space, swarm=swarm, **arguments).fit(X, Y)
    theirs = RandomizedSearchCV(pipeline, space, **arguments).fit(X, Y)
    assert {key: len(v) for key, v in ours.cv_results_.items()} == {
        key: len(v) for key, v in theirs.cv_results_.items()
    }
    assert ours.best_score_ == ours.cv_results_["mean_test_f1_macro"].max() > 0.95
    assert (pickle.loads(pickle.dumps(ours)).predict(X) == Y).mean() > 0.95
    assert clone(ours).cv == 3


def test_jobs_do_not_change_the_result():
    def tried(n_jobs):
        search = SwarmSearchCV(SVC(), {"C": Real(1e-3, 1e3, log=True)}, cv=2, n_jobs=n_jobs, random_state=1)
        with parallel_config("threading"):
            return search.fit(X, Y).cv_results_["params"]

    assert tried(8) == tried(None)  # enough jobs for four candidates at once


def test_labels_that_only_follow_the_subject_score_near_chance():
    rng = np.random.default_rng(0)
    subjects = np.tile(np.arange(60), 5)
    inputs = rng.standard_normal((60, 5))[subjects] + 0.01 * rng.standard_normal((300, 5))
    labels = rng.integers(2, size=60)[subjects]
    search = SwarmSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 2, 3]}, random_state=0)
    assert search.fit(inputs, labels).best_score_ > 0.95
    assert search.fit(inputs, labels, groups=subjects).best_score_ < 0.68


def test_a_small_grid_is_tried_once_each_on_the_same_splits():
    space = [{"C": [1.0], "cache_size": [100, 200, 300]}, {"kernel": ["rbf"], "verbose": [False], "C": [1]}]
    results = SwarmSearchCV(SVC(), space, n_iter=20, cv=KFold(shuffle=True)).fit(X, Y).cv_results_
    assert len({str(params) for params in results["params"]}) == len(results["params"]) == 4
    assert len(set(results["split0_test_score"])) == 1


def test_candidates_that_cannot_be_fitted_do_not_end_the_search():
    search = SwarmSearchCV(SVC(), {"C": [-4, -3, -2, -1, 1, 2]}, n_iter=6, random_state=0)
    with pytest.warns(FitFailedWarning):
        assert search.fit(X, Y).best_params_["C"] > 0
    with pytest.raises(ValueError, match="fits failed"):
        search.set_params(param_distributions={"C": [-4, -3, -2, -1]}).fit(X, Y)


def test_nests_in_cross_validation():
    search = SwarmSearchCV(LogisticRegression(max_iter=500), {"C": loguniform(0.1, 10)}, n_iter=4, cv=2, random_state=0)
    assert cross_val_score(search, X, Y, cv=2).min() > 0.9
