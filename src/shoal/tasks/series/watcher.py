"""A series, a sample at a time."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shoal.data.sequences import Clip
from shoal.data.series.channels import Channels
from shoal.data.series.dataset import recording_of
from shoal.data.skeleton.rates import Rates
from shoal.data.skeleton.recording import Recording
from shoal.errors import BadFile, ShoalError, listing
from shoal.tasks.model import Spec
from shoal.tasks.sequence.motion import Points
from shoal.tasks.sequence.spotting import Observation, Watcher


class SeriesWatcher(Watcher):
    def __init__(self, spec: Spec) -> None:
        self.channels, self.rates = Channels(**spec["channels"]), Rates.saved_in(spec)
        self.unit = np.array(spec["rest"]["unit"] if spec.get("rest") else 1.0)

    def frames(self, source: Any, rate: float | None) -> tuple[float, Iterable[Any]]:
        is_file = isinstance(source, str | Path)
        name = str(source) if is_file else "the array"
        recording = recording_of(source, name, len(self.channels.names))
        values = recording.values[:, self.channels.places(recording, name), 0]
        return self.rates.taken_for(recording, name, rate, not is_file), values

    def observe(self, frame: Any) -> Observation:
        values = np.array(frame, dtype=np.float64).ravel()
        if len(values) != len(self.channels.names):
            raise ShoalError(f"A frame needs a value for each of {listing(self.channels.names)}; not {len(values)}.")
        return values

    def clip(self, observations: Sequence[Observation], rate: float) -> Clip | None:
        try:
            return Clip(self.channels.values(Recording(np.array(observations)[..., None]), ""), rate)
        except BadFile:  # a channel is silent throughout
            return None

    def points(self, observation: Observation) -> tuple[Points, float]:
        return (observation / self.unit)[:, None], 1.0
