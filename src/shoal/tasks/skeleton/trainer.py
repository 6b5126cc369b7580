"""Builds classifiers of movement, and augments the recordings that they train on."""

from functools import cached_property
from math import radians
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from shoal.data.skeleton.body import Body
from shoal.nets.movement import mirrored, rotated
from shoal.search.recipes import Settings
from shoal.tasks.model import Model
from shoal.tasks.sequence.trainer import SequenceTrainer
from shoal.tasks.skeleton.model import SkeletonModel
from shoal.tasks.skeleton.recipes import architecture_of
from shoal.training.hardware import sent


class SkeletonTrainer(SequenceTrainer):
    model: ClassVar[type[Model]] = SkeletonModel

    @cached_property
    def body(self) -> Body:
        return Body(**self.spec["body"])

    def architecture(self, settings: Settings) -> dict[str, Any]:
        return architecture_of(settings, self.body)

    def augmented(self, x: Tensor, settings: Settings, rng: np.random.Generator) -> Tensor:
        return augmented(x, self.body, settings, rng)


def augmented(x: Tensor, body: Body, settings: Settings, rng: np.random.Generator) -> Tensor:
    """Another camera angle, another build and a slightly misplaced sensor, the same throughout a clip."""

    def uniform(limit: float, *shape: int) -> Tensor:
        return sent(rng.uniform(-limit, limit, (len(x), *shape)).astype(np.float32), x.device)

    dimensions = body.dimensions
    level = [(body.vertical + turn) % dimensions for turn in range(1, dimensions)]
    if settings.get("mirror"):
        x = torch.where(uniform(1, 1, 1, 1) > 0, mirrored(x, sent(np.array(body.mirrored), x.device), level[0]), x)
    x = x * uniform(settings["stretch"], 1, 1, dimensions).exp() + uniform(settings["noise"], 1, *x.shape[2:])
    if dimensions == 3:
        x = rotated(x, uniform(radians(settings["turn"])), *level)
    for axis in level:
        x = rotated(x, uniform(radians(settings["tilt"])), body.vertical, axis)
    return x
