"""Finds what is missing or corrupt in a recording, and fills it in."""

import warnings
from collections.abc import Sequence

import numpy as np

from shoal.data.skeletons.recording import Frames

UNSURE = 0.1  # a joint with less confidence is missing
STRAY = 6.0  # times the body's usual reach from its middle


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
