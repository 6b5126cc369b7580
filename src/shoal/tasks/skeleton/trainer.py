"""Builds, trains and validates SBGC-LSTMs on the cached recordings."""

from math import ceil

import numpy as np
import torch
from torch import Tensor, nn

from shoal.data.samples import Indices
from shoal.data.skeletons.body import Body
from shoal.data.skeletons.dataset import Clips
from shoal.nets import MovementClassifier
from shoal.search.contract import Size
from shoal.search.evidence import Tallies
from shoal.search.space import Settings
from shoal.tasks.class_scores import tallies_of
from shoal.tasks.gradient import GradientTrainer
from shoal.tasks.skeleton.model import build, probabilities_of
from shoal.tasks.skeleton.sampling import augmented, windows
from shoal.tasks.skeleton.space import architecture_of
from shoal.training.loop import Lesson, seeded

RULES_AT_STEP = 100  # the fuzzy heads' warm-up
CLUSTERED = 256
ENOUGH_STEPS = 1200
ENOUGH_EPOCHS = 30


class SkeletonTrainer(GradientTrainer):
    def __init__(
        self, clips: Clips, labels: Indices, classes: int, body: Body, balanced: bool, device: str | None
    ) -> None:
        super().__init__(device)
        self.clips, self.labels, self.classes, self.body, self.balanced = clips, labels, classes, body, balanced

    def network(self, settings: Settings) -> MovementClassifier:
        return build(architecture_of(settings, self.body), self.body, self.classes)

    def lesson(self, settings: Settings, train: Indices, seed: int, fresh: bool) -> Lesson:
        model, device = self.network(settings), self.hardware.device
        counts = np.bincount(self.labels[train], minlength=self.classes)
        rarity = (counts > 0) * len(train) / self.classes / np.maximum(counts, 1)
        weights = torch.tensor(rarity, dtype=torch.float32, device=device) if self.balanced else None
        one_hot = torch.eye(self.classes, device=device)
        size, per_epoch = settings["batch_size"], self.steps_per_epoch(settings, train)
        slack = min(1 - settings["window"], settings["window"] / 3)

        def features(rows: Indices, rng: np.random.Generator) -> Tensor:
            spans = settings["window"] + rng.uniform(-slack, slack, len(rows))
            x, seconds = windows(self.clips, rows, settings["frames"], spans, rng.random(len(rows)))
            return model.features(
                augmented(model.facing_forward(x.to(device)), self.body, settings, rng), seconds.to(device)
            )

        def loss(step: int, rng: np.random.Generator) -> Tensor:
            if step == RULES_AT_STEP and settings["head"] == "fuzzy":
                model.network.start_rules(features(rng.choice(train, CLUSTERED), rng))
                torch.clear_autocast_cache()  # it holds copies of the weights that were made without gradients
            epoch, place = divmod(step, per_epoch)
            order = np.random.default_rng([seed, epoch, 1]).permutation(train)
            rows = order.take(np.arange(place * size, (place + 1) * size), mode="wrap")
            x, labels = features(rows, rng), one_hot[torch.from_numpy(self.labels[rows]).to(device)]
            if settings["mixup"]:  # each sample is blended with its neighbour in the batch, and so is its label
                share = float(rng.beta(settings["mixup"], settings["mixup"]))
                x, labels = x.lerp(x.roll(1, 0), share), labels.lerp(labels.roll(1, 0), share)
            return model.network.loss(x, labels, settings["spread"], settings["focus"], settings["smoothing"], weights)

        return Lesson(model, loss, settings["learning_rate"], settings["weight_decay"])

    def steps_per_epoch(self, settings: Settings, train: Indices) -> int:
        size: int = settings["batch_size"]
        return ceil(len(train) / size)

    def enough_epochs(self, settings: Settings, train: Indices) -> float:
        return max(ENOUGH_EPOCHS, min(500, ceil(ENOUGH_STEPS / self.steps_per_epoch(settings, train))))

    def validate(self, network: nn.Module, samples: Indices) -> Tallies:
        predicted = probabilities_of(network, self.clips, samples, self.hardware).argmax(axis=1)
        return tallies_of(self.labels[samples], predicted, self.classes)

    def size(self, settings: Settings) -> Size:
        with seeded(0, self.hardware):
            model = self.network(settings)
        steps = 1 + (1 / np.cumprod(model.network.pooling)).sum() * 3  # a graph layer has three subsets
        width = model.network.even_out.hidden_size
        cost = settings["batch_size"] * settings["frames"] * steps * width * (width + 64)  # elementwise work counts too
        return Size(sum(parameter.numel() for parameter in model.parameters()), cost)
