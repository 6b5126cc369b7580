"""What the search costs beside training, and what a second worker gains, on the OMBRIA tiles.

python benchmarks/scaling.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import DATA, record

import shoal
from shoal.search.proposer import Proposer
from shoal.search.selection import Selector
from shoal.search.store import Store
from shoal.search.study import Study, read_trials

TILES = DATA / "ombria_s2"
BOOKKEEPING = {
    "asking": [(Proposer, "propose")],
    "telling": [(Study, name) for name in ("__init__", "add", "save", "note")],
    "selecting": [(Selector, "select")],
    "storing": [(Store, name) for name in ("save_checkpoint", "checkpoint", "save_predictions", "predictions", "tidy")],
}


def overhead(seconds=60):
    spent = dict.fromkeys(BOOKKEEPING, 0.0)

    def timed(method, part):
        def wrapper(*arguments, **named):
            started = time.perf_counter()
            result = method(*arguments, **named)
            spent[part] += time.perf_counter() - started
            return result

        return wrapper

    for part, methods in BOOKKEEPING.items():
        for owner, name in methods:
            setattr(owner, name, timed(getattr(owner, name), part))
    with tempfile.TemporaryDirectory() as folder:
        metrics = shoal.fit(TILES, out=folder, time=seconds, quiet=True).metrics
    shares = {part: round(100 * amount / metrics["seconds"], 2) for part, amount in spent.items()}
    record("overhead", seconds=metrics["seconds"], trials=metrics["trials"], percent=shares)


def throughput(workers, threads, trials=40):
    """Trials of one size, one epoch each, timed with the workers' start-up and from the fourth trial on."""
    pins = {"encoder": "mobilenetv3_large_100.ra_in1k", "depth": 5, "first_stage": 0, "decoder_width": 16}
    pins |= {"downscale": 2, "crop": 128, "batch_size": 8, "zoom": 0, "learning_rate": "0.001..0.01"}
    with tempfile.TemporaryDirectory() as folder:
        words = ["fit", TILES, "--out", folder, "--trials", trials, "--epochs", 1, "--workers", workers, "--published"]
        words += [f"--set={name}={value}" for name, value in pins.items()]
        env = {**os.environ, "OMP_NUM_THREADS": str(threads)}
        subprocess.run([sys.executable, "-m", "shoal", *map(str, words)], env=env, check=True, capture_output=True)
        done = read_trials(Path(folder, "study.db"))
    ends = sorted((trial.datetime_complete - done[0].datetime_start).total_seconds() for trial in done)
    rates = {"in_all": 60 * trials / ends[-1], "once_started": 60 * (trials - 4) / (ends[-1] - ends[3])}
    record("workers", workers=workers, threads_each=threads, trials_a_minute={k: round(v, 1) for k, v in rates.items()})


if __name__ == "__main__":
    for workers, threads in [(1, 1), (2, 1)]:
        throughput(workers, threads)
    overhead()
