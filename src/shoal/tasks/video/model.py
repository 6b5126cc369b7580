"""A trained video classifier: from a raw clip to a label."""

from collections.abc import Mapping, Sequence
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
from shoal.data.video.signer import person_of
from shoal.data.video.store import Source, extracted
from shoal.errors import BadFile, or_problem
from shoal.nets.preprocessing import FrameFeatures, with_lost_joints
from shoal.nets.sequence import FrameClassifier, SequenceClassifier
from shoal.tasks.model import Graph, Spec, TensorSpec
from shoal.tasks.sequence.model import Read, SequenceModel, head_of
from shoal.tasks.sequence.spotting import Watcher
from shoal.tasks.skeleton.model import movement_classifier
from shoal.tasks.video.config import FEATURES, LANDMARKS
from shoal.tasks.video.features import Features, Weights
from shoal.tasks.video.watcher import LandmarkWatcher, PictureWatcher, clip_from, scaled
from shoal.training.hardware import a_core_each

Reader = Landmarks | Features

BACKBONE = "backbone."  # starts the names of its tensors


def described(reader: Reader) -> dict[str, Any]:
    """As plan.json and model.json hold it."""
    if isinstance(reader, Landmarks):
        return {"model": LANDMARKS, "frames": reader.frames, "whole": reader.whole}
    weights = {"backbone": reader.weights.name, "digest": reader.weights.digest, "finetuned": reader.weights.finetuned}
    return {"model": FEATURES, "frames": reader.frames, "pixels": reader.pixels, "focus": reader.focus, **weights}


def backbone_tensors(reader: Reader) -> dict[str, Tensor]:
    return reader.weights.backbone.state_dict(prefix=BACKBONE) if isinstance(reader, Features) else {}


class VideoModel(SequenceModel):
    ARRAY_AXES = 4  # frames, height, width, colours

    def __init__(self, spec: Spec, tensors: Mapping[str, Tensor], device: str | None) -> None:
        super().__init__(spec, tensors, device)
        reading = spec["reading"]
        self.reader: Reader
        if reading["model"] == LANDMARKS:
            self.reader = Landmarks(reading["frames"], reading.get("whole", False))
        else:
            state = {name.removeprefix(BACKBONE): tensors[name] for name in tensors if name.startswith(BACKBONE)}
            self.reader = Features.of(reading, Weights.saved(reading, state, self.hardware))

    @staticmethod
    def build(spec: Spec, architecture: Spec) -> SequenceClassifier:
        if "features" in architecture:
            return FrameClassifier(**architecture, **head_of(spec))
        return movement_classifier(architecture, person_of(spec["reading"]), spec)

    @staticmethod
    def watcher_of(spec: Spec) -> LandmarkWatcher:
        return LandmarkWatcher(spec["reading"])

    def watcher(self) -> Watcher:
        return PictureWatcher(self.reader) if isinstance(self.reader, Features) else super().watcher()

    def is_input(self, path: Path) -> bool:
        return is_clip(path)

    def clip_of(self, source: Any) -> Clip | None:
        """It reads the cache and adds nothing to it, which would grow with every prediction."""
        if isinstance(source, str | PathLike):
            extract = extracted(Source(Path(source), str(source), digest_of(Path(source))), self.reader, False)
        else:
            extract = self.reader(self._footage(source))
        return clip_from(extract, self.spec["reading"])

    def graph(self) -> Graph:
        reader = self.reader
        focused = isinstance(reader, Landmarks) or reader.focus
        still = ", without the stillness at either end" if focused else ""
        decode = f"Decode up to {reader.frames} upright RGB frames, evenly spaced in time{still}."
        if isinstance(reader, Features):
            crop = "Crop them all to one square round the motion, and resize" if focused else "Resize"
            frames = TensorSpec(
                "frames", "uint8", ["batch", "frames", reader.pixels, reader.pixels, 3], "RGB", (0, 255)
            )
            before = [decode, f"{crop} them to {reader.pixels} pixels a side."]
            return self._graph([frames], before, FrameFeatures(reader.weights.backbone), 1.0)
        names = person_of(self.spec["reading"]).joints
        trimmed = "" if reader.whole else ", and keep the frames from the first with a hand to the last"
        meaning = f"x, y and depth in pixels of: {', '.join(names)}"
        joints = TensorSpec("joints", "float32", ["batch", "frames", len(names), 3], meaning, (0, 200))
        before = [
            decode,
            f"Find MediaPipe's pose and hand landmarks{trimmed}.",
            "Measure depth within each hand from its wrist, and set that of the other joints to 0.",
            "Put a hand that was lost at the pose's wrist, in its shape of the frames around; or leave it NaN.",
        ]
        rate = TensorSpec("rate", "float32", ["batch"], "of these frames, a second", (5, 30))
        bones = person_of(reading := self.spec["reading"]).bones
        return self._graph([joints, rate], before, lambda raw: scaled(with_lost_joints(raw, bones), reading), None)

    def _clip_inputs(self, source: Any) -> dict[str, Any]:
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
