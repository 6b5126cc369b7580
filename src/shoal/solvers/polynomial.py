"""Solves linear and quadratic models, by ridge regression."""

from dataclasses import replace

import numpy as np
import torch

from shoal.nets.polynomial import Polynomial
from shoal.solvers.examples import Examples
from shoal.solvers.ridge import Penalty, calibrated, on_features, on_kernel

MOST_ROWS = 50_000
CROSSED = 24  # inputs, whose products a quadratic model has
BEYOND = 0.5  # of an input's range, up to which its products follow it past the data


def terms_of(inputs: int, degree: int) -> int:
    crossed = min(inputs, CROSSED) if degree == 2 else 0
    return inputs + crossed * (crossed + 1) // 2


def solved(examples: Examples, degree: int, penalty: Penalty, seed: int) -> Polynomial:
    """Its outputs are logits if the examples are classes. Only the inputs that weigh most in a line are crossed."""
    rng = np.random.default_rng(seed)
    x, model = examples.x, Polynomial(examples.x.shape[1], examples.y.shape[1]).to(examples.x.device)
    if degree == 2:
        effects = solved(examples, 1, penalty, seed).weights.norm(dim=1) * x.std(dim=0, correction=0)
        crossed = effects.argsort(descending=True, stable=True)[:CROSSED].sort().values
        low, high = x.aminmax(dim=0)
        model.pairs = torch.combinations(crossed, with_replacement=True).T.contiguous()
        model.reach = torch.stack([low - BEYOND * (high - low), high + BEYOND * (high - low)])
    examples = examples.merged()
    if terms_of(x.shape[1], degree) <= len(examples):
        solution = on_features(examples, model.terms, penalty, rng)
    else:
        terms = model.terms(examples.x)
        mean = terms.mean(dim=0)
        free = (terms - mean).square().sum(dim=1).mean()  # a constant term, large enough to go unpenalised
        solution = on_kernel(replace(examples, x=terms - mean), lambda a, b: a @ b.T + free, penalty, rng)
        slopes = (terms - mean).T @ solution.weights
        bias = solution.bias + free * solution.weights.sum(dim=0) - mean @ slopes
        solution = solution._replace(weights=slopes, bias=bias)
    if examples.classifies:
        solution = calibrated(solution)
    model.weights, model.bias = solution.weights, solution.bias
    return model
