"""A trained movement classifier: from a recording to a label, and to the joints that the label rests on."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shoal.data.sequences import Clip, Clips
from shoal.data.skeletons.body import Body
from shoal.data.skeletons.cleaning import filled
from shoal.data.skeletons.formats import is_recording, read_recording, recording_of_array
from shoal.data.skeletons.rates import Rates
from shoal.data.skeletons.recording import Frames
from shoal.data.skeletons.timing import resampled
from shoal.nets import SBGCLSTM, MovementClassifier
from shoal.nets.sequence import SequenceClassifier
from shoal.nets.whole_clips import WholeRecordings
from shoal.options import Options
from shoal.progress import Progress
from shoal.tasks.contract import Graph, Port, Request
from shoal.tasks.gradient import restored
from shoal.tasks.labels import Classifier
from shoal.tasks.sequences.model import SequenceModel
from shoal.tasks.sequences.sampling import BATCH, members_of, views
from shoal.training.hardware import Hardware


def build(architecture: Mapping[str, Any], body: Body, classes: int) -> MovementClassifier:
    return MovementClassifier(
        len(body.joints), body.bones, body.dimensions, body.vertical, classes=classes, **architecture
    )


@dataclass(frozen=True)
class SkeletonModel(SequenceModel):
    ARRAY_AXES = 3  # frames, joints, channels

    architectures: Sequence[Mapping[str, Any]]
    body: Body
    rates: Rates
    given_rate: float | None = None  # of the inputs that give none; it is not saved

    @classmethod
    def restore(cls, spec: Mapping[str, Any], tensors: Mapping[str, Tensor], device: str | None) -> "SkeletonModel":
        body, hardware = Body(**spec["body"]), Hardware.choose(device)
        network = restored(lambda member: build(member, body, len(spec["classes"])), spec["members"], tensors, hardware)
        return cls(network, Classifier.saved_in(spec), hardware, spec["members"], body, Rates.saved_in(spec))

    def spec(self) -> dict[str, Any]:
        return {
            **asdict(self.classifier),
            "members": list(self.architectures),
            "body": asdict(self.body),
            **self.rates.spec(),
        }

    def tensors(self) -> dict[str, Tensor]:
        return self.network.state_dict()

    @property
    def rate(self) -> float:
        """The training data's usual frames a second, which the exported graph takes."""
        return self.rates.usual

    def at_rate(self, rate: float | None) -> "SkeletonModel":
        """The same model, for files and arrays that have this many frames a second and don't say so."""
        return self if rate is None else replace(self, given_rate=Options.parse(rate=rate).rate)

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
        return Clip(self.body.normalised(positions), rate)

    def graph(self) -> Graph:
        body = self.body
        meaning = f"the joints of `body.joints`, in any units, at {self.rate:g} frames a second"
        joints = Port("joints", "float32", ["batch", "frames", len(body.joints), body.dimensions], meaning)
        before = [
            "Leave out confidences, and the frames at either end in which nobody is seen.",
            "Fill in each missing or corrupt joint from the frames around it, linearly.",
            f"Resample to {self.rate:g} frames a second, linearly.",
        ]
        return Graph(
            WholeRecordings(members_of(self.network), body.bones, self.rate), [joints], self.output_port, before
        )

    def graph_inputs(self, source: Any, *, rate: float | None = None) -> dict[str, Any]:
        positions, own_rate = self.at_rate(rate)._positions(source)
        joints = resampled(filled(positions, self.body.bones), own_rate, self.rate)
        return {"joints": joints[None].astype(np.float32)}

    @torch.no_grad()
    def attention(self, source: Any) -> NDArray[np.float32]:
        """(steps, joints): the first member's top layer's attention, from 0 to 1. See `body.joints` for names."""
        member = members_of(self.network)[0]
        assert isinstance(member.network, SBGCLSTM)
        return member.network.read(self._features(member, self.clip_of(source), 1.0)).attention[-1][:, 0].cpu().numpy()

    @torch.no_grad()
    def influence(self, source: Any) -> NDArray[np.float32]:
        """For each joint, how far the answer's log-odds fall when that joint's inputs are set to their means."""
        clip, joints = self.clip_of(source), len(self.body.joints)
        kept = 1 - torch.eye(joints + 1, joints, device=self.hardware.device)[:, None, :, None]  # the last keeps all
        answers = []
        for member in members_of(self.network):
            x = self._features(member, clip, member.window)
            middle = x[len(x) // 2]
            answers.append(torch.cat([member.network(middle * part) for part in kept.split(BATCH)]))
        mean = torch.stack(answers).mean(dim=0)
        odds = mean[:, int(self.classifier.decide(mean[-1].cpu().numpy()))].logit(eps=1e-6)
        return (odds[-1] - odds[:-1]).cpu().numpy()

    def _positions(self, source: Any) -> tuple[Frames, float]:
        is_array = not isinstance(source, str | PathLike)
        if is_array:
            name, recording = "the array", recording_of_array(source, "the array", self.body.interpret)
        else:
            name, recording = str(source), read_recording(Path(source), str(source), self.body.interpret)
        return self.body.positions(recording, name), self.rates.taken_for(recording, name, self.given_rate, is_array)

    def _features(self, member: SequenceClassifier, clip: Clip, window: float) -> Tensor:
        x, seconds = views(Clips.joined([clip]), np.arange(1), member.frames, window)
        return member.features(member.aligned(x.to(self.hardware.device)), seconds.to(self.hardware.device))
