"""The coordinator's view of the trials: what each needs next, and which are worth keeping."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from math import inf, isnan
from pathlib import Path

from optuna.trial import FrozenTrial, TrialState

from shoal.optuna import SwarmPruner
from shoal.progress import format_number
from shoal.search.budget import Ladder
from shoal.search.checkpoints import Checkpoints, Saved, as_note, saved_folds
from shoal.search.contract import Outcome
from shoal.search.ledger import Ledger
from shoal.targets.metrics import Metric

FINALISTS = 3


@dataclass
class Trials:
    ledger: Ledger
    checkpoints: Checkpoints
    metric: Metric

    def running(self) -> list[FrozenTrial]:
        return [trial for trial in self.ledger.trials if trial.state == TrialState.RUNNING]

    def next_stage(self, number: int, ladder: Ladder) -> tuple[int, int] | None:
        """The fold to train and the step to reach; None once the trial has been pruned or completed.

        It works from the saved progress alone, so it can be repeated after a kill.
        """
        folds = self.folds(number, ladder.folds)
        steps = [ladder.last_step if saved.solved else saved.step for saved in folds]
        step = min(steps)
        if step:
            if step not in self.ledger.trials[number].intermediate_values:
                self.ledger.report(number, step, self.metric.score(self.checkpoints.statistics(folds)))
            trial = self.ledger.trials[number]
            score = trial.intermediate_values[step]
            if isnan(score):
                self.fail(number, "its validation score is not a number")
                return None
            if step >= ladder.last_step:
                self.ledger.end(number, TrialState.COMPLETE, score)
                return None
            # The default and its rivals are never pruned: they are what the others have to beat.
            may_prune = ladder.pruned and trial.user_attrs["role"] == "move"
            if may_prune and SwarmPruner(ladder.last_step).prune(self.ledger.study, trial):
                self.ledger.end(number, TrialState.PRUNED, score)
                return None
        rung = next(rung for rung in ladder.rungs if rung > step)
        return next(index for index, reached in enumerate(steps) if reached < rung), rung

    def folds(self, number: int, count: int) -> list[Saved]:
        folds = saved_folds(self.ledger.trials[number])
        return folds + [Saved()] * (count - len(folds))

    def record(self, number: int, fold: int, step: int, outcome: Outcome) -> None:
        folds = self.folds(number, fold + 1)
        reached = step if outcome.reached else folds[fold].step
        folds[fold] = self.checkpoints.save(f"trial{number}-fold{fold}", folds[fold], outcome, reached)
        self.ledger.note_trial(number, "progress", as_note(folds))

    def fail(self, number: int, cause: str) -> None:
        self.ledger.note_trial(number, "cause", cause)
        self.ledger.end(number, TrialState.FAIL)

    def finalists(self) -> list[FrozenTrial]:
        """The best few of the trials that got furthest, best first; the default and its rivals; each family's best.

        Rivals and other families err elsewhere, so they can help an ensemble even when they are behind.
        """
        continued = {trial.user_attrs.get("continues") for trial in self.ledger.trials}
        usable = [
            trial
            for trial in self.ledger.trials
            if trial.state != TrialState.FAIL
            and trial.number not in continued
            and any(self.checkpoints.has(saved) for saved in saved_folds(trial)[:1])
        ]
        furthest = max((trial.last_step or 0 for trial in usable), default=0)
        ranked = sorted((trial for trial in usable if (trial.last_step or 0) == furthest), key=self._loss)
        leaders = {trial.user_attrs["settings"].get("family"): trial.number for trial in reversed(ranked)}.values()
        return ranked[:FINALISTS] + [
            t for t in ranked[FINALISTS:] if t.user_attrs["role"] != "move" or t.number in leaders
        ]

    def tidy(self) -> None:
        """Delete the checkpoints of trials that have lost."""
        self.checkpoints.keep_only(self._needed())

    def can_go_on(self) -> bool:
        """Whether every checkpoint that the study rests on is there and whole."""
        has_trained = any(saved_folds(trial) and trial.state != TrialState.FAIL for trial in self.ledger.trials)
        return all(map(self.checkpoints.is_whole, self._needed())) and (bool(self.finalists()) or not has_trained)

    def failures(self) -> list[str]:
        return [trial.user_attrs.get("cause", "") for trial in self.ledger.trials if trial.state == TrialState.FAIL]

    def summary(self) -> str:
        trials = self.ledger.trials
        scores = [score for trial in trials for score in trial.intermediate_values.values() if not isnan(score)]
        best = max(scores, key=lambda score: self.metric.sign * score, default=None)
        count = f"{len(trials)} trial{'' if len(trials) == 1 else 's'}"
        return count if best is None else f"{count} | best validation {self.metric.title} {format_number(best)}"

    def _needed(self) -> list[Saved]:
        kept = [saved for trial in [*self.running(), *self.finalists()] for saved in saved_folds(trial) if saved.name]
        return kept + [Saved(**member["saved"]) for member in self.ledger.notes.get("final", {}).get("members", [])]

    def _loss(self, trial: FrozenTrial) -> float:
        return inf if trial.last_step is None else -self.metric.sign * trial.intermediate_values[trial.last_step]


@contextmanager
def opened_trials(home: Path, metric: Metric) -> Iterator[Trials]:
    checkpoints = Checkpoints(home / "checkpoints")
    with closing(Ledger(home / "study.db", metric.higher_is_better)) as ledger:
        yield Trials(ledger, checkpoints, metric)


def is_default(trial: FrozenTrial) -> bool:
    return bool(trial.user_attrs["role"] == "default")
