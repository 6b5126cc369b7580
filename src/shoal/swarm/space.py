"""Search spaces: the user's dimensions, and their map to and from the unit cube."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.errors import ShoalError
from shoal.swarm.base import Floats


@dataclass(frozen=True)
class Real:
    """Any number from `low` to `high`. With `log`, each factor of ten gets the same room."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        _check_range(self.low, self.high, self.log)

    def decode(self, unit: Floats) -> Floats:
        return _stretch(unit, self.low, self.high, self.log).clip(self.low, self.high)

    def encode(self, value: float) -> float:
        _check_inside(value, self.low, self.high)
        return _shrink(value, self.low, self.high, self.log)


@dataclass(frozen=True)
class Integer:
    """A whole number from `low` to `high`, both included."""

    low: int
    high: int
    log: bool = False

    def __post_init__(self) -> None:
        _check_range(self.low, self.high, self.log)
        if self.low % 1 or self.high % 1:
            raise ShoalError(f"An Integer's bounds must be whole numbers, not {self.low} and {self.high}.")

    def decode(self, unit: Floats) -> NDArray[np.int64]:
        values = _stretch(unit, self.low - 0.5, self.high + 0.5, self.log)  # the ends get a full cell too
        return values.round().clip(self.low, self.high).astype(np.int64)

    def encode(self, value: float) -> float:
        _check_inside(value, self.low, self.high)
        return _shrink(value, self.low - 0.5, self.high + 0.5, self.log)


@dataclass(frozen=True)
class Categorical:
    """One of `choices`, which may be any objects and arrive as given."""

    choices: Sequence[Any]

    def __post_init__(self) -> None:
        if isinstance(self.choices, str) or len(self.choices) == 0:
            raise ShoalError(f"A Categorical needs a list of at least one choice, not {self.choices!r}.")

    def decode(self, unit: Floats) -> NDArray[np.object_]:
        choices = np.fromiter(self.choices, dtype=object, count=len(self.choices))
        chosen: NDArray[Any] = choices[np.minimum((unit * len(choices)).astype(np.intp), len(choices) - 1)]
        return chosen

    def encode(self, value: Any) -> float:
        if value not in self.choices:
            raise ShoalError(f"{value!r} is not one of {list(self.choices)}.")
        return (list(self.choices).index(value) + 0.5) / len(self.choices)


Dimension = Real | Integer | Categorical
Bounds = Iterable[Any] | Mapping[str, Any]


def value_at(dimension: Dimension, unit: float) -> Any:
    """The plain Python value of a dimension at one place in 0..1."""
    return dimension.decode(np.array([unit])).tolist()[0]


def levels(dimension: Dimension) -> int:
    """How many values a dimension has; 0 for a continuous one."""
    if isinstance(dimension, Categorical):
        return len(dimension.choices)
    return int(dimension.high - dimension.low + 1) if isinstance(dimension, Integer) else 0


class Space:
    """Turns points of the unit cube into the arguments that an objective takes."""

    def __init__(self, bounds: Bounds) -> None:
        self.names = list(bounds) if isinstance(bounds, Mapping) else None
        entries = bounds.items() if isinstance(bounds, Mapping) else enumerate(bounds)
        self.dimensions = [_parse(key, entry, named=self.names is not None) for key, entry in entries]
        if not self.dimensions:
            raise ShoalError("bounds is empty. Give one (low, high) pair for each dimension.")
        self.levels = np.array([levels(dimension) for dimension in self.dimensions])
        self._has_choices = any(isinstance(dimension, Categorical) for dimension in self.dimensions)
        linear = [(d.low, d.high) for d in self.dimensions if isinstance(d, Real) and not d.log]
        self._linear = len(linear) == len(self.dimensions)
        if self._linear:
            low, high = np.array(linear, dtype=np.float64).T
            span = high - low
            span = np.where(low + span > high, np.nextafter(span, 0), span)  # rounding must not pass `high`
            same = len(set(linear)) == 1  # scalars are faster than a broadcast row
            self._low: Any = low[0] if same else low
            self._span: Any = span[0] if same else span

    def matrix(self, points: Floats) -> NDArray[Any]:
        """A new (n, dimensions) array of values: of floats, or of objects if there are choices."""
        if self._linear:
            values: NDArray[Any] = points * self._span
            values += self._low
            return values
        return self._columns(points, object if self._has_choices else np.float64)

    def arguments(self, points: Floats) -> list[Any]:
        """One new argument per point: a dict if dimensions are named, an array if all are real, or a list."""
        if self.names is None and not self.levels.any():
            return list(self.matrix(points))
        rows = self._columns(points, object).tolist()
        return rows if self.names is None else [dict(zip(self.names, row, strict=True)) for row in rows]

    def encode(self, argument: Any) -> Floats:
        """The point of the cube for one argument."""
        if self.names is not None and isinstance(argument, Mapping):
            if set(argument) != set(self.names):
                raise ShoalError(f"x0 must have the keys {self.names}, not {list(argument)}.")
            argument = [argument[name] for name in self.names]
        if len(argument) != len(self.dimensions):
            raise ShoalError(f"x0 has {len(argument)} values, but bounds has {len(self.dimensions)}.")
        return np.array([d.encode(value) for d, value in zip(self.dimensions, argument, strict=True)])

    def _columns(self, points: Floats, dtype: type) -> NDArray[Any]:
        values: NDArray[Any] = np.empty(points.shape, dtype=dtype)
        for column, dimension in enumerate(self.dimensions):
            values[:, column] = dimension.decode(points[:, column])
        return values


def _parse(key: object, entry: Any, named: bool) -> Dimension:
    if isinstance(entry, Dimension):
        return entry
    if isinstance(entry, range):
        return Integer(entry.start, entry.stop - 1) if entry.step == 1 else Categorical(list(entry))
    items = list(entry) if isinstance(entry, tuple | list | np.ndarray) else []
    is_pair = len(items) == 2 and all(isinstance(i, numbers.Real) and not isinstance(i, bool) for i in items)
    if is_pair and not (named and isinstance(entry, list)):
        try:
            return Real(float(items[0]), float(items[1]))
        except ShoalError as error:
            raise ShoalError(f"bounds[{key!r}]: {error}") from None
    if named and isinstance(entry, list) and not is_pair:
        return Categorical(entry)
    raise ShoalError(
        f"bounds[{key!r}] is {entry!r}. Write a range as a tuple (low, high), "
        "or use shoal.Real, shoal.Integer or shoal.Categorical."
    )


def _check_range(low: float, high: float, log: bool) -> None:
    if not math.isfinite(high - low):
        raise ShoalError(f"Bounds must be finite, not ({low}, {high}).")
    if low > high:
        raise ShoalError(f"The bounds ({low}, {high}) are reversed. Write ({high}, {low}).")
    if log and low <= 0:
        raise ShoalError(f"A log scale needs bounds above 0, not ({low}, {high}).")


def _check_inside(value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise ShoalError(f"{value} lies outside its bounds ({low}, {high}).")


def _stretch(unit: Floats, low: float, high: float, log: bool) -> Floats:
    if log:
        return np.exp(_stretch(unit, math.log(low), math.log(high), log=False))
    return low + unit * (high - low)


def _shrink(value: float, low: float, high: float, log: bool) -> float:
    if log:
        return _shrink(math.log(value), math.log(low), math.log(high), log=False)
    return (value - low) / (high - low) if high > low else 0.5
