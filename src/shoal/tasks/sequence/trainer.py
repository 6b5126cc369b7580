"""Trains and validates a network on windows of cached sequences."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import asdict
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from shoal.data.samples import Indices
from shoal.data.sequences import Clip, Clips
from shoal.data.split import Fold
from shoal.nets import Ensemble
from shoal.nets.preprocessing import views, windows
from shoal.nets.rocket import Rocket
from shoal.nets.sequence import SequenceClassifier
from shoal.search.contract import Job, Member, Size
from shoal.search.recipes import Settings
from shoal.solvers.rocket import Described, solve_head
from shoal.targets.classes import Classes
from shoal.targets.metrics import Predictions
from shoal.targets.regression import Regression
from shoal.tasks.model import Spec
from shoal.tasks.sequence.model import BATCH, extents_of, inputs_of, outputs_of
from shoal.tasks.sequence.motion import Rest
from shoal.tasks.trainer import FullTraining, Solved, Trainer, start_at_prior
from shoal.training.batches import Batches
from shoal.training.hardware import as_tensor, resident, sent
from shoal.training.loop import TrainingSpec, seeded

RULES_AT_STEP = 100  # the fuzzy heads' warm-up
CLUSTERED = 256
SAMPLED = 128  # clips that set the scale and the levels of a rocket
RESTED_ON = 1000  # clips that say what rest is
INPUTS = 0.5  # the variance that inputs beside the recording get, where all its own features have 1
RESPONSE = 6e-9  # seconds on two cores for one kernel's response to one frame
PRODUCT = 1.5e-11  # and for a multiply-add


class SequenceTrainer(Trainer):
    full_training = FullTraining(steps=1200, fewest_epochs=30, most_epochs=500)
    latest: tuple[object, Any, Described]  # a trial's later folds follow its first

    def __init__(
        self, clips: Clips, target: Classes | Regression, units: Indices, spec: Spec, device: str | None
    ) -> None:
        super().__init__({**spec, "classes": list(target.classes)}, device)
        self.clips, self.target, self.units = clips, target, units

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in super().__getstate__().items() if name != "latest"}

    @cached_property
    def stored(self) -> Tensor:
        return resident(self.clips.frames, self.hardware.device)

    def augmented(self, x: Tensor, settings: Settings, rng: np.random.Generator) -> Tensor:
        return x

    def started(self, settings: Settings, train: Indices) -> SequenceClassifier:
        """A new network, with the scales that these samples set."""
        model: SequenceClassifier = self.network(settings)
        if model.regresses:
            model.get_buffer("target_mean").fill_(self.target.numbers[train].mean())
            model.get_buffer("target_deviation").fill_(self.target.numbers[train].std() or 1.0)
        return model

    def training_spec(self, settings: Settings, train: Indices, seed: int, fresh: bool) -> TrainingSpec:
        model = self.started(settings, train)
        assert not isinstance(model.network, Rocket)
        device, network = self.hardware.device, model.network
        terms: dict[str, Any] = {name: settings[name] for name in ("spread", "focus") if name in settings}
        if isinstance(self.target, Classes):
            start_at_prior(network.output_biases, self.target.prior(train))
        else:
            terms["criterion"] = functional.smooth_l1_loss
        truth_of = self._truth(model, train, settings.get("smoothing", 0.0))
        send = partial(sent, device=self.stored.device)
        batches = Batches(train, settings["batch_size"], seed)
        slack = min(1 - settings["window"], settings["window"] / 3)

        def features(rows: Indices, rng: np.random.Generator) -> Tensor:
            spans = torch.from_numpy(settings["window"] + rng.uniform(-slack, slack, (len(rows), 1)))
            places = torch.from_numpy(rng.random((len(rows), 1)))
            x, seconds = windows(self.stored, extents_of(self.clips, rows), settings["frames"], spans, places, send)
            x = model.features(self.augmented(model.aligned(sent(x, device)), settings, rng), sent(seconds, device))
            return model.joined(x, sent(inputs_of(self.clips, rows), device))

        def loss(step: int, rng: np.random.Generator) -> Tensor:
            if step == RULES_AT_STEP and settings.get("head") == "fuzzy":
                network.start_rules(features(rng.choice(train, CLUSTERED), rng))  # type: ignore[operator]
                torch.clear_autocast_cache()  # it holds copies of the weights that were made without gradients
            rows = batches[step]
            x, labels = features(rows, rng), sent(truth_of(rows).float(), device)
            if settings["mixup"]:  # each sample is blended with its neighbour in the batch, and so is its label
                share = float(rng.beta(settings["mixup"], settings["mixup"]))
                x, labels = x.lerp(x.roll(1, 0), share), labels.lerp(labels.roll(1, 0), share)
            return network.loss(x, labels, **terms)

        return TrainingSpec(model, loss, settings["learning_rate"], settings["weight_decay"])

    def model_spec(self, members: Sequence[Member], trained_on: Indices) -> dict[str, Any]:
        some = trained_on[:: 1 + len(trained_on) // RESTED_ON]
        seen = {
            index: clip for index, clip in zip(some.tolist(), self.clips.at(some), strict=True) if clip.frames.any()
        }
        spec = super().model_spec(members, trained_on)
        if not (seen and isinstance(self.target, Classes)):
            return spec
        clips = list(seen.values())
        return {**spec, "rest": asdict(Rest.beside(clips, self.target.numbers[list(seen)], self.unit_of(clips)))}

    def unit_of(self, clips: Sequence[Clip]) -> list[float]:
        """In which motion is measured."""
        return [1.0]

    def size(self, settings: Settings) -> Size:
        with seeded(0, self.hardware):
            model = self.network(settings)
        parameters = sum(parameter.numel() for parameter in model.parameters())
        if not isinstance(model.network, Rocket):
            return Size(parameters, settings["batch_size"] * model.network.cost(model.frames))
        samples, (channels, kernels) = min(settings["samples"], len(self.units)), model.network.mix.shape
        convolving = samples * model.frames * kernels * (RESPONSE + PRODUCT * channels)
        return Size(parameters, convolving + PRODUCT * samples**2 * (model.network.head.in_features + 4 * samples))

    def validate(self, network: nn.Module, fold: Fold) -> Predictions:
        return self.target.predictions(fold.validation, outputs_of(Ensemble([network]), self.clips, fold.validation))

    def calibrated(self, predictions: Predictions) -> tuple[Predictions, Settings]:
        """Label smoothing and mixup leave a network less sure than it is right, which the log loss would punish."""
        if not isinstance(self.target, Classes):
            return predictions, {}
        predictions, sharpness = self.target.sharpened(predictions)
        return predictions, {"sharpness": sharpness}

    def solver(self, settings: Settings) -> Callable[[Job], Solved]:
        return self._rockets

    def _rockets(self, job: Job) -> Solved:
        """All folds share the features, which know no label."""
        known = np.union1d(job.folds[0].train, job.folds[0].validation)
        known = np.sort(np.random.default_rng(job.seed).permutation(known)[: job.settings["samples"]])
        key = (job.settings, job.seed, known.tobytes())
        if "latest" not in vars(self) or self.latest[0] != key:
            self.latest = key, *self._described(job.settings, known)
        _, model, described = self.latest
        networks = [deepcopy(model) for _ in job.folds]
        for network, fold in zip(networks, job.folds, strict=True):
            rows = np.flatnonzero(np.isin(known, fold.train))
            truth, units = self._truth(model, fold.train, 0.0)(known[rows]), self.units[known[rows]]
            solve_head(network.network.head, described, rows, truth, units, job.settings["ridge"], job.seed)
        return Solved(networks, {})

    def _truth(self, model: SequenceClassifier, train: Indices, smoothing: float) -> Callable[[Indices], Tensor]:
        """What some samples are trained towards: rows of probabilities, or standardised numbers."""
        numbers: Any = self.target.numbers
        if isinstance(self.target, Classes):
            smoothed = self.target.smoothed(train, smoothing)
            return lambda rows: torch.from_numpy(smoothed[numbers[rows]])
        centre, spread = (model.get_buffer(name).item() for name in ("target_mean", "target_deviation"))
        return lambda rows: torch.from_numpy((numbers[rows] - centre) / spread)

    @torch.no_grad()
    def _described(self, settings: Settings, known: Indices) -> tuple[Any, Described]:
        model: Any = self.hardware.place(self.started(settings, known))
        stored = as_tensor(self.clips.frames)

        def features(rows: Indices) -> Tensor:
            x, seconds = (
                part.to(self.hardware.device) for part in views(stored, extents_of(self.clips, rows), model.frames, 1.0)
            )
            inputs = inputs_of(self.clips, rows).to(self.hardware.device)
            derived: Tensor = model.joined(model.features(model.aligned(x), seconds), inputs)
            return derived

        model.standardise.momentum = 1.0  # so that one batch sets its statistics
        model.network.set_levels(features(known[:: 1 + len(known) * max(1, model.frames // 64) // SAMPLED]))
        model.eval()
        parts = np.split(known, range(BATCH, len(known), BATCH))
        raw = torch.cat([model.network.described(features(part)) for part in parts])
        convolved, steady, inputs = (
            model.network.convolved,
            len(model.network.steady),
            inputs_of(self.clips, known).shape[1],
        )
        statistics, spectrum = settings["statistics"], settings.get("spectrum", 0.0)
        blocks = [(convolved, 1 - statistics), (raw.shape[1] - convolved - steady, statistics)]
        blocks = [(count, (1 - spectrum) * share) for count, share in blocks]
        return model, Described.of(raw, [*blocks, (steady - inputs, spectrum), (inputs, INPUTS)])
