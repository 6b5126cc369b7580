"""The share of a five-minute fit that goes to training or to extracting features, from an empty cache.

python benchmarks/shares.py [SETS]
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

from harness import DATA, measured, record

SETS = {
    "floods": ["ombria_s2"],
    "ucla": ["nw_ucla", "--metric", "accuracy"],
    "signs": ["wlasl100", "--metric", "accuracy"],
    "bank": ["bank_marketing/bank.csv", "--target", "y"],
}


def watched_fit(*words):
    """The command, with a stopwatch on the gradient loop and on solving. Validation is not training."""
    from shoal.cli import main  # the budget counts from here
    from shoal.tasks.table.trainer import TableTrainer
    from shoal.training.loop import Training

    spent = []

    def watched(method):
        def wrapper(*arguments):
            started, result = time.perf_counter(), method(*arguments)
            spent.append(time.perf_counter() - started)
            return result

        return wrapper

    Training.run, TableTrainer._solved = watched(Training.run), watched(TableTrainer._solved)
    sys.argv[1:] = ["fit", *words]
    try:
        main()
    finally:
        print(sum(spent))


def shares(names="floods,ucla,signs,bank"):
    for name in names.split(","):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["SHOAL_CACHE"], run = folder, Path(folder, "run")
            words = [DATA / SETS[name][0], *SETS[name][1:], "--time", "5m", "--out", run]
            output, seconds, gigabytes = measured(__file__, "fit", *words)
            metrics, clock = (json.loads((run / file).read_text()) for file in ("metrics.json", "clock.json"))
        useful = float(output.split()[-1]) + clock["phases"].get("extracting", 0)
        record("shares", data=name, share=round(useful / seconds, 3), seconds=seconds, gigabytes=gigabytes,
               test=metrics["test"], trials=metrics["trials"],
               phases={phase: round(spent) for phase, spent in clock["phases"].items()})  # fmt: skip


if __name__ == "__main__":
    watched_fit(*sys.argv[2:]) if sys.argv[1:2] == ["fit"] else shares(*sys.argv[1:])
