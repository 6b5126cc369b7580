"""The ask/tell interface that every swarm shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shoal.errors import ShoalError, unknown

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Members = Indices | slice
Guess = Callable[[Floats], Floats]


@dataclass(slots=True)
class Proposal:
    """Points to evaluate. Index it to tell their results separately, in any order."""

    points: Floats  # (n, dimensions), in the unit cube
    tickets: Indices  # (n,), role * population + member; role 0 is the member's own position

    def __len__(self) -> int:
        return len(self.tickets)

    def __getitem__(self, which: int | Members | list[int]) -> Proposal:
        return Proposal(np.atleast_2d(self.points[which]), np.atleast_1d(self.tickets[which]))


class Swarm(ABC):
    """A population that minimises over the unit cube, with the caller owning the loop.

    >>> from shoal.swarm import PSO
    >>> swarm = PSO(3, seed=0)
    >>> while swarm.told < 5000:
    ...     proposal = swarm.ask()
    ...     swarm.tell(proposal, ((proposal.points - 0.25) ** 2).sum(axis=1))
    >>> swarm.best_point.round(2).tolist()
    [0.25, 0.25, 0.25]

    `ask` never blocks: a member whose results are still out moves on with what is known. Schedules
    follow the share of `horizon` evaluations told so far. A value that is not finite is the worst.
    """

    name: ClassVar[str]
    default_population: ClassVar[int]

    def __init__(self, dimensions: int, population: int | None, horizon: int, seed: int | None) -> None:
        self.population = self.default_population if population is None else population
        if dimensions < 1 or self.population < 2 or horizon < 1:
            raise ShoalError(
                "A swarm needs at least 1 dimension, a population of 2 and a horizon of 1; "
                f"got {dimensions}, {population} and {horizon}."
            )
        self.horizon = horizon
        self.told = 0
        self.rng = np.random.Generator(np.random.SFC64(seed))
        cells = self.rng.random((self.population, dimensions)).argsort(axis=0)  # a Latin hypercube
        self.positions: Floats = (cells + self.rng.random(cells.shape)) / self.population
        self.best_point: Floats = self.positions[0].copy()
        self.best_value = inf
        self._everyone = np.arange(self.population)
        self._waiting: Proposal | None = self._whole_swarm()

    @property
    def progress(self) -> float:
        """The share of the horizon that has been told, from 0 to 1."""
        return min(1.0, self.told / self.horizon)

    @property
    def evaluations_a_move(self) -> int:
        """The most that one member's move takes, with its probes."""
        return 1

    def start_at(self, point: Floats) -> None:
        """Put the first member at `point`. Call it before the first `ask`."""
        self.positions[0] = point
        self._waiting = self._whole_swarm()

    def ask(self, limit: int | None = None) -> Proposal:
        """The next points to evaluate: at least one, and at most `limit`."""
        if limit is not None and limit < 1:
            raise ShoalError(f"Ask for at least one point, not {limit}.")
        wave = self._next_wave() if self._waiting is None else self._waiting
        if limit is None or limit >= len(wave.tickets):
            self._waiting = None
            return wave
        self._waiting = wave[limit:]
        return wave[:limit]

    def tell(self, proposal: Proposal, values: ArrayLike) -> None:
        """Take one value for each point of a proposal, or of a part of one."""
        results = np.array(values, dtype=np.float64, ndmin=1, copy=None)
        if results.shape != proposal.tickets.shape:
            raise ShoalError(f"Expected {len(proposal)} values, one per point; got shape {results.shape}.")
        results, leader = worst_if_invalid(results)
        if results[leader] < self.best_value:
            self.best_value = float(results[leader])
            self.best_point = proposal.points[leader].copy()
        self.told += len(results)
        self._absorb(proposal, results)

    def place(self, member: int, point: Floats, value: float) -> None:
        """Record that a member went to a point of the caller's choice, and what it found there."""
        self.positions[member] = point
        self.tell(Proposal(point[None], np.array([member])), [value])

    @abstractmethod
    def moves(self, member: int, count: int, guess: Guess) -> Floats:
        """`count` places where a member might go next. Its probes ask `guess` and cost no evaluation."""

    @abstractmethod
    def _next_wave(self) -> Proposal:
        """Advance the swarm until it needs evaluations."""

    @abstractmethod
    def _absorb(self, proposal: Proposal, values: Floats) -> None:
        """Update the members that the results belong to."""

    def _whole_swarm(self) -> Proposal:
        return Proposal(self.positions.copy(), self._everyone)

    def state(self) -> dict[str, Any]:
        """Everything that `restore` needs, as plain data that `json` can write."""
        return {name: _to_plain(value) for name, value in vars(self).items()}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        """The swarm that gave `state`, which goes on exactly as that one would."""
        swarm = cls.__new__(cls)
        vars(swarm).update({name: _from_plain(value) for name, value in state.items()})
        return swarm


def swarm_names() -> dict[str, type[Swarm]]:
    """Every swarm that has been defined, by name."""
    found: dict[str, type[Swarm]] = {}
    classes = Swarm.__subclasses__()
    for swarm in classes:
        found.setdefault(swarm.name, swarm)
        classes.extend(swarm.__subclasses__())
    return found


def swarm_named(name: str) -> Callable[..., Swarm]:
    if str(name).lower() not in swarm_names():
        raise unknown("swarm", name, swarm_names())
    return swarm_names()[name.lower()]


def worst_if_invalid(values: Floats) -> tuple[Floats, np.intp]:
    """The values with NaN and -inf turned to +inf, and the index of the least."""
    leader = values.argmin()  # argmin finds a NaN if there is one, so one comparison checks them all
    if values[leader] > -inf:
        return values, leader
    values = np.where(np.isfinite(values), values, inf)
    return values, values.argmin()


def into_cube(points: Floats) -> Floats:
    """The nearest points of the unit cube."""
    return points.clip(0.0, 1.0)


def unit_rows(vectors: Floats) -> Floats:
    """Each row scaled to length 1; a zero row stays zero."""
    scaled: Floats = vectors / np.sqrt(np.einsum("nd,nd->n", vectors, vectors) + 1e-300)[:, None]
    return scaled


def _to_plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"array": value.ravel().tolist(), "dtype": value.dtype.name, "shape": list(value.shape)}
    if isinstance(value, Proposal):
        return {"proposal": [_to_plain(value.points), _to_plain(value.tickets)]}
    if isinstance(value, np.random.Generator):
        state = value.bit_generator.state
        return {"generator": {**state, "state": _to_plain(state["state"]["state"])}}
    return value.item() if isinstance(value, np.generic) else value


def _from_plain(value: Any) -> Any:
    match value:
        case {"array": items, "dtype": dtype, "shape": shape}:
            return np.array(items, dtype=dtype).reshape(shape)
        case {"proposal": [points, tickets]}:
            return Proposal(_from_plain(points), _from_plain(tickets))
        case {"generator": state}:
            bits = np.random.SFC64()
            restored: Any = {**state, "state": {"state": _from_plain(state["state"])}}
            bits.state = restored
            return np.random.Generator(bits)
    return value
