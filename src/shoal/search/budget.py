"""The clock of a run, and the plan that divides its budget between searching and the final model."""

from dataclasses import dataclass, replace
from math import ceil, inf, log2

from shoal import clock
from shoal.optuna.pruner import rungs
from shoal.search.contract import Unit

SHORTEST_STAGE = 2.5  # seconds; a shorter one is mostly overhead
CHEAP = 40  # full trainings that a budget must hold before trials are cross-validated
CHEAP_BESIDE_SOLVING = 8  # where the default is solved in closed form, and most trials are
CROSS_VALIDATION_FOLDS = 3
ALWAYS_SEARCHED = 300.0  # seconds, from which a trial lasts long enough to tell, however slow a full training is


@dataclass
class Clock:
    """Seconds spent on a run, over all the commands that have worked on it."""

    started: float
    earlier: float = 0.0

    def now(self) -> float:
        return self.earlier + clock.now() - self.started


@dataclass(frozen=True)
class Budget:
    deadline: float = inf  # on the run's clock
    trials: int | None = None
    epochs: int | None = None

    @property
    def timed(self) -> bool:
        return self.deadline < inf


@dataclass(frozen=True)
class Speed:
    """Measured on the default settings."""

    full_epochs: float
    full_seconds: float  # to train for full_epochs
    validation_seconds: float
    solves: bool = False  # the default does, so the rest was measured on the first rival that trains, if any


@dataclass(frozen=True)
class Ladder:
    """The stages of every trial. Under a time budget they are equal in seconds, so that cost counts."""

    unit: Unit
    step: float  # units in one reported step
    last_step: int
    folds: int
    pruned: bool

    @property
    def rungs(self) -> list[int]:
        return rungs(self.last_step) if self.pruned else [self.last_step]


def is_too_brief(left: float, speed: Speed) -> bool:
    """For a search. Its trials would end within their first steps, and rank networks by how fast they start."""
    return not speed.solves and left < min(speed.full_seconds / 2, ALWAYS_SEARCHED)


def search_seconds(left: float, speed: Speed, published: bool) -> float:
    """The more full trainings the time holds, the more of it goes to searching."""
    share = min(0.8, max(0.12, 0.15 + 0.145 * log2(max(left, 1e-3) / speed.full_seconds)))
    return max(left * (max(share, 0.5) if published else share), left - 6 * speed.full_seconds)


def timed_ladder(left: float, speed: Speed, folds: int, slots: int, published: bool) -> Ladder:
    searching = search_seconds(left, speed, published)
    shortest = max(SHORTEST_STAGE, 3 * speed.validation_seconds)
    if published:
        length = max(min(shortest, searching / 2), min(speed.full_seconds, searching * min(slots, 4) / 16))
        return Ladder("seconds", length, 1, 1, pruned=False)
    cheap = left * slots > (CHEAP_BESIDE_SOLVING if speed.solves else CHEAP) * speed.full_seconds
    folds = min(folds, CROSS_VALIDATION_FOLDS) if cheap else 1
    length = min(speed.full_seconds, searching * min(0.6, 0.25 * slots) / folds)
    steps = max(count for count in (1, 3, 9, 27) if count == 1 or length / count >= min(shortest, length / 3))
    return Ladder("seconds", length / steps, steps, folds, pruned=True)


def counted_ladder(epochs: float, published: bool) -> Ladder:
    return Ladder("epochs", 1.0, ceil(epochs), 1, pruned=not published)


def extended(ladder: Ladder, wanted: Ladder, speed: Speed) -> Ladder:
    """The ladder of a run whose budget has grown. Its step stays, so old and new scores compare."""
    per_epoch = speed.full_seconds / speed.full_epochs
    length = wanted.step * wanted.last_step
    if wanted.unit != ladder.unit:
        length *= per_epoch if ladder.unit == "seconds" else 1 / per_epoch
    if wanted.unit == ladder.unit == "epochs":
        return replace(ladder, last_step=max(ladder.last_step, wanted.last_step))
    last_step = ladder.last_step
    while 3 * last_step * ladder.step <= length:
        last_step *= 3
    return replace(ladder, last_step=last_step)
