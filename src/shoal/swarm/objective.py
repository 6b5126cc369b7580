"""The user's function as the optimizers see it: on the unit cube, minimised, counted and limited."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import inf
from time import monotonic
from typing import Any

import numpy as np

from shoal.errors import ShoalError
from shoal.swarm.base import Floats, worst_if_invalid
from shoal.swarm.result import Result
from shoal.swarm.space import Space

Function = Callable[[Any], Any]
MapLike = Callable[[Function, Iterable[Any]], Iterable[Any]]
Callback = Callable[[Result], bool | None]

# The optimizers only compare values. So an infeasible point is given this times (1 + its violation),
# which ranks it after every feasible point, and among the others by violation.
INFEASIBLE = 1e200


class LimitReached(Exception):
    """Ends the optimizer's loop, from wherever it asked for an evaluation."""


@dataclass(frozen=True)
class Limits:
    evaluations: float
    seconds: float
    target: float | None


@dataclass
class Objective:
    """Call it with (n, dimensions) points of the cube to get n values to minimise."""

    function: Function
    space: Space
    limits: Limits
    sign: float
    constraints: Sequence[Function]
    vectorized: bool
    workers: MapLike | None
    callbacks: Sequence[Callback]

    def __post_init__(self) -> None:
        self.count = 0
        self.best_value = inf
        self.best_point = np.full(len(self.space.dimensions), 0.5)
        self._best_raw = inf
        self._best_violation = 0.0
        self._history: list[tuple[int, float]] = []
        self._target = -inf if self.limits.target is None else self.sign * self.limits.target
        self._started = monotonic()
        self._timed = self.limits.seconds < inf

    @property
    def horizon(self) -> int:
        """How many evaluations there will be in all, at the pace so far if time is limited."""
        if not self._timed:
            return int(self.limits.evaluations)
        pace = max(self.count, 1) / (monotonic() - self._started + 1e-4)
        return int(min(self.limits.evaluations, max(1, pace * self.limits.seconds)))

    def __call__(self, points: Floats) -> Floats:
        return self.in_full(points)[0]

    def in_full(self, points: Floats) -> tuple[Floats, Floats, Floats | None]:
        """The values to rank by, the objective's own (signed), and the (n, m) constraint values."""
        room = self.limits.evaluations - self.count
        if len(points) > room:
            points = points[: int(room)]
        raw = self._evaluate(points)
        values, excess = raw, None
        if self.constraints:
            excess = self._excess(points[: len(raw)])
            violation = np.maximum(excess, 0.0).sum(axis=1)
            values = np.where((violation == 0) | ~np.isfinite(raw), raw, INFEASIBLE * (1 + violation))
        values, leader = worst_if_invalid(values)
        if values[leader] < self.best_value:
            self.best_value = float(values[leader])
            self.best_point = points[leader].copy()
            self._best_raw = self.sign * float(raw[leader])
            self._best_violation = 0.0 if excess is None else float(violation[leader])
            if not self._best_violation:
                self._history.append((self.count + int(leader) + 1, self._best_raw))
        self.count += len(values)
        self._check_limits()
        return values, raw, excess

    def result(self, message: str) -> Result:
        if self.best_value == inf:
            raise ShoalError(f"No valid result: all {self.count} evaluations gave NaN or infinity.")
        if self._best_violation:
            message += " No point met the constraints; this one breaks them least."
        x = self.space.arguments(self.best_point[None])[0]
        feasible = not self._best_violation
        return Result(x, self._best_raw, self.count, feasible, message, self._best_violation, self._history)

    def _check_limits(self) -> None:
        for callback in self.callbacks:
            if self.best_value < inf and callback(self.result("Running.")):
                raise LimitReached("Stopped by the callback.")
        if self.best_value <= self._target:
            raise LimitReached("Reached the target.")
        if self.count >= self.limits.evaluations:
            raise LimitReached("Used all evaluations.")
        if self._timed and self._out_of_time():
            raise LimitReached("Used all the time.")

    def _out_of_time(self) -> bool:
        return monotonic() - self._started >= self.limits.seconds

    def _evaluate(self, points: Floats) -> Floats:
        if self.vectorized:
            values = _numbers(self.function(self.space.matrix(points)), len(points))
        elif self.workers:
            values = _numbers(list(self.workers(self.function, self.space.arguments(points))), len(points))
        else:
            values = self._one_by_one(points)
        return values if self.sign > 0 else -values

    def _one_by_one(self, points: Floats) -> Floats:
        """Stops short when time runs out or the target is met: each call may be expensive."""
        values = []
        target = -inf if self.constraints else self._target
        for argument in self.space.arguments(points):
            value = self.function(argument)
            values.append(value if isinstance(value, float) else _numbers([value], 1)[0])
            if -inf < self.sign * values[-1] <= target or (self._timed and self._out_of_time()):
                break
        return np.array(values)

    def _excess(self, points: Floats) -> Floats:
        columns = []
        for constraint in self.constraints:
            if self.vectorized:
                values = np.asarray(constraint(self.space.matrix(points)), dtype=np.float64)
            else:
                values = np.array([constraint(x) for x in self.space.arguments(points)], dtype=np.float64)
            if values.shape[:1] != (len(points),):
                raise ShoalError(f"A constraint returned shape {values.shape} for {len(points)} points.")
            columns.append(values.reshape(len(points), -1))
        return np.nan_to_num(np.hstack(columns), nan=1e50).clip(-1e50, 1e50)


def _numbers(returned: Any, count: int) -> Floats:
    values = np.asarray(returned)
    if values.shape == (count,) and values.dtype == np.float64:
        return values
    if values.shape[:1] == (count,) and values.size == count and values.dtype.kind in "biuf":
        return values.astype(np.float64).reshape(count)
    raise ShoalError(
        f"The objective must return one real number per point. For {count} point(s) it gave "
        f"shape {values.shape} of {values.dtype}. With vectorized=True it takes (n, d) and returns (n,)."
    )
