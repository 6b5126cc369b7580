"""Video, a frame at a time: by its landmarks, or by the pictures themselves."""

from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from shoal.data.cache import digest_of
from shoal.data.sequences import USUAL_RATE, Clip
from shoal.data.video.decoding import Footage, every_frame, footage_of_array
from shoal.data.video.landmarks import Landmarks, Tracker
from shoal.data.video.motion import CANDIDATES, thinned
from shoal.data.video.signer import LEG_BONES, SIGNER_SHOULDERS, kept_joints, signer_of
from shoal.data.video.store import Extract, Source, kept
from shoal.nets.preprocessing import in_bone_lengths, in_shoulder_widths
from shoal.tasks.model import Spec
from shoal.tasks.sequence.motion import Points, Rest, glance_stride
from shoal.tasks.sequence.spotting import Observation, Watcher
from shoal.tasks.skeleton.watcher import ten_bones
from shoal.tasks.video.features import Features

CELLS = 12  # a side, in which a picture's change is measured
FLICKER = 0.1  # of the range of greys a second, that the liveliest cells change by at rest


def scaled(joints: Tensor, reading: Spec) -> Tensor:
    return in_bone_lengths(joints, LEG_BONES) if reading.get("whole") else in_shoulder_widths(joints, SIGNER_SHOULDERS)


def clip_from(extract: Extract, reading: Spec) -> Clip | None:
    if "joints" not in extract:
        return Clip(extract["features"], float(extract["rate"]))
    if (joints := signer_of(extract, reading.get("whole", False))) is None:
        return None
    return Clip(scaled(torch.from_numpy(joints)[None], reading)[0].float().numpy(), float(extract["rate"]))


class _VideoWatcher(Watcher):
    side: int

    def frames(self, source: Any, rate: float | None) -> tuple[float, Iterable[Any]]:
        if isinstance(source, str | PathLike):
            return every_frame(Path(source), str(source), self.side)
        return rate or USUAL_RATE, source

    def stride(self, rate: float) -> int:
        return glance_stride(rate)

    def _picture(self, frame: Any) -> Observation:
        return footage_of_array(np.asarray(frame)[None], 1, self.side).frames[0]


class LandmarkWatcher(_VideoWatcher):
    side = Landmarks.side

    def __init__(self, reading: Spec) -> None:
        self.reading, self.tracker, self.size = reading, Tracker(), np.zeros(2)

    def observe(self, frame: Any) -> Observation:
        picture = self._picture(frame)
        self.size = np.array(picture.shape[1::-1])
        return self.tracker.joints_in(picture)

    def observed(self, source: Any, rate: float | None) -> tuple[list[Observation], float]:
        """A file's are kept in the user's cache, as a clip's are."""
        whole: Callable[[Any, float | None], tuple[list[Observation], float]] = super().observed
        if not isinstance(source, Path):
            return whole(source, rate)

        def found() -> Extract:
            return dict(zip(("joints", "rate"), map(np.array, whole(source, rate)), strict=True))

        extract = kept(Source(source, str(source), digest_of(source)), "landmarks, all along", found)
        return list(extract["joints"]), float(extract["rate"])

    def clip(self, observations: Sequence[Observation], rate: float) -> Clip | None:
        return clip_from({"joints": np.array(observations), "rate": np.array(rate)}, self.reading)

    def points(self, observation: Observation) -> tuple[Points, float]:
        """What lies outside the picture is guessed, and jitters."""
        places = observation[kept_joints(self.reading), :2]
        size = ten_bones(places, LEG_BONES if self.reading.get("whole") else [SIGNER_SHOULDERS])
        is_seen = ((places >= 0) & (places < self.size)).all(axis=1, keepdims=True)
        return np.where(is_seen, places, np.nan), size if self.reading.get("whole") else size / 10


class PictureWatcher(_VideoWatcher):
    def __init__(self, reader: Features) -> None:
        self.reader, self.side = reader, reader.side

    def observe(self, frame: Any) -> Observation:
        return self._picture(frame)

    def clip(self, observations: Sequence[Observation], rate: float) -> Clip | None:
        return clip_from(self.reader(thinned(Footage(observations, rate, len(observations)), CANDIDATES)), {})

    def points(self, observation: Observation) -> tuple[Points, float]:
        greys = Image.fromarray(observation).convert("L").resize((CELLS, CELLS), Image.Resampling.BOX)
        return np.asarray(greys, dtype=np.float32).reshape(-1, 1), 255.0

    def resting_speed(self, rest: Rest) -> float:
        return FLICKER
