"""Finds an RBF network's spread for each input, as that of its Gaussian process with the most marginal likelihood."""

from math import log

import numpy as np
import torch
from torch import Tensor

from shoal.nets.rbf import activations
from shoal.solvers.examples import Examples

BLOCK = 384  # rows a step
STEPS = 40
RATE = 0.25
LEAST_NOISE = 1e-6
PULL = 0.25  # of the prior that keeps the log spreads together
MEMORIES = (0.7, 0.9)  # Adam's betas


def usual_distance(x: Tensor) -> float:
    """Between two rows."""
    return float((2 * x.var(dim=0, correction=0).sum()).sqrt()) or 1.0


def learned_spreads(examples: Examples, basis: str, seed: int) -> Tensor:
    """Adam on random blocks of rows, with the signal's variance solved for:

    cost = k/2 (n log(y' K^-1 y) + log |K|),   K = basis(|x - x'| / spreads) + noise

    Weights decide how often a row is drawn. Taken as less noise, they would shrink the spreads round a rare class.
    """
    rng = np.random.default_rng(seed)
    examples = examples.some(BLOCK * STEPS, rng).merged()
    x, y = examples.x - examples.x.mean(dim=0), examples.y - examples.mean
    chances = examples.weights.clamp(min=1e-9).cpu().numpy()
    logs = torch.cat([x.new_full([x.shape[1]], log(usual_distance(x))), x.new_tensor([log(0.1)])]).requires_grad_()
    if not y.any():
        return logs[:-1].detach().exp()
    moments, memories = logs.new_zeros(2, len(logs)), logs.new_tensor(MEMORIES)[:, None]
    for step in range(STEPS):
        rows = torch.from_numpy(rng.choice(len(x), min(len(x), BLOCK), replace=False, p=chances / chances.sum()))
        with torch.enable_grad():
            scaled = x[rows] / logs[:-1].exp()
            kernel = activations(scaled, scaled, basis) + (logs[-1].exp() + LEAST_NOISE).expand(len(rows)).diag()
            surrogate = (kernel * _slope(kernel.detach(), y[rows])).sum()
            (slope,) = torch.autograd.grad(surrogate + PULL / 2 * ((logs[:-1] - logs[:-1].mean()) ** 2).sum(), logs)
        # By hand, since torch's optimizers take longer to start than this takes to run.
        moments = torch.stack([slope, slope**2]).lerp(moments, memories)
        mean, square = moments / (1 - memories ** (step + 1))
        logs.data -= RATE * min(1.0, 2 * (1 - step / STEPS)) * mean / (square.sqrt() + 1e-8)
    return logs[:-1].detach().exp()


def _slope(kernel: Tensor, y: Tensor) -> Tensor:
    """d cost / d K, for each output."""
    factor, failed = torch.linalg.cholesky_ex(kernel)
    if failed:
        return -torch.eye(len(y)).to(kernel)  # more noise
    inverse = torch.cholesky_inverse(factor)
    alpha = inverse @ y
    return (inverse - len(y) / (alpha * y).sum().clamp(min=1e-300) * alpha @ alpha.T) / 2
