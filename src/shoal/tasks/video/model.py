"""A trained video classifier: from a raw clip to a label."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from shoal.data.cache import digest_of
from shoal.data.sequences import Clip
from shoal.data.video.decoding import Footage, footage_of_array, is_clip, read_footage
from shoal.data.video.landmarks import Landmarks
from shoal.data.video.motion import CANDIDATES
from shoal.data.video.signer import SIGNER, signer_of
from shoal.data.video.store import Extract, Source, extracted
from shoal.errors import BadFile, or_problem
from shoal.nets import BiLSTM
from shoal.nets.sequence import FrameClassifier, SequenceClassifier
from shoal.nets.whole_clips import WholeSigns, WholeVideos
from shoal.tasks.contract import Graph, Port
from shoal.tasks.gradient import restored
from shoal.tasks.labels import Classifier
from shoal.tasks.sequences.model import Read, SequenceModel
from shoal.tasks.sequences.sampling import members_of
from shoal.tasks.skeleton import model as skeleton
from shoal.tasks.video.features import Features, Weights
from shoal.tasks.video.wishes import FEATURES, LANDMARKS
from shoal.training.hardware import Hardware, a_core_each

Reader = Landmarks | Features

BACKBONE = "backbone."  # starts the names of its tensors


def build(architecture: Mapping[str, Any], classes: int) -> SequenceClassifier:
    if "features" not in architecture:
        return skeleton.build(architecture, SIGNER, classes)
    head = dict(architecture)
    outer = [head.pop(name) for name in ("features", "frames", "window", "centring")]
    return FrameClassifier(*outer, network=BiLSTM(outer[0], classes, **head))  # type: ignore[misc]


def described(reader: Reader) -> dict[str, Any]:
    """As plan.json and model.json hold it."""
    if isinstance(reader, Landmarks):
        return {"model": LANDMARKS, "frames": reader.frames}
    weights = {"backbone": reader.weights.name, "digest": reader.weights.digest, "finetuned": reader.weights.finetuned}
    return {"model": FEATURES, "frames": reader.frames, "pixels": reader.pixels, "focus": reader.focus, **weights}


def clip_from(extract: Extract) -> Clip | None:
    return signer_of(extract) if "joints" in extract else Clip(extract["features"], float(extract["rate"]))


@dataclass(frozen=True)
class VideoModel(SequenceModel):
    ARRAY_AXES = 4  # frames, height, width, colours

    architectures: Sequence[Mapping[str, Any]]
    reader: Reader

    @classmethod
    def restore(cls, spec: Mapping[str, Any], tensors: Mapping[str, Tensor], device: str | None) -> "VideoModel":
        hardware, reading = Hardware.choose(device), spec["reading"]
        heads = {name: tensor for name, tensor in tensors.items() if not name.startswith(BACKBONE)}
        network = restored(lambda member: build(member, len(spec["classes"])), spec["members"], heads, hardware)
        reader: Reader
        if reading["model"] == LANDMARKS:
            reader = Landmarks(reading["frames"])
        else:
            state = {name.removeprefix(BACKBONE): tensors[name] for name in tensors.keys() - heads.keys()}
            reader = Features.of(reading, Weights.saved(reading, state, hardware))
        return cls(network, Classifier.saved_in(spec), hardware, spec["members"], reader)

    def spec(self) -> dict[str, Any]:
        return {**asdict(self.classifier), "members": list(self.architectures), "reading": described(self.reader)}

    def tensors(self) -> dict[str, Tensor]:
        backbone = self.reader.weights.backbone.state_dict(prefix=BACKBONE) if isinstance(self.reader, Features) else {}
        return {**self.network.state_dict(), **backbone}

    def is_input(self, path: Path) -> bool:
        return is_clip(path)

    def clip_of(self, source: Any) -> Clip | None:
        """It reads the cache and adds nothing to it, which would grow with every prediction."""
        if isinstance(source, str | PathLike):
            return clip_from(extracted(Source(Path(source), str(source), digest_of(Path(source))), self.reader, False))
        return clip_from(self.reader(self._footage(source)))

    def graph(self) -> Graph:
        members, reader = members_of(self.network), self.reader
        focused = isinstance(reader, Landmarks) or reader.focus
        still = ", without the stillness at either end" * focused
        decode = f"Decode up to {reader.frames} upright RGB frames, evenly spaced in time{still}."
        if isinstance(reader, Features):
            crop = "Crop them all to one square round the motion, and resize" if focused else "Resize"
            frames = Port("frames", "uint8", ["batch", "frames", reader.pixels, reader.pixels, 3], "RGB", (0, 255))
            before = [decode, f"{crop} them to {reader.pixels} pixels a side."]
            return Graph(WholeVideos(members, reader.weights.backbone), [frames], self.output_port, before)
        meaning = f"x, y and depth in pixels of: {', '.join(SIGNER.joints)}"
        joints = Port("joints", "float32", ["batch", "frames", len(SIGNER.joints), 3], meaning, (0, 200))
        before = [
            decode,
            "Find MediaPipe's pose and hand landmarks, and keep the frames from the first with a hand to the last.",
            "Measure depth within each hand from its wrist, and set that of the other joints to 0.",
            "Put a hand that was lost at the pose's wrist, in the shape that it has in the frames around.",
        ]
        rate = Port("rate", "float32", ["batch"], "of these frames, a second", (5, 30))
        shoulders = [list(SIGNER.joints).index(f"{side}_shoulder") for side in ("left", "right")]
        return Graph(WholeSigns(members, shoulders), [joints, rate], self.output_port, before)

    def graph_inputs(self, source: Any) -> dict[str, Any]:
        if isinstance(self.reader, Features):
            return {"frames": self.reader.pictures(self._footage(source))[0][None]}
        if (clip := self.clip_of(source)) is None:
            raise BadFile("Nobody is found in this clip.")
        return {"joints": clip.frames[None], "rate": np.array([clip.rate], dtype=np.float32)}

    def _footage(self, source: Any) -> Footage:
        if isinstance(source, str | PathLike):
            return read_footage(Path(source), str(source), CANDIDATES, self.reader.side)
        return footage_of_array(source, CANDIDATES, self.reader.side)

    def _read_all(self, sources: Sequence[Any]) -> list[Read]:
        return list(a_core_each(or_problem(self.clip_of), sources))
