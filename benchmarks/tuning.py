"""Epochs that each tuner needs on LCBench's learning curves (the YAHPO Gym surrogate).

    python benchmarks/tuning.py

Regret is (cap - best accuracy seen) / (cap - the median of random settings), where the cap is the best
of 2,000 random settings: the surrogate's own maxima are extrapolations. Shoal's constants were chosen on
the first twelve tasks; this runs on the last eight.
"""

import json
import warnings

import numpy as np
import onnxruntime
import optuna
from harness import DATA, in_parallel, record

from shoal.optuna import SwarmPruner, SwarmSampler

FOLDER = DATA / "lcbench"
EPOCHS = 52


class WithoutSwarm(SwarmSampler):
    """The control: the same surrogate and jitter, choosing among random points and the best so far."""

    def _moves(self, swarm, member, surrogate, cube):
        points = swarm.rng.random(super()._moves(swarm, member, surrogate, cube).shape)
        points[::2] = swarm.best_point
        return points


TUNERS = {  # sampler, pruner, budget in full trainings
    "optuna gp": (optuna.samplers.GPSampler, optuna.pruners.NopPruner, 50),
    "optuna tpe": (optuna.samplers.TPESampler, optuna.pruners.NopPruner, 50),
    "optuna tpe + halving": (optuna.samplers.TPESampler, optuna.pruners.SuccessiveHalvingPruner, 50),
    "random": (optuna.samplers.RandomSampler, optuna.pruners.NopPruner, 50),
    "shoal": (SwarmSampler, SwarmPruner, 25),
    "shoal eoa": (lambda seed: SwarmSampler("eoa", seed), SwarmPruner, 25),
    "shoal afsa": (lambda seed: SwarmSampler("afsa", seed), SwarmPruner, 25),
    "shoal without the swarm": (WithoutSwarm, SwarmPruner, 25),
}


def load():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    model = onnxruntime.InferenceSession(FOLDER / "model.onnx", options)
    codes = json.loads((FOLDER / "encoding.json").read_text())["OpenML_task_id"]
    return model, codes, json.loads((FOLDER / "reference.json").read_text())


def regrets(sampler, pruner, trainings, task, seed):
    """The regret after each epoch spent."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    model, codes, reference = load()
    seen = []

    def objective(trial):
        settings = [
            trial.suggest_int("batch_size", 16, 512, log=True),
            trial.suggest_float("learning_rate", 1e-4, 0.1, log=True),
            trial.suggest_float("momentum", 0.1, 0.99),
            trial.suggest_float("weight_decay", 1e-5, 0.1),
            trial.suggest_int("num_layers", 1, 5),
            trial.suggest_int("max_units", 64, 1024, log=True),
            trial.suggest_float("max_dropout", 0, 1),
        ]
        rows = np.array([[epoch, *settings] for epoch in range(1, EPOCHS + 1)], dtype=np.float32)
        curve = model.run(None, {"x_cat": np.full((EPOCHS, 1), codes[task], np.int32), "x_cont": rows})[0][:, 1]
        for epoch, accuracy in enumerate(curve.tolist(), start=1):
            seen.append(accuracy)
            trial.report(accuracy, epoch)
            if trial.should_prune():
                raise optuna.TrialPruned
        return accuracy

    study = optuna.create_study(direction="maximize", sampler=sampler(seed=seed), pruner=pruner())
    while len(seen) < trainings * EPOCHS:
        study.optimize(objective, n_trials=1)
    cap, median = reference[task]["best_of_2000_random"], reference[task]["median_random"]
    return (cap - np.maximum.accumulate(seen[: trainings * EPOCHS]).clip(max=cap)) / (cap - median)


def main():
    tasks = sorted(load()[2])[-8:]
    goals = {}
    for name, tuner in TUNERS.items():
        runs = np.array(in_parallel(regrets, [(*tuner, task, seed) for task in tasks for seed in range(5)]))
        curve = runs.mean(axis=0)
        if name == "optuna gp":
            goals["gp after 20"] = curve[20 * EPOCHS - 1]
        if name == "optuna tpe":
            goals["tpe after 50"] = curve[50 * EPOCHS - 1]
        marks = [n for n in (5, 10, 20, 25, 50) if n * EPOCHS <= len(curve)]
        record(
            "tuning",
            tuner=name,
            regret={n: round(curve[n * EPOCHS - 1], 3) for n in marks},
            error={n: round(runs[:, n * EPOCHS - 1].std(ddof=1) / np.sqrt(len(runs)), 3) for n in marks},
            epochs_to={k: int(np.argmax(curve <= v)) + 1 if curve[-1] <= v else None for k, v in goals.items()},
        )


if __name__ == "__main__":
    main()
