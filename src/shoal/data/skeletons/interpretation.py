"""From what a reader found to joints at an even rate: by today's rules, or by those that an older model learned."""

import re
from collections.abc import Callable
from dataclasses import replace
from math import isclose

import numpy as np

from shoal.data.sequences import USUAL_RATE
from shoal.data.skeletons.flat import STRIDES, cut_into_joints, with_values
from shoal.data.skeletons.recording import Recording, check_size
from shoal.data.skeletons.sensors import check_has_joints
from shoal.data.skeletons.timing import evenly_spaced
from shoal.errors import ShoalError

Interpret = Callable[[Recording], Recording]

HAND_JOINTS = 21
_OF_A_HAND = re.compile("hand|finger|thumb", re.IGNORECASE)


def interpreted(found: Recording, joints: int | None = None) -> Recording:
    """`joints` is how many the other recordings have, if that is known."""
    recording = cut_into_joints(found, joints) if found.values.ndim == 2 else found
    check_size(*recording.values.shape[:2])
    if recording.names and len(recording.names) != recording.values.shape[1]:
        raise ShoalError(f"it names {len(recording.names)} joints, and holds {recording.values.shape[1]}")
    check_has_joints(recording)
    recording = evenly_spaced(_without_unset_confidences(recording))
    return replace(recording, is_read_anew=_differs_from_release_3(found, recording))


def as_in_release_3(recording: Recording, joints: int) -> Recording:
    """Its models learned flat rows cut into threes, few files' rates, and no hands whose visibility is 0."""
    rows = recording.values
    if rows.ndim == 2:
        stride, counters = divmod(rows.shape[1], joints)
        if stride in STRIDES[:2] and counters <= 1:
            recording = with_values(recording, rows[:, counters:].reshape(len(rows), joints, stride))
        else:
            recording = cut_into_joints(recording, joints)
    check_size(*recording.values.shape[:2])
    return replace(recording, rate=recording.former_rate)


def _differs_from_release_3(found: Recording, recording: Recording) -> bool:
    same_rate = isclose(recording.rate or USUAL_RATE, found.former_rate or USUAL_RATE, rel_tol=0.01)
    if found.is_read_anew or found.not_joints or not same_rate:
        return True
    if found.values.ndim == 2 and found.values.shape[1] not in STRIDES:
        width: int = recording.values[0].size
        return bool(found.values.shape[1] > width + 1 or recording.values.shape[2] != (2 if width % 3 else 3))
    is_changed = recording.values is not found.values and found.values.ndim == 3
    return is_changed and not np.array_equal(recording.values, found.values, equal_nan=True)


def _without_unset_confidences(recording: Recording) -> Recording:
    """MediaPipe leaves the visibility of hands and faces at 0. A lone other joint at 0 is truly unseen."""
    if not recording.has_confidence:
        return recording
    unset = np.count_nonzero(np.nan_to_num(recording.values[..., -1]), axis=0) == 0
    if unset.sum() < min(HAND_JOINTS, len(unset)):
        names = recording.names or [""] * len(unset)
        unset &= [bool(_OF_A_HAND.search(name)) for name in names]
    values = recording.values.copy()
    values[:, unset, -1] = 1.0
    return replace(recording, values=values)
