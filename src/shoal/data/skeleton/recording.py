"""One recording with all that its file says about it, and the mending of what is missing or corrupt in it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.limits import FRAMES, JOINTS, POSITIONS

Frames = NDArray[np.float64]  # (frames, joints, channels), with NaN where a joint is missing
Numbers = NDArray[np.float64]
UNSURE = 0.1  # a joint with less confidence is missing
STRAY = 6.0  # times the body's usual reach from its middle


def check_size(frames: int, joints: int) -> None:
    """A reader that fills in gaps calls this first: a small file can describe a vast array."""
    FRAMES.check(frames)
    JOINTS.check(joints)
    POSITIONS.check(frames * joints)


@dataclass(frozen=True)
class Recording:
    """As a reader returns it, the values may still be flat rows, and unevenly spaced. See `interpretation`."""

    values: Frames  # x, y, then perhaps z, then perhaps a confidence
    names: Sequence[str] = ()
    has_confidence: bool | None = None  # None for a bare array of three channels, which may be either
    rate: float | None = None  # frames a second, if the file says
    units: str = ""
    frame_numbers: Numbers | None = None
    seconds: Numbers | None = None
    not_joints: Sequence[str] = ()  # those of the names that are angles, forces or stray reflections
    lists_only_seen: bool = False  # so a joint that it does not name was merely out of sight
    unused: Sequence[str] = ()  # what else the file holds
    remarks: Sequence[str] = ()
    former_rate: float | None = None  # what release 0.3 took for the rate, and trained its models with
    is_read_anew: bool = False  # release 0.3 read other values or another rate from this file

    @classmethod
    def of_array(cls, given: Any) -> Recording:
        POSITIONS.check(getattr(given, "size", 0) // 4)  # before it is widened
        values = np.asarray(given, dtype=np.float64)
        if values.ndim == 3 and values.shape[0] in (2, 3, 4) and values.shape[2] > 4:
            values = np.moveaxis(values, 0, -1)  # channels first
        has_joints = values.ndim == 3 and values.shape[2] in (2, 3, 4)
        if 0 in values.shape or not (has_joints or values.ndim == 2):
            raise ValueError(f"expected numbers of shape (frames, joints, 2 to 4), and found {values.shape}")
        return cls(values, has_confidence={2: False, 4: True}.get(values.shape[2]) if has_joints else None)

    @property
    def joints(self) -> list[int]:
        """The places of the points that belong to a body."""
        if not self.not_joints:
            return list(range(self.values.shape[1]))
        others = set(self.not_joints)
        return [place for place, name in enumerate(self.names) if name not in others]

    @property
    def joint_names(self) -> list[str]:
        return [self.names[place] for place in self.joints] if self.names else []

    @property
    def dimensions(self) -> int | None:
        return None if self.has_confidence is None else self.values.shape[-1] - self.has_confidence


def positions_of(values: Frames, dimensions: int) -> Frames:
    """(frames, joints, dimensions) with NaN for what can't be trusted, and no empty frames at the ends."""
    positions = values[..., :dimensions].copy()
    sizes = np.abs(positions)
    flat = (sizes < 1e-30).all(axis=(0, 1))  # an axis that is not used
    missing = ~(sizes < 1e12).all(axis=-1) | ((sizes[..., ~flat] < 1e-30).sum(axis=-1) >= 2)
    if values.shape[-1] > dimensions:
        missing |= values[..., dimensions] < UNSURE
    positions[missing] = np.nan
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # frames with nobody in them
        distances = np.linalg.norm(positions - _median(positions, axis=1)[:, None], axis=-1)
        reach = np.nanmedian(np.fmax.reduce(distances, axis=1))
        radii = _median(distances, axis=1)
        usual = np.nanmedian(radii)
    positions[distances > STRAY * reach] = np.nan
    positions[(radii > STRAY * usual) | (radii < usual / STRAY**2)] = np.nan
    seen = np.flatnonzero(~np.isnan(positions[..., 0]).all(axis=1))
    if len(seen) == 0 or not reach > 0:
        raise ValueError("nobody is in any frame")
    return positions[seen[0] : seen[-1] + 1]


def filled(positions: Frames, bones: Sequence[Sequence[int]]) -> Frames:
    """Gaps are bridged in time. A joint that is never seen goes to the middle of its neighbours."""
    known = ~np.isnan(positions[..., 0])
    positions = positions.copy()
    frames = np.arange(len(positions))
    for joint in np.flatnonzero(known.any(axis=0) & ~known.all(axis=0)):
        for axis in range(positions.shape[-1]):
            seen = known[:, joint]
            positions[:, joint, axis] = np.interp(frames, frames[seen], positions[seen, joint, axis])
    placed = np.asarray(known.any(axis=0))
    while not placed.all():
        edge = {
            joint: [a + b - joint for a, b in bones if joint in (a, b) and placed[a + b - joint]]
            for joint in np.flatnonzero(~placed)
        }
        stranded = not any(edge.values())
        for joint, neighbours in edge.items():
            if neighbours or stranded:
                positions[:, joint] = positions[:, neighbours or placed].mean(axis=1)
                placed[joint] = True
    return positions


def _median(values: Frames, axis: int) -> Frames:
    """Ignores NaN, at a tenth of the cost of nanmedian on short axes."""
    counts = (~np.isnan(values)).sum(axis=axis, keepdims=True)
    return np.take_along_axis(np.sort(values, axis=axis), counts // 2, axis=axis).squeeze(axis)
