"""A trained movement classifier: from a recording to a label."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from shoal.data.labelled import list_inputs
from shoal.data.samples import Indices
from shoal.data.skeletons.body import Body
from shoal.data.skeletons.dataset import Clips
from shoal.data.skeletons.formats import is_recording, read_recording
from shoal.data.skeletons.recording import Recording
from shoal.errors import BadFile, ShoalError
from shoal.files import write_csv
from shoal.nets import Ensemble, MovementClassifier
from shoal.progress import Progress
from shoal.tasks.skeleton.sampling import views
from shoal.training.hardware import Hardware
from shoal.training.loop import seeded

BATCH = 32


def build(architecture: Mapping[str, Any], body: Body, classes: int) -> MovementClassifier:
    return MovementClassifier(
        len(body.joints), body.bones, body.dimensions, body.vertical, classes=classes, **architecture
    )


def probabilities_of(network: nn.Module, clips: Clips, rows: Indices, hardware: Hardware) -> NDArray[np.float32]:
    """(rows, classes): the mean over an ensemble's members, and over each one's views."""
    members = [module for module in network.modules() if isinstance(module, MovementClassifier)]
    parts = []
    with torch.no_grad():  # in full precision, so that an answer does not depend on its batch
        for first in range(0, len(rows), BATCH):
            batch, answers = rows[first : first + BATCH], []
            for member in members:
                x, seconds = views(clips, batch, member.frames, member.window)
                answers.append(
                    member(x.to(hardware.device), seconds.to(hardware.device))
                    .unflatten(0, (len(batch), -1))
                    .mean(dim=1)
                )
            parts.append(torch.stack(answers).mean(dim=0).cpu().numpy())
    return np.concatenate(parts)


@dataclass(frozen=True)
class SkeletonModel:
    network: Ensemble
    architectures: Sequence[Mapping[str, Any]]
    body: Body
    classes: Sequence[str]
    rate: float  # the training data's usual frames a second, which an array is taken to have
    hardware: Hardware

    @classmethod
    def restore(cls, spec: Mapping[str, Any], tensors: Mapping[str, Tensor], device: str | None) -> "SkeletonModel":
        body, hardware = Body(**spec["body"]), Hardware.choose(device)
        with seeded(0, hardware):
            network = Ensemble([build(member, body, len(spec["classes"])) for member in spec["members"]])
        network.load_state_dict(tensors)
        return cls(hardware.place(network).eval(), spec["members"], body, spec["classes"], spec["rate"], hardware)

    def spec(self) -> dict[str, Any]:
        return {
            "classes": list(self.classes),
            "members": list(self.architectures),
            "body": asdict(self.body),
            "rate": self.rate,
        }

    def tensors(self) -> dict[str, Tensor]:
        return self.network.state_dict()

    def predict(self, source: Any) -> str | list[str]:
        """The label of a file or of a (frames, joints, channels) array. A list of them gives a list."""
        labels = [self.classes[index] for index in np.atleast_2d(self.predict_proba(source)).argmax(axis=1)]
        return labels if _is_many(source) else labels[0]

    def predict_proba(self, source: Any) -> NDArray[np.float32]:
        """A probability for each of `classes`; for a list of sources, a row each."""
        if not _is_many(source):
            return np.asarray(self.predict_proba([source])[0])
        batches = (self._clips(source[first : first + BATCH]) for first in range(0, len(source), BATCH))
        return np.concatenate(
            [probabilities_of(self.network, c, np.arange(len(c.lengths)), self.hardware) for c in batches]
        )

    def attention(self, source: Any) -> NDArray[np.float32]:
        """(steps, joints): where the first member's top layer looked, from 0 to 1. See `body.joints` for names."""
        member = self.network.members[0]
        assert isinstance(member, MovementClassifier)
        x, seconds = (
            part.to(self.hardware.device) for part in views(self._clips([source]), np.arange(1), member.frames, 1.0)
        )
        with torch.no_grad():
            return (
                member.network.read(member.features(member.facing_forward(x), seconds))
                .attention[-1][:, 0]
                .cpu()
                .numpy()
            )

    def predict_files(self, inputs: Sequence[Path], out: Path, progress: Progress) -> str:
        if out.is_dir() or (out.exists() and not out.read_bytes().startswith(b"path,prediction,")):
            raise ShoalError(f"--out {out} exists and is not a prediction of Shoal's. Name a new CSV file.")
        files = [found for source in inputs for found in list_inputs(source, is_recording)]
        rows, problems = [], []
        for first in range(0, len(files), BATCH):
            progress.show("predicting", f"{first} of {len(files)} recordings")
            read = {}
            for place, (name, path) in enumerate(files[first : first + BATCH]):
                try:
                    read[place, name] = self._normalised(path)
                except BadFile as problem:
                    problems.append(f"\n  {problem}")
            if not problems:
                answers = probabilities_of(
                    self.network, self._joined(list(read.values())), np.arange(len(read)), self.hardware
                )
                rows += [self._row(name, answer) for (_, name), answer in zip(read, answers, strict=True)]
        if problems:
            raise ShoalError(f"Nothing was written:{''.join(problems)}")
        out.parent.mkdir(parents=True, exist_ok=True)
        write_csv(out, rows)
        return f"Wrote {len(rows)} prediction(s) to {out}"

    def _row(self, name: str, answer: NDArray[np.float32]) -> dict[str, Any]:
        shares = {f"p({label})": round(float(share), 6) for label, share in zip(self.classes, answer, strict=True)}
        return {"path": name, "prediction": self.classes[int(answer.argmax())], **shares}

    def _clips(self, sources: Sequence[Any]) -> Clips:
        return self._joined([self._normalised(source) for source in sources])

    def _joined(self, read: Sequence[tuple[NDArray[np.float32], float]]) -> Clips:
        frames, rates = zip(*read, strict=True)
        return Clips(
            np.concatenate(frames), frames[0].shape[1:], np.array([len(one) for one in frames]), np.array(rates)
        )

    def _normalised(self, source: Any) -> tuple[NDArray[np.float32], float]:
        if isinstance(source, str | PathLike):
            name, recording = str(source), read_recording(Path(source), str(source))
        else:
            try:
                name, recording = "the array", Recording.of_array(source)
            except ValueError as error:
                raise BadFile(f"the array: {error}") from None
        return self.body.normalised(self.body.positions(recording, name)), recording.rate or self.rate


def _is_many(source: Any) -> bool:
    if isinstance(source, list | tuple) and source:
        return isinstance(source[0], str | PathLike) or np.ndim(source[0]) == 3
    return isinstance(source, np.ndarray) and source.ndim == 4
