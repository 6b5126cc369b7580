"""A skeleton, a frame at a time."""

import warnings
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from shoal.data.sequences import Clip
from shoal.data.skeleton.body import Body
from shoal.data.skeleton.formats import read_recording, recording_of_array
from shoal.data.skeleton.joints import ABSENT
from shoal.data.skeleton.rates import Rates
from shoal.data.skeleton.recording import UNSURE, Frames, Recording, filled, positions_of
from shoal.errors import ShoalError
from shoal.nets.preprocessing import in_bone_lengths
from shoal.tasks.model import Spec
from shoal.tasks.sequence.motion import Points
from shoal.tasks.sequence.spotting import Observation, Watcher


def normalised(frames: Frames, body: Body) -> NDArray[np.float32]:
    return in_bone_lengths(torch.tensor(frames)[None], body.bones)[0].float().numpy()


def ten_bones(points: Points, bones: Sequence[Sequence[int]]) -> float:
    """NaN if none is seen."""
    starts, ends = np.transpose(bones)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return float(10 * np.nanmean(np.linalg.norm(points[starts] - points[ends], axis=-1)))


class SkeletonWatcher(Watcher):
    def __init__(self, spec: Spec) -> None:
        self.body, self.rates = Body(**spec["body"]), Rates.saved_in(spec)

    def read(self, source: Any, rate: float | None) -> tuple[Recording, Frames, float]:
        """With its trusted positions, and its frames a second."""
        is_array = not isinstance(source, str | PathLike)
        if is_array:
            name, recording = "the array", recording_of_array(source, "the array", self.body.interpret)
        else:
            name, recording = str(source), read_recording(Path(source), str(source), self.body.interpret)
        return recording, self.body.positions(recording, name), self.rates.taken_for(recording, name, rate, is_array)

    def frames(self, source: Any, rate: float | None) -> tuple[float, Iterable[Any]]:
        """All of them, so that times count from the file's start even if nobody is seen there."""
        recording, _, rate = self.read(source, rate)
        places = np.array(self.body.places(recording))
        return rate, np.where((places == ABSENT)[:, None], np.nan, recording.values[:, places])

    def observe(self, frame: Any) -> Observation:
        """None is a frame in which nobody is seen."""
        joints, axes = len(self.body.joints), self.body.dimensions
        values = np.full((joints, axes), np.nan) if frame is None else np.array(frame, dtype=np.float64)
        if values.shape not in ((joints, axes), (joints, axes + 1)):
            raise ShoalError(f"A frame must be ({joints}, {axes}), perhaps with a confidence; not {values.shape}.")
        is_lost = (values[:, axes:] < UNSURE).any(axis=1) | ~values[:, :axes].any(axis=1)
        return np.where(is_lost[:, None], np.nan, values[:, :axes])

    def clip(self, observations: Sequence[Observation], rate: float) -> Clip | None:
        try:
            positions = positions_of(np.array(observations), self.body.dimensions)
        except ValueError:
            return None
        return Clip(normalised(filled(positions, self.body.bones), self.body), rate)

    def points(self, observation: Observation) -> tuple[Points, float]:
        return observation, ten_bones(observation, self.body.bones)
