"""The trials of a search: an Optuna study in SQLite, with one writer."""

import sqlite3
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.storages import BaseStorage, InMemoryStorage, RDBStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from shoal.errors import ShoalError
from shoal.files import replacing

STUDY_NAME = "shoal"


class Ledger:
    """Reads come from a copy of the study in memory; writes go to both.

    A trial is drafted in memory and reaches the file in one transaction, with all its parameters, so a
    kill never leaves half a trial.
    """

    def __init__(self, path: Path, maximize: bool) -> None:
        self._direction = StudyDirection.MAXIMIZE if maximize else StudyDirection.MINIMIZE
        if not path.exists():
            with replacing(path) as partial:
                fresh = _storage(partial)
                fresh.create_new_study([self._direction], STUDY_NAME)
                fresh.engine.dispose()
        self._disk = _storage(path)
        self._study_id = self._disk.get_study_id_from_name(STUDY_NAME)
        self.notes = self._disk.get_study_user_attrs(self._study_id)
        self.load()

    def load(self, last_step: int = 0) -> None:
        """Read the file. To samplers, a trial that completed short of `last_step` looks pruned."""
        self._memory = InMemoryStorage()
        self._memory_id = self._memory.create_new_study([self._direction], STUDY_NAME)
        self._disk_ids = []
        for trial in self._disk.get_all_trials(self._study_id):
            self._disk_ids.append(trial._trial_id)
            if trial.state == TrialState.COMPLETE and (trial.last_step or 0) < last_step:
                trial.state = TrialState.PRUNED
            self._memory.create_new_trial(self._memory_id, trial)
        self.study = optuna.load_study(study_name=STUDY_NAME, storage=self._memory)

    @property
    def trials(self) -> list[FrozenTrial]:
        return self._memory.get_all_trials(self._memory_id, deepcopy=False)

    def draft(self) -> FrozenTrial:
        """A new trial for a sampler to fill. Follow it with `enter`."""
        number = self.study.ask().number  # which also clears the cache of trials that samplers read
        return self.trials[number]

    def enter(self, number: int, params: Mapping[str, tuple[Any, BaseDistribution]], notes: Mapping[str, Any]) -> None:
        trial_id = self.trials[number]._trial_id
        for name, (value, distribution) in params.items():
            self._memory.set_trial_param(trial_id, name, distribution.to_internal_repr(value), distribution)
        for key, note in notes.items():
            self._memory.set_trial_user_attr(trial_id, key, note)
        self._disk_ids.append(self._disk.create_new_trial(self._study_id, deepcopy(self.trials[number])))

    def note(self, key: str, value: Any) -> None:
        self._disk.set_study_user_attr(self._study_id, key, value)
        self.notes[key] = value

    def note_trial(self, number: int, key: str, value: Any) -> None:
        for storage, trial_id in self._both(number):
            storage.set_trial_user_attr(trial_id, key, value)

    def report(self, number: int, step: int, value: float) -> None:
        for storage, trial_id in self._both(number):
            storage.set_trial_intermediate_value(trial_id, step, value)

    def end(self, number: int, state: TrialState, value: float | None = None) -> None:
        for storage, trial_id in self._both(number):
            storage.set_trial_state_values(trial_id, state, None if value is None else [value])

    def close(self) -> None:
        self._disk.remove_session()
        self._disk.engine.dispose()

    def _both(self, number: int) -> list[tuple[BaseStorage, int]]:
        return [(self._disk, self._disk_ids[number]), (self._memory, self.trials[number]._trial_id)]


def read_trials(path: Path) -> list[FrozenTrial]:
    if not path.exists():
        return []
    storage = _storage(path)
    try:
        return storage.get_all_trials(storage.get_study_id_from_name(STUDY_NAME), deepcopy=False)
    finally:
        storage.engine.dispose()


def _storage(path: Path) -> RDBStorage:
    """Connects by path and not by URL, where a folder's name could be taken for options."""
    try:
        return RDBStorage("sqlite:///study.db", engine_kwargs={"creator": lambda: sqlite3.connect(path, timeout=60)})
    except Exception as error:
        if type(error.__cause__) is sqlite3.DatabaseError:  # and not its subclass for a full disk
            raise ShoalError(f"{path} is damaged: {error.__cause__}. Restore it from a copy.") from None
        raise
