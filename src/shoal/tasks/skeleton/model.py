"""A trained movement classifier: from a recording to a label, and to the joints that the label rests on."""

from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shoal.data.sequences import Clip
from shoal.data.skeleton.body import Body
from shoal.data.skeleton.formats import is_recording, read_recording, recording_of_array
from shoal.data.skeleton.rates import resampled
from shoal.data.skeleton.recording import Frames, filled
from shoal.errors import ShoalError
from shoal.nets import SBGCLSTM, MovementClassifier
from shoal.nets.preprocessing import in_bone_lengths
from shoal.nets.sequence import SequenceClassifier
from shoal.tasks.model import Graph, Spec, TensorSpec
from shoal.tasks.sequence.model import TimedModel, head_of


def normalised(frames: Frames, body: Body) -> NDArray[np.float32]:
    return in_bone_lengths(torch.tensor(frames)[None], body.bones)[0].float().numpy()


def movement_classifier(architecture: Spec, body: Body, spec: Spec) -> MovementClassifier:
    return MovementClassifier(
        len(body.joints), body.bones, body.dimensions, body.vertical, **head_of(spec), **architecture
    )


class SkeletonModel(TimedModel):
    ARRAY_AXES = 3  # frames, joints, channels

    def __init__(self, spec: Spec, tensors: Mapping[str, Tensor], device: str | None) -> None:
        super().__init__(spec, tensors, device)
        self.body = Body(**spec["body"])

    @staticmethod
    def build(spec: Spec, architecture: Spec) -> MovementClassifier:
        return movement_classifier(architecture, Body(**spec["body"]), spec)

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
            "Fill in each missing or corrupt joint from the frames around it, linearly.",
            f"Resample to {self.rate:g} frames a second, linearly.",
        ]
        return self._graph([joints], before, partial(in_bone_lengths, bones=body.bones), self.rate)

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
        inputs = torch.zeros(1, head_of(self.spec)["inputs"], device=self.hardware.device)  # which are then average
        return (
            member.network.read(member.joined(self._features(member, self.clip_of(source), 1.0), inputs))
            .attention[-1][:, 0]
            .cpu()
            .numpy()
        )

    def _positions(self, source: Any) -> tuple[Frames, float]:
        is_array = not isinstance(source, str | PathLike)
        if is_array:
            name, recording = "the array", recording_of_array(source, "the array", self.body.interpret)
        else:
            name, recording = str(source), read_recording(Path(source), str(source), self.body.interpret)
        positions = filled(self.body.positions(recording, name), self.body.bones)
        return positions, self.rates.taken_for(recording, name, self.given_rate, is_array)
