"""The channels that a model's series share, and bringing any series to them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from shoal.data.names import name_key
from shoal.data.skeleton.recording import Recording
from shoal.errors import BadFile, listing


@dataclass(frozen=True)
class Channels:
    names: Sequence[str]
    are_named: bool  # by the training files; otherwise they are numbered

    @classmethod
    def of(cls, recordings: Sequence[Recording]) -> Channels:
        """Those that most recordings have."""
        named = [recording.names for recording in recordings if recording.names]
        if not named:
            count = Counter(recording.values.shape[1] for recording in recordings).most_common(1)[0][0]
            return cls([f"channel {number + 1}" for number in range(count)], False)
        spellings = {_key(name): name for names in reversed(named) for name in names}
        counts = Counter(_key(name) for names in named for name in names)
        kept = [spellings[key] for key, count in counts.items() if count > len(named) / 2]
        return cls(kept or list(named[0]), True)

    @property
    def links(self) -> list[tuple[int, int]]:
        """A graph of them: each to the next, which is mostly of its sensor, and to its twin on the other side."""
        sideless = [re.sub(r"(^|_)(l|r|left|right)($|_)", "_", _key(name)) for name in self.names]
        twins = [(sideless.index(key), place) for place, key in enumerate(sideless) if sideless.index(key) < place - 1]
        return [*pairwise(range(len(self.names))), *twins]

    def values(self, recording: Recording, name: str) -> NDArray[np.float32]:
        """(time, channels), with gaps bridged and no empty time at the ends."""
        values = recording.values[:, self.places(recording, name), 0]
        is_known = np.abs(values) < 1e30
        if empty := [channel for channel, known in zip(self.names, is_known.any(axis=0), strict=True) if not known]:
            raise BadFile(f"{name}: has no value for {listing(empty)}")
        seen = np.flatnonzero(is_known.any(axis=1))
        times = np.arange(seen[0], seen[-1] + 1)
        columns = zip(values.T, is_known.T, strict=True)
        return np.column_stack([np.interp(times, np.flatnonzero(at), own[at]) for own, at in columns]).astype(
            np.float32
        )

    def unused(self, recording: Recording) -> list[str]:
        keys = set(map(_key, self.names))
        return [*(name for name in recording.names if self.are_named and _key(name) not in keys), *recording.unused]

    def places(self, recording: Recording, name: str) -> list[int]:
        if self.are_named and recording.names:
            places = {_key(own): place for place, own in enumerate(recording.names)}
            if lacking := [channel for channel in self.names if _key(channel) not in places]:
                raise BadFile(f"{name}: lacks the channel(s) {listing(lacking)}, and has {listing(recording.names)}")
            return [places[_key(channel)] for channel in self.names]
        if (count := recording.values.shape[1]) != len(self.names):
            raise BadFile(f"{name}: has {count} channel(s), where {len(self.names)} are needed")
        return list(range(count))


def _key(name: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", name_key(name)))
