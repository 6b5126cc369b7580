"""Trains and validates a classifier on windows of cached sequences."""

from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor, nn

from shoal.data.samples import Indices
from shoal.data.sequences import Clips
from shoal.data.split import Fold
from shoal.nets.preprocessing import windows
from shoal.nets.sequence import SequenceClassifier
from shoal.search.contract import Size
from shoal.search.space import Settings
from shoal.targets.classes import Classes
from shoal.targets.metrics import Statistics
from shoal.tasks.model import Spec
from shoal.tasks.sequence.model import extents_of, probabilities_of
from shoal.tasks.trainer import Trainer, start_at_prior
from shoal.training.batches import Batches
from shoal.training.hardware import resident, sent
from shoal.training.loop import TrainingSpec, seeded

RULES_AT_STEP = 100  # the fuzzy heads' warm-up
CLUSTERED = 256


class SequenceTrainer(Trainer):
    enough = (30, 500)

    def __init__(self, clips: Clips, target: Classes, spec: Spec, device: str | None) -> None:
        super().__init__({**spec, "classes": list(target.classes)}, device)
        self.clips, self.target = clips, target

    @cached_property
    def stored(self) -> Tensor:
        return resident(self.clips.frames, self.hardware.device)

    def augmented(self, x: Tensor, settings: Settings, rng: np.random.Generator) -> Tensor:
        return x

    def training_spec(self, settings: Settings, train: Indices, seed: int, fresh: bool) -> TrainingSpec:
        model: SequenceClassifier = self.network(settings)
        device = self.hardware.device
        start_at_prior(model.network.output_biases, self.target.prior(train))
        terms = {name: settings[name] for name in ("spread", "focus") if name in settings}
        smoothed = self.target.smoothed(train, settings.get("smoothing", 0.0))
        targets = torch.tensor(smoothed, dtype=torch.float32, device=device)
        send = partial(sent, device=self.stored.device)
        batches = Batches(train, settings["batch_size"], seed)
        slack = min(1 - settings["window"], settings["window"] / 3)

        def features(rows: Indices, rng: np.random.Generator) -> Tensor:
            spans = torch.from_numpy(settings["window"] + rng.uniform(-slack, slack, (len(rows), 1)))
            places = torch.from_numpy(rng.random((len(rows), 1)))
            x, seconds = windows(self.stored, extents_of(self.clips, rows), settings["frames"], spans, places, send)
            return model.features(self.augmented(model.aligned(sent(x, device)), settings, rng), sent(seconds, device))

        def loss(step: int, rng: np.random.Generator) -> Tensor:
            if step == RULES_AT_STEP and settings.get("head") == "fuzzy":
                model.network.start_rules(features(rng.choice(train, CLUSTERED), rng))  # type: ignore[operator]
                torch.clear_autocast_cache()  # it holds copies of the weights that were made without gradients
            rows = batches[step]
            x, labels = features(rows, rng), targets[sent(self.target.numbers[rows], device)]
            if settings["mixup"]:  # each sample is blended with its neighbour in the batch, and so is its label
                share = float(rng.beta(settings["mixup"], settings["mixup"]))
                x, labels = x.lerp(x.roll(1, 0), share), labels.lerp(labels.roll(1, 0), share)
            return model.network.loss(x, labels, **terms)

        return TrainingSpec(model, loss, settings["learning_rate"], settings["weight_decay"])

    def size(self, settings: Settings) -> Size:
        with seeded(0, self.hardware):
            model = self.network(settings)
        parameters = sum(parameter.numel() for parameter in model.parameters())
        return Size(parameters, settings["batch_size"] * model.network.cost(model.frames))

    def validate(self, network: nn.Module, fold: Fold) -> Statistics:
        probabilities = probabilities_of(network, self.clips, fold.validation)
        return self.target.statistics(fold.validation, probabilities, self.target.spec(fold.train))
