"""Optuna's distributions as a unit cube."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from shoal.swarm.base import Floats
from shoal.swarm.space import Categorical, Dimension, Integer, Real, levels, value_at

RECENT = 100  # trials that conditions are judged from


def distribution_of(dimension: Dimension) -> BaseDistribution:
    if isinstance(dimension, Categorical):
        return CategoricalDistribution(dimension.choices)
    if isinstance(dimension, Integer):
        return IntDistribution(dimension.low, dimension.high, log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)


class Axis:
    """One distribution as the range 0..1. Choices and stepped values are counted off by index."""

    def __init__(self, distribution: BaseDistribution) -> None:
        self.distribution = distribution
        self.dimension: Real | Integer
        self._step: float | None = None
        if isinstance(distribution, CategoricalDistribution):
            self.dimension = Integer(0, len(distribution.choices) - 1)
            return
        assert isinstance(distribution, FloatDistribution | IntDistribution)
        self._low, self._high = distribution.low, distribution.high
        if isinstance(distribution, IntDistribution) and distribution.step == 1:
            self.dimension = Integer(distribution.low, distribution.high, distribution.log)
        elif distribution.step is None:
            self.dimension = Real(distribution.low, distribution.high, distribution.log)
        else:
            self._step = distribution.step
            self.dimension = Integer(0, round((distribution.high - distribution.low) / distribution.step))

    def value(self, unit: float) -> Any:
        value = value_at(self.dimension, unit)
        if isinstance(self.distribution, CategoricalDistribution):
            return self.distribution.choices[value]
        return value if self._step is None else min(self._low + value * self._step, self._high)

    def unit(self, value: Any) -> float:
        """Where a value lies; NaN if this distribution does not hold it, as when a range was changed."""
        try:
            number = self.distribution.to_internal_repr(value)
            return self.dimension.encode(number if self._step is None else round((number - self._low) / self._step))
        except ValueError:
            return np.nan


class Cube:
    """A search space by name, as points with one coordinate a parameter."""

    def __init__(self, space: Mapping[str, BaseDistribution]) -> None:
        self.axes = {name: Axis(distribution) for name, distribution in space.items()}
        self.unordered = np.array([isinstance(d, CategoricalDistribution) for d in space.values()])

    def point(self, params: Mapping[str, Any]) -> Floats:
        """NaN stands for a parameter that `params` lacks."""
        return np.array([axis.unit(params[name]) if name in params else np.nan for name, axis in self.axes.items()])

    def params(self, point: Floats) -> dict[str, Any]:
        return {name: axis.value(unit) for (name, axis), unit in zip(self.axes.items(), point, strict=True)}

    def snapped(self, points: Floats) -> Floats:
        """The points that would really be tried: discrete coordinates at the centres of their cells."""
        points = points.copy()
        for column, axis in enumerate(self.axes.values()):
            if levels(axis.dimension):
                cells, which = np.unique(axis.dimension.decode(points[:, column]), return_inverse=True)
                points[:, column] = np.array([axis.dimension.encode(cell) for cell in cells.tolist()])[which]
        return points


class Tried:
    """The points of a study's trials. A conditional parameter that a trial lacks rests at `resting`."""

    def __init__(self, cube: Cube, points: Floats, resting: Floats) -> None:
        self.cube = cube
        self._lacking = np.isnan(points)
        self._resting = cube.snapped(resting[None])[0]
        self.points: Floats = np.where(self._lacking, self._resting, points)
        self._known = {point.tobytes() for point in self.points}

    def __contains__(self, point: Floats) -> bool:
        return point.tobytes() in self._known

    def settled(self, candidates: Floats) -> Floats:
        """The points that the candidates would become, or changing an unused parameter would look like news.

        A candidate is taken to lack what the most similar trial lacks, judged mainly by discrete parameters.
        """
        candidates = self.cube.snapped(candidates)
        if not self._lacking.any():
            return candidates
        gaps = np.abs(candidates[:, None] - self.points[-RECENT:]) * ~self._lacking[-RECENT:]
        discrete = np.array([levels(axis.dimension) > 0 for axis in self.cube.axes.values()])
        always = ~self._lacking.any(axis=0)  # these are the likely parents
        weights = np.where(discrete, 1.0, 0.01) * np.where(always, 10.0, 1.0) * np.where(self.cube.unordered, 10.0, 1.0)
        return np.where(self._lacking[-RECENT:][(gaps @ weights).argmin(axis=1)], self._resting, candidates)
