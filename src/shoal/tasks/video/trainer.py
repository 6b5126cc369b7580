"""The trainers of the two routes. Both train only on what has been extracted."""

from functools import cached_property
from typing import Any

from shoal.data.skeleton.body import Body
from shoal.data.video.signer import person_of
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

    @cached_property
    def body(self) -> Body:
        return person_of(self.spec["reading"])

    def architecture(self, settings: Settings) -> dict[str, Any]:
        return sign_architecture(settings, self.body)
