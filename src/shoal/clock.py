"""The clock that every budget is measured on. It stands still while the process is suspended."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter, process_time

HEARTBEAT = 0.25  # seconds
LONGEST_STALL = 2.0  # seconds without a heartbeat or any work, which even a busy machine does not cause


class _Stopwatch:
    def __init__(self) -> None:
        self.watchers = 0
        self._lock = threading.RLock()
        self._suspended = 0.0
        self._wall, self._work = perf_counter(), process_time()

    def now(self) -> float:
        with self._lock:
            wall, work = perf_counter(), process_time()
            stall = (wall - self._wall) - (work - self._work)  # a long call may hold up the heartbeat, but it works
            if self.watchers and stall > LONGEST_STALL:
                self._suspended += stall
            self._wall, self._work = wall, work
            return wall - self._suspended


_stopwatch = _Stopwatch()


def now() -> float:
    """Seconds from an arbitrary start. Unlike `time.monotonic`, it does not move in steps of 16 ms on Windows."""
    return _stopwatch.now()


@contextmanager
def noticing_suspension() -> Iterator[None]:
    """Within the block a thread reads the clock often, so that a gap can only be Ctrl-Z, a scheduler or sleep."""
    done = threading.Event()

    def beat() -> None:
        while not done.wait(HEARTBEAT):
            now()

    now()
    _stopwatch.watchers += 1
    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        _stopwatch.watchers -= 1


STARTED = now()  # when Shoal was first used; a command's budget counts from here


@dataclass
class Clock:
    """Seconds spent on a run, over all the commands that have worked on it."""

    started: float
    earlier: float = 0.0

    def now(self) -> float:
        return self.earlier + now() - self.started
