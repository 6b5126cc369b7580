"""What the parts of one search share: its inputs, its store and its clock."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from shoal.clock import Clock
from shoal.data.split import Split
from shoal.search.contract import Failure, Outcome, Trainer
from shoal.search.executors import Executor
from shoal.search.plan import REFIT, Budget, Plan
from shoal.search.recipes import Recipe
from shoal.search.store import Store
from shoal.search.trials import Trial
from shoal.targets.objective import Objective

GRACE = 20.0  # seconds past the deadline that a worker gets to answer


@dataclass
class Context:
    store: Store
    trainer: Trainer
    objective: Objective
    recipes: Mapping[str, Recipe]  # the default first
    split: Split
    budget: Budget
    max_params: int | None
    clock: Clock
    closing_seconds: Callable[[float], float]  # to save and test a model, given how long it takes to validate
    tick: Callable[[str], None]  # called between jobs, with the phase

    @property
    def trials(self) -> list[Trial]:
        return self.store.study.trials

    @property
    def plan(self) -> Plan:
        assert self.store.plan is not None
        return self.store.plan

    def members(self) -> list[Trial]:
        return [self.trials[member.trial] for member in self.store.selected()]

    def parameters(self, members: Iterable[Trial]) -> int:
        sizes = [self.trainer.size(member.final_settings) for member in members]
        return sum(size.parameters - size.shared for size in sizes) + max(size.shared for size in sizes)

    def seconds_left(self, members: Iterable[Trial] | None = None) -> float:
        """For training, once the time to save and test these members, or the present ones, is set aside."""
        validation = sum(trial.validation_seconds for trial in (self.members() if members is None else members))
        return self.budget.deadline - self.clock.now() - self.closing_seconds(validation)

    def final_seconds(self, members: Iterable[Trial]) -> float:
        """What their final training would take under a time budget."""
        return sum(trial.saved.seconds * (REFIT if self.recipes[trial.recipe].solved else 1.0) for trial in members)

    def wait(self, executor: Executor, phase: str) -> tuple[int, Outcome | Failure] | None:
        """The next job to finish; None if the deadline passes first."""
        while True:
            self.tick(phase)
            if finished := executor.wait(timeout=1.0):
                return finished
            if self.seconds_left() < -GRACE:
                return None
