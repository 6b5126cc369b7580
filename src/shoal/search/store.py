"""What a search has on disk: the study, and the checkpoints and predictions that it names."""

import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shoal.files import write_array, write_bytes
from shoal.progress import format_number
from shoal.search.contract import Member, Outcome
from shoal.search.plan import Budget, Plan
from shoal.search.selection import blended
from shoal.search.study import Study
from shoal.search.trials import Saved, Trial, candidates, latest_selection
from shoal.targets.metrics import Predictions

_OWN_FILE = re.compile(r"(trial|final)\d+-\d+\.(pt|npy)")


@dataclass(frozen=True)
class Finalist:
    """A member in its final training."""

    trial: int
    weight: float
    start: Saved
    saved: Saved
    jobs: int = 0
    done: bool = False


@dataclass(frozen=True)
class Final:
    budget: Budget
    members: Sequence[Finalist]
    epochs: float = 0.0  # at least, for a counted run: as many as the model that it replaces has had

    @classmethod
    def read(cls, saved: Mapping[str, Any]) -> Final:
        members = [Finalist(**one | {key: Saved(**one[key]) for key in ("start", "saved")}) for one in saved["members"]]
        return cls(Budget(**saved["budget"]), members, saved["epochs"])


@dataclass(frozen=True)
class Store:
    """A file is written under a new name, and counts once the study names it."""

    study: Study
    folder: Path

    @property
    def plan(self) -> Plan | None:
        return Plan.read(self.study.notes["plan"]) if "plan" in self.study.notes else None

    @property
    def final(self) -> Final | None:
        return Final.read(self.study.notes["final"]) if "final" in self.study.notes else None

    def save_checkpoint(self, name: str, outcome: Outcome) -> Saved:
        write_bytes(self.folder / f"{name}.pt", outcome.checkpoint)
        return Saved(name, outcome.done.epochs, outcome.done.seconds)

    def checkpoint(self, saved: Saved) -> bytes | None:
        return (self.folder / f"{saved.name}.pt").read_bytes() if saved.name else None

    def save_predictions(self, name: str, predictions: Predictions) -> None:
        write_array(self.folder / f"{name}.npy", predictions)

    def predictions(self, trial: Trial) -> Predictions:
        return np.asarray(np.load(self.folder / f"{trial.predictions}.npy"))

    def selected(self) -> list[Finalist]:
        """The latest ensemble's members, as their trials left them."""
        trials, selection = self.study.trials, latest_selection(self.study.trials)
        pairs = zip(selection.trials, selection.weights, strict=True) if selection else ()
        return [Finalist(number, weight, trials[number].saved, trials[number].saved) for number, weight in pairs]

    def best_so_far(self) -> list[Member]:
        """Empty if nothing has been trained."""
        return [
            Member(self.study.trials[one.trial].final_settings, self.checkpoint(one.saved) or b"", one.weight)
            for one in (self.final.members if self.final else self.selected())
        ]

    def out_of_fold(self) -> Predictions:
        """Of the ensemble that `best_so_far` gives."""
        weights = {one.trial: one.weight for one in (self.final.members if self.final else self.selected())}
        return blended({number: self.predictions(self.study.trials[number]) for number in weights}, weights)

    def status(self, metric: str) -> str:
        count, selection = len(self.study.trials), latest_selection(self.study.trials)
        trials = f"{count} trial{'' if count == 1 else 's'}"
        return f"{trials} | validation {metric} so far {format_number(selection.score)}" if selection else trials

    def tidy(self) -> None:
        """Delete the checkpoints of trials that have lost. Every trial keeps its predictions."""
        kept = {f"{trial.predictions}.npy" for trial in self.study.trials} | self._checkpoints()
        for path in list(self.folder.iterdir()):
            if path.name not in kept and _OWN_FILE.fullmatch(path.name):
                path.unlink()

    def is_whole(self) -> bool:
        """Whether all that the study rests on is there. torch writes zip files, which have checksums."""
        try:
            for trial in self.study.trials:
                if trial.predictions:
                    self.predictions(trial)
            for name in self._checkpoints():
                with zipfile.ZipFile(self.folder / name) as archive:
                    if archive.testzip():
                        return False
        except Exception:  # damage sets off errors of many kinds
            return False
        return True

    def _checkpoints(self) -> set[str]:
        trials = self.study.trials
        needed = [trial.saved for trial in [*candidates(trials), *(t for t in trials if t.state == "running")]]
        needed += [one.saved for one in [*self.selected(), *(self.final.members if self.final else ())]]
        return {f"{saved.name}.pt" for saved in needed if saved.name}


@contextmanager
def opened(home: Path, maximize: bool) -> Iterator[Store]:
    (home / "checkpoints").mkdir(parents=True, exist_ok=True)
    with closing(Study(home / "study.db", maximize)) as study:
        yield Store(study, home / "checkpoints")
