"""Chooses where trials and the final training run."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import psutil
import torch
from loky import cpu_count

from shoal.options import Options
from shoal.search.cluster import RayWorkers, connected
from shoal.search.contract import Trainer
from shoal.search.executors import Executor, InProcess, LocalWorkers
from shoal.training.hardware import Hardware

WORTH_WORKERS = 120.0  # seconds; under this, starting them costs more than they gain
WORTH_A_WORKER_PER_CORE = 900.0  # one thread each trains the most in all, but each trial takes longer
CORES_PER_WORKER = 4  # in between
WORKER_BYTES = 2.5e9
MOST_WORKERS = 8  # more would move too many members before any result is in


@contextmanager
def executors(trainer: Trainer, options: Options) -> Iterator[tuple[Executor, Executor]]:
    """For the search, and for the final training, which gets all of this machine's cores."""
    with ExitStack() as stack:
        search: Executor
        final: Executor
        if options.ray:
            stack.enter_context(connected(options.ray))
            search = final = RayWorkers(trainer, options.workers, use_gpus=options.device != "cpu")
        else:
            gpus = _gpus(options)
            count = options.workers or _fastest_count(options, gpus)
            final = InProcess(trainer)
            search = final if count == 1 else LocalWorkers(trainer, count, gpus)
        stack.callback(search.cancel)
        yield search, final


def _gpus(options: Options) -> list[str]:
    if Hardware.choose(options.device).device != torch.device("cuda"):  # one that is named is shared
        return []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",") if visible else [str(index) for index in range(torch.cuda.device_count())]


def _fastest_count(options: Options, gpus: list[str]) -> int:
    """One where the run must repeat exactly or is short; otherwise one a GPU, or one for every few cores."""
    if (options.time or 0) < WORTH_WORKERS:
        return 1
    if Hardware.choose(options.device).device.type != "cpu":
        return max(1, len(gpus))
    cores = cpu_count(only_physical_cores=True)
    is_long = (options.time or 0) >= WORTH_A_WORKER_PER_CORE
    cores_each = 1 if is_long and cores >= CORES_PER_WORKER else CORES_PER_WORKER  # on fewer, memory is the dearer
    room = psutil.virtual_memory().available // WORKER_BYTES - 1
    return max(1, int(min(cores // cores_each, room, MOST_WORKERS)))
