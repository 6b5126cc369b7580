"""Trials as values, and what follows from them alone: their stages, who waits, and who may join the ensemble."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from math import inf
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from shoal.search.contract import Work
from shoal.search.plan import Terms
from shoal.search.recipes import Settings

RUNG = 3  # a race is judged after a third of a trial, which is a fifth of a training, and the best third go on
CONTENDERS = 3  # of each recipe, beside the members, from which the ensemble is chosen


@dataclass(frozen=True)
class Saved:
    """A checkpoint's name, and how far it has got."""

    name: str = ""
    epochs: float = 0.0
    seconds: float = 0.0

    @property
    def work(self) -> Work:
        return Work(self.epochs, self.seconds)


@dataclass(frozen=True)
class Selection:
    """An ensemble, as it was chosen after a trial's stage. Its loss and score are on its first `folds` folds."""

    order: int
    seconds: float  # on the run's clock
    trials: Sequence[int]
    weights: Sequence[float]
    folds: int
    loss: float
    score: float


@dataclass(frozen=True)
class Trial:
    number: int
    recipe: str
    settings: Settings
    seed: int
    generation: int
    lineage: int  # the trial that began the training which this one goes on with
    tuned: int = 0  # how many of its settings a swarm chose
    inherited: Saved = field(default_factory=Saved)
    saved: Saved = field(default_factory=Saved)  # on the first fold
    state: Literal["running", "complete", "pruned", "failed"] = "running"
    jobs: int = 0
    stage: int = 0  # the next one
    predictions: str = ""  # the name of its out-of-fold predictions,
    folds: int = 0  # which cover the first so many folds
    loss: float = inf
    score: float | None = None
    early_loss: float | None = None  # where its race is judged
    early_score: float | None = None
    learned: Settings = field(default_factory=dict)
    spent: float = 0.0  # seconds
    epoch_seconds: float = 0.0
    validation_seconds: float = 0.0
    selection: Selection | None = None
    cause: str = ""

    @classmethod
    def read(cls, saved: Mapping[str, Any]) -> Trial:
        parts = {name: Saved(**saved[name]) for name in ("inherited", "saved")}
        return cls(**{**saved, **parts, "selection": saved["selection"] and Selection(**saved["selection"])})

    @property
    def final_settings(self) -> Settings:
        return self.settings | self.learned


class Stage(NamedTuple):
    folds: range
    share: float  # of the trial's length
    is_judged: bool = False


def stages(trial: Trial, terms: Terms) -> list[Stage]:
    """A trial that goes on with the leader's training is not raced against those that start anew."""
    first = range(1)
    if terms.length is None:
        return [Stage(first, 1.0, terms.races), Stage(range(1, terms.folds), 1.0)][: min(2, terms.folds)]
    race = [Stage(first, 1 / RUNG, True)] if terms.races and not trial.inherited.name else []
    return [*race, *(Stage(range(fold, fold + 1), 1.0) for fold in range(terms.folds))]


def paused(peers: Sequence[Trial], spared: int) -> list[Trial]:
    """Those that wait at the rung, best first. Later trials may yet lift one into the best third.

    `peers` are a recipe's trials under the same terms. The first `spared`, its defaults and variants, never wait.
    """
    ranked = sorted((trial for trial in peers if trial.early_loss is not None), key=attrgetter("early_loss"))
    behind = ranked[max(1, len(ranked) // RUNG) :]
    return [t for t in behind if t.state == "running" and t.stage == 1 and t.number > peers[:spared][-1].number]


def latest_selection(trials: Sequence[Trial]) -> Selection | None:
    return max((trial.selection for trial in trials if trial.selection), key=attrgetter("order"), default=None)


def candidates(trials: Sequence[Trial]) -> list[Trial]:
    """Of each recipe, the best of those that got furthest, best first, and one of each lineage."""
    selection, found = latest_selection(trials), []
    usable = [trial for trial in trials if trial.predictions and trial.state in ("running", "complete")]
    for _, group in groupby(sorted(usable, key=attrgetter("recipe")), attrgetter("recipe")):
        ranked = sorted(group, key=lambda trial: (_standing(trial), -trial.loss), reverse=True)
        leaders: dict[int, Trial] = {}
        for trial in ranked:
            if _standing(trial) == _standing(ranked[0]):
                leaders.setdefault(trial.lineage, trial)
        for place, trial in enumerate(leaders.values()):
            if place < CONTENDERS or (selection and trial.number in selection.trials):
                found.append(trial)
    return found


def _standing(trial: Trial) -> tuple[bool, int, int]:
    is_complete = trial.state == "complete"
    return is_complete, trial.generation, 0 if is_complete else trial.stage
