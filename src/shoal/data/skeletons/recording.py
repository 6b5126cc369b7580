"""One recording, as every format's reader returns it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.limits import FRAMES, JOINTS, POSITIONS

Frames = NDArray[np.float64]  # (frames, joints, channels), with NaN where a joint is missing


def check_size(frames: int, joints: int) -> None:
    """A reader that fills in gaps calls this first: a small file can describe a vast array."""
    FRAMES.check(frames)
    JOINTS.check(joints)
    POSITIONS.check(frames * joints)


@dataclass(frozen=True)
class Recording:
    values: Frames  # x, y, then perhaps z, then perhaps a confidence
    names: Sequence[str] = ()
    has_confidence: bool | None = None  # None for a bare array of three channels, which may be either
    rate: float | None = None  # frames a second, if the file says

    def __post_init__(self) -> None:
        if self.values.ndim != 3 or self.values.shape[2] not in (2, 3, 4) or 0 in self.values.shape:
            raise ValueError(f"expected numbers of shape (frames, joints, 2 to 4), and found {self.values.shape}")
        if self.values.shape[1] < 2:
            raise ValueError("it has one joint, and a body needs two")
        check_size(*self.values.shape[:2])

    @classmethod
    def of_array(cls, given: Any) -> "Recording":
        """(frames, joints, channels). Flat rows are split into threes, or else twos."""
        POSITIONS.check(getattr(given, "size", 0) // 4)  # before it is widened
        values = np.asarray(given, dtype=np.float64)
        if values.ndim == 2 and values.shape[1] in (2, 3, 4):
            values = values[None]  # a single frame
        elif values.ndim == 2 and values.shape[1] % 3 * (values.shape[1] % 2) == 0:
            values = values.reshape(len(values), -1, 2 if values.shape[1] % 3 else 3)
        elif values.ndim == 3 and values.shape[0] in (2, 3, 4) and values.shape[2] > 4:
            values = np.moveaxis(values, 0, -1)  # channels first
        return cls(values, has_confidence={2: False, 4: True}.get(values.shape[-1] if values.ndim else 0))
