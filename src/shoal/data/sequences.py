"""Sequences of any length, stored end to end: joints over time, or a video's features."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal.data.cache import CacheWriter, MappedFile, Slot

USUAL_RATE = 30.0  # frames a second, where no file says


class Clip(NamedTuple):
    frames: NDArray[np.float32]  # (frames, ...)
    rate: float  # frames a second


@dataclass(frozen=True)
class Clips:
    source: MappedFile | NDArray[np.float32]
    shape: tuple[int, ...]  # of one frame
    lengths: NDArray[np.intp]
    rates: NDArray[np.float64]
    inputs: NDArray[np.float32] | None = None  # (clips, coded inputs), that go beside the frames

    @classmethod
    def joined(cls, clips: Iterable[Clip], inputs: NDArray[np.float32] | None = None) -> Clips:
        frames, rates = zip(*clips, strict=True)
        lengths = np.array([len(one) for one in frames])
        return cls(np.concatenate(frames), frames[0].shape[1:], lengths, np.array(rates), inputs)

    @classmethod
    def stored(cls, clips: Iterable[Clip], path: Path | None) -> Clips:
        """Written to a file one by one, so they need not fit in memory. With no path, they are only measured."""
        writer, lengths, rates, written = CacheWriter(path), [], [], 0
        for frames, rate in clips:
            writer.write(Slot(0, frames.shape, "float32"), written, frames)
            written += len(frames)
            lengths.append(len(frames))
            rates.append(rate)
        source = MappedFile(path) if path else np.zeros(0, dtype=np.float32)
        return cls(source, frames.shape[1:], np.array(lengths), np.array(rates))

    def at(self, rows: Iterable[int]) -> list[Clip]:
        frames, ends = self.frames, self.lengths.cumsum()
        return [Clip(frames[ends[row] - self.lengths[row] : ends[row]], float(self.rates[row])) for row in rows]

    @property
    def frames(self) -> NDArray[np.float32]:
        slot = Slot(0, (int(self.lengths.sum()), *self.shape), "float32")
        return self.source[slot] if isinstance(self.source, MappedFile) else self.source
