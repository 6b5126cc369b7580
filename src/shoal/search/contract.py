"""What the search asks of a task."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Literal, Protocol

from shoal.data.samples import Indices
from shoal.data.split import Fold
from shoal.search.space import Settings
from shoal.targets.metrics import Statistics

Unit = Literal["epochs", "seconds"]


@dataclass(frozen=True)
class Work:
    """How much a network has been trained."""

    epochs: float = 0.0
    seconds: float = 0.0

    def __getitem__(self, unit: Unit) -> float:
        return self.epochs if unit == "epochs" else self.seconds


@dataclass(frozen=True)
class Job:
    """Train on from `done` until `goal` units have been done in all, then validate if the fold allows."""

    settings: Settings
    seed: int
    fold: Fold
    checkpoint: bytes | None
    done: Work
    unit: Unit
    goal: float
    pause_after: float = inf  # seconds; a pause changes nothing about the result
    cool_from: float | None = None  # the learning rate falls to zero between here and the goal


@dataclass(frozen=True)
class Outcome:
    checkpoint: bytes
    done: Work
    reached: bool
    statistics: Statistics | None  # one for each validation sample
    validation_seconds: float
    solved: bool = False  # in closed form, so that more training would change nothing


@dataclass(frozen=True)
class Failure:
    cause: str


@dataclass(frozen=True)
class Size:
    parameters: int
    cost: float  # of training it well, in any unit that is the same for all of a task's candidates


@dataclass(frozen=True)
class Member:
    """A trained network."""

    settings: Settings
    checkpoint: bytes


class Trainer(Protocol):
    """It is pickled to workers."""

    def advance(self, job: Job) -> Outcome: ...

    def assess(self, members: Sequence[Member], fold: Fold) -> Statistics:
        """Validate the members as an ensemble."""

    def size(self, settings: Settings) -> Size: ...

    def enough_epochs(self, settings: Settings, train: Indices) -> float:
        """The length past which more training gains little."""
