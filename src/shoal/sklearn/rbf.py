"""RBF networks as scikit-learn estimators."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from shoal.errors import ShoalError, unknown
from shoal.sklearn.networks import Classifier, Regressor, check_number

if TYPE_CHECKING:
    from torch import nn

    from shoal.solvers.examples import Examples


@dataclass(repr=False, eq=False)
class _RBF:
    spread: Any = "auto"
    _: KW_ONLY
    ridge: float | str = "auto"
    solver: str = "exact"
    basis: str = "gaussian"
    max_centres: int = 2000
    goal: float = 0.0
    random_state: Any = 0

    def _network(self, examples: Examples, seed: int) -> nn.Module:
        from shoal.nets.rbf import BASES
        from shoal.solvers.examples import standardised
        from shoal.solvers.rbf import Design, solved
        from shoal.solvers.ridge import Penalty
        from shoal.solvers.spreads import learned_spreads

        for name, value, known in (("basis", self.basis, BASES), ("solver", self.solver, ("exact", "grown"))):
            if value not in known:
                raise unknown(name, value, known)
        check_number("max_centres", self.max_centres, 1, whole=True)
        check_number("goal", self.goal, 0)
        check_number("ridge", 0 if self.ridge == "auto" else self.ridge, 0)
        if isinstance(self.spread, str) and self.spread == "auto":
            x, _, scale = standardised(examples.x)
            y = examples.y if examples.classifies else standardised(examples.y)[0]
            spreads = scale * learned_spreads(replace(examples, x=x, y=y), self.basis, seed)
        else:
            spreads = examples.x.new_tensor(self._given_spreads(examples.x.shape[1]))
        ridge = None if self.ridge == "auto" else float(self.ridge)
        design = Design(
            self.basis, self.max_centres, Penalty(ridge, chosen_on=self.max_centres), self.solver == "grown", self.goal
        )
        network, self.ridge_ = solved(examples, spreads, design, seed)
        self.centres_, self.spread_ = network.centres.numpy(), network.spreads.numpy()
        return network

    def _given_spreads(self, inputs: int) -> list[float]:
        spreads = np.ravel(self.spread)
        if spreads.dtype.kind not in "iuf" or len(spreads) not in (1, inputs) or not (spreads > 0).all():
            raise ShoalError(f"spread must be 'auto', a positive number or {inputs} of them; not {self.spread!r}.")
        return list(np.broadcast_to(spreads, inputs).astype(float))


@dataclass(repr=False, eq=False)
class RBFRegressor(_RBF, Regressor):
    """A radial basis function network, solved in closed form.

    >>> x = np.linspace(0, 6, 30)[:, None]
    >>> round(float(RBFRegressor(spread=1.0).fit(x, np.sin(x[:, 0])).predict([[1.0]])[0]), 4)
    0.8415

    Args:
        spread: The distance, in X's own units, at which a unit gives 0.5: one number or one for each input.
            "auto" learns one for each, so X needs no scaling.
        ridge: "auto" takes the one with the least leave-one-out error. 0 is plain least squares, as in `newrbe`.
        solver: "exact" centres a unit on each row, or on `max_centres` random ones. "grown" adds them by
            orthogonal least squares, like `newrb`, until the mean squared error is `goal`.
        basis: "gaussian", "matern", "exponential", "diamond" (which follows thresholds) or "blended" (the last two).

    A fitted one has `centres_`, `spread_` and `ridge_`.
    """


@dataclass(repr=False, eq=False)
class RBFClassifier(_RBF, Classifier):
    """`RBFRegressor` on one-hot classes, with a softmax whose sharpness is fitted to its leave-one-out outputs.

    `class_weight` is None, "balanced" or a dict.
    """

    _: KW_ONLY
    class_weight: Any = None
