"""Trains the ensemble's members to the end, on the validation samples too."""

from dataclasses import asdict, replace
from math import inf

from shoal.data.split import Fold
from shoal.search.context import Context
from shoal.search.contract import Failure, Job, Unit
from shoal.search.executors import Executor
from shoal.search.plan import SLICE
from shoal.search.store import Final, Finalist

ATTEMPTS = 3
JOB_OVERHEAD = 0.6  # seconds to load and save a checkpoint


class Finisher:
    """The members and their progress are one note in the study, so a kill loses one slice at most."""

    def __init__(self, context: Context) -> None:
        self.context, self.store = context, context.store

    def needs_a_search(self) -> bool:
        """Not after the members have been chosen, nor where a little more time is best spent on the same ones."""
        final = self.store.final
        if final is None or final.budget == self.context.budget:
            return final is None
        trained = [member for member in final.members if not self._is_solved(member)]
        return self.context.seconds_left() >= sum(member.saved.seconds for member in trained)

    def finish(self, executor: Executor) -> list[str]:
        """Returns notes for the user."""
        if self.store.final is None or self.store.final.budget != self.context.budget:
            has_searched = self.context.plan.budget == self.context.budget
            chosen = self.store.selected() if has_searched else self._final.members
            members = sorted(map(self._resumed, chosen), key=lambda one: not self._is_solved(one))
            self._note(Final(self.context.budget, members, self._epochs_to_match()))
        return [note for index in range(len(self._final.members)) for note in self._train(index, executor)]

    @property
    def _final(self) -> Final:
        return self.store.final or Final(self.context.budget, [])

    def _note(self, final: Final) -> None:
        self.store.study.note("final", asdict(final))
        self.store.tidy()

    def _epochs_to_match(self) -> float:
        """More trials of the same length change nothing here, so that ten and ten more are twenty."""
        earlier = self._final
        if not earlier.budget.timed and earlier.budget.epochs == self.context.budget.epochs:
            return earlier.epochs
        return min((one.saved.epochs for one in earlier.members if not self._is_solved(one)), default=0.0)

    def _is_solved(self, member: Finalist) -> bool:
        return self.context.recipes[self.context.trials[member.trial].recipe].solved

    def _resumed(self, member: Finalist) -> Finalist:
        """Timed runs build on an earlier final training. Counted ones must repeat exactly, so they redo it."""
        earlier = next((one for one in self._final.members if one.trial == member.trial), None)
        if earlier is None:
            return member
        if self.context.budget.timed and not self._is_solved(member):
            member = replace(member, start=earlier.saved, saved=earlier.saved, done=False)
        return replace(member, jobs=earlier.jobs)

    def _train(self, index: int, executor: Executor) -> list[str]:
        causes: list[str] = []
        while not (members := list(self._final.members))[index].done and len(causes) < ATTEMPTS:
            if (job := self._job(members, index)) is None:
                break
            executor.submit(0, job)
            finished = self.context.wait(executor, "training the final model")
            _, outcome = finished or (0, Failure("no worker answered in time"))
            if isinstance(outcome, Failure):
                causes.append(outcome.cause)
                executor.cancel()
                continue
            member = members[index]
            saved = self.store.save_checkpoint(f"final{member.trial}-{member.jobs + 1}", outcome)
            members[index] = replace(member, saved=saved, jobs=member.jobs + 1, done=outcome.reached)
            self._note(replace(self._final, members=members))
        if causes and not members[index].done:
            return [f"The final training stopped early, and its last checkpoint was kept: {causes[-1]}"]
        return []

    def _job(self, members: list[Finalist], index: int) -> Job | None:
        """A solve on all samples; or more training, while the learning rate falls to zero. None if time is up."""
        context, member = self.context, members[index]
        trial, left = context.trials[member.trial], context.seconds_left()
        folds = [Fold(context.split.final, context.split.final[:0])]
        if self._is_solved(member):
            job = Job(trial.final_settings, trial.seed, folds, "seconds", max(left, 1.0), solves=True)
            return job if trial.saved.seconds < max(left, 1.0) else None
        unit: Unit = "seconds" if context.budget.timed else "epochs"
        start, done = member.start.work[unit], member.saved.work
        length = context.plan.cooling * (trial.saved.work[unit] - trial.inherited.work[unit])
        if context.budget.timed:  # those that are still to train share the time, as their trials did
            share = trial.saved.seconds / sum(context.trials[one.trial].saved.seconds for one in members[index:])
            capped = length if context.budget.trials or context.budget.epochs else inf
            length = min(share * (left + done.seconds - start) - JOB_OVERHEAD, capped)
        else:
            length = max(length, self._final.epochs - start)
        if start + length <= done[unit]:
            return None
        job = Job(trial.settings, trial.seed, folds, unit, start + length, pause_after=min(SLICE, left))
        return replace(job, checkpoint=self.store.checkpoint(member.saved), done=done, cool_from=start)
