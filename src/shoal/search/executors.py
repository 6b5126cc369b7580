"""Where jobs run: in this process, or in local worker processes."""

import os
import signal
import threading
import time
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Any, Protocol

import psutil
from loky import ProcessPoolExecutor, cpu_count

from shoal import clock
from shoal.search.contract import Failure, Job, Outcome, Trainer
from shoal.search.recipes import Settings
from shoal.signals import STOP_SIGNALS

Finished = tuple[int, Outcome | Failure]


class Executor(Protocol):
    @property
    def slots(self) -> int:
        """How many jobs can run at once."""

    def submit(self, ticket: int, job: Job) -> None: ...

    def wait(self, timeout: float) -> Finished | None:
        """One finished job with its ticket, or None after `timeout` seconds."""

    def cancel(self) -> None:
        """Drop the jobs in flight, and free what they hold. More may be submitted afterwards."""


def attempt(trainer: Trainer, job: Job) -> Outcome | Failure:
    try:
        with clock.noticing_suspension():
            return trainer.advance(job)
    except Exception as error:  # out of memory, divergence or a fault of one design must not end the search
        return Failure(f"{type(error).__name__}: {error}"[:500])


class InProcess:
    slots = 1

    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._queue: list[tuple[int, Job]] = []

    def submit(self, ticket: int, job: Job) -> None:
        self._queue.append((ticket, job))

    def wait(self, timeout: float) -> Finished | None:
        ticket, job = self._queue.pop(0)
        return ticket, attempt(self._trainer, job)

    def cancel(self) -> None:
        self._queue.clear()


class LocalWorkers:
    """Processes that divide the cores and take one GPU each. Each is a pool of one, so it dies alone."""

    def __init__(self, trainer: Trainer, count: int, gpus: list[str]) -> None:
        self.slots = count
        self._trainer, self._gpus = trainer, gpus
        self._pools: dict[int, Any] = {}
        self._running: dict[Future[Outcome | Failure], tuple[int, int]] = {}

    def submit(self, ticket: int, job: Job) -> None:
        slot = min(set(range(self.slots)) - {slot for slot, _ in self._running.values()})
        for other in set(range(self.slots)) - set(self._pools):
            self._start(other).submit(_warm_up, job.settings)
        try:
            future = self._pools[slot].submit(_work, job)
        except BrokenExecutor:  # it died while idle
            future = self._start(slot).submit(_work, job)
        self._running[future] = slot, ticket

    def wait(self, timeout: float) -> Finished | None:
        for future in wait(self._running, timeout, FIRST_COMPLETED).done:
            slot, ticket = self._running.pop(future)
            try:
                return ticket, future.result()
            except BrokenExecutor:
                self._pools.pop(slot).shutdown(kill_workers=True)
                return ticket, Failure("its worker was killed, perhaps for lack of memory")
        return None

    def cancel(self) -> None:
        self._running.clear()
        while self._pools:
            self._pools.popitem()[1].shutdown(kill_workers=True)

    def _start(self, slot: int) -> Any:
        threads = str(max(1, cpu_count(only_physical_cores=True) // self.slots))
        env = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], threads)
        env["LOKY_MAX_MEMORY_LEAK_SIZE"] = "1e15"  # or loky takes a larger network for a leak, and restarts
        if self._gpus:
            env["CUDA_VISIBLE_DEVICES"] = self._gpus[slot % len(self._gpus)]
        self._pools[slot] = ProcessPoolExecutor(1, initializer=_begin, initargs=(self._trainer, os.getpid()), env=env)
        return self._pools[slot]


_worker: dict[str, Trainer] = {}


def _begin(trainer: Trainer, coordinator: int) -> None:
    for number in (signal.SIGINT, *STOP_SIGNALS):  # these are the coordinator's to handle
        signal.signal(number, signal.SIG_IGN)
    _worker["trainer"] = trainer
    threading.Thread(target=_die_with, args=(coordinator,), daemon=True).start()


def _die_with(coordinator: int) -> None:
    try:
        process = psutil.Process(coordinator)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    finally:
        os._exit(1)


def _warm_up(settings: Settings) -> None:
    """Starts the process and imports the networks, while the first trial is still measured alone."""
    _worker["trainer"].size(settings)


def _work(job: Job) -> Outcome | Failure:
    return attempt(_worker["trainer"], job)
