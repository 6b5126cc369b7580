"""What the search and the final training share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from shoal.data.split import Split
from shoal.search.budget import Budget, Clock, Ladder, Speed
from shoal.search.checkpoints import Saved
from shoal.search.contract import Failure, Job, Outcome, Trainer, Unit
from shoal.search.executors import Executor
from shoal.search.trials import Trials

SLICE = 30.0  # seconds of training between checkpoints: the most that a kill can cost
GRACE = 20.0  # seconds past the deadline that a worker gets to answer


@dataclass
class Context:
    trials: Trials
    trainer: Trainer
    split: Split
    budget: Budget
    clock: Clock
    seed: int
    closing_seconds: Callable[[float], float]  # to save and test a network, given how long it takes to validate
    tick: Callable[[str], None]  # called between jobs, with the phase

    @property
    def speed(self) -> Speed:
        return Speed(**self.trials.ledger.notes["speed"])

    @property
    def ladder(self) -> Ladder:
        ladder = Ladder(**self.trials.ledger.notes["ladder"])
        return replace(ladder, folds=min(ladder.folds, len(self.split.folds)))

    def seconds_left(self, networks: int = 1) -> float:
        """For training, once the time to save and test that many networks is set aside."""
        validation = self.trials.ledger.notes.get("speed", {}).get("validation_seconds", 0.0)
        return self.budget.deadline - self.clock.now() - networks * self.closing_seconds(validation)

    def job(self, settings: dict[str, Any], saved: Saved, unit: Unit, goal: float, **rest: Any) -> Job:
        checkpoint = self.trials.checkpoints.read(saved) if saved.name else None
        pause_after = min(SLICE, self.seconds_left())
        return Job(
            settings,
            self.seed,
            checkpoint=checkpoint,
            done=saved.work,
            unit=unit,
            goal=goal,
            pause_after=pause_after,
            **rest,
        )

    def wait(self, executor: Executor, phase: str) -> tuple[int, Outcome | Failure] | None:
        """The next job to finish; None if the deadline passes first."""
        while True:
            self.tick(phase)
            if finished := executor.wait(timeout=1.0):
                return finished
            if self.seconds_left() < -GRACE:
                return None
