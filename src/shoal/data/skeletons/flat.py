"""Cuts rows of bare numbers into joints, where the numbers themselves show how.

Joints that follow one another lie and move close together. So in rows of x, y, z, x, y, z, a column is far more
like the one three places on than like those between.
"""

import warnings
from dataclasses import replace

import numpy as np

from shoal.data.skeletons.layouts import LAYOUTS
from shoal.data.skeletons.recording import Frames, Numbers, Recording
from shoal.data.skeletons.sensors import NO_SKELETON
from shoal.data.skeletons.timing import in_seconds
from shoal.errors import ShoalError

STRIDES = (2, 3, 4)  # numbers a joint
CLEAR, POSSIBLE = 0.6, 1.1  # the gap to the column a stride on, over the least gap to any other
POSE_COLUMNS = 132  # MediaPipe's 33 pose points each have a visibility, and its hands and face have none
HOLISTIC_WIDTHS = (195, 258, 1536, 1662)  # the pose, and then a hand, both hands, the face, or all three
SAMPLED_ROWS = 64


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
