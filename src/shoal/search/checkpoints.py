"""Checkpoints on disk. The study names the current ones, and all others are deleted."""

import re
import zipfile
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from optuna.trial import FrozenTrial

from shoal.files import write_array, write_bytes
from shoal.search.contract import Outcome, Work
from shoal.targets.metrics import Statistics

_OWN_FILE = re.compile(r"(trial\d+-fold\d+|final\d+)-\d+\.(pt|npy)")


@dataclass(frozen=True)
class Saved:
    """How far one network has got. `step` is the last rung that it reached."""

    name: str = ""
    serial: int = 0
    step: int = 0
    epochs: float = 0.0
    seconds: float = 0.0
    solved: bool = False

    @property
    def work(self) -> Work:
        return Work(self.epochs, self.seconds)


def saved_folds(trial: FrozenTrial) -> list[Saved]:
    return [Saved(**fields) for fields in trial.user_attrs.get("progress", [])]


def as_note(saved: Iterable[Saved]) -> list[dict[str, Any]]:
    return [asdict(one) for one in saved]


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def save(self, owner: str, before: Saved, outcome: Outcome, step: int) -> Saved:
        """Write under a new name: the old checkpoint counts until the study names this one."""
        name = f"{owner}-{before.serial + 1}"
        write_bytes(self.folder / f"{name}.pt", outcome.checkpoint)
        if outcome.statistics is not None:
            write_array(self.folder / f"{name}.npy", outcome.statistics)
        return Saved(name, before.serial + 1, step, outcome.done.epochs, outcome.done.seconds, outcome.solved)

    def has(self, saved: Saved) -> bool:
        return (self.folder / f"{saved.name}.pt").exists()

    def is_whole(self, saved: Saved) -> bool:
        """torch writes a zip file, which has checksums. A trial's checkpoint comes with its statistics."""
        try:
            if saved.name.startswith("trial"):
                np.load(self.folder / f"{saved.name}.npy")
            with zipfile.ZipFile(self.folder / f"{saved.name}.pt") as archive:
                return archive.testzip() is None
        except Exception:  # damage sets off errors of many kinds
            return False

    def read(self, saved: Saved) -> bytes:
        return (self.folder / f"{saved.name}.pt").read_bytes()

    def statistics(self, folds: Iterable[Saved]) -> Statistics:
        return np.concatenate([np.load(self.folder / f"{saved.name}.npy") for saved in folds])

    def keep_only(self, kept: Iterable[Saved]) -> None:
        names = {saved.name for saved in kept}
        for path in list(self.folder.iterdir()):
            if _OWN_FILE.fullmatch(path.name) and path.stem not in names:
                path.unlink()
