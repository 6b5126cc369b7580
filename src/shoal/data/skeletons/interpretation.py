"""From what a reader found to joints at an even rate: by today's rules, or by those that an older model learned."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from shoal.data.skeletons.flat import STRIDES, cut_into_joints, with_values
from shoal.data.skeletons.recording import Recording, check_size
from shoal.data.skeletons.sensors import check_has_joints
from shoal.data.skeletons.timing import evenly_spaced
from shoal.errors import ShoalError

Interpret = Callable[[Recording], Recording]

HAND_JOINTS = 21
_OF_A_HAND = re.compile("hand|finger|thumb", re.IGNORECASE)


def interpreted(recording: Recording, joints: int | None = None) -> Recording:
    """`joints` is how many the other recordings have, if that is known."""
    if recording.values.ndim == 2:
        recording = cut_into_joints(recording, joints)
    check_size(*recording.values.shape[:2])
    if recording.names and len(recording.names) != recording.values.shape[1]:
        raise ShoalError(f"it names {len(recording.names)} joints, and holds {recording.values.shape[1]}")
    check_has_joints(recording)
    return evenly_spaced(_without_unset_confidences(recording))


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
