"""Local searches: a quasi-Newton descent with SciPy, and a sweep along each axis."""

from contextlib import suppress
from math import inf

import numpy as np

from shoal.swarm.base import Floats
from shoal.swarm.objective import Objective


class _Abandoned(Exception):
    """The descent has used its allowance, or met a value that is not finite."""


class _Slopes:
    """Values and finite-difference gradients of the objective and its constraints, in the real dimensions."""

    def __init__(self, objective: Objective, start: Floats, allowance: float, central: bool) -> None:
        self.objective, self.start, self.central = objective, start, central
        self.free = np.flatnonzero(objective.space.levels == 0)
        self.last_evaluation = objective.count + allowance
        self._values: dict[bytes, Floats] = {}
        self._gradients: dict[bytes, Floats] = {}

    def values(self, x: Floats) -> Floats:
        """The objective, then each constraint."""
        if x.tobytes() not in self._values:
            self._values = {x.tobytes(): self._evaluate(x[None])[0]}
        return self._values[x.tobytes()]

    def gradients(self, x: Floats) -> Floats:
        """(1 + constraints, real dimensions)"""
        if x.tobytes() not in self._gradients:
            if self.central:
                ahead, behind = np.minimum(1e-7, 1 - x), np.minimum(1e-7, x)
                both = self._evaluate(np.vstack([x + np.diag(ahead), x - np.diag(behind)]))
                slopes = (both[: len(x)] - both[len(x) :]).T / (ahead + behind)
            else:
                steps = np.where(x < 0.5, 1e-9, -1e-9)
                slopes = (self._evaluate(x + np.diag(steps)) - self.values(x)).T / steps
            self._gradients = {x.tobytes(): np.ascontiguousarray(slopes)}
        return self._gradients[x.tobytes()]

    def _evaluate(self, rows: Floats) -> Floats:
        if self.objective.count >= self.last_evaluation or not np.isfinite(rows).all():
            raise _Abandoned
        points = np.tile(self.start, (len(rows), 1))
        points[:, self.free] = rows.clip(0.0, 1.0)
        _, raw, excess = self.objective.in_full(points)
        if not (np.abs(raw) < 1e150).all():
            raise _Abandoned
        return raw[:, None] if excess is None else np.column_stack([raw, excess])


def descend(objective: Objective, start: Floats, allowance: float, central: bool = False) -> None:
    """Go downhill from `start` for about `allowance` evaluations at most. Central differences end closer."""
    from scipy.optimize import minimize

    slopes = _Slopes(objective, start, allowance, central)
    x = start[slopes.free]
    if len(x) == 0:
        return
    with suppress(_Abandoned):
        units = np.linalg.norm(slopes.gradients(x), axis=1) + 1e-100  # the user's units must not matter
        scale = 0.1 / units[0]
        allowed = {
            "type": "ineq",
            "fun": lambda x: -slopes.values(x)[1:] / units[1:] - 1e-12,  # a hair inside, so that it counts
            "jac": lambda x: -slopes.gradients(x)[1:] / units[1:, None],
        }
        dense = objective.constraints or len(x) <= 100  # SLSQP's steps cost the cube of the dimension
        minimize(  # type: ignore[call-overload]
            lambda x: scale * slopes.values(x)[0],
            x,
            jac=lambda x: scale * slopes.gradients(x)[0],
            method="SLSQP" if dense else "L-BFGS-B",
            bounds=[(0.0, 1.0)] * len(x),
            constraints=[allowed] if objective.constraints else (),
            options={"maxiter": 100_000, "ftol": 1e-18},
        )


def sweep(objective: Objective, axis: int, samples: int, rng: np.random.Generator) -> bool:
    """Search the whole line through the best point along one axis. True if it found a better basin."""
    start = objective.best_point.copy()
    cells = objective.space.levels[axis]
    exhaustive = 0 < cells <= samples
    count = cells if exhaustive else samples

    def along(places: Floats) -> Floats:
        points = np.tile(start, (len(places), 1))
        points[:, axis] = places
        return objective(points)

    places = (np.arange(count) + (0.5 if exhaustive else rng.random())) / count
    values = along(places)
    for _ in range(0 if exhaustive else 3):
        vertices = _dips(places, values)
        places, firsts = np.unique(np.append(places, vertices), return_index=True)
        values = np.append(values, along(vertices) if len(vertices) else [])[firsts]
    return bool(abs(objective.best_point[axis] - start[axis]) > 1 / count)


def _dips(places: Floats, values: Floats) -> Floats:
    """The bottoms of the parabolas through the three deepest local minima of a sampled line."""
    padded = np.concatenate([[inf], values, [inf]])
    dips = np.flatnonzero((padded[:-2] > values) & (values < padded[2:]))
    dips = dips[(dips > 0) & (dips < len(places) - 1)]
    dips = dips[np.maximum(values[dips - 1], values[dips + 1]) < 1e150]
    x, left, right = places[dips], places[dips - 1], places[dips + 1]
    falling = (values[dips] - values[dips - 1]) / (x - left)
    rising = (values[dips + 1] - values[dips]) / (right - x)
    curvature = (rising - falling) / (right - left)
    vertices = (left + x) / 2 - falling / (2 * curvature)
    depths = values[dips] - curvature * (x - vertices) ** 2
    deepest: Floats = vertices[depths.argsort()[:3]]
    return deepest
