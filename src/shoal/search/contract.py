"""What the search asks of a task."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Literal, Protocol

from shoal.data.samples import Indices
from shoal.data.split import Fold
from shoal.search.recipes import Settings
from shoal.targets.metrics import Predictions

Unit = Literal["epochs", "seconds"]


@dataclass(frozen=True)
class Work:
    """How much a network has been trained. A solve counts as one epoch."""

    epochs: float = 0.0
    seconds: float = 0.0

    def __getitem__(self, unit: Unit) -> float:
        return self.epochs if unit == "epochs" else self.seconds


@dataclass(frozen=True)
class Job:
    """Train on one fold from `done` until `goal` units have been done in all, then validate if the fold allows.

    A job that `solves` has no stages. It may have several folds, and its goal is the most seconds for each.
    """

    settings: Settings
    seed: int
    folds: Sequence[Fold]
    unit: Unit
    goal: float
    solves: bool = False
    checkpoint: bytes | None = None
    done: Work = field(default_factory=Work)
    pause_after: float = inf  # seconds; a pause changes nothing about the result
    cool_from: float | None = None  # the learning rate falls to zero between here and the goal


@dataclass(frozen=True)
class Outcome:
    checkpoint: bytes
    done: Work  # on each fold
    reached: bool
    predictions: Predictions | None  # fold after fold, once the goal is reached
    validation_seconds: float  # of each fold
    epoch_seconds: float  # once started up
    learned: Settings = field(default_factory=dict)  # from validation, for the final model, such as its trees


@dataclass(frozen=True)
class Failure:
    cause: str


@dataclass(frozen=True)
class Size:
    parameters: int
    cost: float  # of a solve, in rough seconds on two cores; or of a step, in any unit that is the same for a recipe
    shared: int = 0  # of the parameters, those of an encoder that an ensemble holds once


@dataclass(frozen=True)
class Member:
    """A trained network, and its share of an ensemble."""

    settings: Settings
    checkpoint: bytes
    weight: float = 1.0


class Trainer(Protocol):
    """It is pickled to workers."""

    def advance(self, job: Job) -> Outcome: ...

    def size(self, settings: Settings) -> Size: ...

    def enough_epochs(self, settings: Settings, train: Indices) -> float:
        """The length past which more training gains little."""
