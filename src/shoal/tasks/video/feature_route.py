"""Gets every clip's backbone features within the budget, after fine-tuning the backbone if that is called for."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from math import inf
from typing import Any

import numpy as np
import safetensors.torch

from shoal.data.video.dataset import VideoSet
from shoal.data.video.store import Extract
from shoal.errors import ShoalError
from shoal.files import write_bytes
from shoal.options import Options
from shoal.progress import Progress
from shoal.targets.classes import Classes
from shoal.tasks.contract import Setup
from shoal.tasks.video import finetune
from shoal.tasks.video.config import Config
from shoal.tasks.video.extraction import SHARE, Extraction, extract_all
from shoal.tasks.video.features import Features, Weights
from shoal.training.hardware import Hardware

# Frames a clip, and the share of the backbone's own side.
LADDER = [(16, 1.0), (16, 0.75), (12, 0.75), (8, 0.75), (8, 0.55), (6, 0.43), (4, 0.32)]
SMALLEST = 96  # pixels; Inception needs 75
TUNING_SHARE = 0.3  # of the time that is left
TRAINING_COST = 4  # of a frame, against extracting it
TUNED = "backbone.safetensors"


@dataclass
class FeatureRoute:
    videos: VideoSet
    labels: Classes
    config: Config
    options: Options
    setup: Setup
    progress: Progress

    def reader(self) -> Features:
        hardware = Hardware.choose(self.options.device)
        if earlier := self.setup.earlier:
            return self._as_before(earlier, hardware)
        weights = Weights.pretrained(self.config.backbone, self.config.follow_motion, hardware)
        extraction = Extraction(self._choices(weights), self.videos.sources, self.progress)
        reader = extraction.affordable(SHARE - 0.15 if self.config.finetune else SHARE)
        if self.config.finetune:
            return self._kept(self._tuned(reader))
        if self.config.finetune is None and self._can_try_tuning(extraction):
            tuned = self._tuned(reader)
            if self._probe(tuned) > self._probe(reader):
                return self._kept(tuned)
            self.progress.say("Fine-tuning did not help on the validation clips, so the pretrained backbone is kept.")
        return reader

    def _choices(self, weights: Weights) -> list[Features]:
        trained = weights.backbone.config
        side, config = trained["input_size"][-1], self.config
        least = side if trained.get("fixed_input_size") else min(side, SMALLEST)
        sizes = [
            (config.extracted or frames, config.pixels or max(least, round(side * share))) for frames, share in LADDER
        ]
        choices = [Features(weights, *size) for size in dict.fromkeys(sizes)]
        if config.pixels:
            try:
                weights.features(np.zeros((1, config.pixels, config.pixels, 3), dtype=np.uint8))
            except RuntimeError, AssertionError:
                raise ShoalError(f"{weights.name} can't read {config.pixels} pixels. Its own size is {side}.") from None
        return choices

    def _can_try_tuning(self, extraction: Extraction[Features]) -> bool:
        """Whether the time holds a whole fine-tuning, and extracting both with and without it."""
        if self.progress.seconds_left is None or self.options.folds:
            return False
        frames = len(self.setup.splits[0].folds[0].train) * finetune.FRAMES * finetune.EPOCHS
        clips = 2 * len(self.videos.sources) + TRAINING_COST * frames / extraction.choices[0].frames
        return clips * extraction.seconds_a_clip[0] < SHARE * self.progress.seconds_left()

    def _tuned(self, reader: Features) -> Features:
        train, left = self.setup.splits[0].folds[0].train, self.progress.seconds_left
        backbone = finetune.finetuned(
            reader,
            [self.videos.sources[index] for index in train],
            self.labels.numbers[train],
            self.options.epochs or finetune.EPOCHS,
            TUNING_SHARE * left() if left else inf,
            self.options.seed,
            self.setup.cache,
            self.progress,
        )
        digest = hashlib.sha256(_saved(backbone.state_dict())).hexdigest()
        return replace(reader, weights=Weights(reader.weights.name, backbone, digest, True, reader.weights.hardware))

    def _probe(self, reader: Features) -> float:
        """The validation score of ridge regression on each clip's mean feature."""
        from sklearn.linear_model import RidgeClassifierCV

        extracts: Iterable[Extract] = extract_all(reader, self.videos.sources, self.progress)
        means, fold = np.array([one["features"].mean(axis=0) for one in extracts]), self.setup.splits[0].folds[0]
        ridge = RidgeClassifierCV(alphas=np.logspace(0, 4, 9)).fit(means[fold.train], self.labels.numbers[fold.train])
        return float(ridge.score(means[fold.validation], self.labels.numbers[fold.validation]))

    def _kept(self, reader: Features) -> Features:
        write_bytes(self.setup.home / TUNED, _saved(reader.weights.backbone.state_dict()))
        return reader

    def _as_before(self, earlier: Mapping[str, Any], hardware: Hardware) -> Features:
        if not earlier["finetuned"]:
            return Features.of(earlier, Weights.pretrained(earlier["backbone"], earlier["focus"], hardware))
        return Features.of(
            earlier, Weights.saved(earlier, safetensors.torch.load_file(self.setup.home / TUNED), hardware)
        )


def _saved(tensors: Mapping[str, Any]) -> bytes:
    return safetensors.torch.save({name: tensor.contiguous() for name, tensor in tensors.items()})
