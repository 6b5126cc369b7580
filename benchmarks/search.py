"""The search on real training, at equal time, beside not searching and beside Optuna's samplers.

    python benchmarks/search.py [SETS] [SEEDS] [SECONDS] [WAYS]

"default" trains the default for the whole budget. A table's split moves with the seed, since its training hardly does.
"""

import sys

from harness import DATA, fitted, record

SETS = {
    "dubai": ["dubai_aerial"],
    "ucla": ["nw_ucla"],
    "concrete": ["concrete/concrete.csv", "--target", "strength"],
    "wine": ["wine_quality_red/winequality-red.csv", "--target", "quality"],
}
WAYS = {
    "swarm": [],
    "default": ["--trials", 1, "--epochs", 100_000],
    "random": ["--swarm", "random"],
    "tpe": ["--swarm", "tpe"],
}


def compare(sets="dubai,ucla,concrete,wine", seeds="0,1,2", seconds="60", ways="swarm,default,random,tpe"):
    for seed in seeds.split(","):
        for name in sets.split(","):
            path, *options = SETS[name]
            options += ["--time", seconds, "--seed", seed, *["--split-seed", seed] * bool(options)]
            for way in ways.split(","):
                run = fitted(DATA / path, *options, *WAYS[way])
                record("search", data=name, seed=int(seed), way=way, score=round(run["score"], 4),
                       validation=round(run["validation"][run["metric"]], 4), seconds=run["seconds"],
                       trials=run["trials"], winners=[winner["trial"] for winner in run["winners"]])  # fmt: skip


if __name__ == "__main__":
    compare(*sys.argv[1:])
