"""A trained movement classifier: from a recording to a label, and to the joints that the label rests on."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shoal.data.sequences import Clip, Clips
from shoal.data.skeleton.body import Body
from shoal.data.skeleton.formats import is_recording, read_recording, recording_of_array
from shoal.data.skeleton.rates import Rates, resampled
from shoal.data.skeleton.recording import Frames, filled
from shoal.errors import ShoalError
from shoal.nets import SBGCLSTM, MovementClassifier
from shoal.nets.preprocessing import WholeClips, in_bone_lengths, views
from shoal.nets.sequence import SequenceClassifier
from shoal.options import Options
from shoal.progress import Progress
from shoal.tasks.model import Graph, Request, Spec, TensorSpec
from shoal.tasks.sequence.model import BATCH, SequenceModel, extents_of


def normalised(frames: Frames, body: Body) -> NDArray[np.float32]:
    return in_bone_lengths(torch.tensor(frames)[None], body.bones)[0].float().numpy()


def movement_classifier(architecture: Spec, body: Body, classes: int) -> MovementClassifier:
    return MovementClassifier(
        len(body.joints), body.bones, body.dimensions, body.vertical, classes=classes, **architecture
    )


class SkeletonModel(SequenceModel):
    ARRAY_AXES = 3  # frames, joints, channels

    def __init__(self, spec: Spec, tensors: Mapping[str, Tensor], device: str | None) -> None:
        super().__init__(spec, tensors, device)
        self.body, self.rates = Body(**spec["body"]), Rates.saved_in(spec)
        self.given_rate: float | None = None  # of the inputs that give none

    @staticmethod
    def build(spec: Spec, architecture: Spec) -> MovementClassifier:
        return movement_classifier(architecture, Body(**spec["body"]), len(spec["classes"]))

    @property
    def rate(self) -> float:
        """The training data's usual frames a second, which the exported graph takes."""
        return self.rates.usual

    @property
    def attending(self) -> SequenceClassifier | None:
        """The first member that has attention."""
        members = (module for module in self.network.members if isinstance(module, SequenceClassifier))
        return next((member for member in members if isinstance(member.network, SBGCLSTM)), None)

    def at_rate(self, rate: float | None) -> Self:
        """The same model, for files and arrays that have this many frames a second and don't say so."""
        if rate is None:
            return self
        model = copy(self)
        model.given_rate = Options.parse(rate=rate).rate
        return model

    def predict(self, source: Any, *, rate: float | None = None) -> Any:
        return SequenceModel.predict(self.at_rate(rate), source)

    def predict_proba(self, source: Any, *, rate: float | None = None) -> NDArray[np.float32]:
        return SequenceModel.predict_proba(self.at_rate(rate), source)

    def predict_files(self, inputs: Sequence[Path], out: Path, progress: Progress, request: Request = Request()) -> str:
        return SequenceModel.predict_files(self.at_rate(request.rate), inputs, out, progress, request)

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
        network = WholeClips(self.network, partial(in_bone_lengths, bones=body.bones), self.rate)
        return Graph(network, [joints], self.output, before)

    def graph_inputs(self, source: Any, *, rate: float | None = None) -> dict[str, Any]:
        positions, own_rate = self.at_rate(rate)._positions(source)
        joints = resampled(positions, own_rate, self.rate)
        return {"joints": joints[None].astype(np.float32)}

    @torch.no_grad()
    def attention(self, source: Any) -> NDArray[np.float32]:
        """(steps, joints): the first SBGC-LSTM's top layer's attention, from 0 to 1. See `body.joints` for names."""
        if (member := self.attending) is None:
            raise ShoalError("This model has no SBGC-LSTM, and so no attention. Fit it with --model sbgc-lstm.")
        assert isinstance(member.network, SBGCLSTM)
        return member.network.read(self._features(member, self.clip_of(source), 1.0)).attention[-1][:, 0].cpu().numpy()

    @torch.no_grad()
    def influence(self, source: Any) -> NDArray[np.float32]:
        """For each joint, how far the answer's log-odds fall when that joint's inputs are set to their means."""
        clip, joints = self.clip_of(source), len(self.body.joints)
        kept = 1 - torch.eye(joints + 1, joints, device=self.hardware.device)[:, None, :, None]  # the last keeps all

        def answers(member: SequenceClassifier) -> Tensor:
            x = self._features(member, clip, member.window)
            return torch.cat([member.network(x[len(x) // 2] * part) for part in kept.split(BATCH)])

        mean = self.network.mean(answers)
        odds = mean[:, int(self.classifier.decide(mean[-1].cpu().numpy()))].logit(eps=1e-6)
        return (odds[-1] - odds[:-1]).cpu().numpy()

    def _positions(self, source: Any) -> tuple[Frames, float]:
        is_array = not isinstance(source, str | PathLike)
        if is_array:
            name, recording = "the array", recording_of_array(source, "the array", self.body.interpret)
        else:
            name, recording = str(source), read_recording(Path(source), str(source), self.body.interpret)
        positions = filled(self.body.positions(recording, name), self.body.bones)
        return positions, self.rates.taken_for(recording, name, self.given_rate, is_array)

    def _features(self, member: SequenceClassifier, clip: Clip, window: float) -> Tensor:
        x, seconds = views(
            torch.from_numpy(clip.frames), extents_of(Clips.joined([clip]), np.arange(1)), member.frames, window
        )
        return member.features(member.aligned(x.to(self.hardware.device)), seconds.to(self.hardware.device))
