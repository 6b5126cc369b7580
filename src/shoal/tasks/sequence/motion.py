"""How much moves in a recording, and what counts as rest beside the training ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.data.samples import Indices
from shoal.data.sequences import Clip

Points = NDArray[Any]  # (..., parts, axes), with NaN where a part is not seen

GLANCES = 10.0  # a second, at which motion is measured: more often, and jitter would outrun it
LIVELIEST = 0.1  # the share of the parts whose motion counts, since one hand may be all that moves
STILL = 0.5  # of the least that training clips move, under which nothing does
TWITCH = 0.4  # seconds, at most
RESTING = 0.25  # of the usual speed of a slow training clip, under which a moment is rest


def distance(differences: Points) -> NDArray[np.float64]:
    """(..., parts, axes) -> (...): of the parts that moved furthest."""
    lengths = np.sort(np.nan_to_num(np.sqrt((differences**2).sum(axis=-1))), axis=-1)
    return np.asarray(lengths[..., -max(1, round(LIVELIEST * lengths.shape[-1])) :].mean(axis=-1))


def glance_stride(rate: float) -> int:
    return max(1, round(rate / GLANCES))


@dataclass(frozen=True)
class Rest:
    unit: Sequence[float]  # of each part, or of all
    extent: float  # a clip whose parts stay within it is still
    speed: float  # a second
    shortest: float  # seconds, under which a movement is a twitch
    longest: float  # seconds, past which a movement is judged in pieces

    @classmethod
    def beside(cls, clips: Sequence[Clip], classes: Indices, unit: Sequence[float]) -> Rest:
        """If one class is a pose that is held, then next to nothing counts as still."""
        bare = cls(unit, 0.0, 0.0, 0.0, 0.0)
        extents = np.array([bare._extent_of(clip) for clip in clips])
        least = min(np.quantile(extents, 0.01), *(np.median(extents[classes == one]) for one in np.unique(classes)))
        speeds = []
        for frames, rate in clips:
            steps = distance(np.diff(bare.points(frames)[:: glance_stride(rate)], axis=0))
            speeds.append(np.quantile(steps, 0.7) * rate / glance_stride(rate) if len(steps) else 0.0)
        lengths = np.quantile([len(frames) / rate for frames, rate in clips], [0.02, 0.98]) * [0.5, 2]
        shortest, longest = lengths.tolist()
        return cls(
            unit, float(STILL * least), float(RESTING * np.quantile(speeds, 0.2)), min(shortest, TWITCH), longest
        )

    def points(self, frames: NDArray[Any]) -> Points:
        return np.asarray(np.atleast_3d(frames / np.array(self.unit)))

    def is_still(self, clip: Clip) -> bool:
        return self._extent_of(clip) < self.extent

    def _extent_of(self, clip: Clip) -> float:
        """The outermost twentieth of the frames each way is left out, since a tracker slips now and then."""
        ordered = np.sort(self.points(clip.frames), axis=0)
        return float(distance(ordered[-1 - len(ordered) // 20] - ordered[len(ordered) // 20]))
