"""Trains and validates a classifier on windows of cached sequences."""

from abc import abstractmethod
from functools import cached_property
from math import ceil

import numpy as np
import torch
from torch import Tensor, nn

from shoal.data.samples import Indices
from shoal.data.sequences import Clips
from shoal.data.split import Fold
from shoal.nets.sequence import SequenceClassifier
from shoal.options import Options
from shoal.search.contract import Size
from shoal.search.evidence import Tallies
from shoal.search.space import Settings
from shoal.tasks.gradient import Batches, GradientTrainer, start_at_prior
from shoal.tasks.labels import Labels
from shoal.tasks.sequences.sampling import probabilities_of, windows
from shoal.training.loop import Lesson, seeded
from shoal.training.transfers import resident, sent

RULES_AT_STEP = 100  # the fuzzy heads' warm-up
CLUSTERED = 256
ENOUGH_STEPS = 1200
ENOUGH_EPOCHS = 30


class SequenceTrainer(GradientTrainer):
    def __init__(self, clips: Clips, labels: Labels, options: Options) -> None:
        super().__init__(options.device)
        self.clips, self.labels = clips, labels

    @cached_property
    def stored(self) -> Tensor:
        return resident(self.clips.frames, self.hardware.device)

    @abstractmethod
    def network(self, settings: Settings) -> SequenceClassifier: ...

    def augmented(self, x: Tensor, settings: Settings, rng: np.random.Generator) -> Tensor:
        return x

    def lesson(self, settings: Settings, train: Indices, seed: int, fresh: bool) -> Lesson:
        model, device = self.network(settings), self.hardware.device
        prior = self.labels.prior(train)
        start_at_prior(model.network.output_biases, prior)
        terms = {name: settings[name] for name in ("spread", "focus") if name in settings}
        # Labels are smoothed towards the prior. Evenly smoothed, they would lift a rare class far past its share.
        smoothing = settings.get("smoothing", 0.0)
        smoothed = (1 - smoothing) * np.eye(len(prior)) + smoothing * prior
        targets = torch.tensor(smoothed, dtype=torch.float32, device=device)
        batches = Batches(train, settings["batch_size"], seed)
        slack = min(1 - settings["window"], settings["window"] / 3)

        def features(rows: Indices, rng: np.random.Generator) -> Tensor:
            spans = settings["window"] + rng.uniform(-slack, slack, len(rows))
            x, seconds = windows(self.clips, self.stored, rows, settings["frames"], spans, rng.random(len(rows)))
            return model.features(self.augmented(model.aligned(sent(x, device)), settings, rng), sent(seconds, device))

        def loss(step: int, rng: np.random.Generator) -> Tensor:
            if step == RULES_AT_STEP and settings.get("head") == "fuzzy":
                model.network.start_rules(features(rng.choice(train, CLUSTERED), rng))  # type: ignore[operator]
                torch.clear_autocast_cache()  # it holds copies of the weights that were made without gradients
            rows = batches[step]
            x, labels = features(rows, rng), targets[sent(self.labels.numbers[rows], device)]
            if settings["mixup"]:  # each sample is blended with its neighbour in the batch, and so is its label
                share = float(rng.beta(settings["mixup"], settings["mixup"]))
                x, labels = x.lerp(x.roll(1, 0), share), labels.lerp(labels.roll(1, 0), share)
            return model.network.loss(x, labels, **terms)

        return Lesson(model, loss, settings["learning_rate"], settings["weight_decay"])

    def steps_per_epoch(self, settings: Settings, train: Indices) -> int:
        return Batches(train, settings["batch_size"]).per_epoch

    def enough_epochs(self, settings: Settings, train: Indices) -> float:
        return max(ENOUGH_EPOCHS, min(500, ceil(ENOUGH_STEPS / self.steps_per_epoch(settings, train))))

    def size(self, settings: Settings) -> Size:
        with seeded(0, self.hardware):
            model = self.network(settings)
        parameters = sum(parameter.numel() for parameter in model.parameters())
        return Size(parameters, settings["batch_size"] * model.network.cost(model.frames))

    def validate(self, network: nn.Module, fold: Fold) -> Tallies:
        probabilities = probabilities_of(network, self.clips, fold.validation, self.hardware)
        return self.labels.tallies(fold.validation, probabilities, self.labels.classifier(fold.train))
