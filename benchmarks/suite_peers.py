"""CatBoost's defaults and FLAML on the suite's tables, and the error of any table's predictions."""

import time

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error
from suite_sets import SETS, split_table


def table_error(name, truth, predictions, classes=None):
    """RMSE, or log loss. A test row of a class that training lacks can't be scored, by any tool."""
    if not SETS[name].classifies:
        return float(root_mean_squared_error(truth, predictions))
    places = pd.Index([str(one).lower() for one in classes]).get_indexer(truth.iloc[:, 0].astype(str).str.lower())
    return float(log_loss(places[places >= 0], predictions[places >= 0], labels=range(len(classes))))


def catboost(x, y, classifies, seconds):
    from catboost import CatBoostClassifier, CatBoostRegressor

    options = {"verbose": 0, "allow_writing_files": False, "cat_features": list(x.select_dtypes("category"))}
    if y.shape[1] > 1:
        return CatBoostRegressor(loss_function="MultiRMSE", **options).fit(x, y)
    return (CatBoostClassifier if classifies else CatBoostRegressor)(**options).fit(x, y.iloc[:, 0])


def flaml(x, y, classifies, seconds):
    from flaml import AutoML

    model = AutoML(time_budget=seconds, verbose=0, seed=0)
    task, metric = ("classification", "log_loss") if classifies else ("regression", "rmse")
    model.fit(x, y.iloc[:, 0], task=task, metric=metric)
    return model


PEERS = {"catboost": catboost, "flaml": flaml}


def peer_result(peer, name, seconds):
    """Text is given as categories, and a date as its seconds, its hour and its weekday. Imports are not timed."""
    chosen, rows = SETS[name], split_table(name)
    is_test = rows.pop("split") == "test"
    x, y = rows.drop(columns=[*chosen.targets, *chosen.options[1:]]), rows[list(chosen.targets)]
    for column in x.select_dtypes(exclude="number"):
        if x[column].astype(str).str.match(r"\d{4}-\d\d-\d\d").all():
            dates = pd.to_datetime(x.pop(column))
            x = x.assign(seconds=dates.astype(np.int64), hour=dates.dt.hour, weekday=dates.dt.weekday)
        else:
            x[column] = x[column].astype(object).fillna("missing").astype(str).astype("category")
    __import__(peer)
    started = time.monotonic()
    model = PEERS[peer](x[~is_test], y[~is_test], chosen.classifies, seconds)
    answers = (model.predict_proba if chosen.classifies else model.predict)(x[is_test])
    error = table_error(name, y[is_test], answers, model.classes_ if chosen.classifies else None)
    return {"error": error, "seconds": round(time.monotonic() - started, 1)}
