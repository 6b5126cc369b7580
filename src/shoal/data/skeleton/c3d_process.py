"""Runs ezc3d in a process of its own, since a damaged file can crash it, hang it or make it take all memory.

Run as a script, this file is that process. It imports nothing of Shoal's, so that it starts at once.
"""

import atexit
import faulthandler
import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import psutil

Parameters = dict[str, dict[str, Any]]  # values by group and name

LEAST_SECONDS, BYTES_A_SECOND = 10, 1_000_000
LEAST_MEMORY, MEMORY_A_BYTE = 200_000_000, 60  # ezc3d makes an object of every point and sample
_ONE_AT_A_TIME = threading.Lock()


def points_and_parameters(path: Path) -> tuple[np.typing.NDArray[np.float64], Parameters]:
    """The points are (frames, points, 3), with NaN in their gaps."""
    with _ONE_AT_A_TIME:
        process = _process(os.getpid())
        assert process.stdin and process.stdout
        try:
            pickle.dump(str(path.absolute()), process.stdin)
            process.stdin.flush()
            answer = pickle.load(process.stdout)
        except BaseException as error:  # also after Ctrl-C, or the next file would get this one's answer
            _process.cache_clear()
            _stop(process)
            if isinstance(error, EOFError | OSError | pickle.UnpicklingError):
                raise ValueError("it is damaged, and ezc3d gave up on it") from None
            raise
    if isinstance(answer, str):
        raise ValueError(answer)
    return answer[0], answer[1]


@cache
def _process(parent: int) -> subprocess.Popen[bytes]:
    """One for each `parent`, so that a fork does not share its pipes. It ends when they close."""
    process = subprocess.Popen(
        [sys.executable, "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,
    )
    atexit.register(_stop, process)
    return process


def _stop(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:
        process.kill()


def _serve() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what ezc3d prints must not get among the answers
    while True:
        path = pickle.load(sys.stdin.buffer)
        try:
            answer: Any = _read(path)
        except Exception as error:  # SWIG turns each C++ exception into another class
            answer = f"ezc3d: {error or type(error).__name__}"
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(answer, answers)
        answers.flush()


def _read(path: str) -> tuple[np.typing.NDArray[np.float64], Parameters]:
    import ezc3d

    _limit(Path(path).stat().st_size)
    content = ezc3d.c3d(path)
    parameters = {
        group: {name: entry["value"] for name, entry in entries.items() if "value" in entry}
        for group, entries in content["parameters"].items()
    }
    return np.ascontiguousarray(content["data"]["points"][:3].T), parameters


def _limit(size: int) -> None:
    """faulthandler's timer is the one that fires while C++ holds the interpreter."""
    faulthandler.dump_traceback_later(LEAST_SECONDS + size / BYTES_A_SECOND, exit=True)
    if sys.platform == "linux":
        process = psutil.Process()
        most = process.memory_info().vms + LEAST_MEMORY + MEMORY_A_BYTE * size
        with suppress(ValueError):  # the user's own limit is lower
            process.rlimit(psutil.RLIMIT_AS, (most, process.rlimit(psutil.RLIMIT_AS)[1]))


if __name__ == "__main__":
    _serve()
