"""The trials of a search: an Optuna study in SQLite, with one writer."""

import sqlite3
from collections.abc import Mapping
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

from optuna.distributions import BaseDistribution
from optuna.storages import RDBStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState, create_trial

from shoal.errors import ShoalError
from shoal.files import replacing
from shoal.search.trials import RUNG, Trial

STUDY_NAME = "shoal"
STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


class Study:
    """A trial is one attribute, written in one transaction, so a kill never leaves half of one.

    Optuna's own fields follow from it, and are brought up to date after a kill.
    """

    def __init__(self, path: Path, maximize: bool) -> None:
        if not path.exists():
            with replacing(path) as partial:
                fresh = _storage(partial)
                fresh.create_new_study([StudyDirection.MAXIMIZE if maximize else StudyDirection.MINIMIZE], STUDY_NAME)
                fresh.engine.dispose()
        self._storage = _storage(path)
        self._id = self._storage.get_study_id_from_name(STUDY_NAME)
        self.notes = self._storage.get_study_user_attrs(self._id)
        frozen = self._storage.get_all_trials(self._id, deepcopy=False)
        self._ids = [one._trial_id for one in frozen]
        self.trials = [Trial.read(one.user_attrs["trial"]) for one in frozen]
        for one, trial in zip(frozen, self.trials, strict=True):
            if not one.state.is_finished():
                self._mirror(trial, early=True)

    def add(self, trial: Trial, distributions: Mapping[str, BaseDistribution]) -> None:
        """`distributions` are those of its tuned settings."""
        template = create_trial(
            state=TrialState.RUNNING,
            params={name: trial.settings[name] for name in distributions},
            distributions=dict(distributions),
            user_attrs={"recipe": trial.recipe, "settings": trial.settings, "trial": asdict(trial)},
        )
        template.datetime_start = datetime.now()
        self._ids.append(self._storage.create_new_trial(self._id, template))
        self.trials.append(trial)

    def save(self, trial: Trial) -> None:
        self._storage.set_trial_user_attr(self._ids[trial.number], "trial", asdict(trial))
        before, self.trials[trial.number] = self.trials[trial.number], trial
        self._mirror(trial, early=before.early_score is None)

    def note(self, key: str, value: Any) -> None:
        self._storage.set_study_user_attr(self._id, key, value)
        self.notes[key] = value

    def close(self) -> None:
        self._storage.remove_session()
        self._storage.engine.dispose()

    def _mirror(self, trial: Trial, early: bool) -> None:
        own = self._ids[trial.number]
        if early and trial.early_score is not None:
            self._storage.set_trial_intermediate_value(own, 1, trial.early_score)
        if trial.state == "complete" and trial.score is not None:
            self._storage.set_trial_intermediate_value(own, RUNG, trial.score)
        if trial.cause:
            self._storage.set_trial_user_attr(own, "cause", trial.cause)
        if trial.state != "running":
            values = None if trial.score is None or trial.cause else [trial.score]
            self._storage.set_trial_state_values(own, STATES[trial.state], values)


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
