"""The search: measure the recipes, make the plan, and advance trials stage by stage until the final model is due."""

from collections.abc import Collection
from dataclasses import asdict, replace
from math import ceil, inf, isfinite

import numpy as np

from shoal.errors import ShoalError
from shoal.progress import format_duration
from shoal.search.context import Context
from shoal.search.contract import Failure, Job, Outcome, Work
from shoal.search.executors import Executor
from shoal.search.plan import REFIT, SLICE, Cost, Plan, make_plan
from shoal.search.proposer import Proposer, shrunk, trials_to_move
from shoal.search.recipes import Recipe
from shoal.search.scheduler import Scheduler
from shoal.search.selection import Selector, blended
from shoal.search.trials import Selection, Stage, Trial, candidates, latest_selection, stages

VALIDATED = 3000  # samples, from which more folds tell little more
MOMENT = 1.0  # seconds: of training that measure a recipe, and of solving that any budget is granted
WORTH_MEASURING = 4.0  # spare seconds, under which a trained recipe could not pay for its own start
ONE_SOLVE = 0.2  # of the time that is left, at most
MEASURING = Stage(range(1), 0.0)


class Coordinator:
    def __init__(self, context: Context, proposer: Proposer, executor: Executor) -> None:
        self.context, self.executor, self.scheduler = context, executor, Scheduler(context, proposer)
        self.store, self.published_trials = context.store, 0 if proposer.guided else trials_to_move(proposer.swarm)
        self.folds = min(len(context.split.folds), ceil(VALIDATED / len(context.split.folds[0].validation)))

    def search(self) -> None:
        context = self.context
        flying: dict[int, Stage] = {}
        while True:
            while len(flying) < self.executor.slots and (trial := self.scheduler.next_trial(flying)):
                own = stages(trial, context.plan.recipes[trial.recipe])
                if trial.stage < len(own):
                    flying[trial.number] = own[trial.stage]
                    self.executor.submit(trial.number, self._job(trial, own[trial.stage]))
                else:  # it was solved to measure it, and gets no more folds
                    self._save(replace(trial, state="complete"))
            if not flying or (finished := context.wait(self.executor, "searching")) is None:
                break
            self._record(context.trials[finished[0]], flying.pop(finished[0]), finished[1])
        self.executor.cancel()
        self._need_a_model()

    def plan(self) -> Plan:
        """It is made once for each budget."""
        context, earlier = self.context, self.store.plan
        if earlier and earlier.budget == context.budget:
            return earlier
        recipes = list(context.recipes.values())
        if context.budget.timed:
            recipes = sorted(recipes[: context.budget.trials], key=lambda recipe: not recipe.is_quick)
            self._measure(recipes)
        costs = {recipe.name: cost for recipe in recipes if (cost := self._cost(recipe))}
        left, slots = context.seconds_left(), self.executor.slots
        plan = make_plan(context.budget, left, costs, self.folds, slots, self.published_trials)
        if earlier:
            plan = plan.after(earlier)
        if final := self.store.final:  # the new model is trained as long as the one that it replaces
            cooled = sum(max(0.0, member.saved.seconds - member.start.seconds) for member in final.members)
            plan = replace(plan, final_seconds=max(plan.final_seconds, cooled))
        self.store.study.note("plan", asdict(plan))
        return plan

    def _measure(self, recipes: list[Recipe]) -> None:
        """Cheapest first, so that there is a model at once. The work is kept, as the start of each first trial."""
        context = self.context
        solved = sorted((r for r in recipes if r.solved), key=lambda r: context.trainer.size(r.defaults()).cost)
        for recipe in [*solved, *(recipe for recipe in recipes if not recipe.solved)]:
            while self._cost(recipe) is None and (trial := self._to_measure(recipe)):
                self.executor.submit(trial.number, self._job(trial, MEASURING))
                _, outcome = context.wait(self.executor, "searching") or (0, Failure("no worker answered in time"))
                self._record(trial, MEASURING, outcome)
        self._need_a_model()

    def _to_measure(self, recipe: Recipe) -> Trial | None:
        context = self.context
        costs = [cost for other in context.recipes.values() if (cost := self._cost(other))]
        needed = sum(cost.seconds * (REFIT if cost.solved else 1) for cost in costs)
        least = 0.0 if recipe.solved else needed + WORTH_MEASURING
        if context.seconds_left() <= (least if costs else -inf if recipe.solved else 0.0):
            return None
        if begun := [trial for trial in self.scheduler.peers(recipe) if trial.state == "running"]:
            return begun[0]
        most = self._solving_seconds()
        return self.scheduler.start(recipe, lambda one: not recipe.solved or context.trainer.size(one).cost <= most)

    def _cost(self, recipe: Recipe) -> Cost | None:
        """None until it has been measured, if the budget is one of time."""
        context = self.context
        first = next((trial for trial in context.trials if trial.recipe == recipe.name and trial.predictions), None)
        if context.budget.timed and first is None:
            return None
        epochs = 1.0
        if not recipe.solved:
            enough = context.trainer.enough_epochs(recipe.defaults(), context.split.folds[0].train)
            # Beside a time, --epochs caps a trial, which is half of a training.
            epochs = (context.budget.epochs or 0) * (2 if context.budget.timed else 1) or enough
        if first is None or not context.budget.timed:
            return Cost(recipe.solved, epochs)
        seconds = max(epochs * first.epoch_seconds, 1e-6)
        return Cost(recipe.solved, epochs, seconds, first.validation_seconds, recipe.is_quick)

    def _solving_seconds(self) -> float:
        share = ONE_SOLVE if len(self.context.recipes) > 1 else 1 / (1 + REFIT)
        return max(MOMENT, share * self.context.seconds_left())

    def _job(self, trial: Trial, stage: Stage) -> Job:
        context, left = self.context, self.context.seconds_left()
        folds = [context.split.folds[fold] for fold in stage.folds]
        if context.recipes[trial.recipe].solved:
            return Job(trial.settings, trial.seed, folds, "seconds", self._solving_seconds(), solves=True)
        if stage == MEASURING:
            job = Job(trial.settings, trial.seed, folds, "seconds", min(MOMENT, left / 20))
        else:
            length = context.plan.recipes[trial.recipe].length or 0.0
            job = Job(trial.settings, trial.seed, folds, context.plan.unit, stage.share * length)
        if stage.folds[0]:  # a later fold is brief, and its network is not kept
            return job
        goal, checkpoint = trial.inherited.work[job.unit] + job.goal, self.store.checkpoint(trial.saved)
        if job.unit == "seconds":  # one that the deadline cuts short is still validated
            goal = min(goal, trial.saved.seconds + left)
        return replace(job, goal=goal, checkpoint=checkpoint, done=trial.saved.work, pause_after=min(SLICE, left))

    def _record(self, trial: Trial, stage: Stage, outcome: Outcome | Failure) -> None:
        if isinstance(outcome, Failure):
            return self._save(replace(trial, state="failed", cause=outcome.cause))
        name, is_first = f"trial{trial.number}-{trial.jobs + 1}", stage.folds[0] == 0
        before = trial.saved.work if is_first else Work()
        spent = len(stage.folds) * (outcome.done.seconds - before.seconds + outcome.validation_seconds)
        trial = replace(trial, jobs=trial.jobs + 1, spent=trial.spent + spent, learned=trial.learned | outcome.learned)
        if is_first:
            saved = self.store.save_checkpoint(name, outcome)
            trial = replace(trial, saved=saved, epoch_seconds=outcome.epoch_seconds)
        if outcome.predictions is None:
            self.store.study.save(trial)
            return self.store.tidy()
        predictions = outcome.predictions
        if not is_first:
            predictions = np.concatenate([self.store.predictions(trial), predictions])
        loss = self.context.objective.loss(predictions)
        if not isfinite(loss):
            return self._save(replace(trial, state="failed", cause="its validation score is not a number"))
        self.store.save_predictions(name, predictions)
        score, seconds = self.context.objective.score(predictions), outcome.validation_seconds
        trial = replace(trial, predictions=name, folds=stage.folds.stop, loss=loss, score=score)
        self._save(self._advanced(replace(trial, validation_seconds=seconds), stage))

    def _advanced(self, trial: Trial, stage: Stage) -> Trial:
        is_solved = self.context.recipes[trial.recipe].solved
        if stage == MEASURING and not is_solved:
            return trial
        trial = replace(trial, stage=trial.stage + 1)
        if stage.is_judged or stage == MEASURING:
            trial = replace(trial, early_loss=trial.loss, early_score=trial.score)
        is_last = stage != MEASURING and trial.stage == len(stages(trial, self.context.plan.recipes[trial.recipe]))
        return replace(trial, state="complete") if is_last else trial

    def _save(self, trial: Trial) -> None:
        """With the ensemble that it leads to, in one write."""
        context, latest = self.context, latest_selection(self.context.trials)
        contenders = {
            one.number: one for one in candidates([trial if t.number == trial.number else t for t in context.trials])
        }

        def fits(numbers: Collection[int]) -> bool:
            members = [contenders[number] for number in numbers]
            is_small = context.max_params is None or context.parameters(members) <= context.max_params
            return is_small and context.final_seconds(members) / 2 <= context.seconds_left(members)

        if contenders and (trial.number in contenders or (latest and trial.number in latest.trials)):
            predictions = {number: self.store.predictions(one) for number, one in contenders.items()}
            most = self.store.plan.members if self.store.plan else 1
            tuned = {number: one.tuned for number, one in contenders.items()}
            weights = Selector(predictions, tuned, context.objective).select(most, fits)
            blend, folds = blended(predictions, weights), min(contenders[number].folds for number in weights)
            scores = context.objective.loss(blend), context.objective.score(blend)
            order = latest.order + 1 if latest else 0
            selection = Selection(order, context.clock.now(), list(weights), list(weights.values()), folds, *scores)
            trial = replace(trial, selection=selection)
        self.store.study.save(trial)
        self.store.tidy()

    def _need_a_model(self) -> None:
        context = self.context
        if candidates(context.trials):
            return
        if causes := [trial.cause for trial in context.trials if trial.cause]:
            listed = "".join(f"\n  {cause}" for cause in dict.fromkeys(causes))
            raise ShoalError(f"{len(causes)} trials in a row failed:{listed}")
        first = next(iter(context.recipes.values()))
        most = self._solving_seconds()
        if first.solved and shrunk(first, lambda one: context.trainer.size(one).cost <= most) is None:
            needed = format_duration(context.trainer.size(first.defaults()).cost)
            raise ShoalError(f"Solving one {first.name} model takes about {needed} here. Give it a longer --time.")
        raise ShoalError(
            f"The time was up after {context.clock.now():.0f} s of starting and reading, before any training. "
            "Run the same command with a longer --time."
        )
