"""A plain linear model, to see how far a few numbers get without the recordings."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from shoal.solvers.examples import Examples
from shoal.solvers.ridge import Penalty, calibrated, on_features


def linear_outputs(x: NDArray[Any], y: NDArray[Any], new: NDArray[Any], classifies: bool) -> NDArray[np.float64]:
    """For the `new` rows. `y` holds numbers, or one-hot classes, which give probabilities."""
    mean, deviation = x.mean(axis=0), np.where(x.std(axis=0) > 0, x.std(axis=0), 1)
    inputs, answers, asked = (
        torch.tensor(one, dtype=torch.float64) for one in ((x - mean) / deviation, y, (new - mean) / deviation)
    )
    examples = Examples(inputs, answers, inputs.new_ones(len(x)), classifies)
    solution = on_features(examples, lambda rows: rows, Penalty(1.0), np.random.default_rng(0))
    if classifies:
        solution = calibrated(solution)
    outputs = asked @ solution.weights + solution.bias
    return (outputs.softmax(dim=1) if classifies else outputs).numpy()
