"""The trainers of the two routes. Both train only on what has been extracted."""

from typing import Any

from shoal.data.video.signer import SIGNER
from shoal.search.recipes import Settings
from shoal.tasks.sequence.trainer import SequenceTrainer
from shoal.tasks.skeleton.trainer import SkeletonTrainer
from shoal.tasks.video.model import VideoModel
from shoal.tasks.video.recipes import frame_architecture, sign_architecture


class FrameTrainer(SequenceTrainer):
    model = VideoModel

    def architecture(self, settings: Settings) -> dict[str, Any]:
        return frame_architecture(settings, self.clips.shape[0])


class SignTrainer(SkeletonTrainer):
    model = VideoModel
    body = SIGNER

    def architecture(self, settings: Settings) -> dict[str, Any]:
        return sign_architecture(settings)
