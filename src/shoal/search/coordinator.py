"""The search: start trials, advance them stage by stage, and stop in time for the final model."""

from dataclasses import asdict
from math import inf

from optuna.trial import TrialState

from shoal.errors import ShoalError
from shoal.search.budget import (
    SHORTEST_STAGE,
    Ladder,
    Speed,
    counted_ladder,
    extended,
    is_too_brief,
    search_seconds,
    timed_ladder,
)
from shoal.search.context import Context
from shoal.search.contract import Failure, Outcome, Unit
from shoal.search.executors import Executor
from shoal.search.proposer import Proposer

PATIENCE = 5  # failures with no success after which the search gives up


class Coordinator:
    def __init__(self, context: Context, proposer: Proposer, executor: Executor) -> None:
        self.context, self.proposer, self.executor = context, proposer, executor
        self.trials, self.ledger = context.trials, context.trials.ledger
        self._failures: list[str] = []

    def search(self) -> None:
        if "speed" not in self.ledger.notes:
            self._measure()
        if self.ledger.notes.get("plan", {}).get("budget") != asdict(self.context.budget):
            self._plan()
        ladder = self.context.ladder
        self._continue_finalists(ladder)
        self.ledger.load(ladder.last_step)
        flying: dict[int, tuple[int, int]] = {}
        while True:
            while len(flying) < self.executor.slots and (number := self._next_trial(flying)) is not None:
                if stage := self.trials.next_stage(number, ladder):
                    self._submit(number, stage[0], ladder.unit, stage[1] * ladder.step)
                    flying[number] = stage
                self.trials.tidy()
            if not flying or (finished := self.context.wait(self.executor, "searching")) is None:
                break
            self._take(finished[0], *flying.pop(finished[0]), finished[1])
        self.executor.cancel()
        self._end_running(ladder)

    def _measure(self) -> None:
        """Train the first trial briefly, to learn how fast this data trains here."""
        context, fold = self.context, self.context.split.folds[0]
        while "speed" not in self.ledger.notes:
            if context.seconds_left() <= 0:
                raise ShoalError(
                    f"The time was up after {context.clock.now():.0f} s of starting and reading, before any "
                    "training. Run the same command with a longer --time."
                )
            unsolved = [trial.number for trial in self.trials.running() if not self._is_solved(trial.number)]
            number = unsolved[0] if unsolved else self._start(inf)
            unit: Unit = "seconds" if context.budget.timed else "epochs"
            self._submit(
                number,
                0,
                unit,
                min(SHORTEST_STAGE, context.seconds_left() / 20) if context.budget.timed else 1,
            )
            _, outcome = context.wait(self.executor, "searching") or (
                number,
                Failure("no worker answered in time"),
            )
            self._take(number, 0, 0, outcome)
            if isinstance(outcome, Outcome) and not (outcome.solved and self._has_another_family_next()):
                settings = self.ledger.trials[number].user_attrs["settings"]
                enough = context.budget.epochs or context.trainer.enough_epochs(settings, fold.train)
                epochs = 1 if outcome.solved else enough
                full = epochs * max(outcome.done.seconds, 1e-6) / outcome.done.epochs  # plans divide by it
                self.ledger.note("speed", asdict(Speed(epochs, full, outcome.validation_seconds, self._is_solved(0))))

    def _is_solved(self, number: int) -> bool:
        return self.trials.folds(number, 1)[0].solved

    def _has_another_family_next(self) -> bool:
        count, starts = len(self.ledger.trials), self.proposer.starts
        is_wanted = count < min(len(starts), self.context.budget.trials or inf) and self.context.seconds_left() > 0
        return is_wanted and starts[count].get("family") != starts[0].get("family")

    def _plan(self) -> None:
        context, speed, published = self.context, self.context.speed, self.proposer.published
        left, searching = context.seconds_left(), inf
        too_brief = not published and is_too_brief(left, speed)
        if context.budget.timed:
            ladder = timed_ladder(max(left, 1e-3), speed, len(context.split.folds), self.executor.slots, published)
            # An extension searches only if a new winner could be trained for as long as the old one was.
            earlier = sum(m["saved"]["seconds"] for m in self.ledger.notes.get("final", {}).get("members", []))
            searching = 0.0 if too_brief else min(search_seconds(left, speed, published), left - earlier)
        else:
            ladder = counted_ladder(context.budget.epochs or speed.full_epochs, published)
        if "ladder" in self.ledger.notes:
            ladder = extended(context.ladder, ladder, speed) if searching > left / 5 or left == inf else context.ladder
        self.ledger.note("ladder", asdict(ladder))
        last_start = context.clock.now() + searching - ladder.step * ladder.last_step / 2
        self.ledger.note("plan", {"budget": asdict(context.budget), "last_start": last_start, "too_brief": too_brief})

    def _continue_finalists(self, ladder: Ladder) -> None:
        """After the ladder has grown. Optuna can't reopen a trial, so a new one takes over its checkpoints."""
        continued = {trial.user_attrs.get("continues") for trial in self.ledger.trials}
        for old in self.trials.finalists():
            if old.state.is_finished() and (old.last_step or 0) < ladder.last_step and old.number not in continued:
                notes = {**old.user_attrs, "continues": old.number, "started": self.context.clock.now()}
                if (
                    self.context.seconds_left() > 0
                    and self.context.clock.now() < self.ledger.notes["plan"]["last_start"]
                ):
                    self.ledger.enter(self.ledger.draft().number, self.proposer.params(notes["settings"]), notes)

    def _next_trial(self, flying: dict[int, tuple[int, int]]) -> int | None:
        """A trial that waits for its next stage, or else a new one if the budget allows."""
        context, left = self.context, self.context.seconds_left()
        if left <= 0:
            return None
        if waiting := [trial.number for trial in self.trials.running() if trial.number not in flying]:
            return waiting[0]
        started = sum("continues" not in trial.user_attrs for trial in self.ledger.trials)
        wanted = (
            started < (context.budget.trials or inf) and context.clock.now() < self.ledger.notes["plan"]["last_start"]
        )
        if not (wanted and self.proposer.has_choices) and (self.trials.finalists() or flying):
            return None
        # A candidate is worth starting if the time left could train it well, or it costs about as much as the default.
        return self._start(inf if self.proposer.published else max(2.0, left / 2 / context.speed.full_seconds))

    def _start(self, dearest: float) -> int:
        if len(self._failures) >= PATIENCE:
            causes = "".join(f"\n  {cause}" for cause in dict.fromkeys(self._failures))
            raise ShoalError(f"{PATIENCE} trials in a row failed:{causes}")
        draft = self.ledger.draft()
        settings = self.proposer.propose(self.ledger.study, draft, dearest)
        role = "default" if draft.number == 0 else "rival" if draft.number < len(self.proposer.starts) else "move"
        notes = {"settings": settings, "role": role, "started": self.context.clock.now()}
        self.ledger.enter(draft.number, self.proposer.params(settings), notes)
        return draft.number

    def _submit(self, number: int, fold: int, unit: Unit, goal: float) -> None:
        settings = self.ledger.trials[number].user_attrs["settings"]
        saved = self.trials.folds(number, fold + 1)[fold]
        self.executor.submit(number, self.context.job(settings, saved, unit, goal, fold=self.context.split.folds[fold]))

    def _take(self, number: int, fold: int, step: int, outcome: Outcome | Failure) -> None:
        if isinstance(outcome, Failure):
            self.trials.fail(number, outcome.cause)
            if not self.trials.finalists():
                self._failures.append(outcome.cause)
        else:
            self.trials.record(number, fold, step, outcome)

    def _end_running(self, ladder: Ladder) -> None:
        """The deadline has cut these short."""
        for trial in self.trials.running():
            if self.trials.next_stage(trial.number, ladder):
                scores = self.ledger.trials[trial.number].intermediate_values
                self.ledger.end(trial.number, TrialState.PRUNED, scores[max(scores)] if scores else None)
        self.trials.tidy()
