"""What `minimize` returns, and what its callback sees."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Result:
    """The best point so far. `success` is false when it breaks a constraint, by `violation` in all."""

    x: Any
    fun: float
    nfev: int
    success: bool
    message: str
    violation: float
    history: list[tuple[int, float]] = field(repr=False)  # (evaluations, best value) at each improvement

    def plot(self, axes: Axes | None = None) -> Axes:
        """Draw the best value against evaluations."""
        from matplotlib import pyplot

        axes = axes or pyplot.subplots()[1]
        evaluations, values = zip(*self.history, (self.nfev, self.fun), strict=True)
        axes.step(evaluations, values, where="post")
        axes.set(xlabel="evaluations", ylabel="best value", yscale="log" if min(values) > 0 else "linear")
        return axes
