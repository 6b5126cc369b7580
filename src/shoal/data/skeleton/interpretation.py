"""From what a reader found to joints at an even rate. Rows of bare numbers are cut only where they show how."""

import re
import warnings
from collections.abc import Callable
from dataclasses import replace
from math import isclose

import numpy as np

from shoal.data.sequences import USUAL_RATE
from shoal.data.skeleton.joints import LAYOUTS
from shoal.data.skeleton.rates import evenly_spaced, in_seconds
from shoal.data.skeleton.recording import Frames, Numbers, Recording, check_size
from shoal.data.skeleton.sensors import NO_SKELETON, check_has_joints
from shoal.errors import ShoalError

Interpret = Callable[[Recording], Recording]

HAND_JOINTS = 21
_OF_A_HAND = re.compile("hand|finger|thumb", re.IGNORECASE)
STRIDES = (2, 3, 4)  # numbers a joint
CLEAR, POSSIBLE = 0.6, 1.1  # the gap to the column a stride on, over the least gap to any other
POSE_COLUMNS = 132  # MediaPipe's 33 pose points each have a visibility, and its hands and face have none
HOLISTIC_WIDTHS = (195, 258, 1536, 1662)  # the pose, and then a hand, both hands, the face, or all three
SAMPLED_ROWS = 64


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


def cut_into_joints(recording: Recording, expected: int | None) -> Recording:
    """`expected` is the number of joints that the other recordings have, which settles a doubtful case."""
    rows = recording.values
    if rows.shape[1] in STRIDES:
        return with_values(recording, _single_frame(rows, expected))
    leading = _leading_columns(rows)
    for skipped in range(leading, -1, -1):
        values = _joints_of(rows[:, skipped:], expected)
        if values is not None:
            return with_values(_timed(recording, rows[:, :skipped]), values)
    raise ShoalError(
        f"its rows have {rows.shape[1]} unnamed numbers, and it is not certain which belong to one joint. "
        "Save an array of shape (frames, joints, 2 to 4), or name the columns like nose_x and nose_y"
    )


def with_values(recording: Recording, values: Frames) -> Recording:
    shaped = Recording.of_array(values)
    return replace(recording, values=shaped.values, has_confidence=shaped.has_confidence)


def _single_frame(rows: Numbers, expected: int | None) -> Frames:
    if len(rows) != expected and len(rows) > max(len(layout.joints) for layout in LAYOUTS):
        raise ShoalError(
            f"its {len(rows)} rows of {rows.shape[1]} numbers look like one point over time. {NO_SKELETON}. "
            "If it is one pose, save it with the shape (1, joints, channels)"
        )
    return rows[None]


def _leading_columns(rows: Numbers) -> int:
    """How many may be no coordinates: a time, or a frame number and then perhaps a time or Vicon's sub frame."""
    if not _is_counter(rows[:, 0]):
        return int(_rises_evenly(rows[:, 0]))
    return 1 + int(rows.shape[1] > 1 and (_rises_evenly(rows[:, 1]) or not rows[:, 1].any()))


def _is_counter(column: Numbers) -> bool:
    return len(column) > 2 and bool((np.diff(column) == 1).all())


def _rises_evenly(column: Numbers) -> bool:
    steps = np.diff(column)
    return len(steps) > 1 and bool(steps.min() > 0) and bool(np.median(steps) <= 2 * steps.min())


def _timed(recording: Recording, leading: Numbers) -> Recording:
    if leading.size and _rises_evenly(leading[:, -1]):
        return replace(recording, seconds=in_seconds(leading[:, -1], ""))
    return recording


def _joints_of(rows: Numbers, expected: int | None) -> Frames | None:
    width = rows.shape[1]
    if width in HOLISTIC_WIDTHS and _clear_stride(rows[:, :POSE_COLUMNS]) == 4:
        return _holistic(rows) if _clear_stride(rows[:, POSE_COLUMNS:]) in (3, None) else None
    stride = _clear_stride(rows) or _only_stride(rows, expected)
    if not stride or width % stride or (stride == 4 and not _are_confidences(rows[:, 3::4])):
        return None
    parts = np.array_split(rows, 1 + 2 * width // POSE_COLUMNS, axis=1) if width > POSE_COLUMNS else []
    if any(stride != 4 and _clear_stride(part) == 4 for part in parts):  # MediaPipe's parts, in an order of their own
        return None
    return rows.reshape(len(rows), -1, stride)


def _holistic(rows: Numbers) -> Frames:
    pose = rows[:, :POSE_COLUMNS].reshape(len(rows), -1, 4)
    rest = rows[:, POSE_COLUMNS:].reshape(len(rows), -1, 3)
    return np.concatenate([pose, np.pad(rest, ((0, 0), (0, 0), (0, 1)), constant_values=1.0)], axis=1)


def _are_confidences(columns: Numbers) -> bool:
    return not ((columns < 0) | (columns > 1)).mean() > 0.05  # a corrupt frame may hold anything


def _clear_stride(rows: Numbers) -> int | None:
    """Twos are also alike four places on, so the clearer of those two strides counts."""
    doubts = _doubts(rows)
    best = min(doubts, key=doubts.__getitem__)
    rivals = (2, 4) if best == 3 else (3,)
    return best if doubts[best] < CLEAR <= min(doubts[rival] for rival in rivals) else None


def _only_stride(rows: Numbers, expected: int | None) -> int | None:
    """The one stride that the width allows, unless the numbers speak against it."""
    width = rows.shape[1]
    fitting = [stride for stride in STRIDES if (width == stride * expected if expected else width % stride == 0)]
    return fitting[0] if len(fitting) == 1 and _doubts(rows)[fitting[0]] < POSSIBLE else None


def _doubts(rows: Numbers) -> dict[int, float]:
    """For each stride: near 0 where it is evident, 1 where the numbers are silent, and more where it is wrong."""
    seen = rows[np.nan_to_num(rows).any(axis=1)]
    sample = seen[:: 1 + len(seen) // SAMPLED_ROWS]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # columns that are never filled
        places, moves = _gaps(sample), _gaps(sample - np.nanmedian(sample, axis=0))
    doubts = {}
    for stride in STRIDES:
        by_place, by_move = _doubt(places, stride), _doubt(moves, stride)
        doubts[stride] = by_move if by_move < CLEAR <= by_place < POSSIBLE else by_place
    return doubts


def _gaps(rows: Numbers) -> dict[int, float]:
    """The usual difference between two columns that are 1, 2, 3 or 4 places apart."""
    return {lag: float(np.nanmean(np.nanmedian(abs(rows[:, lag:] - rows[:, :-lag]), axis=0))) for lag in (1, *STRIDES)}


def _doubt(gaps: dict[int, float], stride: int) -> float:
    least = min(gap for lag, gap in gaps.items() if lag % stride)
    return gaps[stride] / least if least > 0 else 1.0
