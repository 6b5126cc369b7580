"""The trainers of the two routes. Both train only on what has been extracted."""

from typing import Any

from shoal.nets.sequence import SequenceClassifier
from shoal.search.space import Settings
from shoal.tasks.sequences.trainer import SequenceTrainer
from shoal.tasks.skeleton.trainer import SkeletonTrainer
from shoal.tasks.video.model import build
from shoal.tasks.video.space import frame_architecture, sign_architecture


class FrameTrainer(SequenceTrainer):
    def architecture(self, settings: Settings) -> dict[str, Any]:
        return frame_architecture(settings, self.clips.shape[0])

    def network(self, settings: Settings) -> SequenceClassifier:
        return build(self.architecture(settings), len(self.labels.classes))


class SignTrainer(SkeletonTrainer):
    def architecture(self, settings: Settings) -> dict[str, Any]:
        return sign_architecture(settings)
