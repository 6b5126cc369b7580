"""Chooses the winners on evidence, and trains them to the end of the budget."""

from dataclasses import asdict, dataclass
from math import inf
from typing import Any, get_args

import numpy as np
from optuna.trial import FrozenTrial

from shoal.data.samples import Indices
from shoal.data.split import Fold
from shoal.errors import ShoalError
from shoal.progress import format_duration
from shoal.search.checkpoints import Saved, saved_folds
from shoal.search.context import Context
from shoal.search.contract import Failure, Member, Unit
from shoal.search.executors import Executor
from shoal.search.trials import Trials, is_default
from shoal.targets.metrics import EVIDENCE, Statistics, clearly_better

ATTEMPTS = 3
GLIMPSE = 0.1  # of the training that is to come
EVIDENCE_OF_A_GLIMPSE = 0.999
JOB_OVERHEAD = 0.6  # seconds to load and save a checkpoint


@dataclass(frozen=True)
class Verdict:
    members: list[Member]
    numbers: list[int]  # their trials
    validation: float  # of the members together, before their final training
    default_validation: float | None
    notes: list[str]


def best_so_far(trials: Trials) -> list[Member]:
    """The model to keep when the run is interrupted; empty if nothing has been trained."""
    if final := trials.ledger.notes.get("final"):
        chosen = [(member["trial"], Saved(**member["saved"])) for member in final["members"]]
    else:
        chosen = [(trial.number, saved_folds(trial)[0]) for trial in trials.finalists()[:1]]
    return [_member(trials, number, saved) for number, saved in chosen]


class Finisher:
    """The choice and each member's progress are one note in the study, so a kill loses one slice at most."""

    def __init__(self, context: Context, units: Indices, published: bool, max_params: int | None) -> None:
        self.context, self.units, self.published, self.max_params = context, units, published, max_params
        self.trials, self.ledger, self.metric = context.trials, context.trials.ledger, context.trials.metric

    @property
    def has_chosen(self) -> bool:
        return bool(self.ledger.notes.get("final", {}).get("budget") == asdict(self.context.budget))

    def finish(self, executor: Executor) -> Verdict:
        if not self.has_chosen:
            self._choose()
        final = self.ledger.notes["final"]
        notes = [note for index in range(len(final["members"])) for note in self._train(final, index, executor)]
        if self.ledger.notes["plan"].get("too_brief") and len(self.ledger.trials) == 1:
            full = format_duration(self.context.speed.full_seconds)
            notes.append(
                f"All the time went to the default, which takes {full} to train fully. With more, Shoal searches."
            )
        numbers = [member["trial"] for member in final["members"]]
        return Verdict(best_so_far(self.trials), numbers, final["validation"], final["default_validation"], notes)

    def _choose(self) -> None:
        finalists = self.trials.finalists()
        if not finalists:
            raise ShoalError("No trial was trained in the time. Run the same command with a longer --time.")
        count = min(len(self.context.split.folds), *(len(saved_folds(trial)) for trial in finalists))
        folds = self.context.split.folds[:count]
        units = self.units[np.concatenate([fold.validation for fold in folds])]
        own = {trial.number: self.trials.checkpoints.statistics(saved_folds(trial)[:count]) for trial in finalists}
        default = next((trial for trial in finalists if is_default(trial)), None)
        winner = finalists[0]
        confidence = self._confidence_needed(saved_folds(winner)[0])
        if default and not (
            self.published or clearly_better(self.metric, own[winner.number], own[default.number], units, confidence)
        ):
            winner = default
        team, statistics = [winner], own[winner.number]
        for trial in finalists:
            if trial not in team and self._can_afford([*team, trial]):
                together = self._assess([*team, trial], count)
                if self._is_worth_joining(together, statistics, units, len(team) + 1):
                    team, statistics = [*team, trial], together
        team.sort(key=lambda trial: not saved_folds(trial)[0].solved)  # what they don't use goes to the others
        final: dict[str, Any] = {
            "budget": asdict(self.context.budget),
            "members": [self._starting_point(trial) for trial in team],
            "validation": self.metric.score(statistics),
            "default_validation": self.metric.score(own[default.number]) if default else None,
        }
        earlier = self.ledger.notes.get("final")
        if earlier:  # a tested model gives way only to one that is trained at least as far
            trained = [Saved(**member["saved"]) for member in earlier["members"] if not member["saved"]["solved"]]
            final["to_pass"] = {unit: min((one.work[unit] for one in trained), default=0.0) for unit in get_args(Unit)}
        if earlier and self.context.seconds_left() < sum(member["saved"]["seconds"] for member in earlier["members"]):
            members = [{**member, "start": member["saved"], "done": False} for member in earlier["members"]]
            final = {
                **earlier,
                "budget": final["budget"],
                "members": members,
            }  # too little time to start anew
        self.ledger.note("final", final)

    def _confidence_needed(self, trial: Saved) -> float:
        """A glimpse favours whatever starts fast, and says little about the end of a far longer training."""
        to_come = min(self.context.seconds_left(), self.context.speed.full_seconds)
        is_glimpse = self.context.budget.timed and not trial.solved and trial.seconds < GLIMPSE * to_come
        return EVIDENCE_OF_A_GLIMPSE if is_glimpse else EVIDENCE

    def _is_worth_joining(self, together: Statistics, without: Statistics, units: Indices, members: int) -> bool:
        """Averaging nearly always helps, but a count of right answers is too coarse to show it, above all near 100%.

        So where time is to spare, a member needs only to do such a score no clear harm.
        """
        if self.metric.sign * (self.metric.score(together) - self.metric.score(without)) > 0:
            return True
        to_spare = (
            self.context.budget.timed and self.context.seconds_left(members) > members * self.context.speed.full_seconds
        )
        return self.metric.is_share and to_spare and not clearly_better(self.metric, without, together, units)

    def _starting_point(self, trial: FrozenTrial) -> dict[str, Any]:
        saved = asdict(saved_folds(trial)[0])
        for member in self.ledger.notes.get("final", {}).get("members", []):
            if member["trial"] == trial.number:
                # Timed runs build on the earlier final training. Counted ones must repeat exactly, so they redo it.
                saved = member["saved"] if self.context.budget.timed else {**saved, "serial": member["saved"]["serial"]}
        return {"trial": trial.number, "saved": saved, "start": saved, "done": False}

    def _can_afford(self, team: list[FrozenTrial]) -> bool:
        """An ensemble must not starve its members of training, nor pass the cap on size."""
        context = self.context
        full = context.speed.full_seconds
        progress = [saved_folds(trial)[0] for trial in team]
        needed = sum(
            1.5 * one.seconds if one.solved else max(full / 2 - one.seconds, min(2.0, full)) for one in progress
        )
        if self.published or context.seconds_left(len(team)) < needed:
            return False
        sizes = (context.trainer.size(trial.user_attrs["settings"]).parameters for trial in team)
        return self.max_params is None or sum(sizes) <= self.max_params

    def _assess(self, team: list[FrozenTrial], folds: int) -> Statistics:
        parts = []
        for index, fold in enumerate(self.context.split.folds[:folds]):
            members = [_member(self.trials, trial.number, saved_folds(trial)[index]) for trial in team]
            parts.append(self.context.trainer.assess(members, fold))
        return np.concatenate(parts)

    def _train(self, final: dict[str, Any], index: int, executor: Executor) -> list[str]:
        """Go on from the trial's checkpoint, on the validation samples too, while the learning rate falls to zero."""
        context, member = self.context, final["members"][index]
        settings = self.ledger.trials[member["trial"]].user_attrs["settings"]
        fold = Fold(context.split.final, context.split.final[:0])
        start = Saved(**member["start"])
        causes: list[str] = []
        unit: Unit = "seconds" if context.budget.timed else "epochs"
        while not member["done"] and len(causes) < ATTEMPTS:
            saved = Saved(**member["saved"])
            goal = self._goal(start, saved, len(final["members"]), index, final.get("to_pass", {}).get(unit, 0.0))
            if goal <= saved.work[unit] and not saved.solved:
                break
            executor.submit(0, context.job(settings, saved, unit, goal, fold=fold, cool_from=start.work[unit]))
            _, outcome = context.wait(executor, "training the final model") or (
                0,
                Failure("no worker answered in time"),
            )
            if isinstance(outcome, Failure):
                causes.append(outcome.cause)
                executor.cancel()
                continue
            saved = self.trials.checkpoints.save(f"final{member['trial']}", saved, outcome, saved.step)
            member.update(saved=asdict(saved), done=outcome.reached)
            self.ledger.note("final", final)
            self.trials.tidy()
        if causes and not member["done"]:
            return [f"The final training stopped early, and its last checkpoint was kept: {causes[-1]}"]
        return []

    def _goal(self, start: Saved, saved: Saved, members: int, index: int, to_pass: float) -> float:
        context = self.context
        if not context.budget.timed:
            return max(to_pass, start.epochs + max(1.0, (context.budget.epochs or context.speed.full_epochs) / 2))
        share = context.seconds_left(members) / (members - index) - JOB_OVERHEAD
        capped = context.budget.trials or context.budget.epochs
        return min(saved.seconds + share, max(to_pass, start.seconds + context.speed.full_seconds) if capped else inf)


def _member(trials: Trials, number: int, saved: Saved) -> Member:
    return Member(trials.ledger.trials[number].user_attrs["settings"], trials.checkpoints.read(saved))
