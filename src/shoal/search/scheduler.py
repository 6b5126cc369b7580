"""Decides which trial runs next: one that waits, or a new one of the recipe that is paying best."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from math import inf

from shoal.search.context import Context
from shoal.search.plan import REFIT
from shoal.search.proposer import Affordable, Proposer, distributions
from shoal.search.recipes import Recipe, Settings
from shoal.search.trials import Trial, candidates, paused

PATIENCE = 5  # failures with no success, after which a recipe is given up
WAITING = 2  # paused trials of a recipe that keep their checkpoints
CURIOSITY = 0.15  # is added to each recipe's weight in the ensemble, when time is shared out
STALE = 4  # trials with no new best, which halve a recipe's share
OVERHEAD = 0.15  # seconds to propose and record a trial
DEAREST = 3.0  # the cost of a move's steps, against the defaults': a slower network would not get far in its time


@dataclass
class Scheduler:
    context: Context
    proposer: Proposer

    def next_trial(self, busy: Collection[int]) -> Trial | None:
        context = self.context
        if context.seconds_left() <= 0:
            return None
        waiting = [trial for name in context.plan.recipes for trial in self._not_paused(context.recipes[name], busy)]
        for trial in sorted(waiting, key=lambda trial: trial.number):
            if self._seconds_to_complete(trial) <= self._spare_seconds():
                return trial
        for recipe in sorted((context.recipes[name] for name in context.plan.recipes), key=self._satiety):
            if new := self._new_trial(recipe):
                return new
            is_member = any(member.recipe == recipe.name for member in context.members())
            if is_member and not recipe.solved and context.budget.timed:
                break  # what is left does more good in its final training
        return None

    def peers(self, recipe: Recipe) -> list[Trial]:
        """Its trials under today's terms."""
        generation = self._generation(recipe)
        return [t for t in self.context.trials if t.recipe == recipe.name and t.generation == generation]

    def start(self, recipe: Recipe, affordable: Affordable) -> Trial | None:
        """Enters a new trial in the study, unless the recipe or the count of trials is used up."""
        context, peers = self.context, self.peers(recipe)
        leaders = candidates(context.trials)
        is_hopeless = len(peers) >= PATIENCE and all(trial.cause for trial in peers)
        if is_hopeless or (leaders and len(context.trials) >= (context.budget.trials or inf)):
            return None

        def fits(settings: Settings) -> bool:
            most = context.max_params
            return (most is None or context.trainer.size(settings).parameters <= most) and affordable(settings)

        leader = next((trial for trial in leaders if trial.recipe == recipe.name), None)
        settings = leader.settings if leader and not peers else self.proposer.propose(recipe, peers, fits)
        inherits = leader is not None and self._inherits(recipe, peers, leader)
        if settings is None and not (inherits and context.budget.timed):
            return None
        number = len(context.trials)
        trial = Trial(
            number, recipe.name, settings or {}, self.proposer.seed + number, self._generation(recipe), number
        )
        if leader and inherits:
            moved = leader.settings | {name: value for name, value in trial.settings.items() if name in recipe.schedule}
            trial = replace(trial, settings=moved, lineage=leader.lineage, inherited=leader.saved, saved=leader.saved)
        tuned = distributions(recipe, trial.settings)
        trial = replace(trial, tuned=len(tuned) if len(peers) > len(recipe.variants) else 0)
        context.store.study.add(trial, tuned)
        return trial

    def _inherits(self, recipe: Recipe, peers: list[Trial], leader: Trial) -> bool:
        """Moves go on from the leader's checkpoint while that pays. After one that did not, one starts anew."""
        if recipe.solved or not peers:
            return not recipe.solved
        plan = self.context.store.plan
        if plan is None or not plan.guided or plan.recipes[recipe.name].folds > 1 or leader.state != "complete":
            return False
        has_variants_left = len(peers) <= len(recipe.variants)
        return not has_variants_left and (peers[-1].number == leader.number or not peers[-1].inherited.name)

    def _not_paused(self, recipe: Recipe, busy: Collection[int]) -> list[Trial]:
        """It also prunes the trials that have no hope of going on."""
        peers = self.peers(recipe)
        waiting = paused(peers, 1 + len(recipe.variants))
        hopeless = waiting[WAITING:]
        if any(trial.state == "complete" for trial in peers):
            own = (trial for trial in self.context.trials if trial.recipe == recipe.name and trial.state == "running")
            hopeless += [trial for trial in own if trial.generation != peers[0].generation]
        for trial in hopeless:
            if trial.number not in busy:
                self.context.store.study.save(replace(trial, state="pruned"))
        held = {*busy, *(trial.number for trial in waiting)}
        return [trial for trial in peers if trial.state == "running" and trial.number not in held]

    def _new_trial(self, recipe: Recipe) -> Trial | None:
        context, terms, peers = self.context, self.context.plan.recipes[recipe.name], self.peers(recipe)
        measured = next((trial for trial in peers if trial.predictions and not trial.cause), None)
        if not context.budget.timed or measured is None:
            return self.start(recipe, lambda _: True)
        spare = self._spare_seconds() - OVERHEAD
        if terms.length is None:  # folds share some work, so a complete trial tells the cost best
            most = spare / max(measured.spent * terms.folds / measured.folds + REFIT * measured.saved.seconds, 1e-6)
            if most < 1:  # a smaller model than its first would hardly help
                return None
        elif spare < terms.folds * (terms.length + measured.validation_seconds) + terms.length:
            return None
        else:
            most = DEAREST if context.plan.guided else inf
        usual = context.trainer.size(measured.settings).cost
        return self.start(recipe, lambda settings: context.trainer.size(settings).cost <= most * usual)

    def _satiety(self, recipe: Recipe) -> float:
        """What a recipe has had, against what it gives. A counted run counts trials."""
        peers, context = self.peers(recipe), self.context
        had = sum(trial.spent + OVERHEAD for trial in peers) if context.budget.timed else len(peers)
        best = max((t.number for t in candidates(peers)[:1]), default=-1)
        stale = sum(trial.number > best for trial in peers)
        weight = sum(one.weight for one in context.store.selected() if context.trials[one.trial].recipe == recipe.name)
        return had * (1 + stale / STALE) / (weight + CURIOSITY)

    def _seconds_to_complete(self, trial: Trial) -> float:
        """The plan has made room for each trained recipe's first trial."""
        terms, recipe = self.context.plan.recipes[trial.recipe], self.context.recipes[trial.recipe]
        if not self.context.budget.timed or not trial.predictions:
            return -inf
        if terms.length is None:
            return (terms.folds - trial.folds) * (trial.saved.seconds + trial.validation_seconds)
        first = next(peer for peer in self.peers(recipe) if not peer.cause)
        return -inf if trial.number == first.number else terms.folds * terms.length - trial.spent

    def _spare_seconds(self) -> float:
        context = self.context
        return context.seconds_left() - max(context.plan.final_seconds, context.final_seconds(context.members()))

    def _generation(self, recipe: Recipe) -> int:
        plan = self.context.store.plan
        if plan and recipe.name in plan.recipes:
            return plan.recipes[recipe.name].generation
        return max((trial.generation for trial in self.context.trials if trial.recipe == recipe.name), default=0)
