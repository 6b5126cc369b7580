"""Trains a table's network by gradients, or lets the fish swarm find a small one's weights."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from shoal.nets.tabular import ColumnGraph
from shoal.nets.wavelet import WaveletNetwork
from shoal.solvers.examples import Examples
from shoal.swarm import minimize
from shoal.swarm.base import Floats
from shoal.targets.classes import Classes
from shoal.targets.regression import Regression
from shoal.training.batches import Batches
from shoal.training.hardware import sent
from shoal.training.loop import Loss

FISH = 30
SWARM_ROWS = 2000
SWARM_REACH = 3.0  # of weights and translations, on standardised inputs; half of it for log dilations


def table_loss(
    network: WaveletNetwork | ColumnGraph, examples: Examples, batch_size: int, noise: float, seed: int
) -> Loss:
    """Each copy or head learns on its own. `noise` blurs the inputs, which smooths what is learned."""
    batches = Batches(np.arange(len(examples)), min(batch_size, len(examples)), seed)
    target = Classes if examples.classifies else Regression

    def loss(step: int, rng: np.random.Generator) -> Tensor:
        batch = examples[sent(batches[step], examples.x.device)]
        outputs = network.each(batch.x + noise * torch.randn_like(batch.x) if noise else batch.x)
        return target.loss(outputs, batch.y, batch.weights)

    return loss


@torch.no_grad()
def swarm_weights(
    examples: Examples, width: int, depth: int, wavelet: str, evaluations: int, seed: int
) -> WaveletNetwork:
    """Each fish is the hidden layers of one copy. The output layer is linear, so least squares gives it."""
    examples = examples.some(SWARM_ROWS, np.random.default_rng(seed))
    roots = examples.weights.sqrt()[:, None]
    targets = roots * (4 * examples.y if examples.classifies else examples.y)  # a margin of four in logits

    def school(fish: Floats) -> tuple[WaveletNetwork, Tensor]:
        network = WaveletNetwork(examples.x.shape[1], targets.shape[1], width, depth, wavelet, len(fish)).double()
        hidden = list(network.layers.parameters())
        parts = torch.tensor(fish).split([parameter.numel() // len(fish) for parameter in hidden], dim=1)
        for parameter, part in zip(hidden, parts, strict=True):
            parameter.copy_(part.reshape(parameter.shape))
        units = roots * functional.pad(network.hidden(examples.x), (0, 1), value=1.0)
        found = torch.linalg.solve(units.mT @ units + 1e-4 * torch.eye(width + 1), units.mT @ targets)
        network.weights.copy_(found[:, :-1])
        network.bias.copy_(found[:, -1].flatten())
        return network, ((units @ found - targets) ** 2).mean(dim=(1, 2))

    one = WaveletNetwork(examples.x.shape[1], 1, width, depth, wavelet).layers.named_parameters()
    reaches = [SWARM_REACH / (1 + ("dilations" in name)) for name, parameter in one for _ in range(parameter.numel())]
    result = minimize(
        lambda fish: school(fish)[1].numpy(),
        [(-reach, reach) for reach in reaches],
        swarm="afsa",
        population=FISH,
        max_evals=evaluations,
        seed=seed,
        vectorized=True,
    )
    return school(result.x[None])[0]
