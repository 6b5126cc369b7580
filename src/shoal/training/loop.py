"""The gradient loop that trains every network. It can stop after any step and go on exactly."""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shoal import clock
from shoal.training.adamw import AdamW, Group
from shoal.training.hardware import Hardware

Loss = Callable[[int, np.random.Generator], Tensor]

WARM_UP_STEPS = 16
AVERAGE_EVERY = 4
CHECK_EVERY = 16  # reading the loss makes a GPU wait, so divergence is looked for only now and then


class Diverged(ArithmeticError):
    """The loss is no longer a number."""


@dataclass(frozen=True)
class TrainingSpec:
    """What a task gives the loop. `loss(step, rng)` draws that step's batch and runs the network on it."""

    network: nn.Module
    loss: Loss
    learning_rate: float
    weight_decay: float
    rate_shares: Mapping[str, float] = field(default_factory=dict)  # for parameters, by the start of their names


class Training:
    """AdamW, with a running average of the weights that stands in for a cooled-down learning rate.

    The rate is constant unless the caller lowers it, so a checkpoint can be trained on for any length.
    Each step's randomness depends only on the seed and the step's number.
    """

    def __init__(self, spec: TrainingSpec, hardware: Hardware, seed: int, checkpoint: bytes | None = None) -> None:
        self.spec, self.hardware, self.seed = spec, hardware, seed
        self.network = hardware.place(spec.network)
        alike: dict[tuple[float, float], list[nn.Parameter]] = {}
        for name, parameter in self.network.named_parameters():
            share = next((share for start, share in spec.rate_shares.items() if name.startswith(start)), 1.0)
            alike.setdefault((share, spec.weight_decay * (parameter.ndim > 1)), []).append(parameter)
        self.optimizer = AdamW([Group(p, share * spec.learning_rate, decay) for (share, decay), p in alike.items()])
        self._moments = self.optimizer.state(dict(self.network.named_parameters()))
        self.steps = 0
        self._live = {name: t for name, t in self.network.state_dict().items() if t.is_floating_point()}
        self.average = {name: tensor.clone() for name, tensor in self._live.items()}
        if checkpoint is not None:
            saved = _load(checkpoint)
            self.network.load_state_dict(saved["weights"])
            for own, name in ((self._moments, "optimizer"), (self.average, "average")):
                torch._foreach_copy_(list(own.values()), [saved[name][key] for key in own])
            self.steps = saved["steps"]

    def run(self, rate: Callable[[int, float], float | None]) -> tuple[int, float]:
        """Train until `rate(steps, seconds)`, the share of the learning rate to use next, is None.

        Returns the steps and the seconds that this call trained for.
        """
        self.network.train()
        first, started = self.steps, clock.now()
        total = torch.zeros((), device=self.hardware.device)
        with seeded(self.seed, self.hardware):
            while (share := rate(self.steps - first, clock.now() - started)) is not None:
                total += self._step(share * min(1.0, (self.steps + 1) / WARM_UP_STEPS))
                if self.steps % CHECK_EVERY == 0:
                    self._check(total)
        self._check(total)
        return self.steps - first, clock.now() - started

    def checkpoint(self) -> bytes:
        state = {"weights": self.network.state_dict(), "optimizer": self._moments}
        return _saved({**state, "average": self.average, "steps": self.steps})

    def _step(self, share: float) -> Tensor:
        rng = np.random.default_rng([self.seed, self.steps])
        _reseed(int(rng.integers(2**63)), self.hardware)
        if self.steps < 10:  # a true mean at first, or batch norm's starting statistics spoil early validation
            for module in self.network.modules():
                if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                    module.momentum = 1 / (self.steps + 1)
        with self.hardware.autocast():
            loss = self.spec.loss(self.steps, rng)
        loss.backward()
        self.optimizer.step(share)
        self.steps += 1
        if self.steps % AVERAGE_EVERY == 0 or self.steps < 8 * AVERAGE_EVERY:
            memory = min(self.steps / 12, 400)  # in steps: short at first, when old weights are bad ones
            weight = min(1.0, AVERAGE_EVERY / memory)
            torch._foreach_lerp_(list(self.average.values()), list(self._live.values()), weight)
        return loss.detach()

    def _check(self, total_loss: Tensor) -> None:
        if not total_loss.isfinite():
            raise Diverged(f"the loss stopped being finite by step {self.steps}")


def checkpoint_of(network: nn.Module) -> bytes:
    """Of a network that was solved for, and not trained."""
    return _saved({"weights": network.state_dict(), "average": {}})


def averaged_weights(checkpoint: bytes) -> dict[str, Tensor]:
    """The state to predict with."""
    saved = _load(checkpoint)
    return {**saved["weights"], **saved["average"]}


@contextmanager
def seeded(seed: int, hardware: Hardware) -> Iterator[None]:
    """Seeds torch for the block, and gives the caller's random state back afterwards."""
    with torch.random.fork_rng(devices=[hardware.device] if hardware.device.type == "cuda" else []):
        _reseed(seed, hardware)
        yield


def _reseed(seed: int, hardware: Hardware) -> None:
    torch.default_generator.manual_seed(seed)
    if hardware.device.type == "cuda":
        with torch.cuda.device(hardware.device):
            torch.cuda.manual_seed(seed)
    elif hardware.device.type == "mps":
        torch.mps.manual_seed(seed)


def _saved(state: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    torch.save(state, buffer)
    return buffer.getvalue()


def _load(checkpoint: bytes) -> dict[str, Any]:
    saved: dict[str, Any] = torch.load(io.BytesIO(checkpoint), map_location="cpu", weights_only=True)
    return saved
