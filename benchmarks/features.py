"""Every feature through each interface, on a small input and on one ten times as large, beside a baseline.

    python benchmarks/features.py [quick | kinds [KINDS] | library]

A fit is one trial of one epoch, and one more for the final model. Python's times are with everything imported.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import generated
import numpy as np
import optuna
import plain
from harness import record, seconds
from scipy.optimize import differential_evolution
from scipy.stats import loguniform
from sklearn.datasets import make_friedman1
from sklearn.model_selection import RandomizedSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.svm import SVC, SVR

import shoal
from shoal.progress import Progress
from shoal.report import write_report
from shoal.swarm.base import swarm_names

BRIEF = {"trials": 1, "epochs": 1}


def command(*words, **options):
    for name, value in options.items():
        values = [f"{key}={pin}" for key, pin in value.items()] if isinstance(value, dict) else [value]
        words += tuple(f"--{name}={one}" for one in values)
    subprocess.run([sys.executable, "-m", "shoal", *map(str, words)], check=True, capture_output=True)


INTERFACES = {
    "python": {
        "inspect": partial(shoal.inspect, quiet=True),
        "fit": partial(shoal.fit, quiet=True),
        "predict": lambda run, data, out: shoal.load(run).predict_files([data], out, Progress()),
        "evaluate": partial(shoal.evaluate, quiet=True),
        "report": write_report,
        "export": shoal.export,
    },
    "command": {name: partial(command, name) for name in ("inspect", "fit", "predict", "evaluate", "report", "export")},
}


def timed_features(calls, data, home, options, export):
    def forgetting(name, *given, **named):
        os.environ["SHOAL_CACHE"] = tempfile.mkdtemp(dir=home)
        return seconds(partial(calls[name], *given, **named))

    run, times = home / "run", {}
    times["inspect"] = forgetting("inspect", data, **{name: options[name] for name in options.keys() & {"target"}})
    times["cold fit"] = forgetting("fit", data, out=run, **options, **BRIEF)
    with suppress(shoal.ShoalError):  # it runs out of time after reading, and leaves its cache
        shoal.fit(data, out=home / "cached", time=0.001, quiet=True, **options)
    times["cached fit"] = seconds(partial(calls["fit"], data, out=home / "cached", **options, **BRIEF))
    times["predict"] = forgetting("predict", run, data, out=home / "predictions")
    times["evaluate"] = forgetting("evaluate", run, data)
    times["report"] = forgetting("report", run)
    return times | ({"export": forgetting("export", run)} if export else {})


def timed_baselines(kind, data, sources, home, options):
    """A plain fit reads, takes two epochs of steps and predicts two fifths. For video, it predicts all, to extract."""
    trainer, settings, train = plain.prepared(data, home, **options)
    step, model = plain.stepper(trainer.training_spec(settings, train, 0, True), "cpu"), shoal.load(home / "run")
    training = seconds(lambda: [step(number) for number in range(2 * trainer.steps_per_epoch(settings, train))])
    os.environ["SHOAL_CACHE"] = tempfile.mkdtemp(dir=home)
    reading, predicting = seconds(partial(plain.read, data)), seconds(partial(plain.predict, model, sources))
    fitting = training + (predicting if kind == "video" else reading + 0.4 * predicting)
    return {"inspect": reading, "cold fit": round(fitting, 2), "predict": predicting}


def kinds(names="segmentation,skeleton,video,table", scales=(1, 10)):
    for kind in names.split(","):
        options = generated.OPTIONS[kind]
        with tempfile.TemporaryDirectory() as folder:
            generated.write(kind, generated.SMALL[kind] // 2, Path(folder, "first"))
            timed_features(INTERFACES["python"], Path(folder, "first"), Path(folder), options, False)  # to import
            for scale in scales:
                data, times = Path(folder, f"data{scale}"), {}
                sources = generated.write(kind, scale * generated.SMALL[kind], data)
                for interface, calls in INTERFACES.items():
                    home = Path(tempfile.mkdtemp(dir=folder))
                    export = scale == 1 and (interface == "command" or len(scales) > 1)
                    times[interface] = timed_features(calls, data, home, options, export)
                times["plain"] = timed_baselines(kind, data, sources, home, options)
                record("features", kind=kind, samples=scale * generated.SMALL[kind], seconds=times)


def estimators(rows):
    """Seconds to fit and to predict, and R2 or accuracy on as many new rows."""
    x, y = make_friedman1(2 * rows, 10, noise=1.0, random_state=rows)
    y, ours = (y - y.mean()) / y.std(), shoal.sklearn
    space = {"C": loguniform(1e-2, 1e2), "gamma": loguniform(1e-3, 10)}
    tools = {
        "RBFRegressor": (ours.RBFRegressor(), SVR(), y),
        "RBFClassifier": (ours.RBFClassifier(), SVC(), y > 0),
        "WaveletRegressor": (ours.WaveletRegressor(), MLPRegressor(random_state=0), y),
        "WaveletClassifier": (ours.WaveletClassifier(), MLPClassifier(random_state=0), y > 0),
        "SwarmSearchCV": (
            *(
                search(SVC(), space, n_iter=15, cv=3, random_state=0)
                for search in (ours.SwarmSearchCV, RandomizedSearchCV)
            ),
            y > 0,
        ),
    }
    for name, (*pair, truth) in tools.items():
        results = {}
        for tool, model in zip(("shoal", type(pair[1]).__name__), pair, strict=True):
            fitting = seconds(partial(model.fit, x[:rows], truth[:rows]))
            predicting = seconds(partial(model.predict, x[rows:]))
            results[tool] = {
                "fit": fitting,
                "predict": predicting,
                "score": round(model.score(x[rows:], truth[rows:]), 3),
            }
        record("features", estimator=name, rows=rows, **results)


def ackley(x):
    x = np.asarray(x) - 1.3
    return float(20 + np.e - 20 * np.exp(-0.2 * np.sqrt((x * x).mean())) - np.exp(np.cos(2 * np.pi * x).mean()))


def samplers(trials):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    results = {}
    for name, sampler in {
        "shoal": shoal.optuna.SwarmSampler(seed=0),
        "tpe": optuna.samplers.TPESampler(seed=0),
    }.items():
        study = optuna.create_study(sampler=sampler)
        spent = seconds(
            partial(study.optimize, lambda t: ackley([t.suggest_float(n, -9, 9) for n in "abcdef"]), trials)
        )
        results[name] = {"seconds": spent, "best": round(study.best_value, 3)}
    record("features", sampler_trials=trials, **results)


def swarms(dimensions):
    bounds, evaluations, results = [(-9, 9)] * dimensions, 1500 * dimensions, {}
    tools = {name: partial(shoal.minimize, swarm=name, max_evals=evaluations) for name in swarm_names()}
    tools["default"] = partial(shoal.minimize, max_evals=evaluations)
    tools["scipy"] = partial(differential_evolution, maxiter=99, tol=0, polish=False)
    for name, tool in tools.items():
        found = []
        spent = seconds(lambda tool=tool, found=found: found.append(tool(ackley, bounds, seed=0).fun))
        results[name] = {"seconds": spent, "best": float(f"{found[0]:.2g}")}
    record("features", minimize_dimensions=dimensions, **results)


def library(scales=(1, 10)):
    shoal.sklearn.WaveletRegressor(max_iter=2).fit(np.eye(9), np.arange(9))  # to import
    for scale in scales:
        estimators(500 * scale)
        samplers(30 * scale)
        swarms(4 * scale)


if __name__ == "__main__":
    part, *arguments = sys.argv[1:] or ["all"]
    scales = (1,) if part == "quick" else (1, 10)
    if part != "library":
        kinds(*arguments, scales=scales)
    if part != "kinds":
        library(scales)
