"""Tables beside FLAML, a grid-searched SVM and scikit-learn's MLP.

    python benchmarks/tables.py scores [fifth|own] [TOOLS] [SEED] | large | reading

"fifth" tests on the rows whose index is 4 modulo 5, which lets repeated rows cross. "own" is Shoal's split, which does
not. Shoal's 30 s cover the whole command; FLAML gets them for its search alone.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, fitted, measured, record
from sklearn.metrics import balanced_accuracy_score, root_mean_squared_error

SECONDS = 30
TABLES = {
    "concrete": ("concrete/concrete.csv", ",", "strength"),
    "wine": ("wine_quality_red/winequality-red.csv", ";", "quality"),
    "bank": ("bank_marketing/bank.csv", ";", "y"),
}


def shoal_fit(path, target, budget, *options):
    run = fitted(path, "--target", target, "--time", budget, *options)
    winners = [winner["settings"]["family"] for winner in run["winners"]]
    return {name: run[name] for name in ("score", "seconds", "gigabytes", "trials")} | {"winners": winners}


def flaml(x, y, classifies):
    """It is given the metric through class weights and the log loss, or it would aim at plain accuracy."""
    from flaml import AutoML
    from sklearn.utils import compute_sample_weight

    model = AutoML(time_budget=SECONDS, verbose=0, seed=0)
    if classifies:
        model.fit(x, y, task="classification", sample_weight=compute_sample_weight("balanced", y))
    else:
        model.fit(x, y, task="regression", metric="rmse")
    return model


def svm(x, y, classifies):
    from sklearn.model_selection import GridSearchCV, KFold
    from sklearn.svm import SVC, SVR

    grid = {"C": [0.1, 1, 10, 100, 1000][: 4 if classifies else 5], "gamma": [0.003, 0.01, 0.03, 0.1, 0.3, 1]}
    model, scoring = (SVC(class_weight="balanced"), "balanced_accuracy") if classifies else (SVR(), "r2")
    return GridSearchCV(model, grid, scoring=scoring, cv=KFold(5, shuffle=True, random_state=0), n_jobs=-1).fit(x, y)


def mlp(x, y, classifies):
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    return (MLPClassifier if classifies else MLPRegressor)(
        hidden_layer_sizes=(128, 128), max_iter=500, random_state=0
    ).fit(x, y)


def peer(tool, table, target, test):
    classifies = not pd.api.types.is_numeric_dtype(table[target])
    x, y = pd.get_dummies(table.drop(columns=target)).to_numpy(dtype=float), table[target].to_numpy()
    x = (x - x[~test].mean(axis=0)) / x[~test].std(axis=0)
    started = time.monotonic()
    predicted = tool(x[~test], y[~test], classifies).predict(x[test])
    score = (balanced_accuracy_score if classifies else root_mean_squared_error)(y[test], predicted)
    return {"score": score, "seconds": round(time.monotonic() - started, 1)}


def scores(splits="fifth,own", tools="shoal,flaml,svm,mlp", seed="0"):
    import shoal

    for split in splits.split(","):
        for name, (file, separator, target) in TABLES.items():
            table = pd.read_csv(DATA / file, sep=separator)
            rows = np.arange(len(table))
            own = shoal.inspect(table, target=target, quiet=True).splits[0].test
            test = rows % 5 == 4 if split == "fifth" else np.isin(rows, own)
            for tool in tools.split(","):
                if tool == "shoal":
                    with tempfile.TemporaryDirectory() as folder:
                        table.assign(split=np.where(test, "test", "train")).to_csv(Path(folder, "a.csv"), index=False)
                        result = shoal_fit(Path(folder, "a.csv"), target, SECONDS, "--seed", seed) | {"seed": int(seed)}
                else:
                    result = peer({"flaml": flaml, "svm": svm, "mlp": mlp}[tool], table, target, test)
                record("tables", data=name, split=split, tool=tool, **result)


def large():
    """Friedman's first function with 25 idle columns and noise of 1, which is the least RMSE there can be."""
    import pyarrow as pa
    import pyarrow.csv
    from sklearn.datasets import make_friedman1

    with tempfile.TemporaryDirectory() as folder:
        x, y = make_friedman1(1_000_000, 30, noise=1.0, random_state=0)
        pyarrow.csv.write_csv(pa.table({**{f"x{n}": one for n, one in enumerate(x.T)}, "y": y}), Path(folder, "a.csv"))
        megabytes = round(Path(folder, "a.csv").stat().st_size / 1e6)
        record("tables_large", megabytes=megabytes, **shoal_fit(Path(folder, "a.csv"), "y", "2m"))


def reading():
    """`shoal inspect` on a million rows, beside pandas' `read_csv`: each a whole command, with its imports."""
    rng, count = np.random.default_rng(0), 1_000_000
    numbers = pd.DataFrame(rng.normal(50, 10, (count, 31)).round(4)).add_prefix("x").rename(columns={"x30": "y"})
    mixed = numbers.iloc[:, 16:].assign(
        **{f"c{n}": rng.choice(["north", "south", "far east"], count) for n in range(4)},
        day=(pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1500, size=count), "D")),
        gaps=numbers.x0.where(numbers.x1 > 40),
    )
    forms = {"numbers": (numbers, {}), "mixed": (mixed, {}), "decimal commas": (mixed, {"sep": ";", "decimal": ","})}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.csv")
        for name, (frame, form) in forms.items():
            frame.to_csv(path, index=False, **form)
            ours = measured("-m", "shoal", "inspect", path, "--target", "y")[1:]
            theirs = measured("-c", f"import pandas; pandas.read_csv({str(path)!r}, **{form})")[1:]
            record("tables_reading", data=name, megabytes=round(path.stat().st_size / 1e6), shoal=ours, pandas=theirs)


if __name__ == "__main__":
    {part.__name__: part for part in (scores, large, reading)}[sys.argv[1]](*sys.argv[2:])
