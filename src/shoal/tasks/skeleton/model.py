"""A trained movement classifier: from a recording to a label, and to the joints that the label rests on."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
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
from shoal.data.skeletons.formats import is_recording, read_recording
from shoal.data.skeletons.recording import Frames, Recording
from shoal.errors import BadFile
from shoal.nets import SBGCLSTM, MovementClassifier
from shoal.nets.sequence import SequenceClassifier
from shoal.nets.whole_clips import WholeRecordings
from shoal.tasks.contract import Graph, Port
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
    rate: float  # the training data's usual frames a second, which an array is taken to have

    @classmethod
    def restore(cls, spec: Mapping[str, Any], tensors: Mapping[str, Tensor], device: str | None) -> "SkeletonModel":
        body, hardware = Body(**spec["body"]), Hardware.choose(device)
        network = restored(lambda member: build(member, body, len(spec["classes"])), spec["members"], tensors, hardware)
        return cls(network, Classifier.saved_in(spec), hardware, spec["members"], body, spec["rate"])

    def spec(self) -> dict[str, Any]:
        return {
            **asdict(self.classifier),
            "members": list(self.architectures),
            "body": asdict(self.body),
            "rate": self.rate,
        }

    def tensors(self) -> dict[str, Tensor]:
        return self.network.state_dict()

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
        ]
        return Graph(
            WholeRecordings(members_of(self.network), body.bones, self.rate), [joints], self.output_port, before
        )

    def graph_inputs(self, source: Any) -> dict[str, Any]:
        positions, rate = self._positions(source)
        if abs(rate / self.rate - 1) > 0.01:
            raise BadFile(f"The graph takes {self.rate:g} frames a second, and this has {rate:g}. Resample it.")
        return {"joints": filled(positions, self.body.bones)[None].astype(np.float32)}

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
        if isinstance(source, str | PathLike):
            name, recording = str(source), read_recording(Path(source), str(source))
        else:
            try:
                name, recording = "the array", Recording.of_array(source)
            except ValueError as error:
                raise BadFile(f"the array: {error}") from None
        return self.body.positions(recording, name), recording.rate or self.rate

    def _features(self, member: SequenceClassifier, clip: Clip, window: float) -> Tensor:
        x, seconds = views(Clips.joined([clip]), np.arange(1), member.frames, window)
        return member.features(member.aligned(x.to(self.hardware.device)), seconds.to(self.hardware.device))
