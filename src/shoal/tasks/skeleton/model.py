"""A trained movement classifier: from a recording to a label, and to the joints that the label rests on."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shoal.data.sequences import Clip
from shoal.data.skeleton.body import Body
from shoal.data.skeleton.formats import is_recording
from shoal.data.skeleton.rates import resampled
from shoal.data.skeleton.recording import Frames, filled
from shoal.errors import ShoalError
from shoal.nets import SBGCLSTM, MovementClassifier
from shoal.nets.preprocessing import in_bone_lengths, with_lost_joints
from shoal.nets.sequence import SequenceClassifier
from shoal.tasks.model import Graph, Spec, TensorSpec
from shoal.tasks.sequence.model import TimedModel, head_of
from shoal.tasks.skeleton.watcher import SkeletonWatcher, normalised


def movement_classifier(architecture: Spec, body: Body, spec: Spec) -> MovementClassifier:
    return MovementClassifier(
        len(body.joints), body.bones, body.dimensions, body.vertical, **head_of(spec), **architecture
    )


class SkeletonModel(TimedModel):
    ARRAY_AXES = 3  # frames, joints, channels

    def __init__(self, spec: Spec, tensors: Mapping[str, Tensor], device: str | None) -> None:
        super().__init__(spec, tensors, device)
        self._reader = SkeletonWatcher(spec)
        self.body = self._reader.body

    @staticmethod
    def build(spec: Spec, architecture: Spec) -> MovementClassifier:
        return movement_classifier(architecture, Body(**spec["body"]), spec)

    @staticmethod
    def watcher_of(spec: Spec) -> SkeletonWatcher:
        return SkeletonWatcher(spec)

    @property
    def parts(self) -> Sequence[str]:
        return self.body.joints

    @property
    def attending(self) -> SequenceClassifier | None:
        """The first member that has attention."""
        members = (module for module in self.network.members if isinstance(module, SequenceClassifier))
        return next((member for member in members if isinstance(member.network, SBGCLSTM)), None)

    def is_input(self, path: Path) -> bool:
        return is_recording(path)

    def clip_of(self, source: Any) -> Clip:
        positions, rate = self._positions(source)
        return Clip(normalised(positions, self.body), rate)

    def graph(self) -> Graph:
        body = self.body
        meaning = f"the joints of `body.joints`, in any units, at {self.rate:g} frames a second"
        joints = TensorSpec("joints", "float32", ["batch", "frames", len(body.joints), body.dimensions], meaning)
        before = [
            "Leave out confidences, and the frames at either end in which nobody is seen.",
            "Set each missing or corrupt joint to NaN, which the graph fills in.",
            f"Resample to {self.rate:g} frames a second, linearly.",
        ]
        return self._graph(
            [joints], before, lambda raw: in_bone_lengths(with_lost_joints(raw, body.bones), body.bones), self.rate
        )

    def _clip_inputs(self, source: Any) -> dict[str, Any]:
        positions, own_rate = self._positions(source)
        joints = resampled(positions, own_rate, self.rate)
        return {"joints": joints[None].astype(np.float32)}

    @torch.no_grad()
    def attention(self, source: Any) -> NDArray[np.float32]:
        """(steps, joints): the first SBGC-LSTM's top layer's attention, from 0 to 1. See `body.joints` for names."""
        if (member := self.attending) is None:
            raise ShoalError("This model has no SBGC-LSTM, and so no attention. Fit it with --model sbgc-lstm.")
        assert isinstance(member.network, SBGCLSTM)
        clip = source if isinstance(source, Clip) else self.clip_of(source)
        inputs = torch.zeros(1, head_of(self.spec)["inputs"], device=self.hardware.device)  # which are then average
        return (
            member.network.read(member.joined(self._features(member, clip, 1.0), inputs))
            .attention[-1][:, 0]
            .cpu()
            .numpy()
        )

    def _positions(self, source: Any) -> tuple[Frames, float]:
        _, positions, rate = self._reader.read(source, self.given_rate)
        return filled(positions, self.body.bones), rate
