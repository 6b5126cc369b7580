"""The run folder: who may write to it, and whether it may be resumed."""

import errno
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from shoal.data.cache import remove_cache
from shoal.errors import ShoalError, listing
from shoal.files import read_json
from shoal.options import Options, flag
from shoal.run import migrations
from shoal.run.migrations import FORMAT

LOCK = "shoal.lock"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def plan(self) -> Path:
        return self.path / "plan.json"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.json"

    @property
    def evidence(self) -> Path:
        return self.path / "evidence.json"

    @property
    def clock(self) -> Path:
        return self.path / "clock.json"

    @property
    def cache(self) -> Path:
        return self.path / "cache"

    @property
    def sources(self) -> Path:
        return self.path / "sources.npz"

    def home_of(self, search: int, searches: int) -> Path:
        """The last search is the run's own, and any before it are folds."""
        return self.path if search == searches - 1 else self.path / "folds" / str(search + 1)

    def read_plan(self) -> dict[str, Any]:
        if not self.plan.exists():
            raise ShoalError(f"{self.path} is not a run: it has no plan.json.")
        return migrations.plan(read_versioned(self.plan))

    def read_clock(self) -> dict[str, Any]:
        """Without it, the time that was spent is forgiven."""
        try:
            return read_json(self.clock)
        except OSError, ShoalError:
            return {"seconds": 0.0}

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder for one fit. The system frees the lock if the process is killed."""
        self._refuse_a_strangers()
        created = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / LOCK, timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise ShoalError(f"Another fit is working on {self.path}. Wait for it, or choose another --out.") from None
        try:
            self._remove_leftovers()
            self.cache.mkdir(exist_ok=True)
            yield
        except Exception as error:
            if cause := _disk_fault(error):
                raise ShoalError(
                    f"Can't write to {self.path}: {cause}. Make room, then run the same command to resume."
                ) from None
            raise
        finally:
            never_began = not self.plan.exists()
            if never_began:
                remove_cache(self.cache)
            lock.release()
            with suppress(OSError):
                for path in [self.path / LOCK, *created] if never_began else []:
                    path.rmdir() if path.is_dir() else path.unlink(missing_ok=True)

    def check_options(self, options: Options) -> None:
        before = self.read_plan()["options"]
        changed = [name for name, value in options.lasting().items() if before.get(name, value) != value]
        if changed:
            changes = listing([f"{flag(name)} (it was {before[name]})" for name in changed])
            raise ShoalError(
                f"{self.path} was started with other options: {changes}. Only the budget and the hardware "
                "may change when a run is resumed. Choose another --out."
            )

    def check_data(self, fingerprint: str, columns: Sequence[str]) -> None:
        plan = self.read_plan()
        if plan["fingerprint"] == fingerprint and plan["columns"] == list(columns):
            return
        remove_cache(self.cache)
        raise ShoalError(
            f"{self.path} was started on other data than this. The run is unchanged. Choose another --out."
        )

    def _remove_leftovers(self) -> None:
        """Of a fit that was killed as it wrote."""
        for home in (self.path, *self.path.glob("folds/*")):
            for folder in (home, home / "checkpoints", home / "cache"):
                for leftover in filter(Path.is_file, folder.glob(".*.partial")):
                    leftover.unlink()

    def _refuse_a_strangers(self) -> None:
        if self.path.is_file():
            raise ShoalError(f"--out {self.path} is a file. Name a new folder.")
        names = {path.name for path in self.path.iterdir()} - {".DS_Store"} if self.path.exists() else set()
        if names and LOCK not in names and not (self.plan.exists() and "shoal_format" in read_json(self.plan)):
            raise ShoalError(
                f"{self.path} holds other files ({listing(sorted(names), 3)}). Name a new folder with --out."
            )


def read_versioned(path: Path) -> dict[str, Any]:
    content = read_json(path)
    version = content.get("shoal_format")
    if not isinstance(version, int):
        raise ShoalError(f"{path} was not written by Shoal, or is damaged: it has no format version.")
    if version > FORMAT:
        raise ShoalError(f"{path} has format {version}, and this Shoal reads up to {FORMAT}. Upgrade Shoal.")
    return content


def _disk_fault(error: BaseException | None) -> str | None:
    """SQLAlchemy and Optuna wrap SQLite's errors, so the whole chain is searched."""
    while error is not None:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return error.strerror
        if isinstance(error, sqlite3.OperationalError) and "disk" in str(error):
            return str(error)
        error = error.__cause__ or error.__context__
    return None
