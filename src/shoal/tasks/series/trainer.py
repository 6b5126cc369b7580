"""Builds the networks of series, and augments what they train on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shoal.data.samples import Indices
from shoal.data.sequences import Clip
from shoal.nets.preprocessing import views
from shoal.nets.sequence import SequenceClassifier
from shoal.search.recipes import Settings
from shoal.tasks.sequence.model import extents_of
from shoal.tasks.sequence.trainer import SequenceTrainer
from shoal.tasks.series.model import SeriesModel
from shoal.tasks.series.recipes import architecture_of
from shoal.training.hardware import as_tensor, sent

SCALED_ON = 256  # series


class SeriesTrainer(SequenceTrainer):
    model = SeriesModel

    def architecture(self, settings: Settings) -> dict[str, Any]:
        return architecture_of(settings)

    def started(self, settings: Settings, train: Indices) -> SequenceClassifier:
        model, some = super().started(settings, train), train[:: 1 + len(train) // SCALED_ON]
        values = views(as_tensor(self.clips.frames), extents_of(self.clips, some), model.frames, 1.0)[0]
        deviation, mean = torch.std_mean(values, dim=(0, 1))
        model.get_buffer("offset").copy_(mean)
        model.get_buffer("scale").copy_(deviation.where(deviation > 0, 1.0))
        return model

    def unit_of(self, clips: Sequence[Clip]) -> list[float]:
        deviations = np.sqrt(np.mean([clip.frames.var(axis=0, dtype=np.float64) for clip in clips], axis=0))
        return list(map(float, np.where(deviations > 0, deviations, 1.0)))

    def augmented(self, x: Tensor, settings: Settings, rng: np.random.Generator) -> Tensor:
        """Another gain and another offset for each channel, as when a sensor is put on again."""
        gain, offset = sent(rng.standard_normal((2, len(x), 1, x.shape[2]), dtype=np.float32), x.device)
        return torch.addcmul(settings["noise"] * offset, x, (settings["stretch"] * gain).exp())
