"""Tells positions from what else comes as x, y and z: forces, accelerations and angles."""

import re
import warnings
from collections.abc import Sequence

import numpy as np

from shoal.data.skeleton.recording import Frames, Recording
from shoal.data.spreadsheets import column_key
from shoal.errors import ShoalError, listing

NO_SKELETON = "Sensor channels, such as a force plate's or an accelerometer's, are no skeleton: add --kind series"
LOOSE = 0.25  # a distance's spread over its mean: a bone stays under 0.15 even in a picture, and noise has 0.42
FEW_NAMED, FEW_UNNAMED = 12, 4  # more points than these are not doubted: nobody wears so many sensors

_QUANTITY = re.compile(
    r"angles|force|moment|torque|power|accel|gyro|magnetom|velocit|(^|[_.\d])(acc|gyr|mag|grf|cop|imu|vel)($|[_.\d])"
)
_OTHER_UNIT = re.compile(r"k?n([ .*_]?m+)?|m?g|m?v|w|deg\w*|°|rad|[uµμ]t|dps|.+/s.*|.+/kg")
_SYMBOLS = ({"f", "m"}, {"a", "g"})  # as in Fx and Mx, or ax and gx
_UNLABELLED = re.compile(r"|\*_?\d+|(unlabell?ed|unnamed|unidentified)\w*")


def not_joints(names: Sequence[str], units: Sequence[str] = ()) -> list[str]:
    """The points whose name or unit shows that they are no part of a body."""
    keys = [column_key(name.rpartition(":")[2]) for name in names]
    stems = {key.strip("0123456789_") for key in keys}
    if any(symbols <= stems for symbols in _SYMBOLS) and len(stems) <= 4:
        return list(names)
    return [
        name
        for name, key, unit in zip(names, keys, units or [""] * len(names), strict=True)
        if _QUANTITY.search(key) or _UNLABELLED.fullmatch(key) or _OTHER_UNIT.fullmatch(unit.lower())
    ]


def may_be_joints(names: Sequence[str]) -> bool:
    """Whether columns of these names may hold positions: some end or start in x and in y, and are no sensor's."""
    points = [re.fullmatch(r"([xy])(?![a-z])(.*)|(.*)([xy])(?:_?\(.*\))?", column_key(name)) for name in names]
    stems = [
        {(one[2] or one[3] or "").strip("_.") for one in points if one and axis in (one[1], one[4])} for axis in "xy"
    ]
    both = sorted(stems[0] & stems[1])
    return not names or "" in both or len(both) > len(not_joints(both))


def check_has_joints(recording: Recording) -> None:
    if len(recording.joints) >= 2:
        return
    if recording.not_joints:
        raise ShoalError(f"{listing(recording.not_joints)} are no positions of joints. {NO_SKELETON}")
    raise ShoalError(f"it has {len(recording.joints)} point(s), and a body needs two joints. {NO_SKELETON}")


def check_hangs_together(clips: Sequence[Frames], names: Sequence[str]) -> None:
    """A sensor may be named for the limb that wears it, but only joints keep their distance from a neighbour."""
    count = clips[0].shape[1]
    if count > (FEW_NAMED if names else FEW_UNNAMED):
        return
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a point's distance from itself
        spread = np.nanmedian([_spread_to_nearest(clip) for clip in clips])
    if spread > LOOSE:
        raise ShoalError(
            f"The points {listing(names or range(count))} do not keep their distances as joints do: even the "
            f"steadiest vary by {spread:.0%}. {NO_SKELETON}. If they are positions, list their bones with --bones."
        )


def _spread_to_nearest(clip: Frames) -> float:
    distances = np.linalg.norm(clip[:, :, None] - clip[:, None], axis=-1)
    spreads = np.nanstd(distances, axis=0) / np.nanmean(distances, axis=0)
    return float(np.nanmedian(np.nanmin(spreads, axis=1)))
