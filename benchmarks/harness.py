"""What the benchmarks share: where data and results live, and how jobs are run and measured."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("SHOAL_DATA", ROOT.parent / "shared" / "data"))
RESULTS = ROOT / "benchmarks" / "results"


def record(benchmark, **row):
    """Print one result, and append it to results/<benchmark>.jsonl as soon as it is known."""
    RESULTS.mkdir(exist_ok=True)
    line = json.dumps(row)
    print(line, flush=True)
    with (RESULTS / f"{benchmark}.jsonl").open("a") as file:
        print(line, file=file)


def seconds(work):
    started = time.perf_counter()
    work()
    return round(time.perf_counter() - started, 4)


def medians(works, repeats):
    """The works take turns, so that a slow moment of the machine falls on all of them."""
    times = zip(*([seconds(work) for work in works.values()] for _ in range(repeats)), strict=True)
    return dict(zip(works, map(median, times), strict=True))


def in_parallel(function, jobs):
    """For benchmarks that count evaluations, not seconds: one single-threaded process a core."""
    from loky import get_reusable_executor

    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    return list(get_reusable_executor(env=threads).map(function, *zip(*jobs, strict=True)))


def measured(*command, mapped=True):
    """The output, the seconds and the peak gigabytes of a process and its children. Shared pages count once.

    Without `mapped`, the pages of files don't count, which the system takes back when memory is short.
    """

    def held(process):
        return process.memory_full_info().pss if mapped else (info := process.memory_info()).rss - info.shared

    started, peak = time.monotonic(), 0
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen([sys.executable, *map(str, command)], stdout=output)
        while process.poll() is None:
            try:
                peak = max(peak, sum(map(held, [process, *process.children(recursive=True)])))
            except psutil.Error:
                continue
            time.sleep(0.2)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        return output.read(), round(time.monotonic() - started, 1), round(peak / 1e9, 2)


def fitted(data, *options, mapped=True):
    """The metrics.json of one `shoal fit`, with the command's seconds and gigabytes, and its seconds by phase."""
    with tempfile.TemporaryDirectory() as run:
        _, seconds, gigabytes = measured("-m", "shoal", "fit", data, "--out", run, *options, mapped=mapped)
        metrics, clock = (json.loads(Path(run, name).read_text()) for name in ("metrics.json", "clock.json"))
    score = metrics["test"][metrics["metric"]]
    return metrics | {"score": score, "seconds": seconds, "gigabytes": gigabytes, "phases": clock["phases"]}


def resampled(clips, frames):
    """Every clip at one length, for a peer."""
    import numpy as np
    import torch

    from shoal.nets.preprocessing import views
    from shoal.tasks.sequence.model import extents_of

    return views(torch.tensor(clips.frames), extents_of(clips, np.arange(len(clips.lengths))), frames, 1.0)[0].numpy()
