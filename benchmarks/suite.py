"""Every real data set, searched in several ways and beside peers. Results are errors, so less is better.

    python benchmarks/suite.py run SETS SECONDS WAYS      # SETS: names, or all, nine, a kind or a half
    python benchmarks/suite.py ratio WAY:SECONDS WAY:SECONDS [SETS]
    python benchmarks/suite.py surface | memory SET [OPTION...]

An error is the RMSE or the log loss for a table, 1 - accuracy without copies, or 1 - mean IoU. Shoal's seconds cover
the whole command. `ratio` compares the latest results in results/suite.jsonl.
"""

import json
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
import pandas as pd
import psutil
from harness import DATA, RESULTS, measured, record
from suite_peers import PEERS, peer_result, table_error
from suite_sets import NINE, SETS, arguments, split_table

UNTUNED = ["--trials", 1, "--epochs", 100_000]  # the first recipe's defaults, for all the time that they can use
WAYS = {
    "swarm": [],
    "random": ["--swarm", "random"],
    "default": UNTUNED,
    "trees": [*UNTUNED, "--model", "trees"],
    "small": ["--max-params", "4M"],
    "published": ["--published"],
    "ridge": [*UNTUNED, "--model", "ridge"],
}
SEEDS = 5  # of the way "seeds", which averages that many models of the way "trees"


def named(sets):
    words = sets.replace("nine", NINE).replace("held_out", "held out").split(",")
    return [name for name, one in SETS.items() if {"all", name, one.kind, one.half} & set(words)]


def fit(name, seconds, options):
    """The run's figures, and for a table its model's answers for the test rows."""
    import shoal

    with tempfile.TemporaryDirectory() as folder:
        words = [*arguments(name, folder), "--out", Path(folder, "run"), "--time", seconds, *options]
        _, took, gigabytes = measured("-m", "shoal", "fit", *words)
        metrics = json.loads(Path(folder, "run/metrics.json").read_text())
        members = [f"{one['weight']:.0%} {one['recipe']}" for one in metrics["winners"]]
        figures = {"seconds": took, "gigabytes": gigabytes, "trials": metrics["trials"], "members": members}
        figures["prediction_ms"] = round(1000 * metrics["prediction_seconds"], 3)
        if SETS[name].kind != "table":
            return {
                "error": 1 - (metrics["test_without_copies"] or metrics["test"][metrics["metric"]]),
                **figures,
            }, None
        model, rows = shoal.load(Path(folder, "run")), split_table(name).query("split == 'test'")
    with warnings.catch_warnings(action="ignore"):  # about categories that training lacked
        answers = (model.predict_proba if SETS[name].classifies else model.predict)(rows)
    return figures, (rows[list(SETS[name].targets)], answers, model.classes)


def result(name, seconds, way):
    if way in PEERS:
        return peer_result(way, name, seconds)
    each = [[*WAYS["trees"], "--seed", seed] for seed in range(SEEDS)] if way == "seeds" else [WAYS[way]]
    figures, tested = zip(*(fit(name, seconds, options) for options in each), strict=True)
    if tested[0] is None:
        return figures[0]
    truth, _, classes = tested[0]
    return {"error": table_error(name, truth, np.mean([one[1] for one in tested], axis=0), classes), **figures[0]}


def run(sets, seconds, ways="swarm"):
    for name in named(sets):
        for way in ways.split(","):
            record("suite", data=name, way=way, budget=int(seconds), **result(name, int(seconds), way))


def ratio(first, second, sets="all"):
    rows = map(json.loads, (RESULTS / "suite.jsonl").read_text().splitlines())
    errors = {(row["data"], f"{row['way']}:{row['budget']}"): row["error"] for row in rows}
    both = [name for name in named(sets) if (name, first) in errors and (name, second) in errors]
    ratios = {name: errors[name, first] / errors[name, second] for name in both}
    for name, value in ratios.items():
        print(f"{name:14}{SETS[name].half:10}{errors[name, first]:12.4g}{errors[name, second]:12.4g}{value:8.3f}")
    parts = [
        *dict.fromkeys(one.half for one in SETS.values()),
        *dict.fromkeys(one.kind for one in SETS.values()),
        "all",
    ]
    for part in parts:
        if own := [ratios[name] for name in named(part) if name in ratios]:
            ahead = f"ahead on {sum(value < 1 for value in own)} of {len(own)}"
            print(f"{part}: geometric mean {geometric_mean(own):.3f}, median {median(own):.3f}, {ahead}")


def surface(seconds="20", splits=3):
    """The RMSE to the known truth of a designed experiment of 34 runs, within its cube."""
    import shoal

    u = np.random.default_rng(0).uniform(-1, 1, (2000, 3))
    rows, (a, b, c) = pd.DataFrame(u * [20, 10, 0.5] + [160, 30, 2], columns=["Temp", "Time", "Cat"]), u.T
    truth = 80 + 3 * a + 2 * b - 4 * a**2 - 3 * b**2 - c**2 + 2 * a * b
    for split in range(splits):
        with tempfile.TemporaryDirectory() as out:
            options = ["--target", "Yield", "--time", seconds, "--split-seed", split, "--out", out]
            measured("-m", "shoal", "fit", DATA.parent / "faults/inputs/ccd.csv", *options)
            error = np.sqrt(np.mean((shoal.load(out).predict(rows) - truth) ** 2))
        record("suite", data="ccd", way=f"split {split}", budget=int(seconds), error=error)


def memory(name, *options):
    """The most resident gigabytes in each hundred of 500 trials."""
    with tempfile.TemporaryDirectory() as folder:
        words = [*arguments(name, folder), "--out", Path(folder, "run"), "--trials", 500, *options]
        process, levels = (
            psutil.Popen([sys.executable, "-m", "shoal", "fit", *map(str, words)], stdout=subprocess.DEVNULL),
            {},
        )
        while process.poll() is None:
            hundreds = len(list(Path(folder).glob("run/checkpoints/*.npy"))) // 100
            levels[hundreds] = max(levels.get(hundreds, 0), round(process.memory_info().rss / 1e9, 2))
            time.sleep(0.5)
    record("suite_memory", data=name, options=options, exit_status=process.returncode, gigabytes=list(levels.values()))


if __name__ == "__main__":
    {part.__name__: part for part in (run, ratio, surface, memory)}[sys.argv[1]](*sys.argv[2:])
